//! The coordinator's part that changes the placement of a running topology.
//!
//! New workers are started first. Then the spouts halt, and a barrier leaves every lane empty. Up
//! to there it can be called off. After it each worker hands its tasks to new executors.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use serde_bytes::ByteBuf;

use super::{
    Rebalance, after,
    control::Reply,
    coordinator::Coordinator,
    drain::Rounds,
    host::Order,
    roster::{Stage, Worker},
};
use crate::{
    ControlError, TaskId,
    plan::{Placement, Plan},
    protocol::{Exit, ToWorker},
};

pub(super) struct Rebalancing {
    next: Plan,
    moving: Vec<TaskId>,
    force: bool,
    step: Step,
    timeout: Duration,
    deadline: Instant,
    saved: BTreeMap<TaskId, ByteBuf>,
    reply: Reply,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    StartingWorkers,
    Draining,
    Committed,
}

impl Rebalancing {
    pub(super) fn deadline(&self) -> Option<Instant> {
        (self.step != Step::Committed).then_some(self.deadline)
    }

    pub(super) fn keep(&mut self, task: TaskId, state: Option<ByteBuf>) {
        self.saved.remove(&task);
        self.saved.extend(state.map(|state| (task, state)));
    }

    /// The state of the tasks that have moved to `worker`.
    pub(super) fn imports_of(
        &self,
        placement: &Placement,
        worker: usize,
    ) -> BTreeMap<TaskId, ByteBuf> {
        let moved = self.saved.iter().filter(|(task, _)| {
            self.step == Step::Committed
                && self.moving.contains(task)
                && placement.executor_of(**task).worker == worker
        });
        moved.map(|(&task, state)| (task, state.clone())).collect()
    }
}

impl Coordinator {
    fn step(&self) -> Option<Step> {
        self.rebalancing.as_ref().map(|rebalancing| rebalancing.step)
    }

    pub(super) fn is_about_to_rebalance(&self) -> bool {
        self.step().is_some_and(|step| step != Step::Committed)
    }

    pub(super) fn is_draining_to_rebalance(&self) -> bool {
        self.step() == Some(Step::Draining)
    }

    /// While the topology drains for a rebalance, the tasks that will change process.
    pub(super) fn tasks_to_move(&self) -> Option<&[TaskId]> {
        self.rebalancing.as_ref().filter(|r| r.step == Step::Draining).map(|r| &r.moving[..])
    }

    pub(super) fn begin_rebalance(&mut self, request: &Rebalance, reply: Reply) {
        let next = match self.plan_rebalance(request) {
            Ok(next) => next,
            Err(error) => return reply(Err(error)),
        };
        self.workers.extend((self.workers.len()..next.placement.workers).map(Worker::new));
        let timeout = request.timeout.unwrap_or(self.settings.stop_timeout);
        self.rebalancing = Some(Rebalancing {
            moving: self.plan.placement.moving(&next.placement),
            next,
            force: request.force,
            step: Step::StartingWorkers,
            timeout,
            deadline: after(timeout),
            saved: BTreeMap::new(),
            reply,
        });
    }

    fn plan_rebalance(&self, request: &Rebalance) -> Result<Plan, ControlError> {
        let busy = |doing: &str| Err(ControlError::Busy { doing: doing.to_owned() });
        if self.stop.is_some() || self.exit.is_some() || self.rounds.finishing.is_some() {
            return busy("ending");
        } else if self.rebalancing.is_some() {
            return busy("being rebalanced");
        } else if !self.all_running() {
            return busy("starting a worker");
        }
        let (graph, now) = (&self.topology.0, &self.plan.placement);
        let (workers, most) =
            (request.workers.unwrap_or(now.workers), self.settings.hosts.most_workers());
        if !(1..=most).contains(&workers) {
            return Err(ControlError::Workers { workers, most });
        }
        let mut counts: Vec<_> =
            (0..graph.components.len()).map(|id| now.executors_of(id).count()).collect();
        for (name, &executors) in &request.executors {
            let component = name.clone();
            let Some(id) = graph.find(name) else {
                return Err(ControlError::UnknownComponent { component });
            };
            let tasks = now.directory[id].1.len();
            if !(1..=tasks).contains(&executors) {
                return Err(ControlError::Executors { component, executors, tasks });
            }
            counts[id] = executors;
        }
        let ease = |id: usize| (graph.components[id].replaceable, !graph.components[id].is_spout);
        let next = now.rebalanced(workers, |id| counts[id], ease);
        Plan::new(graph, &self.settings, next).map_err(ControlError::CalledOff)
    }

    pub(super) fn advance_rebalance(&mut self, now: Instant) {
        let all_in =
            |stages: &[Stage]| self.workers.iter().all(|worker| stages.contains(&worker.stage));
        let (started, running) =
            (all_in(&[Stage::Bound, Stage::Running]), all_in(&[Stage::Running]));
        let Some(rebalancing) = &mut self.rebalancing else { return };
        match rebalancing.step {
            Step::Committed if running => {
                self.retire_spare_workers(|| Order::Tell(ToWorker::Exit(Exit::Abort)));
                self.rebalancing.take().into_iter().for_each(|done| (done.reply)(Ok(None)));
            }
            Step::Committed => {}
            _ if rebalancing.deadline <= now => {
                let timeout = rebalancing.timeout;
                self.call_off_rebalance(ControlError::TimedOut { timeout, tasks: self.culprits() });
            }
            Step::StartingWorkers if started => rebalancing.step = Step::Draining,
            Step::StartingWorkers | Step::Draining => {}
        }
    }

    /// Goes past the barrier, unless that would discard state.
    pub(super) fn commit_rebalance(&mut self) {
        let Some(rebalancing) = &mut self.rebalancing else { return };
        let (graph, placement) = (&self.topology.0, &self.plan.placement);
        let precious = rebalancing.moving.iter().filter(|task| {
            let replaceable = graph.components[placement.executor_of(**task).component].replaceable;
            !replaceable
                && !rebalancing.saved.contains_key(task)
                && !self.memory.ended.contains(task)
        });
        let tasks: Vec<_> = precious.map(|&task| placement.name_of(task)).collect();
        if !tasks.is_empty() && !rebalancing.force {
            return self.call_off_rebalance(ControlError::WouldDiscardState { tasks });
        }
        tasks
            .iter()
            .for_each(|task| tracing::warn!("{task} moves to another process without its state"));

        rebalancing.step = Step::Committed;
        self.plan = rebalancing.next.clone();
        self.memory.placement = self.plan.placement.clone();
        self.memory.orders.phase += 1;
        self.rounds = Rounds::default();
        self.census.forget_executors();
        // The old executors stay behind the barrier: a worker keeps new orders for its new ones.
        (0..self.workers.len()).for_each(|number| self.wire(number));
    }

    /// Lets the topology run on as before, if it is not too late.
    pub(super) fn call_off_rebalance(&mut self, why: ControlError) {
        if let Some(rebalancing) = self.rebalancing.take_if(|r| r.step != Step::Committed) {
            self.memory.orders.round = None;
            self.set_halted(self.stop.is_some());
            self.retire_spare_workers(|| Order::Kill);
            (rebalancing.reply)(Err(why));
        }
    }

    fn retire_spare_workers(&mut self, order: fn() -> Order) {
        let spare = self.workers.split_off(self.plan.placement.workers);
        spare.iter().for_each(|worker| self.fleet.order(worker.id, order()));
        spare.iter().for_each(|worker| self.census.forget(worker.id.number));
        if !spare.is_empty() {
            self.tell_addresses();
        }
    }
}
