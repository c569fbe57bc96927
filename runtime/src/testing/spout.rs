//! One spout, called by the test itself.

use std::{cell::RefCell, fmt, rc::Rc};

use super::capture::Capture;
use crate::{
    Failure, Port, Result, Spout, SpoutOutput, Tuple,
    acking::{Acker, RingSlab},
};

/// Runs one spout in a unit test, with no threads. The test decides what becomes of each message.
///
/// ```
/// use eyewall_runtime::{testing::SpoutHarness, *};
///
/// struct Once;
///
/// impl Spout for Once {
///     type Out = str;
///     type Id = u8;
///
///     fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
///         out.emit_tracked(7, "hello");
///         Ok(Next::Finished)
///     }
/// }
///
/// let mut once = SpoutHarness::new(Once);
/// assert_eq!(once.call(Spout::next)?, Next::Finished);
/// assert_eq!(once.emitted(), ["hello"]);
/// assert_eq!(once.take_tracked(), [7]);
/// assert!(once.fail(7, Failure::TimedOut).is_err());
/// # Ok::<(), BoxError>(())
/// ```
pub struct SpoutHarness<S: Spout> {
    spout: S,
    out: SpoutOutput<S>,
    capture: Capture,
}

impl<S: Spout> SpoutHarness<S> {
    /// Takes the spout.
    pub fn new(spout: S) -> Self {
        let (capture, streams) = Capture::new();
        let acker = Rc::new(RefCell::new(Acker::for_one_task()));
        // Without acking, each tracked message has its outcome at once, for `take_tracked` to find.
        let pending = vec![RingSlab::new()];
        let out = SpoutOutput { streams, acker, is_acking: false, pending, now: 0 };
        Self { spout, out, capture }
    }

    /// Declares a further output.
    #[must_use]
    pub fn port<U: Tuple + ?Sized>(mut self, port: Port<U>) -> Self {
        self.capture.declare(&mut self.out.streams, port);
        self
    }

    /// Returns the spout.
    pub fn spout(&mut self) -> &mut S {
        &mut self.spout
    }

    /// Makes a call, such as `harness.call(Spout::next)`.
    ///
    /// # Errors
    ///
    /// Returns any error that would have failed the task.
    pub fn call<R>(
        &mut self,
        call: impl FnOnce(&mut S, &mut SpoutOutput<S>) -> Result<R>,
    ) -> Result<R> {
        let result = call(&mut self.spout, &mut self.out);
        self.capture.collect(&mut self.out.streams.emitter, result, drop)
    }

    /// Calls [`Spout::ack`].
    ///
    /// # Errors
    ///
    /// Returns any error that would have failed the task.
    pub fn ack(&mut self, id: S::Id) -> Result {
        self.call(|spout, out| spout.ack(id, out))
    }

    /// Calls [`Spout::fail`].
    ///
    /// # Errors
    ///
    /// Returns any error that would have failed the task.
    pub fn fail(&mut self, id: S::Id, why: Failure) -> Result {
        self.call(|spout, out| spout.fail(id, why, out))
    }

    /// Returns what the last call emitted on the default stream.
    pub fn emitted(&self) -> Vec<<S::Out as Tuple>::View<'_>> {
        self.capture.emitted::<S::Out>("default")
    }

    /// Returns what the last call emitted on `port`.
    ///
    /// # Panics
    ///
    /// Panics if the port was not [declared](Self::port).
    pub fn emitted_on<U: Tuple + ?Sized>(&self, port: Port<U>) -> Vec<U::View<'_>> {
        self.capture.emitted::<U>(port.name)
    }

    /// Returns the ids of the messages that were tracked since this was last called, in order.
    pub fn take_tracked(&mut self) -> Vec<S::Id> {
        let outcomes = std::mem::take(&mut self.out.acker.borrow_mut().table(0).outcomes);
        outcomes.iter().map(|outcome| self.out.pending[0].remove(outcome.key).id).collect()
    }
}

impl<S: Spout> fmt::Debug for SpoutHarness<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SpoutHarness").finish_non_exhaustive()
    }
}
