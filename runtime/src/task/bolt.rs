//! The trait of a component that takes tuples in.

use super::output::Output;
use crate::{Drain, Result, Tuple};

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

    /// Returns the bolt's state, for the next start after a stop or for a move to another worker.
    fn save(&self) -> Result<Option<Vec<u8>>> {
        Ok(None)
    }

    /// Takes back what [`save`](Self::save) gave, before any other call.
    fn restore(&mut self, state: &[u8]) -> Result {
        cannot_restore()
    }

    /// Called once before the bolt is dropped, however the run ends, unless this task has failed.
    fn close(&mut self) -> Result {
        Ok(())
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
