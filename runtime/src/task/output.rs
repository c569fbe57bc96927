//! What a bolt emits, acks and fails through.

use std::{fmt, sync::Arc};

use super::{emit::Emit, held::Held};
use crate::{
    Port, TaskId, Tuple,
    output::{Emitter, InputState, Streams},
    record::{AckKind, Tag},
    sync::TaskWaker,
};

/// What a bolt emits, acks and fails through. Its default stream carries `T`.
pub struct Output<T: Tuple + ?Sized> {
    pub(crate) streams: Streams<T>,
    /// This is set while a tuple is being executed.
    pub(crate) input: Option<CurrentInput>,
    /// One for each of the bolt's inputs.
    sources: Vec<SourceStream>,
    /// One for each of the executor's tasks.
    wakers: Vec<Arc<TaskWaker>>,
    /// The indexes of the executor's tasks that have paused their input.
    paused: Vec<usize>,
    /// How many inputs each task keeps. It is empty unless the run takes checkpoints.
    pub(crate) kept: Vec<u64>,
}

/// Where the tuple that is being executed came from.
#[derive(Clone, Copy)]
pub(crate) struct CurrentInput {
    /// The first task of the executor that sent it.
    pub(crate) first_task: TaskId,
    pub(crate) tag: Tag,
}

/// The stream behind one of a bolt's inputs.
pub(crate) struct SourceStream {
    pub(crate) component: Arc<str>,
    pub(crate) name: &'static str,
}

/// Where a tuple came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Source<'a> {
    /// The component that emitted it.
    pub component: &'a str,
    /// The task that emitted it.
    pub task: TaskId,
    /// The stream that it was emitted on: a port's name, or `"default"`.
    pub stream: &'a str,
}

impl<T: Tuple + ?Sized> Output<T> {
    pub(crate) fn new(
        streams: Streams<T>,
        sources: Vec<SourceStream>,
        wakers: Vec<Arc<TaskWaker>>,
    ) -> Self {
        Self { streams, input: None, sources, wakers, paused: Vec::new(), kept: Vec::new() }
    }

    /// Returns whether any of the executor's tasks has paused its input.
    pub(crate) fn is_paused(&self) -> bool {
        !self.paused.is_empty()
    }

    pub(crate) fn is_paused_by(&self, task: usize) -> bool {
        self.paused.contains(&task)
    }

    pub(crate) fn set_paused(&mut self, task: usize, paused: bool) {
        self.paused.retain(|&other| other != task);
        if paused {
            self.paused.push(task);
        }
    }

    #[inline]
    pub(crate) fn emitter(&mut self) -> &mut Emitter {
        &mut self.streams.emitter
    }

    /// Emits on the default stream, anchored to the tuple that is being executed, if there is one.
    ///
    /// It waits while the lane is full. If it cannot succeed, because the tuple is too large or the
    /// run is being aborted, that is remembered and fails the current call when it returns.
    #[inline]
    pub fn emit(&mut self, tuple: T::View<'_>) {
        self.streams.emit(&tuple);
    }

    /// Begins an emit with options, on the default stream.
    pub fn to_default(&mut self) -> Emit<'_, T> {
        Emit::new(&mut self.streams.emitter, Some(&mut self.streams.default))
    }

    /// Begins an emit on another stream. A port that was not
    /// [declared](crate::Declarer::port) fails the current call.
    #[inline]
    pub fn to<U: Tuple + ?Sized>(&mut self, port: Port<U>) -> Emit<'_, U> {
        let (emitter, router) = self.streams.port(port);
        Emit::new(emitter, router)
    }

    /// Short for `to_default().anchored(inputs)`.
    pub fn anchored<'h>(&mut self, inputs: impl IntoIterator<Item = &'h Held>) -> Emit<'_, T> {
        self.to_default().anchored(inputs)
    }

    /// Short for `to_default().unanchored()`.
    pub fn unanchored(&mut self) -> Emit<'_, T> {
        self.to_default().unanchored()
    }

    /// Short for `to_default().direct(task)`.
    pub fn direct(&mut self, task: TaskId) -> Emit<'_, T> {
        self.to_default().direct(task)
    }

    /// Returns where the tuple that is being executed came from, or `None` in any other call.
    pub fn source(&self) -> Option<Source<'_>> {
        let CurrentInput { first_task, tag } = self.input?;
        let SourceStream { component, name } = &self.sources[tag.input()];
        Some(Source { component, task: first_task + tag.source(), stream: name })
    }

    /// Returns whether the tuple that is being executed is part of a tree, and so may be replayed.
    #[inline]
    pub fn is_tracked(&self) -> bool {
        self.streams.emitter.has_anchors()
    }

    /// Fails the tuple that is being executed, and with it every tree that it belongs to. The task
    /// goes on. An untracked tuple has nobody to tell, and is only counted. In a run with checkpoints
    /// the next one is not taken, and all tasks go back to the last.
    pub fn fail(&mut self) {
        if self.input.is_some() {
            self.emitter().fail_input();
        }
    }

    /// Adds one to the task's late tuples in the status and the metrics. It is for a bolt that
    /// [keeps windows](crate::Declarer::keeps_windows), and has no other effect.
    pub fn count_late(&mut self) {
        self.emitter().record_late();
    }

    /// Restarts the timeout of the current tuple's trees.
    pub fn reset_timeout(&mut self) {
        self.emitter().report_input(AckKind::ResetTimeout);
    }

    /// Takes over the duty to ack the tuple that is being executed.
    pub fn keep(&mut self) -> Held {
        let emitter = &mut self.streams.emitter;
        if self.input.is_none() || emitter.input_state() != InputState::Open {
            return Held::empty();
        }
        let edges = emitter.keep_input();
        let count = self.kept.get_mut(emitter.task());
        let must_be_settled = !edges.is_empty() || count.is_some();
        if let Some(count) = count {
            *count += 1;
        }
        Held::new(edges, must_be_settled.then(|| self.wakers[emitter.task()].clone()))
    }

    fn settle(&mut self, input: &mut Held) {
        if input.task.take().is_some()
            && let Some(count) = self.kept.get_mut(self.streams.emitter.task())
        {
            *count = count.saturating_sub(1);
        }
    }

    /// Takes no more tuples until [`resume_input`](Self::resume_input), so that senders wait. Ticks
    /// and wakes go on. The executor's tasks share their lanes, so they all pause.
    pub fn pause_input(&mut self) {
        self.set_paused(self.streams.emitter.task(), true);
        self.streams.emitter.lanes.interrupts.request_yield();
    }

    /// Says whether another thread or process is working for this task. While one is, the
    /// executor's waits count as busy and not as idle, so that the bolt can show as the bottleneck.
    /// A rebalance resets it.
    pub fn set_busy(&mut self, is_busy: bool) {
        self.emitter().record_busy(is_busy);
    }

    /// Takes tuples again.
    pub fn resume_input(&mut self) {
        self.set_paused(self.streams.emitter.task(), false);
    }
}

impl Held {
    /// Acks the input. Emit what is to be anchored to it first.
    pub fn ack<T: Tuple + ?Sized>(mut self, out: &mut Output<T>) {
        out.emitter().ack_kept(&self.edges);
        out.settle(&mut self);
    }

    /// Fails the input, and with it every tree that it belongs to.
    pub fn fail<T: Tuple + ?Sized>(mut self, out: &mut Output<T>) {
        out.emitter().record_failed(u64::from(self.holds_input));
        out.emitter().report(AckKind::Fail, self.roots());
        out.settle(&mut self);
    }

    /// Restarts the timeout of the input's trees.
    pub fn reset_timeout<T: Tuple + ?Sized>(&self, out: &mut Output<T>) {
        out.emitter().report(AckKind::ResetTimeout, self.roots());
    }
}

impl<T: Tuple + ?Sized> fmt::Debug for Output<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Output").field("source", &self.source()).finish_non_exhaustive()
    }
}
