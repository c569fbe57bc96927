//! Starts the workers, follows each through its states, and restarts those that die.

use std::time::{Duration, Instant};

use super::{
    cluster::Cluster,
    deployment::Deployment,
    time::{Numbering, earliest},
};
use crate::{
    RunError,
    protocol::{Exit, Hello, HostCommand, Setup, ToWorker, Wiring, WorkerId, WorkersRecord},
};

/// How long a new process has to reach its topology's `run`.
const LAUNCH_TIMEOUT: Duration = Duration::from_secs(60);
const FIRST_BACKOFF: Duration = Duration::from_millis(10);
const LONGEST_BACKOFF: Duration = Duration::from_millis(500);
/// A death after this much uptime is not counted as part of a crash loop.
pub(super) const STABLE_UPTIME: Duration = Duration::from_secs(10);
/// How many incarnations a new leader skips, in case its predecessor used some unreported.
const INCARNATIONS_SKIPPED: u64 = 16;

/// Returns the wait before a restart that follows this many failures in a row.
pub(super) fn backoff(failures: u32) -> Duration {
    (FIRST_BACKOFF * (1 << (failures - 1).min(16))).min(LONGEST_BACKOFF)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum WorkerState {
    /// It has no process, and gets one at this time.
    Down {
        until: Instant,
    },
    /// Its process has been started, and has not said hello.
    Launching,
    /// It has said hello, and has no assignment.
    Idle,
    /// The saved state of its tasks is being read.
    Restoring,
    /// It has been sent its assignment.
    Assigned,
    /// It owes this many `Report::Ready`: one for each executor, and one for itself.
    Opening {
        left: usize,
    },
    Running,
    /// It has said goodbye.
    Leaving,
    /// Its process has ended, and is not replaced.
    Gone,
}

impl WorkerState {
    pub(super) fn has_process(self) -> bool {
        !matches!(self, Self::Down { .. } | Self::Gone)
    }

    /// Returns whether the worker reads what it is sent.
    pub(super) fn listens(self) -> bool {
        self.has_process() && !matches!(self, Self::Launching | Self::Leaving)
    }
}

struct WorkerSlot {
    id: WorkerId,
    state: WorkerState,
    hello: Option<Hello>,
    spawned_at: Instant,
    deaths_in_a_row: u32,
}

#[derive(Default)]
pub(super) struct Workers {
    /// Indexed by number. During a rebalance there can be more than the placement has.
    slots: Vec<WorkerSlot>,
    /// Processes that are no longer wanted. Their numbers are not free until they have exited.
    retired: Vec<WorkerId>,
    generations: Numbering,
    addresses_changed: bool,
    /// True if no process may start while any is retired. An old task could otherwise still be
    /// writing what a new one is restoring.
    waits_for_all_retired: bool,
    record: WorkersRecord,
}

impl Workers {
    pub(super) fn new(term: u32, mut record: WorkersRecord, is_exactly_once: bool) -> Self {
        for incarnation in record.incarnations.values_mut() {
            *incarnation += INCARNATIONS_SKIPPED;
        }
        Self {
            generations: Numbering::of_term(term),
            waits_for_all_retired: is_exactly_once,
            record,
            ..Self::default()
        }
    }

    pub(super) fn record(&self) -> &WorkersRecord {
        &self.record
    }

    pub(super) fn count(&self) -> usize {
        self.slots.len()
    }

    pub(super) fn id(&self, number: usize) -> WorkerId {
        self.slots[number].id
    }

    pub(super) fn state(&self, number: usize) -> WorkerState {
        self.slots[number].state
    }

    pub(super) fn states(&self) -> impl Iterator<Item = WorkerState> {
        self.slots.iter().map(|slot| slot.state)
    }

    /// Returns the state of a process, unless it has been replaced or retired.
    pub(super) fn state_of(&self, id: WorkerId) -> Option<WorkerState> {
        self.slots.get(id.number).filter(|slot| slot.id == id).map(|slot| slot.state)
    }

    pub(super) fn hello(&self, number: usize) -> Option<&Hello> {
        self.slots.get(number)?.hello.as_ref()
    }

    /// Returns whether every worker of the placement is running.
    pub(super) fn all_running(&self, deployment: &Deployment) -> bool {
        let placed = self.slots.get(..deployment.placement.workers);
        placed.is_some_and(|slots| slots.iter().all(|slot| slot.state == WorkerState::Running))
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        earliest(self.slots.iter().map(|slot| self.deadline_of(slot)))
    }

    /// Returns when a worker is to be started, or when it must have said hello.
    fn deadline_of(&self, slot: &WorkerSlot) -> Option<Instant> {
        let is_in_way = |old: &WorkerId| self.waits_for_all_retired || old.number == slot.id.number;
        let is_free = || !self.retired.iter().any(is_in_way);
        match slot.state {
            WorkerState::Down { until } if is_free() => Some(until),
            WorkerState::Launching => Some(slot.spawned_at + LAUNCH_TIMEOUT),
            _ => None,
        }
    }

    /// Adds workers, to be started now, until there are `count`.
    pub(super) fn grow(&mut self, count: usize, now: Instant) {
        for number in self.slots.len()..count {
            self.slots.push(WorkerSlot {
                id: WorkerId { number, generation: 0 },
                state: WorkerState::Down { until: now },
                hello: None,
                spawned_at: now,
                deaths_in_a_row: 0,
            });
        }
    }

    /// Takes over a process that an earlier leader started. Its reports must be replayed next.
    pub(super) fn adopt(&mut self, id: WorkerId) {
        self.slots[id.number].id = id;
        self.slots[id.number].state = WorkerState::Assigned;
    }

    /// Starts the workers that are due, and tells all of them where the others listen. Fails if a
    /// new process has not said hello in time.
    pub(super) fn reconcile(
        &mut self,
        deployment: &Deployment,
        secret: [u8; 32],
        cluster: &mut Cluster,
        now: Instant,
    ) -> Result<(), RunError> {
        for number in 0..self.slots.len() {
            if self.deadline_of(&self.slots[number]).is_none_or(|deadline| now < deadline) {
                continue;
            }
            let slot = &mut self.slots[number];
            if slot.state == WorkerState::Launching {
                let cause =
                    format!("did not come to its topology's `run` within {LAUNCH_TIMEOUT:?}");
                return Err(RunError::Worker { worker: number, cause });
            }
            slot.id.generation = self.generations.next();
            slot.state = WorkerState::Launching;
            slot.spawned_at = now;
            let config = deployment.settings.config.clone();
            let ports = deployment.settings.hosts.ports_of(number);
            let setup = Setup { worker: number, config, ports, secret, cores: 1 };
            cluster.command(slot.id, HostCommand::Spawn(Box::new(setup)));
        }
        self.announce_addresses(cluster);
        Ok(())
    }

    fn announce_addresses(&mut self, cluster: &mut Cluster) {
        if std::mem::take(&mut self.addresses_changed) {
            let addresses = self.slots.iter().map(|slot| slot.hello.as_ref()?.address).collect();
            self.tell_all(&ToWorker::Peers(addresses), cluster);
        }
    }

    pub(super) fn tell_all(&self, message: &ToWorker, cluster: &mut Cluster) {
        for slot in self.slots.iter().filter(|slot| slot.state.listens()) {
            cluster.tell(slot.id, message.clone());
        }
    }

    pub(super) fn begin_restoring(&mut self, number: usize) {
        self.slots[number].state = WorkerState::Restoring;
    }

    /// Returns the incarnation for a worker's next assignment. A new process needs a new one, so
    /// that late acks for its predecessor's roots match none of its own.
    pub(super) fn next_incarnation(&mut self, number: usize) -> u8 {
        let incarnation = self.record.incarnations.entry(number).or_default();
        if self.slots[number].state != WorkerState::Running {
            *incarnation += 1;
        }
        *incarnation as u8
    }

    /// Gives every worker an incarnation that none has had, for tasks that change process.
    pub(super) fn renew_incarnations(&mut self) {
        let highest = self.record.incarnations.values().copied().max().unwrap_or(0);
        self.record.incarnations.extend((0..self.slots.len()).map(|number| (number, highest + 1)));
    }

    pub(super) fn assign(&mut self, number: usize, wiring: Wiring, cluster: &mut Cluster) {
        self.slots[number].state = WorkerState::Assigned;
        cluster.tell(self.slots[number].id, ToWorker::Wire(Box::new(wiring)));
    }

    pub(super) fn handle_hello(&mut self, number: usize, hello: Hello) {
        let slot = &mut self.slots[number];
        slot.hello = Some(hello);
        if slot.state == WorkerState::Launching {
            slot.state = WorkerState::Idle;
        }
        self.addresses_changed = true;
    }

    pub(super) fn handle_wired(&mut self, number: usize, version: u32, deployment: &Deployment) {
        let slot = &mut self.slots[number];
        if version == deployment.placement.version && slot.state == WorkerState::Assigned {
            let executors = deployment.placement.executors_in(number).count();
            slot.state = WorkerState::Opening { left: executors + 1 };
        }
    }

    pub(super) fn handle_ready(&mut self, number: usize) {
        let state = &mut self.slots[number].state;
        *state = match *state {
            WorkerState::Opening { left: 1 } => WorkerState::Running,
            WorkerState::Opening { left } => WorkerState::Opening { left: left - 1 },
            other => other,
        };
    }

    pub(super) fn handle_bye(&mut self, number: usize) {
        self.slots[number].state = WorkerState::Leaving;
    }

    /// Marks a worker as gone, and returns the state that it was in.
    pub(super) fn handle_exit(&mut self, number: usize) -> WorkerState {
        std::mem::replace(&mut self.slots[number].state, WorkerState::Gone)
    }

    /// Schedules a new process for a worker that has died, and returns the time until then. Fails if
    /// the worker is in a crash loop.
    pub(super) fn restart(
        &mut self,
        number: usize,
        cause: &str,
        max_restarts: u32,
        now: Instant,
    ) -> Result<Duration, RunError> {
        let slot = &mut self.slots[number];
        let was_stable = now - slot.spawned_at >= STABLE_UPTIME;
        let deaths = if was_stable { 1 } else { slot.deaths_in_a_row + 1 };
        if deaths > max_restarts {
            return Err(RunError::CrashLoop { worker: number, deaths, cause: cause.to_owned() });
        }
        let backoff = backoff(deaths);
        slot.deaths_in_a_row = deaths;
        slot.state = WorkerState::Down { until: now + backoff };
        slot.hello = None;
        self.count_restart(number);
        Ok(backoff)
    }

    pub(super) fn count_restart(&mut self, number: usize) {
        *self.record.restarts.entry(number).or_default() += 1;
    }

    /// Sends every process a command that makes it exit, and starts `count` new ones at `at`.
    pub(super) fn replace_all(
        &mut self,
        count: usize,
        command: &HostCommand,
        at: Instant,
        cluster: &mut Cluster,
    ) {
        self.kill_retired(cluster);
        for slot in std::mem::take(&mut self.slots) {
            if slot.state.has_process() {
                self.retire(slot.id, command.clone(), cluster);
            }
        }
        self.record.restarts.split_off(&count);
        self.grow(count, at);
    }

    /// Sends a process a command that makes it exit, and keeps its number taken until it has.
    pub(super) fn retire(&mut self, id: WorkerId, command: HostCommand, cluster: &mut Cluster) {
        self.retired.push(id);
        cluster.command(id, command);
    }

    /// Retires the workers that the placement has no use for.
    pub(super) fn shrink(&mut self, count: usize, command: &HostCommand, cluster: &mut Cluster) {
        for slot in self.slots.split_off(count) {
            self.addresses_changed = true;
            self.record.restarts.remove(&slot.id.number);
            if slot.state.has_process() {
                self.retire(slot.id, command.clone(), cluster);
            }
        }
        // The others must see the shorter list, even if the next event makes it grow again.
        self.announce_addresses(cluster);
    }

    /// Kills the retired processes. One that hangs would keep its number from a new worker.
    pub(super) fn kill_retired(&self, cluster: &mut Cluster) {
        for &id in &self.retired {
            cluster.command(id, HostCommand::Kill);
        }
    }

    /// Frees the numbers of the retired processes for which `has_exited` is true.
    pub(super) fn forget_retired(&mut self, has_exited: impl Fn(WorkerId) -> bool) {
        self.retired.retain(|&id| !has_exited(id));
    }

    /// Tells every worker to exit, kills those that do not listen yet, and starts no more.
    pub(super) fn dismiss(&mut self, exit: &Exit, cluster: &mut Cluster) {
        self.tell_all(&ToWorker::Exit(exit.clone()), cluster);
        for slot in &mut self.slots {
            match slot.state {
                WorkerState::Launching => cluster.command(slot.id, HostCommand::Kill),
                WorkerState::Down { .. } => {}
                _ => continue,
            }
            slot.state = WorkerState::Gone;
        }
    }
}

#[test]
fn a_restart_changes_the_incarnation_however_many_workers_there_are() {
    for count in [1, crate::limits::WORKERS] {
        let mut workers = Workers::new(0, WorkersRecord::default(), false);
        workers.grow(count, Instant::now());
        let first: Vec<_> = (0..count).map(|number| workers.next_incarnation(number)).collect();
        for (number, first) in first.into_iter().enumerate() {
            assert_ne!(workers.next_incarnation(number), first, "worker {number} of {count}");
        }
    }
}
