//! What has really happened to the tasks of a simulated run, and the promises that rest on that.
//!
//! A task's state is a count of the work that it has done. The oracle counts the same work, and
//! never forgets any. So it knows when a task goes on from less than it had, whatever the
//! coordinator believes.

use std::collections::{BTreeMap, BTreeSet};

use serde_bytes::ByteBuf;

use crate::{coordinator::Deployment, ids::TaskId, state::Saved};

/// A broken promise.
pub(super) type Violation = String;

/// Identifies a run. A leader that finds no run to take over begins one with a new secret.
pub(super) type RunId = [u8; 32];

pub(super) fn encode(count: u64) -> ByteBuf {
    ByteBuf::from(count.to_le_bytes())
}

pub(super) fn decode(state: &ByteBuf) -> u64 {
    u64::from_le_bytes(state[..].try_into().unwrap())
}

/// An event that only a worker's report makes known.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fact {
    LastCall(TaskId),
    DroppedTuple,
}

#[derive(Default)]
pub(super) struct Oracle {
    /// The work that each stateful task has done, in all its instances.
    counts: BTreeMap<TaskId, u64>,
    /// The first task that went on from less state than it had.
    lost: Option<TaskId>,
    /// For each fact, a bit for every host whose living supervisor has been told of it. Nobody can
    /// act on a fact once all who knew of it have been killed.
    witnesses: BTreeMap<Fact, u8>,
    /// The finish rounds in which each bolt task has done its part. Only a report of such a round
    /// tells a supervisor of the last call.
    finish_rounds: BTreeSet<(TaskId, u64)>,
}

impl Oracle {
    /// Call this when a stateful task that has not ended is opened.
    pub(super) fn open(&mut self, task: TaskId, restored: u64) {
        if *self.counts.entry(task).or_insert(restored) != restored {
            self.lost.get_or_insert(task);
        }
    }

    pub(super) fn work(&mut self, task: TaskId) {
        if let Some(count) = self.counts.get_mut(&task) {
            *count += 1;
        }
    }

    pub(super) fn pass_finish_round(&mut self, task: TaskId, round: u64) {
        self.finish_rounds.insert((task, round));
    }

    pub(super) fn last_call(&mut self, task: TaskId) -> Result<(), Violation> {
        match self.witnesses.insert(Fact::LastCall(task), 0) {
            Some(1..) => Err(format!("task {task} got its last call twice")),
            _ => Ok(()),
        }
    }

    pub(super) fn drop_tuple(&mut self) {
        self.witnesses.entry(Fact::DroppedTuple).or_default();
    }

    /// Notes that a host's supervisor has been told of a fact, if the fact is true.
    pub(super) fn witness(&mut self, fact: Fact, host: usize) {
        if let Some(hosts) = self.witnesses.get_mut(&fact) {
            *hosts |= 1 << host;
        }
    }

    /// Notes that a host's supervisor has been told that a task has done its part in a round.
    pub(super) fn witness_last_call(&mut self, task: TaskId, round: u64, host: usize) {
        if self.finish_rounds.contains(&(task, round)) {
            self.witness(Fact::LastCall(task), host);
        }
    }

    pub(super) fn forget_witness(&mut self, host: usize) {
        for hosts in self.witnesses.values_mut() {
            *hosts &= !(1 << host);
        }
    }

    /// Checks a run that is about to count as a success. `claim` says in what way.
    pub(super) fn check_success(
        &self,
        claim: &str,
        deployment: &Deployment,
    ) -> Result<(), Violation> {
        if let Some(task) = self.lost {
            return Err(format!("{claim} after a loss of the state of task {task}"));
        }
        if self.witnesses.get(&Fact::DroppedTuple).is_some_and(|&hosts| hosts != 0) {
            return Err(format!("{claim} after a loss of an untracked tuple"));
        }
        let mut bolts =
            deployment.placement.tasks().filter(|&it| !deployment.component_of(it).is_spout);
        match bolts.find(|&task| !self.witnesses.contains_key(&Fact::LastCall(task))) {
            Some(task) => Err(format!("{claim} before task {task} had its last call")),
            None => Ok(()),
        }
    }

    /// Checks that a stop stores all the work of every stateful task.
    pub(super) fn check_saved(&self, saved: &Saved) -> Result<(), Violation> {
        for (task, &count) in &self.counts {
            let stored = saved.get(task).and_then(|state| state.as_ref().map(decode));
            if stored != Some(count) {
                return Err(format!(
                    "the saved state was changed after a loss: task {task} has done {count}, and \
                     {stored:?} was stored"
                ));
            }
        }
        Ok(())
    }
}
