//! One spout, called by the test itself.

use std::fmt;

use super::bench::Bench;
use crate::{
    Failure, Port, Result, Spout, SpoutOutput, Tuple,
    executor::{Roots, Trees},
    task::Ids,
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
    bench: Bench,
}

impl<S: Spout> SpoutHarness<S> {
    /// Takes the spout.
    pub fn new(spout: S) -> Self {
        let tables = vec![Roots::new(1, 0, usize::MAX, None)];
        let (bench, outlet) = Bench::new(Trees::new(Vec::new(), 1, tables));
        Self { spout, out: SpoutOutput { outlet, ids: vec![Ids::new()], now: 0 }, bench }
    }

    /// Declares a further output.
    #[must_use]
    pub fn port<U: Tuple + ?Sized>(mut self, port: Port<U>) -> Self {
        self.bench.declare(&mut self.out.outlet, port);
        self
    }

    /// The spout.
    pub fn spout(&mut self) -> &mut S {
        &mut self.spout
    }

    /// Makes a call, such as `harness.call(Spout::next)`.
    ///
    /// # Errors
    ///
    /// Whatever would have failed the task.
    pub fn call<R>(
        &mut self,
        call: impl FnOnce(&mut S, &mut SpoutOutput<S>) -> Result<R>,
    ) -> Result<R> {
        let result = call(&mut self.spout, &mut self.out);
        self.bench.collect(&mut self.out.outlet.emitter, result, drop)
    }

    /// Calls [`Spout::ack`].
    ///
    /// # Errors
    ///
    /// Whatever would have failed the task.
    pub fn ack(&mut self, id: S::Id) -> Result {
        self.call(|spout, out| spout.ack(id, out))
    }

    /// Calls [`Spout::fail`].
    ///
    /// # Errors
    ///
    /// Whatever would have failed the task.
    pub fn fail(&mut self, id: S::Id, why: Failure) -> Result {
        self.call(|spout, out| spout.fail(id, why, out))
    }

    /// What the last call emitted on the default stream.
    pub fn emitted(&self) -> Vec<<S::Out as Tuple>::View<'_>> {
        self.bench.emitted::<S::Out>("default")
    }

    /// What the last call emitted on `port`.
    ///
    /// # Panics
    ///
    /// If it was not [declared](Self::port).
    pub fn emitted_on<U: Tuple + ?Sized>(&self, port: Port<U>) -> Vec<U::View<'_>> {
        self.bench.emitted::<U>(port.name)
    }

    /// The ids of the messages that were tracked since this was last called, in order.
    pub fn take_tracked(&mut self) -> Vec<S::Id> {
        let tickets = self.out.outlet.emitter.outbox.trees.tables[0].resolved.drain(..);
        tickets.map(|(ticket, _)| self.out.ids[0].remove(ticket).0).collect()
    }
}

impl<S: Spout> fmt::Debug for SpoutHarness<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SpoutHarness").finish_non_exhaustive()
    }
}
