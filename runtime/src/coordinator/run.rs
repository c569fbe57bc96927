//! The parts of the coordinator that exist in every phase, and the steps that involve several.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use super::{
    checkpoints::{Checkpoints, Purpose},
    cluster::Cluster,
    deployment::Deployment,
    history::History,
    machine::{Loaded, Output, StoreCommand},
    rebalance::Rebalancing,
    recovery::Recovery,
    rollback::{Failure, Rollbacks},
    rounds::Rounds,
    stats::StatsCollector,
    status::StatusSources,
    stop,
    time::{Uptime, after, earliest},
    workers::{WorkerState, Workers},
};
use crate::{
    ControlError, RunError,
    protocol::{
        ClosingRecord, HostCommand, Orders, Report, RunRecord, ToWorker, Token, Wiring, WorkerId,
    },
    state::error_at,
    status::{Status, TaskName},
};

pub(super) struct Run {
    pub(super) deployment: Deployment,
    pub(super) cluster: Cluster,
    pub(super) workers: Workers,
    pub(super) rounds: Rounds,
    pub(super) recovery: Recovery,
    /// These two are idle unless the run is exactly once.
    pub(super) checkpoints: Checkpoints,
    rollbacks: Rollbacks,
    pub(super) stats: StatsCollector,
    /// What the last `Request::SetActive` asked for.
    pub(super) wanted_active: Option<bool>,
    /// The time of the event that is being handled.
    pub(super) now: Instant,
    /// What a worker must report as its topology's identity.
    identity: String,
    secret: [u8; 32],
    /// This leader's term. It is zero until the followers have joined.
    term: u32,
    /// `None` until the spouts have first been activated.
    uptime: Option<Uptime>,
    /// What the workers were last sent.
    sent_orders: Option<Orders>,
}

impl Run {
    pub(super) fn new(
        deployment: Deployment,
        token: Token,
        secret: [u8; 32],
        now: Instant,
    ) -> Self {
        Self {
            cluster: Cluster::new(deployment.settings.clone(), token),
            workers: Workers::default(),
            rounds: Rounds::default(),
            recovery: Recovery::default(),
            checkpoints: Checkpoints::default(),
            rollbacks: Rollbacks::default(),
            stats: StatsCollector::default(),
            wanted_active: None,
            now,
            identity: deployment.graph.identity(),
            deployment,
            secret,
            term: 0,
            uptime: None,
            sent_orders: None,
        }
    }

    /// Returns what a later leader needs to take over.
    pub(super) fn record(&self, stopping: bool, closing: Option<ClosingRecord>) -> RunRecord {
        RunRecord {
            secret: self.secret,
            placement: self.deployment.placement.clone(),
            started: self.has_started(),
            wanted_active: self.wanted_active,
            stopping,
            workers: self.workers.record().clone(),
            rounds: self.rounds.record().clone(),
            recovery: self.recovery.record().clone(),
            checkpoints: self.checkpoints.record().clone(),
            closing,
        }
    }

    /// Begins this leader's term from a record.
    pub(super) fn restore(
        &mut self,
        term: u32,
        record: &RunRecord,
        uptime: Duration,
    ) -> Result<(), RunError> {
        self.term = term;
        if record.placement != self.deployment.placement {
            self.deployment = self.deployment.with_placement((*record.placement).clone())?;
        }
        self.secret = record.secret;
        self.uptime = record.started.then(|| Uptime::new(uptime, self.now));
        self.wanted_active = self.wanted_active.or(record.wanted_active);
        self.workers =
            Workers::new(term, record.workers.clone(), self.deployment.is_exactly_once());
        self.checkpoints.inherit(record.checkpoints.clone());
        self.rounds = Rounds::new(term, record.rounds.clone());
        self.recovery = Recovery::new(record.recovery.clone());
        Ok(())
    }

    /// Takes over the `current` processes of an earlier leader, and retires the `outdated` ones.
    /// Returns the workers that have died with that leader or with their own supervisor.
    pub(super) fn adopt_workers(
        &mut self,
        current: &[History],
        outdated: &[History],
        is_new_run: bool,
    ) -> Vec<usize> {
        self.workers.grow(self.deployment.placement.workers, self.now);
        for history in outdated.iter().filter(|history| !history.has_exited()) {
            self.workers.retire(history.id(), HostCommand::Kill, &mut self.cluster);
        }
        if is_new_run {
            return Vec::new();
        }
        for report in outdated.iter().flat_map(History::reports) {
            self.recovery.handle_report(report);
        }
        for history in current {
            self.workers.adopt(history.id());
        }
        let is_down = |&number: &usize| !self.workers.state(number).has_process();
        (0..self.workers.count()).filter(is_down).collect()
    }

    pub(super) fn term(&self) -> u32 {
        self.term
    }

    /// Lets the spouts be activated for the first time.
    pub(super) fn start(&mut self) {
        self.uptime = Some(Uptime::new(Duration::ZERO, self.now));
    }

    pub(super) fn has_started(&self) -> bool {
        self.uptime.is_some()
    }

    pub(super) fn uptime(&self) -> Duration {
        self.uptime.map_or(Duration::ZERO, |uptime| uptime.at(self.now))
    }

    /// Returns an error if the report means that the worker has failed.
    pub(super) fn handle_report(&mut self, number: usize, report: Report) -> Result<(), RunError> {
        let deployment = &self.deployment;
        // Executor ids refer to a placement, so they count only if the worker runs the current one.
        let is_current = matches!(
            self.workers.state(number),
            WorkerState::Opening { .. } | WorkerState::Running
        );
        match report {
            Report::Hello(hello) if hello.identity != self.identity => {
                let cause =
                    format!("built another topology: {}, not {}", hello.identity, self.identity);
                return Err(RunError::Worker { worker: number, cause });
            }
            Report::Failed(error) => return Err(error),
            Report::Hello(hello) => self.workers.handle_hello(number, hello),
            Report::Wired { version } => self.workers.handle_wired(number, version, deployment),
            Report::Ready => self.workers.handle_ready(number),
            Report::Quiet { executor, quiet } if is_current => {
                self.rounds.handle_quiescence(executor, quiet, deployment);
            }
            Report::Marked { executor, round } if is_current => {
                self.rounds.handle_marked(executor, round, deployment);
            }
            Report::Quiet { .. }
            | Report::Marked { .. }
            | Report::Saved { .. }
            | Report::Stored { .. } => {}
            // A rollback replaces all lanes, so no tuple is ever in doubt.
            Report::InDoubt { .. } if deployment.is_exactly_once() => {}
            Report::Stalled => self.rounds.handle_stalled(),
            Report::InDoubt { worker } => self.handle_in_doubt(worker),
            Report::Untracked { .. } | Report::Dropped(_) => self.recovery.handle_report(&report),
            Report::Stats(stats) => self.stats.record(number, stats, deployment, self.now),
            Report::Bye { stats, .. } => {
                self.workers.handle_bye(number);
                self.stats.record(number, stats, deployment, self.now);
            }
        }
        Ok(())
    }

    /// A sender has found that some of its messages went to a worker's earlier process. This is
    /// ignored during recovery, which fails those roots anyway.
    fn handle_in_doubt(&mut self, worker: usize) {
        let was_restarted = self.workers.record().restarts.contains_key(&worker);
        if was_restarted && !self.recovery.is_recovering(worker) {
            self.recovery.write_off_tuples(worker, "was restarted", &self.deployment);
            self.rounds.abandon_round();
        }
    }

    /// Replaces a worker that has died. Fails if it is in a crash loop.
    pub(super) fn restart_worker(&mut self, number: usize, cause: String) -> Result<(), RunError> {
        let settings = &self.deployment.settings;
        let backoff = self.workers.restart(number, &cause, settings.max_restarts, self.now)?;
        // Before the start, a task holds nothing that its successor is not given again.
        if self.has_started() {
            self.recovery.check_state(number, &cause, self.rounds.record(), &self.deployment);
        }
        let ends_run = settings.ends_on_loss && self.recovery.lost().is_some();
        if !ends_run {
            tracing::warn!("worker {number} {cause}; restarting it in {backoff:?}");
        }
        self.recovery.begin(number, cause, &self.deployment);
        self.rounds.handle_death(number, &self.deployment);
        self.stats.forget_worker(number);
        Ok(())
    }

    /// Takes all tasks back to the last checkpoint after a failure, unless there have been too many.
    pub(super) fn recover(&mut self, failure: &Failure) -> Result<(), RunError> {
        let (committed, settings) = (self.checkpoints.committed(), &self.deployment.settings);
        let delay = self.rollbacks.admit(failure, committed, settings.max_restarts, self.now)?;
        if let Failure::Death { worker, .. } = failure {
            self.workers.count_restart(*worker);
        }
        self.roll_back(failure.to_string(), delay);
        Ok(())
    }

    /// Kills every worker, and starts new ones on new lanes after `delay`.
    pub(super) fn roll_back(&mut self, cause: String, delay: Duration) {
        self.checkpoints.count_recovery(cause);
        self.restart_all(self.deployment.renewed(), &HostCommand::Kill, delay);
    }

    /// Dismisses every worker, and starts those of `next` from the last checkpoint.
    pub(super) fn restart_all(
        &mut self,
        next: Deployment,
        dismissal: &HostCommand,
        delay: Duration,
    ) {
        self.workers.replace_all(
            next.placement.workers,
            dismissal,
            self.now + delay,
            &mut self.cluster,
        );
        self.deployment = next;
        self.rounds.reset();
        self.checkpoints.reset();
        self.stats = StatsCollector::default();
    }

    /// Ends the checkpoint that is under way, and returns what was waiting for it.
    pub(super) fn conclude_checkpoint(&mut self, result: &Result<(), RunError>) -> Option<Purpose> {
        let uptime = self.uptime();
        self.checkpoints.conclude(result, &self.deployment, &mut self.cluster, self.now, uptime)
    }

    /// Starts the workers that are due, and gives those that have started their assignment.
    pub(super) fn advance_workers(
        &mut self,
        rebalancing: Option<&Rebalancing>,
    ) -> Result<(), RunError> {
        self.workers.reconcile(&self.deployment, self.secret, &mut self.cluster, self.now)?;
        for number in 0..self.deployment.placement.workers {
            if self.workers.state(number) != WorkerState::Idle {
                continue;
            }
            let placement = self.deployment.placement.clone();
            let has_moved = |task| rebalancing.is_some_and(|it| it.has_moved(task));
            let tasks: Vec<_> = placement.tasks_in(number).filter(|&it| !has_moved(it)).collect();
            if self.deployment.has_store() && !tasks.is_empty() {
                let worker = self.workers.id(number);
                self.workers.begin_restoring(number);
                self.cluster.push(Output::Store(StoreCommand::Load { worker, placement, tasks }));
            } else {
                self.assign(number, Loaded::default(), rebalancing);
            }
        }
        Ok(())
    }

    pub(super) fn handle_state_loaded(
        &mut self,
        id: WorkerId,
        loaded: Loaded,
        rebalancing: Option<&Rebalancing>,
    ) -> Result<(), RunError> {
        if self.workers.state_of(id) != Some(WorkerState::Restoring) {
            return Ok(());
        }
        if let Some(setup) = &loaded.checkpoints {
            let found =
                self.checkpoints.handle_loaded(setup.restore.as_ref(), loaded.age, self.uptime());
            found.map_err(|cause| error_at(Path::new(&setup.directory), cause))?;
        }
        self.assign(id.number, loaded, rebalancing);
        Ok(())
    }

    /// Sends a worker its tasks, with their state from the last stop or from before their move.
    fn assign(&mut self, number: usize, loaded: Loaded, rebalancing: Option<&Rebalancing>) {
        let Loaded { mut states, checkpoints, .. } = loaded;
        if let Some(rebalancing) = rebalancing {
            states.extend(rebalancing.states_for(number));
        }
        let active = self.sent_orders.as_ref().is_some_and(|orders| orders.active);
        let mut ended = self.rounds.record().ended.clone();
        if self.checkpoints.input_had_ended() {
            let tasks = self.deployment.placement.tasks();
            ended.extend(tasks.filter(|&task| !self.deployment.component_of(task).is_spout));
        }
        let wiring = Wiring {
            placement: (*self.deployment.placement).clone(),
            has_mesh: false,
            incarnation: self.workers.next_incarnation(number),
            is_successor: self.recovery.is_recovering(number),
            ended,
            checkpoints,
            imports: states,
            orders: self.orders(active),
        };
        self.workers.assign(number, wiring, &mut self.cluster);
    }

    /// Puts the new placement into effect after the barrier, unless that would discard state.
    pub(super) fn commit_rebalance(
        &mut self,
        rebalancing: &mut Rebalancing,
    ) -> Result<(), ControlError> {
        self.deployment = rebalancing.commit(&self.deployment, self.rounds.record())?;
        if rebalancing.moves_tasks() {
            self.workers.renew_incarnations();
        }
        self.rounds.begin_epoch();
        self.stats.forget_executors();
        // The old executors stay behind the barrier, since a worker that has a new assignment keeps
        // later orders for its new executors.
        for number in 0..self.workers.count() {
            self.assign(number, Loaded::default(), Some(rebalancing));
        }
        Ok(())
    }

    /// Sends `dismissal` to the workers that the placement has no use for.
    pub(super) fn retire_spare_workers(&mut self, dismissal: &HostCommand) {
        let placed = self.deployment.placement.workers;
        for spare in placed..self.workers.count() {
            self.stats.forget_worker(spare);
        }
        self.workers.shrink(placed, dismissal, &mut self.cluster);
    }

    fn orders(&self, active: bool) -> Orders {
        Orders {
            active,
            halted: self.rounds.record().draining,
            phase: self.rounds.epoch(),
            round: self.rounds.current().cloned(),
            deaths: self.recovery.record().deaths.clone(),
            committed: self.checkpoints.committed(),
        }
    }

    /// Tells the workers what they should be doing, if that has changed.
    pub(super) fn send_orders(&mut self, stopping: bool) {
        // After a rollback, every sink must have cleaned up before any task writes again.
        let is_restoring = self.deployment.is_exactly_once()
            && (!self.workers.all_running(&self.deployment) || self.checkpoints.awaits_first());
        let active =
            self.has_started() && self.wanted_active != Some(false) && !stopping && !is_restoring;
        let orders = self.orders(active);
        if self.sent_orders.as_ref() != Some(&orders) {
            self.workers.tell_all(&ToWorker::Orders(orders.clone()), &mut self.cluster);
            self.sent_orders = Some(orders);
        }
    }

    pub(super) fn next_poll(&self) -> Option<Instant> {
        self.stats.next_poll(self.rounds.record().draining, &self.deployment)
    }

    pub(super) fn poll_workers(&mut self) {
        if self.next_poll().is_none_or(|due| due <= self.now) {
            self.stats.refresh(0..self.workers.count(), self.now);
        }
        self.stats.send_polls(self.now, |number| {
            let listens = number < self.workers.count() && self.workers.state(number).listens();
            if listens {
                self.cluster.tell(self.workers.id(number), ToWorker::Poll);
            }
            listens
        });
        self.stats.warn_of_silent_workers(&self.deployment, self.now);
    }

    pub(super) fn status(&self, record: &RunRecord, is_rebalancing: bool) -> Status {
        let sources = StatusSources {
            deployment: &self.deployment,
            run: Some(record),
            stats: &self.stats,
            hello: &|number| self.workers.hello(number),
            is_rebalancing,
            unreachable_hosts: self.cluster.unreachable_hosts().collect(),
            uptime: self.uptime(),
            now: self.now,
        };
        sources.build()
    }

    pub(super) fn find_absentee(&self) -> Option<String> {
        stop::find_absentee(&self.workers, &self.cluster, &self.stats, &self.deployment, self.now)
    }

    pub(super) fn explain_late_stop(&self, timeout: Duration) -> RunError {
        match self.find_absentee() {
            Some(absentee) => stop::blame_absentee(absentee, timeout),
            None => RunError::StopTimedOut { timeout, tasks: self.blocking_tasks() },
        }
    }

    pub(super) fn explain_late_rebalance(&self, timeout: Duration) -> ControlError {
        match self.find_absentee() {
            Some(absentee) => ControlError::CalledOff(stop::blame_absentee(absentee, timeout)),
            None => ControlError::TimedOut { timeout, tasks: self.blocking_tasks() },
        }
    }

    /// Returns the error that the run ends with, which is its `failure` or else its loss.
    pub(super) fn final_error(&self, failure: Option<RunError>) -> Option<RunError> {
        // A worker that has not even answered the abort held the stop up, and no task did.
        if let Some(RunError::StopTimedOut { timeout, .. }) = failure
            && let Some(absentee) = self.find_absentee()
        {
            return Some(stop::blame_absentee(absentee, timeout));
        }
        failure.or_else(|| Some(RunError::Lost { cause: self.recovery.lost()?.to_owned() }))
    }

    /// Returns the tasks that hold a drain up, preferring those last seen in a call of their own.
    fn blocking_tasks(&self) -> Vec<TaskName> {
        let mut tasks = self.stats.busy_tasks();
        if tasks.is_empty() {
            tasks = self.rounds.blocking_tasks(&self.deployment);
        }
        self.deployment.names_of(tasks)
    }

    /// Returns when a closing run stops waiting for a host that has gone with workers still open.
    pub(super) fn give_up_at(&self) -> Option<Instant> {
        let is_open = |&number: &usize| self.workers.state(number).has_process();
        let hosts = (0..self.workers.count()).filter(is_open).map(|it| self.deployment.host_of(it));
        let since = earliest(hosts.map(|host| self.cluster.disconnected_at(host)))?;
        Some(after(since, self.deployment.settings.stop_timeout))
    }
}
