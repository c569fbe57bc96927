//! What the executors of spouts and of bolts have in common, as their state machine sees them.

use std::{any::Any, collections::BTreeMap, time::Instant};

use eyewall_ring::Look;

use crate::{
    TaskId,
    output::OutLanes,
    protocol::{Exit, Orders},
    scheduler::Step,
    sync::Raised,
};

/// Tasks that are between two executors during a rebalance, with their types erased.
pub(crate) type ParkedTasks = BTreeMap<TaskId, Box<dyn Any + Send>>;

/// The executor cannot go on, and the supervisor has been told why.
pub(crate) struct Fatal;

/// What an executor knows as it begins a step.
pub(crate) struct StepInput<'a> {
    pub(super) now: Instant,
    pub(super) look: Look,
    pub(super) raised: Raised,
    pub(super) orders: &'a Orders,
}

pub(crate) trait Role {
    /// Opens the tasks that are new, and tells the supervisor that the executor is ready.
    fn start(&mut self) -> Result<(), Fatal>;

    fn step(&mut self, input: &StepInput<'_>) -> Result<Step, Fatal>;

    /// Returns whether the lanes give an idle executor something to do.
    fn has_work(&mut self, look: Look) -> bool;

    fn out_lanes(&mut self) -> &mut OutLanes;

    /// Ends the tasks, except those that go on in another executor of this worker.
    fn exit(self: Box<Self>, exit: &Exit) -> ParkedTasks;
}
