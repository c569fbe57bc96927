//! What a scheduler needs of an executor.

use std::time::Instant;

use eyewall_ring::Look;

use crate::metrics::Waiting;

/// A state machine that does its work in short steps, and leaves the sleeping to its scheduler.
pub(crate) trait Executor {
    /// Does a bounded amount of work. It waits only inside an emit that can neither be sent nor set
    /// aside. `look` says how closely to look at the lanes.
    fn step(&mut self, now: Instant, look: Look) -> Step;

    /// Returns whether an idle executor has something to do again. Whatever makes this true rings
    /// the thread's doorbell.
    fn has_work(&mut self, look: Look) -> bool;

    /// Resets the lanes that a dead predecessor wrote, as far as they have room. It neither waits nor
    /// calls a task, so it is safe during another executor's wait.
    fn send_resets(&mut self, look: Look);
}

/// The result of one step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    /// There may be more to do at once.
    Worked,
    /// There is nothing to do until `has_work` says so, or until the deadline.
    Idle { waiting: Waiting, deadline: Option<Instant> },
    /// The executor has ended, and must not be stepped again.
    Exited,
}
