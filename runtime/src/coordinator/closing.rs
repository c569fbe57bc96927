//! The end of a run, from the order to exit until its state has been stored.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use serde_bytes::ByteBuf;

use super::{deployment::Deployment, machine::StoreCommand};
use crate::{
    RunError,
    config::keys,
    ids::TaskId,
    protocol::{ClosingRecord, Exit},
    state::Saved,
};

/// How long aborted workers have to exit before they are killed.
pub(super) const ABORT_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Closing {
    /// What the tasks have saved, at a stop. It is not replicated.
    saved: Saved,
    /// When to stop waiting for aborted workers.
    kill_at: Option<Instant>,
    record: ClosingRecord,
}

impl Closing {
    pub(super) fn new(exit: Exit) -> Self {
        let record = ClosingRecord { exit, error: None, closed: BTreeSet::new() };
        Self { saved: Saved::new(), kill_at: None, record }
    }

    /// Goes on with an end that an earlier leader began.
    pub(super) fn resume(record: ClosingRecord, deployment: &Deployment, now: Instant) -> Self {
        let kill_at = (record.exit == Exit::Abort).then_some(now + ABORT_TIMEOUT);
        let mut closing = Self { saved: Saved::new(), kill_at, record };
        if closing.needs_saved_state(deployment) {
            let doing = "confirm that the stop saved the state".to_owned();
            let cause = "the leading supervisor died during it, so the next run starts from \
                         either this stop or the one before";
            closing.fail(RunError::System { doing, cause: cause.to_owned() }, now);
        }
        closing
    }

    pub(super) fn record(&self) -> &ClosingRecord {
        &self.record
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.kill_at
    }

    fn needs_saved_state(&self, deployment: &Deployment) -> bool {
        self.record.exit == Exit::Stop && deployment.has_store() && !deployment.is_exactly_once()
    }

    /// Turns the end into an abort, and returns whether it was not one already. The first error is
    /// kept, since it is the likeliest cause of the others.
    pub(super) fn fail(&mut self, error: RunError, now: Instant) -> bool {
        self.record.error.get_or_insert(error);
        self.record.exit = Exit::Abort;
        let is_new = self.kill_at.is_none();
        self.kill_at.get_or_insert(now + ABORT_TIMEOUT);
        is_new
    }

    pub(super) fn handle_saved(&mut self, task: TaskId, state: Option<ByteBuf>) {
        if self.record.exit == Exit::Stop {
            self.saved.insert(task, state);
        }
    }

    /// Notes that a worker has closed its tasks, apart from the `stuck` ones. If a stop has timed
    /// out, those are named first among the tasks that held it up.
    pub(super) fn handle_bye(&mut self, worker: usize, stuck: &[TaskId], deployment: &Deployment) {
        self.record.closed.insert(worker);
        for name in deployment.names_of(stuck.iter().copied()) {
            tracing::warn!("{name} did not come out of its call, and was not closed");
            if let Some(RunError::StopTimedOut { tasks, .. }) = &mut self.record.error {
                tasks.retain(|task| *task != name);
                tasks.insert(0, name);
            }
        }
    }

    /// Returns whether a worker's death now fails the run, because tasks that matter may not have
    /// been saved or closed. After a last checkpoint, none does.
    pub(super) fn is_failed_by_death(&self, worker: usize, deployment: &Deployment) -> bool {
        let has_stateful_task = deployment.stateful_tasks(worker).next().is_some();
        !self.record.closed.contains(&worker)
            && !deployment.is_exactly_once()
            && (has_stateful_task || self.needs_saved_state(deployment))
    }

    /// Returns what to do with the saved state now that every worker has exited. A run that has
    /// failed or has lost anything changes and removes nothing.
    pub(super) fn store_command(
        &mut self,
        has_lost: bool,
        deployment: &Deployment,
    ) -> Option<StoreCommand> {
        if self.record.error.is_some() || has_lost || deployment.is_exactly_once() {
            return None;
        }
        let placement = deployment.placement.clone();
        if !deployment.has_store() {
            if let Some((&task, _)) = self.saved.iter().find(|(_, state)| state.is_some()) {
                let task = placement.name_of(task);
                let key = keys::STATE_DIR;
                tracing::warn!(
                    "the state of {task} and any others is dropped, as {key} is not set"
                );
            }
            return None;
        }
        if self.record.exit == Exit::EndOfInput {
            return Some(StoreCommand::Clear);
        }
        // A task that is waiting to be rebuilt has no instance to ask for its state.
        let was_down = |task: &TaskId| {
            !self.saved.contains_key(task) && deployment.component_of(*task).replaceable
        };
        let unchanged = placement.tasks().filter(was_down).collect();
        Some(StoreCommand::Replace { placement, saved: std::mem::take(&mut self.saved), unchanged })
    }
}
