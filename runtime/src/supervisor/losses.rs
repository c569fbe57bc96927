//! The coordinator's part that works out what a worker's death has cost.

use super::coordinator::Coordinator;
use crate::{Drain, TaskId};

impl Coordinator {
    /// Makes the run end with an error, once it ends.
    pub(super) fn lose(&mut self, what: String) {
        if self.memory.lost.is_none() {
            tracing::warn!("{what}; the run will end with an error");
            self.memory.lost = Some(what);
        }
    }

    /// The tasks of a worker that a new instance cannot stand in for.
    pub(super) fn precious_tasks(&self, number: usize) -> impl Iterator<Item = TaskId> {
        let (graph, placement) = (&self.topology.graph, &self.plan.placement);
        let tasks = placement.tasks_in(number);
        tasks.filter(|&task| !graph.components[placement.executor_of(task).component].replaceable)
    }

    /// Whether a task has ended, and will not be asked to save either.
    pub(super) fn is_spent(&self, task: TaskId) -> bool {
        let may_save = self.store.is_some() && self.rounds.finishing != Some(Drain::EndOfInput);
        !may_save && self.memory.ended.contains(&task)
    }

    pub(super) fn mourn(&mut self, number: usize, cause: String) {
        let precious = self.precious_tasks(number).find(|&task| !self.is_spent(task));
        if let Some(task) = precious.map(|task| self.plan.placement.name_of(task)) {
            self.lose(format!("worker {number} {cause}, and the state of {task} went with it"));
        }
        self.workers[number].mourning = Some(cause);
        self.fail_roots_through(number);
        self.restart_round();
        self.forget_quiet(number);
        self.census.forget(number);
    }

    /// Counts what was sent to the dead before the senders knew, now that every worker runs.
    pub(super) fn end_mourning(&mut self) {
        for number in 0..self.plan.placement.workers {
            if let Some(cause) = self.workers[number].mourning.take() {
                self.write_off_tuples(number, &cause);
            }
        }
    }

    /// A sender has found that messages went to a worker's predecessor. That is news only if it
    /// comes after the mourning.
    pub(super) fn doubt(&mut self, number: usize) {
        let worker = self.workers.get(number).filter(|_| number < self.plan.placement.workers);
        if worker.is_some_and(|worker| worker.restarts > 0 && worker.mourning.is_none()) {
            self.write_off_tuples(number, "was restarted");
            self.restart_round();
        }
    }

    fn write_off_tuples(&mut self, number: usize, cause: &str) {
        self.fail_roots_through(number);
        let graph = &self.topology.graph;
        let sender = (self.plan.placement.executors_in(number))
            .flat_map(|(_, own)| graph.sources(own.component).into_iter().chain([own.component]))
            .find(|sender| self.memory.untracked.contains(sender));
        if let Some(name) = sender.map(|sender| &graph.components[sender].name) {
            self.lose(format!(
                "worker {number} {cause}, perhaps with untracked tuples of {name:?}"
            ));
        }
    }

    fn fail_roots_through(&mut self, number: usize) {
        for (_, executor) in self.plan.placement.executors_in(number) {
            for spout in self.topology.graph.spouts_above(executor.component) {
                *self.memory.orders.deaths.entry(spout).or_default() += 1;
            }
        }
    }
}
