//! What the two harnesses share: a real outlet whose lanes end in the test's hands.

use std::{ops::Range, sync::Arc};

use eyewall_ring::{
    Doorbell, Wait,
    lane::{self, Reader},
};

use crate::{
    Port, Result, Tuple,
    executor::{
        Aligned, Edge, Emitter, Envelope, Fault, Outbox, Outlet, Parts, Patience, Post, Router,
        Tag, Trees,
    },
};

/// The most that one call can emit. Memory is taken only as it is used.
const LANE_BYTES: usize = 256 << 20;

/// What the task emitted in its last call.
pub(super) struct Bench {
    tuples: Reader,
    pub(super) acks: Reader,
    bytes: Aligned,
    /// Each with the index of its stream.
    emitted: Vec<(usize, Range<usize>)>,
    streams: Vec<&'static str>,
}

impl Bench {
    pub(super) fn new<T: Tuple + ?Sized>(trees: Trees) -> (Self, Outlet<T>) {
        let lane = || lane::Builder::new(LANE_BYTES).build().expect("there is address space");
        let ((tuple_writer, tuples), (ack_writer, acks)) = (lane(), lane());
        let post = Arc::new(Post::new(Doorbell::new()));
        // Nobody could make room, so a full lane is an error at once.
        post.abort();
        let lanes = vec![tuple_writer, ack_writer];
        let emitter = Emitter::new(Parts {
            outbox: Outbox::new(
                lanes,
                0,
                trees,
                post,
                Arc::default(),
                Patience::new(Wait::Sleep, 0),
            ),
            ack_lanes: vec![None, Some(1)],
            first_task: 1,
            gauges: vec![Arc::default()],
            max_tuple: lane::DEFAULT_MAX_MESSAGE,
            acking: false,
            on_untracked: Box::new(|| ()),
        });
        let bench = Self {
            tuples,
            acks,
            bytes: Aligned::default(),
            emitted: Vec::new(),
            streams: vec!["default"],
        };
        (bench, Outlet::new(emitter, Router::capturing(0), Vec::new()))
    }

    pub(super) fn declare<T: Tuple + ?Sized, U: Tuple + ?Sized>(
        &mut self,
        outlet: &mut Outlet<T>,
        port: Port<U>,
    ) {
        outlet.ports.push((port.name, Box::new(Router::<U>::capturing(self.streams.len()))));
        self.streams.push(port.name);
    }

    /// Ends a call: takes its tuples out of the lane, and hands each of their edges to `on_edge`.
    pub(super) fn collect<R>(
        &mut self,
        emitter: &mut Emitter,
        result: Result<R>,
        mut on_edge: impl FnMut(Edge),
    ) -> Result<R> {
        self.bytes.clear();
        self.emitted.clear();
        while let Ok(message) = self.tuples.try_recv() {
            let tag = Tag(message.tag());
            if let Some(Envelope::Tuple { edges, tuple }) = Envelope::open(tag, &message) {
                let range = self.bytes.grow(tuple.len());
                self.bytes.get_mut(range.clone()).copy_from_slice(tuple);
                self.emitted.push((tag.input(), range));
                edges.iter().for_each(|edge| on_edge(Edge::read(edge)));
            }
        }
        match emitter.outbox.fault.take() {
            None => result,
            Some(Fault::Task(error)) => Err(error),
            Some(Fault::Lane(cause)) => Err(cause.into()),
            Some(Fault::Aborted) => Err(format!("one call emitted over {LANE_BYTES} bytes").into()),
        }
    }

    pub(super) fn emitted<T: Tuple + ?Sized>(&self, stream: &str) -> Vec<T::View<'_>> {
        assert!(self.streams.contains(&stream), "the port {stream:?} was not declared");
        let on_stream = self.emitted.iter().filter(|(index, _)| self.streams[*index] == stream);
        let read = |(_, range): &(_, Range<usize>)| T::read(self.bytes.get(range.clone()));
        on_stream
            .map(read)
            .collect::<Result<_, _>>()
            .expect("a tuple can be read as it was written")
    }
}
