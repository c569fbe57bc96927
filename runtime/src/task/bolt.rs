//! A step that takes tuples in.

use crate::{Output, Result, Tuple};

/// A step that takes tuples in, and may emit others.
///
/// All calls of one task come in turn, from its executor's thread. A call that returns an error or
/// panics is a failure of the task; see [`OnFailure`](crate::OnFailure).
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

    /// Its state, for the next start after a stop, or for a move to another worker.
    fn save(&self) -> Result<Option<Vec<u8>>> {
        Ok(None)
    }

    /// Takes back what [`save`](Self::save) gave, before any other call.
    fn restore(&mut self, state: &[u8]) -> Result {
        super::cannot_restore()
    }

    /// Called once before the bolt is dropped, however the run ends, unless this task has failed.
    fn close(&mut self) -> Result {
        Ok(())
    }
}

/// Why a topology is being drained.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum Drain {
    /// Every spout has finished.
    EndOfInput,
    /// The topology was told to stop. A task may prefer to save its state rather than emit it.
    Stop,
    /// Tasks are about to change process, for which every root must be resolved. Only for a flush.
    Rebalance,
    /// A spout cannot go on until kept tuples are acked: it is at its pending limit, or it has
    /// finished and half their time is up. Only for a flush. A bolt whose tick will ack them in
    /// time can ignore it.
    Stalled,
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
