//! The coordinator's part that sends rounds through the graph, until it is empty.

use std::collections::{BTreeMap, BTreeSet};

use super::coordinator::Coordinator;
use crate::{
    Drain,
    ids::ExecutorId,
    protocol::{Action, Exit, Quiet, Round},
    status::TaskName,
};

#[derive(Default)]
pub(super) struct Rounds {
    /// The spout executors that are not being asked for tuples.
    quiet: BTreeMap<ExecutorId, Quiet>,
    /// The executors that have done their part in the current round.
    marked: BTreeSet<ExecutorId>,
    /// Something has been emitted since the last flush began.
    flush_wanted: bool,
    pub(super) stalled: bool,
    /// Why the last calls were begun, once they have been. There is no way back from that.
    pub(super) finishing: Option<Drain>,
    /// The number of the first round that was for them.
    first_finish: Option<u64>,
}

impl Coordinator {
    pub(super) fn set_halted(&mut self, halted: bool) {
        let orders = &mut self.memory.orders;
        if orders.halted != halted {
            (orders.halted, orders.phase) = (halted, orders.phase + 1);
            self.rounds.quiet.clear();
            self.rounds.flush_wanted = true;
        }
    }

    pub(super) fn spout_quiet(&mut self, executor: ExecutorId, quiet: Quiet) {
        if quiet.finished && quiet.settled {
            self.memory.ended.extend(self.plan.placement.executors[executor].tasks.clone());
        }
        if quiet.phase == self.memory.orders.phase {
            self.rounds.quiet.insert(executor, quiet);
            self.rounds.flush_wanted |= !quiet.settled;
        }
    }

    pub(super) fn executor_marked(&mut self, executor: ExecutorId, number: u64) {
        if self.memory.orders.round.as_ref().is_some_and(|round| round.number == number) {
            self.rounds.marked.insert(executor);
        }
        let executor = &self.plan.placement.executors[executor];
        let is_bolt = !self.topology.graph.components[executor.component].is_spout;
        if is_bolt && self.rounds.first_finish.is_some_and(|first| number >= first) {
            self.memory.ended.extend(executor.tasks.clone());
        }
    }

    /// Markers may have been lost, so the round is begun anew.
    pub(super) fn restart_round(&mut self) {
        let lost = self.memory.orders.round.take().map(|round| round.action);
        self.rounds.stalled |= lost == Some(Action::Flush(Drain::Stalled));
        self.rounds.flush_wanted = true;
    }

    pub(super) fn forget_quiet(&mut self, worker: usize) {
        self.rounds.quiet.retain(|&id, _| self.plan.placement.executors[id].worker != worker);
    }

    fn spouts(&self) -> impl Iterator<Item = ExecutorId> {
        let executors = self.plan.placement.executors.iter().enumerate();
        executors
            .filter(|(_, e)| self.topology.graph.components[e.component].is_spout)
            .map(|(id, _)| id)
    }

    pub(super) fn advance_drain(&mut self) {
        let complete = self.rounds.marked.len() == self.plan.placement.executors.len();
        match self.memory.orders.round.take_if(|_| complete).map(|round| round.action) {
            Some(Action::Finish(Drain::EndOfInput)) => return self.end(Exit::EndOfInput),
            Some(Action::Finish(_)) => return self.end(Exit::Stop),
            Some(Action::Barrier { .. }) => return self.commit_rebalance(),
            Some(Action::Flush(_)) | None => {}
        }
        if let Some(action) = self.next_action() {
            let number = self.memory.count();
            if let Action::Finish(why) = action {
                self.rounds.finishing = Some(why);
                self.rounds.first_finish.get_or_insert(number);
            }
            self.memory.orders.round = Some(Round { number, action });
            self.rounds.marked.clear();
            (self.rounds.flush_wanted, self.rounds.stalled) = (false, false);
        }
    }

    /// The round to begin now, which replaces any that is under way.
    fn next_action(&self) -> Option<Action> {
        let all = |test: fn(&Quiet) -> bool| {
            self.spouts().all(|id| self.rounds.quiet.get(&id).is_some_and(test))
        };
        let (quiet, settled) = (all(|_| true), all(|quiet| quiet.settled));
        let current = self.memory.orders.round.as_ref().map(|round| &round.action);
        let moving = self.tasks_to_move();
        let why = match moving {
            Some(_) => Drain::Rebalance,
            None if all(|quiet| quiet.finished) => Drain::EndOfInput,
            None => Drain::Stop,
        };
        let flushing = current == Some(&Action::Flush(why));
        let flushed = !flushing && !self.rounds.flush_wanted;
        match (current, moving) {
            (Some(Action::Finish(_) | Action::Barrier { .. }), _) => None,
            // Roots and kept tuples can follow a task to another executor, but not to another process.
            (_, Some(moving)) if moving.is_empty() || (settled && flushed) => {
                Some(Action::Barrier { moving: moving.to_vec() })
            }
            (_, None) if settled && self.rebalancing.is_none() => {
                Some(Action::Finish(self.rounds.finishing.unwrap_or(why)))
            }
            _ if quiet && !flushing && self.rounds.flush_wanted => Some(Action::Flush(why)),
            (None, _) if self.rounds.stalled => Some(Action::Flush(Drain::Stalled)),
            _ => None,
        }
    }

    /// The tasks that hold a drain up: those that were last seen in a call of their own, or else the
    /// first that the round or the spouts' roots are waiting for.
    pub(super) fn culprits(&self) -> Vec<TaskName> {
        let (graph, placement) = (&self.topology.graph, &self.plan.placement);
        let is_spout = |component: usize| graph.components[component].is_spout;
        let passed = |component| {
            is_spout(component)
                || placement.executors_of(component).all(|(id, _)| self.rounds.marked.contains(&id))
        };
        let holds_up = |id: ExecutorId| match placement.executors[id].component {
            spout if self.memory.orders.round.is_none() => {
                is_spout(spout) && self.rounds.quiet.get(&id).is_none_or(|quiet| !quiet.settled)
            }
            bolt => {
                !is_spout(bolt)
                    && !self.rounds.marked.contains(&id)
                    && graph.sources(bolt).into_iter().all(passed)
            }
        };
        let mut tasks = self.census.busy_tasks();
        if tasks.is_empty() {
            let executors = (0..placement.executors.len()).filter(|&id| holds_up(id));
            tasks.extend(executors.flat_map(|id| placement.executors[id].tasks.clone()));
        }
        tasks.into_iter().map(|task| placement.name_of(task)).collect()
    }
}
