//! Decides when a checkpoint is taken, and follows it until it is complete or has failed.
//!
//! One is under way at a time, and no other round begins meanwhile. Its round is never abandoned,
//! since bolts hold lanes back for it. Only a rollback, which replaces every worker, ends it early.

use std::{
    collections::{BTreeSet, VecDeque},
    ffi::OsString,
    time::{Duration, Instant},
};

use super::{
    cluster::{Cluster, Requester},
    deployment::Deployment,
    machine::{Output, StoreCommand},
    rounds::{Goal, Rounds},
    time::{after, earliest},
};
use crate::{
    ControlError, Drain, RunError,
    ids::ExecutorId,
    protocol::{
        Action, CHECKPOINT_TIMEOUT, CheckpointsRecord, CompleteCheckpoint, Manifest, TaskFiles,
    },
};

/// What waits for a checkpoint.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Regular,
    /// The spouts are paused, and the new placement starts from it.
    Rebalance,
    /// The bolts have had their last calls.
    End(Drain),
}

/// How far the end of the run has come, once the last calls are over.
#[derive(Clone, Copy)]
enum Ending {
    NeedsCheckpoint(Drain),
    /// The last checkpoint is complete, and the tasks have yet to hear of it.
    NeedsCommit(Drain),
}

struct Attempt {
    number: u64,
    purpose: Purpose,
    began: Instant,
    /// The executors that have reported on their snapshots.
    reported: BTreeSet<ExecutorId>,
    files: Result<TaskFiles, RunError>,
    /// The size of the checkpoint, once the store has been told to complete it.
    committing: Option<u64>,
}

/// A client that has asked for a checkpoint.
struct Client {
    requester: Requester,
    copy_to: Option<OsString>,
    /// The first checkpoint that began after the request.
    checkpoint: Option<u64>,
    deadline: Instant,
}

#[derive(Default)]
pub(super) struct Checkpoints {
    attempt: Option<Attempt>,
    ending: Option<Ending>,
    /// The highest number that has been used.
    last_number: u64,
    /// When the next regular checkpoint begins. It is `None` until the workers are running.
    due: Option<Instant>,
    /// True if the tasks were restored from the last checkpoint of a run that had finished.
    input_had_ended: bool,
    clients: Vec<Client>,
    /// The clients whose copies the store is making, in order.
    copying: VecDeque<Requester>,
    record: CheckpointsRecord,
}

impl Checkpoints {
    pub(super) fn record(&self) -> &CheckpointsRecord {
        &self.record
    }

    /// Goes on from what an earlier leader knew.
    pub(super) fn inherit(&mut self, record: CheckpointsRecord) {
        self.record = record;
    }

    /// Returns the number of the last complete checkpoint, or zero.
    pub(super) fn committed(&self) -> u64 {
        self.record.last.map_or(0, |last| last.number)
    }

    /// Returns whether the spouts must wait for a first checkpoint, which fixes where they start. If
    /// that one fails, they go ahead without it.
    pub(super) fn awaits_first(&self) -> bool {
        self.record.last.is_none() && self.record.failed == 0
    }

    pub(super) fn input_had_ended(&self) -> bool {
        self.input_had_ended
    }

    /// Returns the next deadline after `now`. A checkpoint that is overdue waits for some event.
    pub(super) fn deadline(&self, now: Instant) -> Option<Instant> {
        let clients = self.clients.iter().map(|client| Some(client.deadline));
        earliest(clients.chain([self.due.filter(|&due| due > now)]))
    }

    /// Notes which checkpoint the store gives the workers. Fails if a later one has disappeared.
    pub(super) fn handle_loaded(
        &mut self,
        manifest: Option<&Manifest>,
        age: Duration,
        uptime: Duration,
    ) -> Result<(), String> {
        let known = self.committed();
        let number = manifest.map_or(0, |manifest| manifest.number);
        if number < known {
            return Err(format!("checkpoint {known} was complete, and is no longer there"));
        }
        self.last_number = self.last_number.max(number);
        self.input_had_ended = manifest.is_some_and(|manifest| manifest.input_has_ended);
        if let Some(manifest) = manifest.filter(|_| number > known) {
            self.record.last = Some(CompleteCheckpoint {
                number,
                bytes: manifest.bytes(),
                duration: None,
                known_at: uptime,
                age_then: age,
            });
        }
        Ok(())
    }

    pub(super) fn request(
        &mut self,
        requester: Requester,
        copy_to: Option<OsString>,
        now: Instant,
    ) {
        let deadline = now + CHECKPOINT_TIMEOUT;
        self.clients.push(Client { requester, copy_to, checkpoint: None, deadline });
    }

    pub(super) fn time_clients_out(&mut self, cluster: &mut Cluster, now: Instant) {
        for client in self.clients.extract_if(.., |client| client.deadline <= now) {
            let doing = format!("complete a checkpoint within {CHECKPOINT_TIMEOUT:?}");
            let cause = "its marker waits behind queued tuples, a task or a worker".to_owned();
            let error = ControlError::Checkpoint(RunError::System { doing, cause });
            cluster.reply(client.requester, Err(error));
        }
    }

    /// Removes the clients that are still waiting, at the end of the run.
    pub(super) fn take_clients(&mut self) -> impl Iterator<Item = Requester> {
        self.clients.drain(..).map(|client| client.requester).chain(self.copying.drain(..))
    }

    pub(super) fn handle_last_calls(&mut self, reason: Drain) {
        self.ending = Some(Ending::NeedsCheckpoint(reason));
    }

    /// Begins the next round, of whatever kind. Call this only while every worker is running.
    pub(super) fn begin_next(
        &mut self,
        goal: Goal<'_>,
        rounds: &mut Rounds,
        deployment: &Deployment,
        now: Instant,
    ) {
        let due = *self.due.get_or_insert(after(now, deployment.checkpoint_interval()));
        if self.attempt.is_some() {
            return;
        }
        let purpose = match (self.ending, goal) {
            (Some(Ending::NeedsCheckpoint(reason)), _) => Some(Purpose::End(reason)),
            (Some(Ending::NeedsCommit(reason)), _) => {
                if rounds.current().is_none() {
                    rounds.begin(Action::Commit(reason));
                }
                None
            }
            (None, Goal::Barrier { .. }) => {
                rounds.are_spouts_quiescent(deployment).then_some(Purpose::Rebalance)
            }
            (None, _) => {
                rounds.begin_next(goal, deployment);
                let is_wanted = due <= now || !self.clients.is_empty() || self.awaits_first();
                (is_wanted && rounds.record().finishing.is_none()).then_some(Purpose::Regular)
            }
        };
        if let Some(purpose) = purpose.filter(|_| rounds.current().is_none()) {
            self.begin(purpose, rounds, now);
        }
    }

    fn begin(&mut self, purpose: Purpose, rounds: &mut Rounds, now: Instant) {
        self.last_number += 1;
        let number = self.last_number;
        for client in &mut self.clients {
            client.checkpoint.get_or_insert(number);
        }
        rounds.begin(Action::Checkpoint(number));
        self.attempt = Some(Attempt {
            number,
            purpose,
            began: now,
            reported: BTreeSet::new(),
            files: Ok(TaskFiles::new()),
            committing: None,
        });
    }

    /// Takes one executor's report. With the last of them it has the store complete the checkpoint,
    /// or returns why that cannot be done.
    pub(super) fn handle_stored(
        &mut self,
        executor: ExecutorId,
        checkpoint: u64,
        files: Result<TaskFiles, RunError>,
        deployment: &Deployment,
        cluster: &mut Cluster,
    ) -> Option<RunError> {
        let attempt = self.attempt.as_mut().filter(|attempt| attempt.number == checkpoint)?;
        attempt.reported.insert(executor);
        match (&mut attempt.files, files) {
            (Ok(all), Ok(more)) => all.extend(more),
            (all @ Ok(_), error) => *all = error,
            (Err(_), _) => {}
        }
        if attempt.reported.len() < deployment.placement.executors.len() {
            return None;
        }
        let files = match &attempt.files {
            Ok(files) => files,
            Err(error) => {
                cluster.push(Output::Store(StoreCommand::Discard { checkpoint }));
                return Some(error.clone());
            }
        };
        let mut manifest = Manifest::new(checkpoint, &deployment.placement, files);
        manifest.input_has_ended =
            self.input_had_ended || attempt.purpose == Purpose::End(Drain::EndOfInput);
        attempt.committing = Some(manifest.bytes());
        cluster.push(Output::Store(StoreCommand::Commit(manifest)));
        None
    }

    /// Ends the attempt with its result, and returns what was waiting for it.
    pub(super) fn conclude(
        &mut self,
        result: &Result<(), RunError>,
        deployment: &Deployment,
        cluster: &mut Cluster,
        now: Instant,
        uptime: Duration,
    ) -> Option<Purpose> {
        let Attempt { number, purpose, began, committing, .. } = self.attempt.take()?;
        // Tuples get at least half an interval to themselves, however long a checkpoint takes.
        let interval = deployment.checkpoint_interval();
        self.due = Some(after(began, interval).max(after(now, interval / 2)));
        match result {
            Ok(()) => {
                self.record.completed += 1;
                self.record.failure = None;
                self.record.last = Some(CompleteCheckpoint {
                    number,
                    bytes: committing.unwrap_or(0),
                    duration: Some(now - began),
                    known_at: uptime,
                    age_then: Duration::ZERO,
                });
                if let Purpose::End(reason) = purpose {
                    self.ending = Some(Ending::NeedsCommit(reason));
                }
            }
            Err(error) => {
                self.record.failed += 1;
                if self.record.failure.replace(error.to_string()).is_none() {
                    tracing::warn!("checkpoint {number} has failed: {error}");
                }
            }
        }

        for client in self.clients.extract_if(.., |client| client.checkpoint.is_some()) {
            match (result, client.copy_to) {
                (Ok(()), Some(to)) => {
                    self.copying.push_back(client.requester);
                    cluster.push(Output::Store(StoreCommand::Copy { to }));
                }
                _ => reply(client.requester, result.clone(), cluster),
            }
        }
        Some(purpose)
    }

    pub(super) fn handle_copied(&mut self, result: Result<(), RunError>, cluster: &mut Cluster) {
        if let Some(requester) = self.copying.pop_front() {
            reply(requester, result, cluster);
        }
    }

    /// Forgets all that the workers were doing, because they are being replaced.
    pub(super) fn reset(&mut self) {
        self.ending = None;
        self.due = None;
        // What the store has been told to complete, it completes before it loads anything.
        self.attempt.take_if(|attempt| attempt.committing.is_none());
        match &mut self.attempt {
            Some(attempt) => attempt.purpose = Purpose::Regular,
            None => self.clients.iter_mut().for_each(|client| client.checkpoint = None),
        }
    }

    pub(super) fn count_recovery(&mut self, cause: String) {
        match self.committed() {
            0 => tracing::warn!("{cause}; all tasks start again, as no checkpoint is complete"),
            number => tracing::warn!("{cause}; all tasks go back to checkpoint {number}"),
        }
        self.record.recovery_cause = Some(cause);
        self.record.recoveries += 1;
    }
}

fn reply(requester: Requester, result: Result<(), RunError>, cluster: &mut Cluster) {
    cluster.reply(requester, result.map(|()| None).map_err(ControlError::Checkpoint));
}
