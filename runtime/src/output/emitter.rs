//! Sends tuples on behalf of the task that is being called, and keeps their trees' accounts.

use std::{
    hash::{BuildHasher, RandomState},
    sync::Arc,
};

use smallvec::SmallVec;

use super::{Edge, Notice, Outbox, Tag, TaskGauges, acks::Acks, outbox::Fault, router::Target};
use crate::{BoxError, TaskId, TupleError, config::keys, routing::fold};

/// What an emitter is made of.
pub(crate) struct Parts {
    pub(crate) outbox: Outbox,
    /// The ack lane for each spout task that is upstream, by its id.
    pub(crate) ack_lanes: Vec<Option<u32>>,
    pub(crate) first_task: TaskId,
    pub(crate) gauges: Vec<Arc<TaskGauges>>,
    pub(crate) max_tuple: usize,
    pub(crate) acking: bool,
    /// Called before the first untracked tuple is sent.
    pub(crate) on_untracked: Box<dyn FnOnce()>,
}

/// What has become of the tuple that is being executed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum InputState {
    Open,
    Kept,
    Failed,
}

pub(crate) struct Emitter {
    pub(crate) outbox: Outbox,
    /// The trees that an emit joins, each with the XOR of the edges that the spout must hear of.
    anchors: Vec<Edge>,
    /// The further anchors of an emit with options.
    chosen: Vec<Edge>,
    pub(crate) input: InputState,
    acks: Acks,
    random: Random,
    /// The place in the executor of the task that is being called.
    task: usize,
    /// The tuples that this call has emitted, and that are not in its task's gauges yet.
    emitted: u64,
    first_task: TaskId,
    gauges: Vec<Arc<TaskGauges>>,
    max_tuple: usize,
    acking: bool,
    on_untracked: Option<Box<dyn FnOnce()>>,
}

/// A tree that a spout is still emitting into.
pub(crate) struct OpenRoot(u32);

impl Emitter {
    pub(crate) fn new(parts: Parts) -> Self {
        Self {
            outbox: parts.outbox,
            anchors: Vec::with_capacity(1),
            chosen: Vec::new(),
            input: InputState::Open,
            acks: Acks::new(parts.ack_lanes),
            random: Random(RandomState::new().hash_one(parts.first_task)),
            task: 0,
            emitted: 0,
            first_task: parts.first_task,
            gauges: parts.gauges,
            max_tuple: parts.max_tuple,
            acking: parts.acking,
            on_untracked: Some(parts.on_untracked),
        }
    }

    /// Begins a call of the executor's task with this index.
    #[inline(always)]
    pub(super) fn enter(&mut self, task: usize) {
        // A sink never emits, and a lone task is always the same.
        if self.emitted != 0 && self.task != task {
            self.count_emitted();
        }
        self.task = task;
        self.outbox.gauges.call.enter(self.task_id());
    }

    fn count_emitted(&mut self) {
        self.gauges[self.task].emitted.add(std::mem::take(&mut self.emitted));
    }

    pub(super) fn leave(&mut self) {
        self.count_emitted();
        self.outbox.gauges.call.leave();
    }

    #[inline]
    pub(crate) fn task(&self) -> usize {
        self.task
    }

    #[inline]
    pub(super) fn task_id(&self) -> TaskId {
        self.first_task + self.task as TaskId
    }

    #[inline]
    pub(super) fn gauges(&self) -> &TaskGauges {
        &self.gauges[self.task]
    }

    #[inline]
    pub(super) fn random(&mut self) -> u64 {
        self.random.next()
    }

    /// Fails the current call when it returns.
    #[cold]
    pub(super) fn refuse(&mut self, cause: impl Into<BoxError>) {
        self.outbox.remember(Fault::Task(cause.into()));
    }

    /// Counts a tuple of `size` bytes, and says whether it may be sent.
    #[inline(always)]
    pub(super) fn admit(&mut self, size: usize) -> bool {
        if size > self.max_tuple {
            self.refuse_size(size);
            return false;
        }
        self.emitted += 1;
        true
    }

    #[cold]
    fn refuse_size(&mut self, size: usize) {
        let (limit, key) = (self.max_tuple, keys::MAX_TUPLE);
        self.refuse(format!("a tuple of {size} bytes is over the limit of {limit} ({key})"));
    }

    /// Sends one copy of a tuple, with a new edge for each anchor.
    #[inline(always)]
    pub(super) fn send(
        &mut self,
        target: Target,
        size: usize,
        write: impl FnOnce(&mut [u8]) -> Result<(), TupleError>,
    ) {
        let (lane, tag) = (target.lane as usize, target.tag | Tag::from_task(self.task));
        match &mut self.anchors[..] {
            [] if self.on_untracked.is_none() => self.outbox.send(lane, tag, size, write),
            [anchor] => {
                let edge = self.random.branch(anchor);
                self.outbox.send(lane, tag | Tag::ONE_ROOT, Edge::SIZE + size, move |bytes| {
                    let (head, tuple) = bytes.split_at_mut(Edge::SIZE);
                    edge.write(head);
                    write(tuple)
                });
            }
            _ => self.send_rarely(lane, tag, size, write),
        }
    }

    /// The first untracked tuple, and those of several trees.
    #[inline(never)]
    fn send_rarely(
        &mut self,
        lane: usize,
        tag: u32,
        size: usize,
        write: impl FnOnce(&mut [u8]) -> Result<(), TupleError>,
    ) {
        let Self { outbox, anchors, random, .. } = self;
        if anchors.is_empty() {
            self.on_untracked.take().into_iter().for_each(|announce| announce());
            return outbox.send(lane, tag, size, write);
        }
        let head = size_of::<u64>() + anchors.len() * Edge::SIZE;
        outbox.send(lane, tag | Tag::MANY_ROOTS, head + size, |bytes| {
            let (head, tuple) = bytes.split_at_mut(head);
            let (count, edges) = head.split_at_mut(size_of::<u64>());
            count.copy_from_slice(&(anchors.len() as u64).to_le_bytes());
            for (edge, anchor) in edges.chunks_exact_mut(Edge::SIZE).zip(anchors) {
                random.branch(anchor).write(edge);
            }
            write(tuple)
        });
    }

    #[inline]
    pub(crate) fn forget_chosen_anchors(&mut self) {
        self.chosen.clear();
    }

    pub(crate) fn choose_anchors(&mut self, edges: &[Edge]) {
        self.chosen.extend(edges.iter().map(|edge| Edge { root: edge.root, xor: 0 }));
    }

    /// Runs `emit` with the chosen anchors, and the input's if `with_input`.
    ///
    /// The new edges go to the spouts at once rather than with their anchors' acks. XOR does not
    /// mind, and they cannot complete a tree, since its anchor is not acked yet.
    #[inline(always)]
    pub(crate) fn with_chosen_anchors(&mut self, with_input: bool, emit: impl FnOnce(&mut Self)) {
        let chosen = !with_input || !self.chosen.is_empty();
        if chosen {
            self.adopt_chosen_anchors(with_input);
        }
        emit(self);
        if chosen {
            self.settle_chosen_anchors();
        }
    }

    fn adopt_chosen_anchors(&mut self, with_input: bool) {
        if with_input {
            self.chosen.extend(self.anchors.iter().map(|edge| Edge { root: edge.root, xor: 0 }));
        }
        self.chosen.sort_unstable_by_key(|edge| edge.root);
        self.chosen.dedup_by_key(|edge| edge.root);
        std::mem::swap(&mut self.anchors, &mut self.chosen);
    }

    fn settle_chosen_anchors(&mut self) {
        std::mem::swap(&mut self.anchors, &mut self.chosen);
        self.chosen.drain(..).for_each(|edge| self.acks.xor(&mut self.outbox, edge));
    }

    /// Starts a tree for the spout that is being called.
    #[inline(always)]
    pub(crate) fn open_root(&mut self, ticket: u32) -> OpenRoot {
        if self.acking {
            let guard = self.random();
            let roots = &mut self.outbox.trees.tables[self.task];
            self.anchors.push(Edge { root: roots.open(ticket, guard), xor: guard });
            if !roots.has_room() {
                self.outbox.interrupt();
            }
        }
        OpenRoot(ticket)
    }

    #[inline(always)]
    pub(crate) fn close_root(&mut self, OpenRoot(ticket): OpenRoot) {
        let roots = &mut self.outbox.trees.tables[self.task];
        match self.anchors.pop() {
            // A tuple that could not be sent must not be taken for acked.
            _ if self.outbox.fault.is_some() => {}
            Some(edge) => roots.apply(Notice::Xor, edge),
            None => roots.resolved.push_back((ticket, Ok(()))),
        }
    }

    /// Makes a tuple with these edges the one that is being executed.
    #[inline(always)]
    pub(crate) fn begin_input(&mut self, edges: &[[u8; Edge::SIZE]]) {
        self.input = InputState::Open;
        match edges {
            [] => self.acks.turn_to(&mut self.outbox, 0),
            [only] => {
                let edge = Edge::read(only);
                self.acks.turn_to(&mut self.outbox, edge.root);
                self.anchors.push(edge);
            }
            _ => self.begin_input_of_many(edges),
        }
    }

    #[inline(never)]
    fn begin_input_of_many(&mut self, edges: &[[u8; Edge::SIZE]]) {
        self.acks.turn_to(&mut self.outbox, 0);
        self.anchors.extend(edges.iter().map(Edge::read));
    }

    /// Acks the tuple that was being executed, or as much as its keeper left of it.
    #[inline(always)]
    pub(crate) fn end_input(&mut self) {
        if !self.anchors.is_empty() && self.outbox.fault.is_none() {
            while let Some(edge) = self.anchors.pop() {
                self.acks.xor(&mut self.outbox, edge);
            }
        }
    }

    /// Fails the tuple that is being executed, and says whether it was tracked. What is emitted
    /// afterwards stays anchored to it.
    pub(crate) fn fail_input(&mut self) -> bool {
        if std::mem::replace(&mut self.input, InputState::Failed) != InputState::Failed {
            self.gauges().failed.add(1);
            self.notify_input(Notice::Fail);
        }
        !self.anchors.is_empty()
    }

    /// Forgets the anchors that a call left behind when it failed.
    pub(crate) fn drop_anchors(&mut self) {
        self.anchors.clear();
    }

    pub(crate) fn extend_input(&mut self) {
        self.notify_input(Notice::Extend);
    }

    /// Takes the input's edges. What is emitted afterwards stays anchored to it.
    pub(crate) fn keep_input(&mut self) -> SmallVec<[Edge; 1]> {
        self.input = InputState::Kept;
        self.notify_input(Notice::Kept);
        let take = |edge: &mut Edge| Edge { root: edge.root, xor: std::mem::take(&mut edge.xor) };
        self.anchors.iter_mut().map(take).collect()
    }

    pub(crate) fn ack_kept(&mut self, edges: &[Edge]) {
        if self.outbox.fault.is_some() {
            // What was anchored to them may not have been sent.
            return edges.iter().for_each(|edge| self.notify(Notice::Fail, edge.root));
        }
        // These may be the current input's. Edges made since it was kept must not come after them.
        if self.input == InputState::Kept {
            for Edge { root, xor } in &mut self.anchors {
                self.acks.xor(&mut self.outbox, Edge { root: *root, xor: std::mem::take(xor) });
            }
        }
        edges.iter().for_each(|&edge| self.acks.xor(&mut self.outbox, edge));
    }

    fn notify_input(&mut self, notice: Notice) {
        self.anchors.iter().for_each(|&edge| self.acks.send(&mut self.outbox, notice, edge));
    }

    pub(crate) fn notify(&mut self, notice: Notice, root: u64) {
        if notice == Notice::Fail {
            self.gauges().failed.add(1);
        }
        self.acks.send(&mut self.outbox, notice, Edge { root, xor: 0 });
    }

    pub(crate) fn flush_acks(&mut self) {
        self.acks.flush(&mut self.outbox);
    }
}

/// Edge ids must be random: counters would cancel, as 1 ^ 2 ^ 3 does.
struct Random(u64);

impl Random {
    #[inline]
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        fold(self.0, self.0 ^ 0xa54f_f53a_5f1d_36f1)
    }

    /// Makes an edge from `anchor` to a new tuple.
    #[inline]
    fn branch(&mut self, anchor: &mut Edge) -> Edge {
        let xor = self.next();
        anchor.xor ^= xor;
        Edge { root: anchor.root, xor }
    }
}
