//! Sends tuples for the task that is being called, and ties them to their tuple trees.

use std::{
    hash::{BuildHasher, RandomState},
    ops::Range,
    sync::Arc,
};

use smallvec::SmallVec;

use super::{
    ack_sender::{AckSender, NO_ROOT},
    error::EmitError,
    lanes::OutLanes,
    packer::Packer,
    target::{DynFill, Fill, Target, once},
};
use crate::{
    BoxError, TaskId,
    config::keys,
    metrics::TaskMetrics,
    record::{AckKind, Edge, PackWriter, Tag},
};

pub(crate) struct EmitterConfig {
    pub(crate) lanes: OutLanes,
    pub(crate) packer: Packer,
    /// The ack lane of each upstream spout task, indexed by the task's id.
    pub(crate) ack_lanes: Vec<Option<u16>>,
    pub(crate) first_task: TaskId,
    /// One for each of the executor's tasks.
    pub(crate) task_metrics: Vec<Arc<TaskMetrics>>,
    pub(crate) max_tuple: usize,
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
    pub(crate) lanes: OutLanes,
    pub(super) packer: Packer,
    /// The trees that an emit joins. Each `xor` collects the edges that the spout must be told of.
    anchors: Vec<Edge>,
    /// The further anchors of an emit with options.
    chosen_anchors: Vec<Edge>,
    /// Holds the edges of one new tuple. It is kept for its allocation.
    new_edges: Vec<Edge>,
    input: InputState,
    acks: AckSender,
    /// Edges must be random, because counters would cancel, as 1 ^ 2 ^ 3 does.
    pub(super) random: fastrand::Rng,
    /// The index in the executor of the task that is being called.
    task: usize,
    /// The tuples that this task has emitted and that are not in its metrics yet.
    emitted: u64,
    first_task: TaskId,
    task_metrics: Vec<Arc<TaskMetrics>>,
    max_tuple: usize,
    on_untracked: Option<Box<dyn FnOnce()>>,
}

impl Emitter {
    pub(crate) fn new(config: EmitterConfig) -> Self {
        Self {
            lanes: config.lanes,
            packer: config.packer,
            anchors: Vec::with_capacity(1),
            chosen_anchors: Vec::new(),
            new_edges: Vec::new(),
            input: InputState::Open,
            acks: AckSender::new(config.ack_lanes),
            // `Rng::new` seeds from the time and the thread, which two processes can have in common.
            random: fastrand::Rng::with_seed(RandomState::new().hash_one(config.first_task)),
            task: 0,
            emitted: 0,
            first_task: config.first_task,
            task_metrics: config.task_metrics,
            max_tuple: config.max_tuple,
            on_untracked: Some(config.on_untracked),
        }
    }

    /// Begins a call of the executor's task with this index.
    #[inline(always)]
    pub(crate) fn enter(&mut self, task: usize) {
        if self.emitted != 0 && self.task != task {
            self.record_emitted();
        }
        self.task = task;
        self.lanes.metrics.call.enter(self.task_id());
    }

    pub(crate) fn leave(&mut self) {
        self.record_emitted();
        self.lanes.metrics.call.leave();
    }

    fn record_emitted(&mut self) {
        self.task_metrics[self.task].emitted.add(std::mem::take(&mut self.emitted));
    }

    pub(crate) fn record_busy(&self, is_busy: bool) {
        self.lanes.metrics.set_busy_elsewhere(self.task, is_busy);
    }

    /// Returns the metrics of the task that is being called.
    #[inline]
    pub(super) fn task_metrics(&self) -> &TaskMetrics {
        &self.task_metrics[self.task]
    }

    pub(crate) fn record_late(&self) {
        self.task_metrics[self.task].late.add(1);
    }

    pub(crate) fn record_failed(&self, inputs: u64) {
        self.task_metrics[self.task].failed.add(inputs);
    }

    #[inline]
    pub(crate) fn task(&self) -> usize {
        self.task
    }

    #[inline]
    pub(super) fn task_id(&self) -> TaskId {
        self.first_task + self.task as TaskId
    }

    /// Fails the current call when it returns.
    #[cold]
    pub(super) fn refuse(&mut self, cause: impl Into<BoxError>) {
        self.lanes.defer_error(EmitError::Task(cause.into()));
    }

    /// Counts a tuple of `size` bytes as emitted. Returns false if it is too large to be sent.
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
    pub(super) fn send(&mut self, target: Target, size: usize, fill: impl Fill) {
        let target = target.with_tag_bits(Tag::from_task(self.task));
        match &mut self.anchors[..] {
            [] if self.on_untracked.is_none() => {
                self.packer.send(&mut self.lanes, target, size, fill);
            }
            [anchor] => {
                let edge = branch(anchor, &mut self.random);
                let target = target.with_tag_bits(Tag::ONE_ROOT);
                self.packer.send_alone(
                    &mut self.lanes,
                    target,
                    Edge::SIZE + size,
                    #[inline(always)]
                    move |bytes: &mut [u8]| {
                        let (header, tuple) = bytes.split_at_mut(Edge::SIZE);
                        edge.write(header);
                        fill(tuple)
                    },
                );
            }
            _ => self.send_slowly(target, size, &mut once(fill)),
        }
    }

    /// Returns the tag's bits for the current task, and these packs, if an emit would be untracked.
    /// Only `send` opens a pack, so `on_untracked` has been called before a pack takes a tuple.
    #[inline(always)]
    pub(super) fn open_packs(&mut self, packs: Range<usize>) -> Option<(u32, &mut [PackWriter])> {
        let packs = self.packer.packs.get_mut(packs).filter(|_| self.anchors.is_empty())?;
        Some((Tag::from_task(self.task), packs))
    }

    /// Sends the first untracked tuple, and tuples of several trees.
    #[cold]
    fn send_slowly(&mut self, target: Target, size: usize, fill: DynFill<'_>) {
        self.new_edges();
        let edges = std::mem::take(&mut self.new_edges);
        self.send_with_edges(target, &edges, size, fill);
        self.new_edges = edges;
    }

    /// Makes the edges for one new tuple. The caller must see to it that they are sent.
    #[inline(always)]
    pub(super) fn new_edges(&mut self) -> &[Edge] {
        self.new_edges.clear();
        if !self.anchors.is_empty() || self.on_untracked.is_some() {
            self.branch_anchors();
        }
        &self.new_edges
    }

    #[inline(never)]
    fn branch_anchors(&mut self) {
        if let Some(on_untracked) = self.on_untracked.take_if(|_| self.anchors.is_empty()) {
            on_untracked();
        }
        let edges = self.anchors.iter_mut().map(|anchor| branch(anchor, &mut self.random));
        self.new_edges.extend(edges);
    }

    /// Sends a tuple whose edges exist already. The target's tag must name the sending task.
    pub(super) fn send_with_edges(
        &mut self,
        target: Target,
        edges: &[Edge],
        size: usize,
        fill: DynFill<'_>,
    ) {
        if edges.is_empty() {
            return self.packer.send(&mut self.lanes, target, size, fill);
        }
        let target = target.with_tag_bits(Tag::MANY_ROOTS);
        let header_len = size_of::<u64>() + edges.len() * Edge::SIZE;
        self.packer.send_alone(&mut self.lanes, target, header_len + size, |bytes: &mut [u8]| {
            let (header, tuple) = bytes.split_at_mut(header_len);
            let (count, places) = header.split_at_mut(size_of::<u64>());
            count.copy_from_slice(&(edges.len() as u64).to_le_bytes());
            for (edge, place) in edges.iter().zip(places.chunks_exact_mut(Edge::SIZE)) {
                edge.write(place);
            }
            fill(tuple)
        });
    }

    #[inline]
    pub(crate) fn clear_chosen_anchors(&mut self) {
        self.chosen_anchors.clear();
    }

    pub(crate) fn choose_anchors(&mut self, edges: &[Edge]) {
        self.chosen_anchors.extend(edges.iter().map(|edge| Edge::empty(edge.root)));
    }

    /// Runs `emit` with the chosen anchors, and with the input's too if `with_input` is set.
    ///
    /// The new edges go to the spouts at once, and not with their anchors' acks. The order of XORs
    /// does not matter, and these cannot complete a tree, because its anchor is not acked yet.
    #[inline(always)]
    pub(crate) fn with_chosen_anchors(&mut self, with_input: bool, emit: impl FnOnce(&mut Self)) {
        /// Brings back the input's anchors, also if the user's key function or encoding panics.
        struct Swapped<'a>(&'a mut Emitter, bool);

        impl Drop for Swapped<'_> {
            #[inline(always)]
            fn drop(&mut self) {
                if self.1 {
                    std::mem::swap(&mut self.0.anchors, &mut self.0.chosen_anchors);
                }
            }
        }

        let differs_from_input = !with_input || !self.chosen_anchors.is_empty();
        if differs_from_input {
            self.swap_in_chosen_anchors(with_input);
        }
        let swapped = Swapped(self, differs_from_input);
        emit(swapped.0);
        drop(swapped);
        while let Some(edge) = self.chosen_anchors.pop() {
            self.acks.fold(&mut self.lanes, edge);
        }
    }

    fn swap_in_chosen_anchors(&mut self, with_input: bool) {
        if with_input {
            self.chosen_anchors.extend(self.anchors.iter().map(|edge| Edge::empty(edge.root)));
        }
        self.chosen_anchors.sort_unstable_by_key(|edge| edge.root);
        self.chosen_anchors.dedup_by_key(|edge| edge.root);
        std::mem::swap(&mut self.anchors, &mut self.chosen_anchors);
    }

    /// Anchors what a spout emits to a new root, until `pop_anchor`.
    #[inline(always)]
    pub(crate) fn push_anchor(&mut self, edge: Edge) {
        self.anchors.push(edge);
    }

    /// Returns the last anchor, with the edges that were made from it.
    #[inline(always)]
    pub(crate) fn pop_anchor(&mut self) -> Option<Edge> {
        self.anchors.pop()
    }

    /// Forgets the anchors that a call left behind when it failed.
    pub(crate) fn clear_anchors(&mut self) {
        self.anchors.clear();
    }

    /// Makes a tuple with these edges the one that is being executed.
    #[inline(always)]
    pub(crate) fn begin_input(&mut self, edges: &[[u8; Edge::SIZE]]) {
        self.input = InputState::Open;
        match edges {
            [] => self.acks.switch_to(&mut self.lanes, NO_ROOT),
            [only] => {
                let edge = Edge::read(only);
                self.acks.switch_to(&mut self.lanes, edge.root);
                self.anchors.push(edge);
            }
            _ => self.begin_input_of_many(edges),
        }
    }

    /// Does what is left of `begin_input` when an untracked tuple follows another.
    #[inline(always)]
    pub(crate) fn begin_next_untracked_input(&mut self) {
        self.input = InputState::Open;
    }

    #[inline(never)]
    fn begin_input_of_many(&mut self, edges: &[[u8; Edge::SIZE]]) {
        self.acks.switch_to(&mut self.lanes, NO_ROOT);
        self.anchors.extend(edges.iter().map(Edge::read));
    }

    /// Narrows the input's edges to the share of one of the `tasks` that a broadcast is for.
    pub(crate) fn share_input(&mut self, task: usize, tasks: usize) {
        for anchor in &mut self.anchors {
            *anchor = anchor.share(task, tasks);
        }
    }

    #[inline]
    pub(crate) fn input_state(&self) -> InputState {
        self.input
    }

    #[inline]
    pub(crate) fn has_anchors(&self) -> bool {
        !self.anchors.is_empty()
    }

    /// Acks the tuple that was being executed. If it was kept, this reports only the new edges.
    #[inline(always)]
    pub(crate) fn end_input(&mut self) {
        if !self.anchors.is_empty() && !self.lanes.has_error() {
            while let Some(edge) = self.anchors.pop() {
                self.acks.fold(&mut self.lanes, edge);
            }
        }
    }

    /// Fails the tuple that is being executed, and returns whether it was tracked. What is emitted
    /// afterwards stays anchored to it.
    pub(crate) fn fail_input(&mut self) -> bool {
        if std::mem::replace(&mut self.input, InputState::Failed) != InputState::Failed {
            self.record_failed(1);
            self.report_input(AckKind::Fail);
        }
        !self.anchors.is_empty()
    }

    /// Takes the input's edges. What is emitted afterwards stays anchored to the input.
    pub(crate) fn keep_input(&mut self) -> SmallVec<[Edge; 1]> {
        self.input = InputState::Kept;
        self.report_input(AckKind::Kept);
        self.anchors.iter_mut().map(Edge::take).collect()
    }

    pub(crate) fn ack_kept(&mut self, edges: &[Edge]) {
        if self.lanes.has_error() {
            // A tuple that was anchored to this input may not have been sent.
            self.record_failed(u64::from(!edges.is_empty()));
            return self.report(AckKind::Fail, edges.iter().map(|edge| edge.root));
        }
        // This may be the current input. Edges that were made since it was kept must go first.
        if self.input == InputState::Kept {
            for anchor in &mut self.anchors {
                self.acks.fold(&mut self.lanes, anchor.take());
            }
        }
        for &edge in edges {
            self.acks.fold(&mut self.lanes, edge);
        }
    }

    /// Tells the spouts something about the trees of the tuple that is being executed.
    pub(crate) fn report_input(&mut self, kind: AckKind) {
        for anchor in &self.anchors {
            self.acks.send(&mut self.lanes, kind, Edge::empty(anchor.root));
        }
    }

    pub(crate) fn report(&mut self, kind: AckKind, roots: impl IntoIterator<Item = u64>) {
        for root in roots {
            self.acks.send(&mut self.lanes, kind, Edge::empty(root));
        }
    }

    pub(crate) fn flush_acks(&mut self) {
        self.acks.flush(&mut self.lanes);
    }

    /// Makes every tuple that has been sent visible to its reader, as far as the lanes have room.
    pub(crate) fn flush(&mut self) {
        self.packer.flush(&mut self.lanes);
        self.lanes.flush();
    }

    pub(super) fn send_marker(&mut self, round: u64) {
        self.packer.close_all(&mut self.lanes);
        self.lanes.send_marker(round);
    }
}

/// Makes an edge from `anchor` to a new tuple.
#[inline(always)]
fn branch(anchor: &mut Edge, random: &mut fastrand::Rng) -> Edge {
    let xor = random.u64(..);
    anchor.xor ^= xor;
    Edge { root: anchor.root, xor }
}
