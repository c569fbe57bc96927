//! The coordinator's part that changes the placement of a running topology.
//!
//! New workers are started first. Then the spouts halt, and a barrier leaves every lane empty. Up
//! to there it can be called off. After it each worker hands its tasks to new executors.

use std::time::{Duration, Instant};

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
    plan::Plan,
    protocol::{Exit, ToWorker},
};

pub(super) struct Rebalancing {
    next: Plan,
    moving: Vec<TaskId>,
    force: bool,
    step: Step,
    timeout: Duration,
    deadline: Instant,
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

    /// Whether the rebalance that is under way has taken this task out of its process.
    pub(super) fn has_moved(&self, task: TaskId) -> bool {
        let committed = self.rebalancing.as_ref().filter(|r| r.step == Step::Committed);
        committed.is_some_and(|rebalancing| rebalancing.moving.binary_search(&task).is_ok())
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
        // One that hangs on its way out would keep its number from a new worker.
        self.retired.iter().for_each(|&id| self.fleet.order(id, Order::Kill));
        self.workers.extend((self.workers.len()..next.placement.workers).map(Worker::new));
        let timeout = request.timeout.unwrap_or(self.settings.stop_timeout);
        self.rebalancing = Some(Rebalancing {
            moving: self.plan.placement.moving(&next.placement),
            next,
            force: request.force,
            step: Step::StartingWorkers,
            timeout,
            deadline: after(timeout),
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
        let (graph, now) = (&self.topology.graph, &self.plan.placement);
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
        // Only a worker that was about to be retired is ever left `Gone`.
        let (started, running) =
            (all_in(&[Stage::Bound, Stage::Running]), all_in(&[Stage::Running, Stage::Gone]));
        let Some(rebalancing) = &mut self.rebalancing else { return };
        match rebalancing.step {
            Step::Committed if running => {
                self.retire_spare_workers(|| Order::Tell(ToWorker::Exit(Exit::Abort)));
                self.saved.clear();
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
        let Some(rebalancing) = &self.rebalancing else { return };
        let (graph, placement) = (&self.topology.graph, &self.plan.placement);
        let precious = rebalancing.moving.iter().filter(|&&task| {
            let replaceable = graph.components[placement.executor_of(task).component].replaceable;
            let saved = self.saved.get(&task).is_some_and(Option::is_some);
            !replaceable && !saved && !self.memory.ended.contains(&task)
        });
        let tasks: Vec<_> = precious.map(|&task| placement.name_of(task)).collect();
        if !tasks.is_empty() && !rebalancing.force {
            return self.call_off_rebalance(ControlError::WouldDiscardState { tasks });
        }
        tasks
            .iter()
            .for_each(|task| tracing::warn!("{task} moves to another process without its state"));

        let Some(rebalancing) = &mut self.rebalancing else { return };
        rebalancing.step = Step::Committed;
        self.plan = rebalancing.next.clone();
        self.memory.placement = self.plan.placement.clone();
        self.memory.orders.phase += 1;
        self.rounds = Rounds::default();
        self.census.forget_executors();
        // A successor must not take a worker that has the new placement for one with the old.
        self.share_memory();
        // The old executors stay behind the barrier: a worker keeps new orders for its new ones.
        (0..self.workers.len()).for_each(|number| self.wire(number));
    }

    /// Lets the topology run on as before, if it is not too late.
    pub(super) fn call_off_rebalance(&mut self, why: ControlError) {
        if let Some(rebalancing) = self.rebalancing.take_if(|r| r.step != Step::Committed) {
            self.saved.clear();
            self.memory.orders.round = None;
            self.set_halted(self.stop.is_some());
            self.retire_spare_workers(|| Order::Kill);
            (rebalancing.reply)(Err(why));
        }
    }

    fn retire_spare_workers(&mut self, order: fn() -> Order) {
        let spare = self.workers.split_off(self.plan.placement.workers);
        for worker in &spare {
            self.census.forget(worker.id.number);
            if worker.is_alive() {
                self.retire(worker.id, order());
            }
        }
        if !spare.is_empty() {
            self.tell_addresses();
        }
    }
}
