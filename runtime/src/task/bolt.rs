//! The trait of a component that takes tuples in.

use super::output::Output;
use crate::{Drain, Result, StateRegistry, Timestamp, Tuple};

/// A step that takes tuples in, and may emit others.
///
/// All calls of one task come in turn, from its executor's thread. A call that returns an error or
/// panics is a failure of the task; see [`OnFailure`](crate::OnFailure). A bolt whose calls block
/// should ask for [threads of its own](crate::Declarer::own_threads).
///
/// ```
/// use eyewall_runtime::{Bolt, Output, Result};
///
/// struct Split;
///
/// impl Bolt for Split {
///     type In = str;
///     type Out = str;
///
///     fn execute(&mut self, line: &str, out: &mut Output<str>) -> Result {
///         line.split_ascii_whitespace().for_each(|word| out.emit(word));
///         Ok(())
///     }
/// }
/// ```
#[expect(unused_variables, reason = "the names document the parameters")]
pub trait Bolt: Send + 'static {
    /// What [`execute`](Self::execute) takes. For further types see
    /// [`subscribe_with`](crate::Declarer::subscribe_with).
    type In: Tuple + ?Sized;
    /// What its default stream carries; `()` if it emits nothing.
    type Out: Tuple + ?Sized;

    /// Handles one tuple. What it emits is anchored to that tuple, which is acked on return, unless
    /// it was [failed](Output::fail) or [kept](Output::keep).
    fn execute(
        &mut self,
        input: <Self::In as Tuple>::View<'_>,
        out: &mut Output<Self::Out>,
    ) -> Result;

    /// Called each [tick period](crate::Declarer::tick), ahead of any tuples that are waiting.
    /// Ticks that were missed are not made up for.
    fn tick(&mut self, out: &mut Output<Self::Out>) -> Result {
        Ok(())
    }

    /// Called after the task's [waker](crate::Context::waker) was woken, once or many times.
    fn wake(&mut self, out: &mut Output<Self::Out>) -> Result {
        Ok(())
    }

    /// Called when the watermark of its input has risen: no further tuple will be older than that.
    /// It is `Timestamp::MAX` once the input has ended, and a stop leaves it where it is.
    ///
    /// It returns the watermark to pass on, which follows whatever it emits here. A bolt that delays
    /// tuples returns no more than the timestamp of the oldest, and is then called again, with the same
    /// watermark, after its other calls. So is a bolt that has set a [timer](crate::Timers) which is due.
    fn watermark(
        &mut self,
        watermark: Timestamp,
        out: &mut Output<Self::Out>,
    ) -> Result<Timestamp> {
        Ok(watermark)
    }

    /// Asks the bolt to settle the tuples that it keeps. Every bolt upstream has been asked, and
    /// what they emitted has been executed. It may be asked many times, since failures are replayed.
    fn flush(&mut self, why: Drain, out: &mut Output<Self::Out>) -> Result<Flush> {
        Ok(Flush::Done)
    }

    /// The last call in which it can emit. It follows a flush, once every root is resolved and the
    /// last tuples from upstream have been executed.
    fn finish(&mut self, why: Drain, out: &mut Output<Self::Out>) -> Result {
        Ok(())
    }

    /// Returns the bolt's state, for a checkpoint, for the next start after a stop, or for a move to
    /// another worker. The bolt waits meanwhile, so large state belongs in a
    /// [`KeyedState`](crate::KeyedState).
    fn save(&self) -> Result<Option<Vec<u8>>> {
        Ok(None)
    }

    /// Takes back what [`save`](Self::save) gave, before any other call.
    fn restore(&mut self, state: &[u8]) -> Result {
        cannot_restore()
    }

    /// Lists the bolt's [keyed states](crate::KeyedState), which the runtime then saves and restores.
    /// It is called often, and must list the same ones each time. They are restored before
    /// [`restore`](Self::restore) is called.
    fn keyed_state(&mut self, states: &mut StateRegistry) {}

    /// The first phase of a checkpoint, after a flush and before the bolt's state is taken. A sink
    /// makes what it has written durable here, without showing it yet, and notes in its state how to
    /// show it. The checkpoint may still fail.
    fn prepare_checkpoint(&mut self, checkpoint: u64) -> Result {
        Ok(())
    }

    /// The second phase: this checkpoint is complete, so a sink shows what it has prepared for it and
    /// for all before it. Numbers may be skipped.
    fn commit_checkpoint(&mut self, checkpoint: u64) -> Result {
        Ok(())
    }

    /// Called once in a run with checkpoints, after the bolt's state is restored and before any
    /// tuple, with the checkpoint that it was restored from, or 0. A sink shows what it had prepared
    /// for that checkpoint, if it has not yet, and discards whatever it had written after it.
    fn recover(&mut self, checkpoint: u64) -> Result {
        Ok(())
    }

    /// Called once before the bolt is dropped, however the run ends, unless this task has failed or
    /// its worker is killed to go back to a checkpoint.
    fn close(&mut self) -> Result {
        Ok(())
    }

    /// Returns whether a tuple may take this bolt milliseconds or more, so that it could not work off
    /// the default queues within a stop. That changes two defaults:
    ///
    /// - `topology.executor.receive.buffer.size` is 64 for this bolt and every bolt upstream of it.
    /// - `topology.stop.timeout.secs` is 600.
    ///
    /// It is asked of the type before any task is opened, so a `Box<dyn Bolt>` is never slow.
    fn may_be_slow() -> bool
    where
        Self: Sized,
    {
        false
    }
}

/// The answer of a task that was handed saved state and does not know what to do with it.
pub(super) fn cannot_restore() -> Result {
    Err("there is saved state for this task, but it does not implement `restore`".into())
}

/// A bolt's answer to a flush.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Flush {
    /// The drain may move on.
    Done,
    /// Work is still under way. The drain waits, and asks again after each wake or tick, and every
    /// 10 ms.
    Pending,
}
