//! Changes the placement of a running topology.
//!
//! New workers are started first. Then the spouts pause, and a barrier leaves every lane empty. Up
//! to there the rebalance can be called off. After it, each worker hands its tasks to new executors.
//!
//! A run with checkpoints takes one in place of the barrier, and starts all workers again from it.

use std::time::{Duration, Instant};

use serde_bytes::ByteBuf;

use super::{
    cluster::Requester,
    deployment::Deployment,
    machine::TaskStates,
    rounds::Goal,
    time::after,
    workers::{WorkerState, Workers},
};
use crate::{
    ControlError,
    ids::{ComponentId, TaskId},
    protocol::{Rebalance, RoundsRecord},
};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    StartingWorkers,
    Draining,
    /// The new placement is in effect, and there is no way back.
    Committed,
}

/// What the coordinator has to do about a rebalance.
pub(super) enum Progress {
    Wait,
    /// The drain has taken longer than this, so call the rebalance off.
    TimedOut(Duration),
    /// Every worker runs the new placement.
    Done,
}

pub(super) struct Rebalancing {
    requester: Requester,
    next: Deployment,
    /// The tasks that change process, in ascending order.
    moving: Vec<TaskId>,
    /// What the moving tasks saved at the barrier.
    saved: TaskStates,
    force: bool,
    step: Step,
    timeout: Duration,
    deadline: Instant,
}

impl Rebalancing {
    /// Plans the new placement. Fails if the request is impossible.
    pub(super) fn new(
        request: &Rebalance,
        requester: Requester,
        current: &Deployment,
        now: Instant,
    ) -> Result<Self, ControlError> {
        let next = plan(request, current)?;
        let timeout = request.timeout_or(current.settings.stop_timeout);
        Ok(Self {
            requester,
            moving: current.placement.moving(&next.placement),
            next,
            saved: TaskStates::new(),
            force: request.force,
            step: Step::StartingWorkers,
            timeout,
            deadline: after(now, timeout),
        })
    }

    pub(super) fn requester(&self) -> Requester {
        self.requester
    }

    pub(super) fn workers_wanted(&self) -> usize {
        self.next.placement.workers
    }

    pub(super) fn is_draining(&self) -> bool {
        self.step == Step::Draining
    }

    pub(super) fn is_committed(&self) -> bool {
        self.step == Step::Committed
    }

    pub(super) fn moves_tasks(&self) -> bool {
        !self.moving.is_empty()
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        (!self.is_committed()).then_some(self.deadline)
    }

    pub(super) fn goal(&self) -> Goal<'_> {
        if self.is_draining() { Goal::Barrier { moving: &self.moving } } else { Goal::KeepFlowing }
    }

    pub(super) fn advance(&mut self, workers: &Workers, now: Instant) -> Progress {
        let all_in = |allowed: [WorkerState; 2]| workers.states().all(|it| allowed.contains(&it));
        match self.step {
            // Only a worker that was about to be retired is ever left `Gone`.
            Step::Committed if all_in([WorkerState::Running, WorkerState::Gone]) => Progress::Done,
            Step::Committed => Progress::Wait,
            _ if self.deadline <= now => Progress::TimedOut(self.timeout),
            Step::StartingWorkers if all_in([WorkerState::Running, WorkerState::Idle]) => {
                self.step = Step::Draining;
                Progress::Wait
            }
            Step::StartingWorkers | Step::Draining => Progress::Wait,
        }
    }

    pub(super) fn handle_saved(&mut self, task: TaskId, state: Option<ByteBuf>) {
        match state {
            Some(state) => self.saved.insert(task, state),
            None => self.saved.remove(&task),
        };
    }

    /// Goes past the barrier and returns the new deployment, unless that would discard state.
    pub(super) fn commit(
        &mut self,
        current: &Deployment,
        rounds: &RoundsRecord,
    ) -> Result<Deployment, ControlError> {
        let loses_state = |task: &TaskId| {
            !current.component_of(*task).replaceable
                && !self.saved.contains_key(task)
                && !rounds.ended.contains(task)
        };
        let tasks = current.names_of(self.moving.iter().copied().filter(loses_state));
        if !tasks.is_empty() && !self.force {
            return Err(ControlError::WouldDiscardState { tasks });
        }
        for task in tasks {
            tracing::warn!("{task} moves to another process without its state");
        }
        self.step = Step::Committed;
        Ok(self.next.clone())
    }

    /// Returns the new deployment, whose tasks all start from the checkpoint that has been taken.
    pub(super) fn commit_from_checkpoint(&mut self) -> Deployment {
        self.moving.clear();
        self.step = Step::Committed;
        self.next.clone()
    }

    /// Returns whether this rebalance has taken a task out of its process.
    pub(super) fn has_moved(&self, task: TaskId) -> bool {
        self.is_committed() && self.moving.binary_search(&task).is_ok()
    }

    /// Returns the state of the tasks that have moved to a worker.
    pub(super) fn states_for(&self, worker: usize) -> impl Iterator<Item = (TaskId, ByteBuf)> {
        let moved = self.next.placement.tasks_in(worker).filter(|&task| self.has_moved(task));
        moved.filter_map(|task| Some((task, self.saved.get(&task)?.clone())))
    }
}

fn plan(request: &Rebalance, current: &Deployment) -> Result<Deployment, ControlError> {
    let Deployment { graph, placement, settings, .. } = current;
    let workers = request.workers.unwrap_or(placement.workers);
    let most = settings.hosts.most_workers();
    if !(1..=most).contains(&workers) {
        return Err(ControlError::Workers { workers, most });
    }

    let components = 0..graph.components.len();
    let mut counts: Vec<_> = components.map(|id| placement.executors_of(id).count()).collect();
    for (name, &executors) in &request.executors {
        let component = name.clone();
        let Some(id) = graph.find(name) else {
            return Err(ControlError::UnknownComponent { component });
        };
        let tasks = placement.directory[id].1.len();
        if !(1..=tasks).contains(&executors) {
            return Err(ControlError::Executors { component, executors, tasks });
        }
        counts[id] = executors;
    }

    // Replaceable executors are the easiest to move, and then bolts are easier than spouts.
    let ease_of_moving = |id: ComponentId| {
        let component = &graph.components[id];
        (component.replaceable, !component.is_spout)
    };
    let next = placement.rebalanced(workers, |id| counts[id], ease_of_moving);
    current.with_placement(next).map_err(ControlError::CalledOff)
}
