//! What a spout emits through.

use std::fmt;

use super::Ids;
use crate::{Emit, Port, Spout, TaskId, Tuple, executor::Outlet};

/// A task's pending message ids, by the ticket that their roots carry, each with when it was
/// emitted.
pub(crate) type Pending<S> = Ids<(<S as Spout>::Id, u64)>;

/// What the spout `S` emits through.
pub struct SpoutOutput<S: Spout> {
    pub(crate) outlet: Outlet<S::Out>,
    /// One for each of the executor's tasks.
    pub(crate) ids: Vec<Pending<S>>,
    /// When the executor's round began, which is near enough for a latency.
    pub(crate) now: u64,
}

impl<S: Spout> SpoutOutput<S> {
    /// Emits on the default stream. Outside [`track`](Self::track) the tuple is untracked: it costs
    /// less, and nobody learns if it is lost.
    ///
    /// If the lane is full, up to 64 KiB are set aside and `next` is not called until they have
    /// gone; past that it waits. If it cannot succeed, because the tuple is too large or the run is
    /// being aborted, that is remembered and fails the current call when it returns.
    #[inline]
    pub fn emit(&mut self, tuple: <S::Out as Tuple>::View<'_>) {
        self.outlet.emit(&tuple);
    }

    /// Emits the root of a tuple tree. The spout gets exactly one `ack` or `fail` with `id`.
    #[inline]
    pub fn emit_tracked(&mut self, id: S::Id, tuple: <S::Out as Tuple>::View<'_>) {
        self.track(id, |out| out.emit(tuple));
    }

    /// Makes one tree of all that `emit` emits, on any stream. The spout gets exactly one `ack` or
    /// `fail` with `id`.
    #[inline]
    pub fn track(&mut self, id: S::Id, emit: impl FnOnce(&mut Self)) {
        let ticket = self.ids[self.outlet.emitter.task()].insert((id, self.now));
        let root = self.outlet.emitter.open_root(ticket);
        emit(self);
        self.outlet.emitter.close_root(root);
    }

    /// Begins an emit with options, on the default stream.
    pub fn to_default(&mut self) -> Emit<'_, S::Out> {
        self.outlet.begin()
    }

    /// Begins an emit on another stream. A port that was not
    /// [declared](crate::Declarer::port) fails the current call.
    pub fn to<U: Tuple + ?Sized>(&mut self, port: Port<U>) -> Emit<'_, U> {
        self.outlet.to(port)
    }

    /// Short for `to_default().direct(task)`.
    pub fn direct(&mut self, task: TaskId) -> Emit<'_, S::Out> {
        self.to_default().direct(task)
    }
}

impl<S: Spout> fmt::Debug for SpoutOutput<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SpoutOutput").finish_non_exhaustive()
    }
}
