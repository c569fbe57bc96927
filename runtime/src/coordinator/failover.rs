//! Lets a restarted leader take a run over.
//!
//! The leader replicates its state to every follower. A new leader waits until all followers have
//! joined, takes the newest copy, and replays what their workers have reported.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use super::{cluster::Cluster, deployment::Deployment, history::History, time::after};
use crate::protocol::{Join, ProcessExit, ReplicatedState, RunRecord, WorkerEvent, WorkerId};

/// Returns the exit of a worker whose host's supervisor has been replaced.
pub(super) fn died_with_supervisor() -> ProcessExit {
    ProcessExit { cause: "died with its host's supervisor".to_owned(), killed: true }
}

/// Sends the followers the run's record whenever it has changed.
#[derive(Default)]
pub(super) struct Replicator {
    revision: u64,
    last_sent: Option<RunRecord>,
}

impl Replicator {
    /// Makes the next call send the record, for a follower that has just joined.
    pub(super) fn resend(&mut self) {
        self.last_sent = None;
    }

    pub(super) fn replicate(
        &mut self,
        term: u32,
        run: RunRecord,
        uptime: Duration,
        cluster: &mut Cluster,
    ) {
        if self.last_sent.as_ref() != Some(&run) {
            self.last_sent = Some(run.clone());
            self.revision += 1;
            cluster.replicate(ReplicatedState { term, revision: self.revision, uptime, run });
        }
    }
}

/// What a leader gathers from the followers until all have joined.
#[derive(Default)]
pub(super) struct Takeover {
    highest_term: u32,
    newest: Option<ReplicatedState>,
    /// By the worker's number.
    histories: BTreeMap<usize, History>,
    /// When to go on without the hosts that are missing.
    deadline: Option<Instant>,
}

/// The result of a takeover.
pub(super) struct Inheritance {
    /// The new leader's term.
    pub(super) term: u32,
    /// `None` if there is no run to take over, so that a new one begins.
    pub(super) state: Option<ReplicatedState>,
    /// The processes that run the current placement.
    pub(super) current: Vec<History>,
    /// The other processes, which have to go.
    pub(super) outdated: Vec<History>,
}

impl Takeover {
    pub(super) fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    pub(super) fn has_found_run(&self) -> bool {
        self.newest.is_some()
    }

    pub(super) fn handle_join(
        &mut self,
        host: usize,
        join: Join,
        deployment: &Deployment,
        now: Instant,
    ) {
        self.highest_term = self.highest_term.max(join.term);
        // If the host has joined before, that supervisor has died, and its workers with it.
        for (&number, history) in &mut self.histories {
            if deployment.host_of(number) == host && !history.has_exited() {
                history.record(&WorkerEvent::Exited(died_with_supervisor()));
            }
        }
        for (id, events) in join.workers {
            self.histories.insert(id.number, History::new(id, events));
        }

        let Some(state) = join.state else { return };
        let age = |state: &ReplicatedState| (state.term, state.revision);
        let is_newest = self.newest.as_ref().is_none_or(|newest| age(newest) < age(&state));
        // A run that neither started nor failed has done nothing yet, and is simply begun again.
        if is_newest && (state.run.started || state.run.closing.is_some()) {
            // Once a run is closing, a missing host may have been told of the end and have exited.
            if state.run.closing.is_some() {
                self.deadline.get_or_insert(after(now, deployment.settings.stop_timeout));
            }
            self.newest = Some(state);
        }
    }

    pub(super) fn handle_worker_event(&mut self, id: WorkerId, event: &WorkerEvent) {
        if let Some(history) = self.histories.get_mut(&id.number).filter(|it| it.id() == id) {
            history.record(event);
        }
    }

    pub(super) fn finish(self) -> Inheritance {
        let placement = self.newest.as_ref().map(|state| &state.run.placement);
        let is_current = |history: &History| {
            placement.is_some_and(|placement| {
                history.id().number < placement.workers
                    && history.version() == Some(placement.version)
            })
        };
        let (current, outdated) = self.histories.into_values().partition(is_current);
        Inheritance { term: self.highest_term + 1, state: self.newest, current, outdated }
    }
}
