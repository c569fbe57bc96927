//! A source of tuples, and what it emits through. The two types refer to each other.

use std::{cell::RefCell, fmt, rc::Rc, time::Duration};

use super::{bolt::cannot_restore, emit::Emit};
use crate::{
    Failure, Port, Result, TaskId, Tuple,
    acking::{Acker, RingSlab},
    output::Streams,
    record::AckKind,
};

/// A source of tuples.
///
/// All calls of one task come in turn, from its executor's thread. None should block: acks and the
/// executor's other tasks would wait. Read on another thread and [feed](crate::spouts::feed) the
/// spout instead.
///
/// ```
/// use eyewall_runtime::{Next, Result, Spout, SpoutOutput};
///
/// struct Numbers(std::ops::Range<u64>);
///
/// impl Spout for Numbers {
///     type Out = u64;
///     type Id = ();
///
///     fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
///         let Some(number) = self.0.next() else { return Ok(Next::Finished) };
///         out.emit(number);
///         Ok(Next::Emitted)
///     }
/// }
/// ```
#[expect(unused_variables, reason = "the names document the parameters")]
pub trait Spout: Sized + Send + 'static {
    /// What its default stream carries.
    type Out: Tuple + ?Sized;
    /// The id of a [tracked](SpoutOutput::emit_tracked) message; `()` if it tracks none.
    type Id: Send + 'static;

    /// Emits what there is, usually one tuple. It is not called while the spout is deactivated, at
    /// its pending limit or held back by a full lane.
    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next>;

    /// Every tuple of the message's tree has been acked.
    fn ack(&mut self, id: Self::Id, out: &mut SpoutOutput<Self>) -> Result {
        Ok(())
    }

    /// The message's tree has failed. By default that fails the task, so that no message is lost
    /// unnoticed; [`Replay`](crate::spouts::Replay) does what most spouts need.
    fn fail(&mut self, id: Self::Id, why: Failure, out: &mut SpoutOutput<Self>) -> Result {
        Err(format!("a tracked message failed ({why}), and the spout has no `fail`").into())
    }

    /// Called each period that its own [`tick`](crate::Declarer::tick) sets, also while `next` is not.
    fn tick(&mut self) -> Result {
        Ok(())
    }

    /// Called before the first `next`, and when the topology is activated again.
    fn activate(&mut self) -> Result {
        Ok(())
    }

    /// Called when the topology is deactivated or stopped. Acks and failures still come.
    fn deactivate(&mut self) -> Result {
        Ok(())
    }

    /// Returns the spout's state, for a checkpoint, for the next start after a stop, or for a move to
    /// another worker. No message is pending by then.
    ///
    /// To run exactly once, a spout must always return its position, and after `restore` emit what
    /// it had not emitted by then.
    fn save(&self) -> Result<Option<Vec<u8>>> {
        Ok(None)
    }

    /// Takes back what [`save`](Self::save) gave, before any other call.
    fn restore(&mut self, state: &[u8]) -> Result {
        cannot_restore()
    }

    /// Returns whether another number of tasks can go on from its checkpoints. If their number has
    /// changed, each task's [`restore`](Self::restore) is then called with the state of every old
    /// task in turn, and keeps only its own share. Otherwise such a start is refused.
    fn can_rescale(&self) -> bool {
        false
    }

    /// Called just before [`save`](Self::save) for a checkpoint, which may still fail.
    fn prepare_checkpoint(&mut self, checkpoint: u64) -> Result {
        Ok(())
    }

    /// This checkpoint is complete, so the source may forget what was emitted before it. In a run
    /// with checkpoints, `ack` comes at once and does not mean that. Numbers may be skipped.
    fn commit_checkpoint(&mut self, checkpoint: u64) -> Result {
        Ok(())
    }

    /// Called once in a run with checkpoints, after `restore` and before `next`, with the checkpoint
    /// that the spout was restored from, or 0. After 0, a first checkpoint is taken before any
    /// `next`, so a spout that fixes its starting position here keeps it through any crash.
    fn recover(&mut self, checkpoint: u64) -> Result {
        Ok(())
    }

    /// Called once before the spout is dropped, however the run ends, unless this task has failed or
    /// its worker is killed to go back to a checkpoint.
    fn close(&mut self) -> Result {
        Ok(())
    }
}

/// When a spout wants its next call. A failure ends each of the waits, so that the message can be
/// replayed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Next {
    /// At once.
    Emitted,
    /// After an ack, or when its [waker](crate::Context::waker) is woken. A spout that never asked
    /// for its waker is polled too: after 1 ms, and then less and less often, down to every 50 ms.
    Idle,
    /// After this long, or when it is woken. An ack does not end this wait.
    IdleFor(Duration),
    /// It has nothing more. It stays open until its pending messages are resolved, and is called
    /// again after a failure, to replay it.
    Finished,
}

/// A tracked message that the spout has not been told the outcome of.
pub(crate) struct PendingMessage<Id> {
    pub(crate) id: Id,
    /// In the nanoseconds of `metrics::nanos`.
    pub(crate) emitted_at: u64,
}

/// One task's pending messages, under the keys that their roots carry.
pub(crate) type PendingMessages<S> = RingSlab<PendingMessage<<S as Spout>::Id>>;

/// What the spout `S` emits through.
pub struct SpoutOutput<S: Spout> {
    pub(crate) streams: Streams<S::Out>,
    /// The scheduler shares it, to read acks while an emit waits for room.
    pub(crate) acker: Rc<RefCell<Acker>>,
    pub(crate) is_acking: bool,
    /// One for each of the executor's tasks.
    pub(crate) pending: Vec<PendingMessages<S>>,
    /// When the executor's step began, which is near enough for a latency.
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
        self.streams.emit(&tuple);
    }

    /// Emits the root of a tuple tree. The spout gets exactly one `ack` or `fail` with `id`.
    #[inline]
    pub fn emit_tracked(&mut self, id: S::Id, tuple: <S::Out as Tuple>::View<'_>) {
        let key = self.open_root(id);
        self.streams.emit(&tuple);
        self.close_root(key);
    }

    /// Makes one tree of all that `emit` emits, on any stream. The spout gets exactly one `ack` or
    /// `fail` with `id`.
    #[inline]
    pub fn track(&mut self, id: S::Id, emit: impl FnOnce(&mut Self)) {
        let key = self.open_root(id);
        emit(self);
        self.close_root(key);
    }

    /// Returns the key under which `id` is stored.
    #[inline(always)]
    fn open_root(&mut self, id: S::Id) -> u32 {
        let emitter = &mut self.streams.emitter;
        let task = emitter.task();
        let key = self.pending[task].insert(PendingMessage { id, emitted_at: self.now });
        if self.is_acking {
            let mut acker = self.acker.borrow_mut();
            // This edge keeps the tree open while the spout emits, whatever is acked meanwhile. It
            // need not be random, because all the others are.
            let edge = acker.open(task, key, 1);
            emitter.push_anchor(edge);
            if !acker.has_room(task) {
                emitter.lanes.interrupts.request_yield();
            }
        }
        key
    }

    #[inline(always)]
    fn close_root(&mut self, key: u32) {
        let emitter = &mut self.streams.emitter;
        let mut acker = self.acker.borrow_mut();
        match emitter.pop_anchor() {
            // A tuple that could not be sent must not be taken for acked.
            _ if emitter.lanes.has_error() => {}
            Some(edge) => acker.apply(emitter.task(), AckKind::Xor, edge),
            None => acker.ack_untracked(emitter.task(), key),
        }
    }

    /// Begins an emit with options, on the default stream.
    pub fn to_default(&mut self) -> Emit<'_, S::Out> {
        Emit::new(&mut self.streams.emitter, Some(&mut self.streams.default))
    }

    /// Begins an emit on another stream. A port that was not
    /// [declared](crate::Declarer::port) fails the current call.
    #[inline]
    pub fn to<U: Tuple + ?Sized>(&mut self, port: Port<U>) -> Emit<'_, U> {
        let (emitter, router) = self.streams.port(port);
        Emit::new(emitter, router)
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
