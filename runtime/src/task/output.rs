//! What a bolt emits, acks and fails through.

use std::{fmt, sync::Arc};

use crate::{
    Emit, Held, Port, TaskId, Tuple,
    executor::{Emitter, InputState, Origin, Outlet, Signal, Tag},
    ids::TaskRanges,
};

/// What a bolt emits, acks and fails through. Its default stream carries `T`.
pub struct Output<T: Tuple + ?Sized> {
    pub(crate) outlet: Outlet<T>,
    /// Where the tuple that is being executed came from: its lane's first task, and its tag.
    pub(crate) input: Option<(TaskId, Tag)>,
    origins: Vec<Origin>,
    directory: TaskRanges,
    /// One for each of the executor's tasks.
    signals: Vec<Arc<Signal>>,
    /// The executor's tasks that want no input.
    pub(crate) paused: Vec<usize>,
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
        outlet: Outlet<T>,
        origins: Vec<Origin>,
        directory: TaskRanges,
        signals: Vec<Arc<Signal>>,
    ) -> Self {
        Self { outlet, input: None, origins, directory, signals, paused: Vec::new() }
    }

    pub(crate) fn is_paused(&self) -> bool {
        !self.paused.is_empty()
    }

    pub(crate) fn set_paused(&mut self, task: usize, paused: bool) {
        self.paused.retain(|&other| other != task);
        self.paused.extend(paused.then_some(task));
    }

    #[inline]
    pub(crate) fn emitter(&mut self) -> &mut Emitter {
        &mut self.outlet.emitter
    }

    /// Emits on the default stream, anchored to the tuple that is being executed, if there is one.
    ///
    /// It waits while the lane is full. If it cannot succeed, because the tuple is too large or the
    /// run is being aborted, that is remembered and fails the current call when it returns.
    #[inline]
    pub fn emit(&mut self, tuple: T::View<'_>) {
        self.outlet.emit(&tuple);
    }

    /// Begins an emit with options, on the default stream.
    pub fn to_default(&mut self) -> Emit<'_, T> {
        self.outlet.begin()
    }

    /// Begins an emit on another stream. A port that was not
    /// [declared](crate::Declarer::port) fails the current call.
    pub fn to<U: Tuple + ?Sized>(&mut self, port: Port<U>) -> Emit<'_, U> {
        self.outlet.to(port)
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

    /// Where the tuple that is being executed came from. `None` in any other call.
    pub fn source(&self) -> Option<Source<'_>> {
        let (first_task, tag) = self.input?;
        let Origin { component, stream } = self.origins[tag.input()];
        let component = &self.directory[component].0;
        Some(Source { component, task: first_task + tag.source(), stream })
    }

    /// Fails the tuple that is being executed, and with it every tree that it belongs to. The task
    /// goes on. An untracked tuple has nobody to tell, and is only counted.
    pub fn fail(&mut self) {
        if self.input.is_some() {
            self.emitter().fail_input();
        }
    }

    /// Starts the time-out of the current tuple's trees anew.
    pub fn reset_timeout(&mut self) {
        self.emitter().extend_input();
    }

    /// Takes over the duty to ack the tuple that is being executed.
    pub fn keep(&mut self) -> Held {
        let emitter = &mut self.outlet.emitter;
        let edges = match emitter.input {
            InputState::Open => emitter.keep_input(),
            InputState::Kept | InputState::Failed => Default::default(),
        };
        Held::new(edges, &self.signals[emitter.task()])
    }

    /// Takes no more tuples until [`resume_input`](Self::resume_input), so that senders wait. Ticks
    /// and wakes go on. The executor's tasks share their lanes, so they all pause.
    pub fn pause_input(&mut self) {
        self.set_paused(self.outlet.emitter.task(), true);
        self.outlet.emitter.outbox.interrupt();
    }

    /// Takes tuples again.
    pub fn resume_input(&mut self) {
        self.set_paused(self.outlet.emitter.task(), false);
    }
}

impl<T: Tuple + ?Sized> fmt::Debug for Output<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Output").field("source", &self.source()).finish_non_exhaustive()
    }
}
