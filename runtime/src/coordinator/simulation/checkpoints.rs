//! The checkpoints on the simulated disk, and the promises of a run that is exactly once.

use std::collections::{BTreeMap, BTreeSet};

use super::oracle::{RunId, Violation};
use crate::{
    ids::TaskId,
    plan::Placement,
    protocol::{CheckpointSetup, Manifest},
};

/// One start of all tasks: a run, and the version of its placement.
pub(super) type Attempt = (RunId, u32);

/// What a task has done, or what a snapshot says that it had.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Progress {
    pub(super) count: u64,
    pub(super) had_last_call: bool,
}

type Snapshots = BTreeMap<TaskId, (Attempt, Progress)>;

#[derive(Default)]
pub(super) struct Checkpoints {
    /// Differs for each leader.
    token: u64,
    /// By the token and the checkpoint's number.
    pending: BTreeMap<(u64, u64), Snapshots>,
    last: Option<(Manifest, Snapshots)>,
    /// The tasks that have been told that the last checkpoint is complete.
    told: BTreeSet<TaskId>,
    /// The attempt that most recently opened a task, and how far its tasks have come.
    attempt: Attempt,
    progress: BTreeMap<TaskId, Progress>,
}

impl Checkpoints {
    pub(super) fn change_leader(&mut self) {
        self.token += 1;
    }

    pub(super) fn setup(&self) -> CheckpointSetup {
        let restore = self.last.as_ref().map(|(manifest, _)| manifest.clone());
        CheckpointSetup { directory: "simulated".into(), token: self.token, restore }
    }

    fn last_number(&self) -> u64 {
        self.last.as_ref().map_or(0, |(manifest, _)| manifest.number)
    }

    /// Returns the count that a task starts from.
    pub(super) fn open(
        &mut self,
        attempt: Attempt,
        task: TaskId,
        setup: &CheckpointSetup,
    ) -> Result<u64, Violation> {
        let (number, last) = (setup.restore.as_ref().map_or(0, |it| it.number), self.last_number());
        if number != last {
            return Err(format!("task {task} went back to checkpoint {number}, and not to {last}"));
        }
        if std::mem::replace(&mut self.attempt, attempt) != attempt {
            self.progress.clear();
        }
        let count = self.last.as_ref().map_or(0, |(_, snapshots)| snapshots[&task].1.count);
        let had_last_call = self.last.as_ref().is_some_and(|(it, _)| it.input_has_ended);
        if self.progress.insert(task, Progress { count, had_last_call }).is_some() {
            return Err(format!("task {task} started again alone"));
        }
        self.told.insert(task);
        Ok(count)
    }

    /// Returns a task's progress. It must not be running beside the tasks of a later attempt.
    pub(super) fn task(
        &mut self,
        attempt: Attempt,
        task: TaskId,
    ) -> Result<&mut Progress, Violation> {
        let progress = self.progress.get_mut(&task).filter(|_| self.attempt == attempt);
        progress.ok_or_else(|| format!("task {task} ran on after others had been restored"))
    }

    pub(super) fn write(
        &mut self,
        key: (u64, u64),
        attempt: Attempt,
        task: TaskId,
        progress: Progress,
    ) {
        self.pending.entry(key).or_default().insert(task, (attempt, progress));
    }

    pub(super) fn tell(&mut self, task: TaskId, committed: u64) -> Result<(), Violation> {
        if committed > self.last_number() {
            return Err(format!("task {task} was told of checkpoint {committed} too early"));
        }
        if committed == self.last_number() {
            self.told.insert(task);
        }
        Ok(())
    }

    pub(super) fn commit(
        &mut self,
        manifest: Manifest,
        placement: &Placement,
    ) -> Result<(), Violation> {
        let number = manifest.number;
        let snapshots = self.pending.remove(&(self.token, number)).unwrap_or_default();
        let listed: usize = manifest.components.values().map(|it| it.files.len()).sum();
        let attempts: BTreeSet<_> = snapshots.values().map(|(attempt, _)| attempt).collect();
        if !snapshots.keys().copied().eq(placement.tasks()) || listed != snapshots.len() {
            return Err(format!("checkpoint {number} lacks a task"));
        } else if attempts.into_iter().ne([&self.attempt]) || number <= self.last_number() {
            return Err(format!("checkpoint {number} is not of the tasks that run now"));
        }
        let is_bolt = |task| placement.executor_of(task).component > 0;
        let is_cut_short =
            |(&task, (_, it)): (_, &(_, Progress))| is_bolt(task) && !it.had_last_call;
        if manifest.input_has_ended && snapshots.iter().any(is_cut_short) {
            return Err(format!("checkpoint {number} ends the input before a last call"));
        }
        self.last = Some((manifest, snapshots));
        self.told.clear();
        Ok(())
    }

    /// Checks a run that ends well. All its work must be stored, and every task must know that.
    pub(super) fn check_success(
        &self,
        placement: &Placement,
        has_finished: bool,
    ) -> Result<(), Violation> {
        let (manifest, snapshots) = self.last.as_ref().ok_or("the run ended with no checkpoint")?;
        if has_finished && !manifest.input_has_ended {
            return Err("a later run would repeat the last calls of one that finished".to_owned());
        }
        for task in placement.tasks() {
            let (_, stored) = snapshots[&task];
            let is_bolt = placement.executor_of(task).component > 0;
            if self.progress.get(&task) != Some(&stored) || (is_bolt && !stored.had_last_call) {
                return Err(format!("the last checkpoint misses work of task {task}"));
            } else if !self.told.contains(&task) {
                return Err(format!("task {task} was never told of the last checkpoint"));
            }
        }
        Ok(())
    }
}
