//! Sends rounds through the graph until it is drained.
//!
//! In a round the spouts put a numbered marker in their lanes, and each bolt acts once it has that
//! marker from every lane. Only one round is under way at a time.

use std::collections::{BTreeMap, BTreeSet};

use super::{deployment::Deployment, time::Numbering};
use crate::{
    Drain,
    ids::{ComponentId, ExecutorId, TaskId},
    protocol::{Action, Finishing, Quiet, Round, RoundsRecord},
};

/// What the rounds are to lead to.
#[derive(Clone, Copy)]
pub(super) enum Goal<'a> {
    /// The last calls, once every spout has finished or has been paused.
    Finish,
    /// A barrier, after which these tasks change process.
    Barrier { moving: &'a [TaskId] },
    /// Nothing final, since a rebalance is starting workers or handing tasks over.
    KeepFlowing,
}

#[derive(Default)]
pub(super) struct Rounds {
    numbers: Numbering,
    /// Changes whenever earlier reports of quiescence stop being valid.
    epoch: u64,
    current: Option<Round>,
    /// The executors that have done their part in the current round.
    marked: BTreeSet<ExecutorId>,
    /// The spout executors that are not being asked for tuples.
    quiescent: BTreeMap<ExecutorId, Quiet>,
    /// True if tuples may have been emitted since the last flush began.
    flush_wanted: bool,
    /// True if a spout has reported that kept tuples hold it up.
    stalled: bool,
    record: RoundsRecord,
}

impl Rounds {
    pub(super) fn new(term: u32, record: RoundsRecord) -> Self {
        let mut numbers = Numbering::of_term(term);
        Self { epoch: numbers.next(), numbers, flush_wanted: true, record, ..Self::default() }
    }

    pub(super) fn record(&self) -> &RoundsRecord {
        &self.record
    }

    pub(super) fn epoch(&self) -> u64 {
        self.epoch
    }

    pub(super) fn current(&self) -> Option<&Round> {
        self.current.as_ref()
    }

    /// Pauses the spouts for a drain, or lets them go on.
    pub(super) fn set_draining(&mut self, draining: bool) {
        if self.record.draining != draining {
            self.record.draining = draining;
            self.begin_epoch();
        }
    }

    /// Forgets which spouts are quiescent, and makes them all report again.
    pub(super) fn begin_epoch(&mut self) {
        self.epoch = self.numbers.next();
        self.quiescent.clear();
        self.flush_wanted = true;
    }

    /// Forgets all that the workers have done, because they go back to a checkpoint.
    pub(super) fn reset(&mut self) {
        *self = Self { numbers: std::mem::take(&mut self.numbers), ..Self::default() };
        self.begin_epoch();
    }

    /// Gives the current round up, as its markers may have been lost or its purpose has gone. A
    /// checkpoint goes on, since bolts may be holding lanes back for it.
    pub(super) fn abandon_round(&mut self) {
        if let Some(round) = self.current.take_if(|it| !Round::is_checkpoint(it.number)) {
            self.stalled |= round.action == Action::Flush(Drain::Stalled);
        }
        self.flush_wanted = true;
    }

    pub(super) fn handle_death(&mut self, worker: usize, deployment: &Deployment) {
        self.abandon_round();
        self.quiescent.retain(|&id, _| deployment.placement.executors[id].worker != worker);
    }

    pub(super) fn handle_stalled(&mut self) {
        self.stalled = true;
    }

    pub(super) fn handle_quiescence(
        &mut self,
        executor: ExecutorId,
        quiescence: Quiet,
        deployment: &Deployment,
    ) {
        if quiescence.finished && quiescence.settled {
            self.record.ended.extend(deployment.placement.executors[executor].tasks.clone());
        }
        if quiescence.phase == self.epoch {
            self.quiescent.insert(executor, quiescence);
            self.flush_wanted |= !quiescence.settled;
        }
    }

    pub(super) fn handle_marked(
        &mut self,
        executor: ExecutorId,
        round: u64,
        deployment: &Deployment,
    ) {
        if self.current.as_ref().is_some_and(|current| current.number == round) {
            self.marked.insert(executor);
        }
        // A bolt has had its last call even if this round has since been abandoned.
        let is_finish = self.record.finishing.is_some_and(|it| round >= it.first_round);
        if is_finish && !deployment.is_spout(executor) {
            self.record.ended.extend(deployment.placement.executors[executor].tasks.clone());
        }
    }

    /// Ends the current round if every executor has done its part, and returns its action.
    pub(super) fn take_completed(&mut self, deployment: &Deployment) -> Option<Action> {
        let is_complete = self.marked.len() == deployment.placement.executors.len();
        self.current.take_if(|_| is_complete).map(|round| round.action)
    }

    /// Begins a round if one is due. It replaces a flush that is under way.
    pub(super) fn begin_next(&mut self, goal: Goal<'_>, deployment: &Deployment) {
        if let Some(action) = self.next_action(goal, deployment) {
            self.begin(action);
            self.flush_wanted = false;
            self.stalled = false;
        }
    }

    pub(super) fn begin(&mut self, action: Action) {
        let round = Round::new(self.numbers.next(), action);
        if let Action::Finish(reason) = round.action {
            self.record.finishing.get_or_insert(Finishing { reason, first_round: round.number });
        }
        self.current = Some(round);
        self.marked.clear();
    }

    pub(super) fn are_spouts_quiescent(&self, deployment: &Deployment) -> bool {
        self.all_spouts(deployment, |_| true)
    }

    /// Returns whether every spout is quiescent, and passes `test`.
    fn all_spouts(&self, deployment: &Deployment, test: fn(&Quiet) -> bool) -> bool {
        let executors = 0..deployment.placement.executors.len();
        let mut spouts = executors.filter(|&id| deployment.is_spout(id));
        spouts.all(|id| self.quiescent.get(&id).is_some_and(test))
    }

    fn next_action(&self, goal: Goal<'_>, deployment: &Deployment) -> Option<Action> {
        let current = self.current.as_ref().map(|round| &round.action);
        if !matches!(current, None | Some(Action::Flush(_))) {
            return None;
        }
        let all_spouts = |test| self.all_spouts(deployment, test);
        let quiescent = self.are_spouts_quiescent(deployment);
        let settled = quiescent && all_spouts(|spout| spout.settled);
        if let Some(finishing) = self.record.finishing {
            return settled.then_some(Action::Finish(finishing.reason));
        }

        let reason = match goal {
            Goal::Barrier { .. } => Drain::Rebalance,
            _ if quiescent && all_spouts(|spout| spout.finished) => Drain::EndOfInput,
            _ => Drain::Stop,
        };
        let flushing = current == Some(&Action::Flush(reason));
        let flushed = !flushing && !self.flush_wanted;
        match goal {
            // Pending roots and kept tuples can follow a task to another executor, but not to
            // another process. They are settled first only if a task moves.
            Goal::Barrier { moving } if moving.is_empty() || (settled && flushed) => {
                Some(Action::Barrier { moving: moving.to_vec() })
            }
            Goal::Finish if settled => Some(Action::Finish(reason)),
            _ if quiescent && !flushing && self.flush_wanted => Some(Action::Flush(reason)),
            _ if current.is_none() && self.stalled => Some(Action::Flush(Drain::Stalled)),
            _ => None,
        }
    }

    /// Returns the tasks that the drain is waiting for. During a round these are the first bolts
    /// that have not done their part. Otherwise they are the spouts with pending roots.
    pub(super) fn blocking_tasks(&self, deployment: &Deployment) -> Vec<TaskId> {
        let Deployment { graph, placement, .. } = deployment;
        let has_passed = |component: ComponentId| {
            graph.components[component].is_spout
                || placement.executors_of(component).all(|(id, _)| self.marked.contains(&id))
        };
        let is_blocking = |&id: &ExecutorId| match (&self.current, deployment.is_spout(id)) {
            (None, true) => self.quiescent.get(&id).is_none_or(|spout| !spout.settled),
            (Some(_), false) => {
                let sources = graph.sources(placement.executors[id].component);
                !self.marked.contains(&id) && sources.into_iter().all(has_passed)
            }
            _ => false,
        };
        let executors = (0..placement.executors.len()).filter(is_blocking);
        executors.flat_map(|id| placement.executors[id].tasks.clone()).collect()
    }
}
