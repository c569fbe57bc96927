//! What the two harnesses share: real output streams, whose lanes the harness reads itself.

use std::{ops::Range, sync::Arc};

use eyewall_ring::{
    Doorbell, Wait,
    lane::{self, Reader},
};

use crate::{
    Port, Result, Tuple,
    output::{
        ACK_RANK, EmitError, Emitter, EmitterConfig, OutLane, OutLanes, Packer, Router, Streams,
    },
    record::{AlignedBuffer, Edge, Envelope, Tag},
    scheduler::Scheduler,
    sync::Interrupts,
};

/// The most that one call can emit. Memory is taken only as it is used.
const LANE_BYTES: usize = 256 << 20;

/// What the task emitted in its last call.
pub(super) struct Capture {
    tuples: Reader,
    pub(super) acks: Reader,
    bytes: AlignedBuffer,
    /// The index of each tuple's stream, and the tuple's range in `bytes`.
    emitted: Vec<(usize, Range<usize>)>,
    streams: Vec<&'static str>,
}

impl Capture {
    pub(super) fn new<T: Tuple + ?Sized>() -> (Self, Streams<T>) {
        let lane = || lane::Builder::new(LANE_BYTES).build().expect("there is address space");
        let (tuple_writer, tuples) = lane();
        let (ack_writer, acks) = lane();
        let interrupts = Arc::new(Interrupts::new(Doorbell::new()));
        // Nobody could make room, so a full lane is an error at once.
        interrupts.abort();
        let scheduler = Scheduler::new(interrupts.doorbell.clone(), Wait::Sleep);
        let lanes = vec![OutLane::new(tuple_writer, 1), OutLane::new(ack_writer, ACK_RANK)];
        let emitter = Emitter::new(EmitterConfig {
            lanes: OutLanes::new(lanes, 0, scheduler, interrupts, Arc::default()),
            packer: Packer::default(),
            ack_lanes: vec![None, Some(1)],
            first_task: 1,
            task_metrics: vec![Arc::default()],
            max_tuple: lane::DEFAULT_MAX_MESSAGE,
            on_untracked: Box::new(|| ()),
        });
        let capture = Self {
            tuples,
            acks,
            bytes: AlignedBuffer::default(),
            emitted: Vec::new(),
            streams: vec!["default"],
        };
        (capture, Streams::new(emitter, Router::capturing(0)))
    }

    pub(super) fn declare<T: Tuple + ?Sized, U: Tuple + ?Sized>(
        &mut self,
        streams: &mut Streams<T>,
        port: Port<U>,
    ) {
        streams.add_port(port.name, Box::new(Router::<U>::capturing(self.streams.len())));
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
                for edge in edges {
                    on_edge(Edge::read(edge));
                }
            }
        }
        match emitter.lanes.take_error() {
            None => result,
            Some(EmitError::Task(error)) => Err(error),
            Some(EmitError::Lane(cause)) => Err(cause.into()),
            Some(EmitError::Aborted) => {
                Err(format!("one call emitted over {LANE_BYTES} bytes").into())
            }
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
