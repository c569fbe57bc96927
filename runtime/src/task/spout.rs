//! A source of tuples.

use std::{fmt, time::Duration};

use crate::{Result, SpoutOutput, Tuple};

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
    /// Its name for a [tracked](SpoutOutput::emit_tracked) message; `()` if it tracks none.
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

    /// Its state, for the next start after a stop, or for a move to another worker. No message is
    /// pending by then.
    fn save(&self) -> Result<Option<Vec<u8>>> {
        Ok(None)
    }

    /// Takes back what [`save`](Self::save) gave, before any other call.
    fn restore(&mut self, state: &[u8]) -> Result {
        super::cannot_restore()
    }

    /// Called once before the spout is dropped, however the run ends, unless this task has failed.
    fn close(&mut self) -> Result {
        Ok(())
    }
}

/// When a spout wants its next call. An ack or failure ends each of the waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Next {
    /// At once.
    Emitted,
    /// When its [waker](crate::Context::waker) is woken. A spout that never asked for its waker is
    /// polled instead: after 1 ms, and ever more seldom down to every 50 ms.
    Idle,
    /// After this long, or when it is woken.
    IdleFor(Duration),
    /// It has nothing more. It stays open until its pending messages are resolved, and is called
    /// again after a failure, to replay it.
    Finished,
}

/// Why a tracked message failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Failure {
    /// A bolt failed or dropped a tuple of its tree, or failed while it had one.
    Failed,
    /// Its tree was not complete within `topology.message.timeout.secs`.
    TimedOut,
    /// A worker died that its tree may have passed through.
    WorkerDied,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Failed => "a bolt failed it",
            Self::TimedOut => "it timed out",
            Self::WorkerDied => "a worker died",
        })
    }
}
