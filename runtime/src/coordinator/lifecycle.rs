//! What each event means in the current phase of a run, and when the phase changes.
//!
//! Events only change state. `advance` then does whatever that state calls for, so the order in
//! which events arrive matters as little as it can.

use std::time::{Duration, Instant};

use super::{
    checkpoints::Purpose,
    closing::Closing,
    cluster::Requester,
    failover::{Inheritance, died_with_supervisor},
    machine::{Loaded, Output},
    phase::Phase,
    rebalance::{Progress, Rebalancing},
    recovery,
    rollback::Failure,
    rounds::Goal,
    run::Run,
    stop::Stop,
    time::earliest,
    workers::WorkerState,
};
use crate::{
    ControlError, Drain, RunError,
    protocol::{
        Action, Exit, HostCommand, Join, Message, Outcome, ProcessExit, Rebalance, Report,
        RunRecord, ToWorker, WorkerEvent, WorkerId,
    },
    status::{State, Status},
};

pub(super) struct Lifecycle {
    phase: Phase,
    run: Run,
    stop: Option<Stop>,
    /// Set on entering `Phase::Ended`.
    outcome: Option<Outcome>,
    #[cfg(test)]
    pub(super) stores_despite_loss: bool,
}

impl Lifecycle {
    pub(super) fn new(run: Run) -> Self {
        Self {
            phase: Phase::Joining(Box::default()),
            run,
            stop: None,
            outcome: None,
            #[cfg(test)]
            stores_despite_loss: false,
        }
    }

    pub(super) fn phase(&self) -> &Phase {
        &self.phase
    }

    pub(super) fn run(&self) -> &Run {
        &self.run
    }

    pub(super) fn run_mut(&mut self) -> &mut Run {
        &mut self.run
    }

    pub(super) fn take_outcome(&mut self) -> Option<Outcome> {
        self.outcome.take()
    }

    pub(super) fn record(&self) -> RunRecord {
        let closing = self.phase.closing().map(|closing| closing.record().clone());
        self.run.record(self.stop.is_some(), closing)
    }

    pub(super) fn status(&self) -> Status {
        self.run.status(&self.record(), self.phase.rebalancing().is_some())
    }

    /// Returns when `advance` must be called, unless an event comes first.
    pub(super) fn deadline(&self) -> Option<Instant> {
        let of_phase = match &self.phase {
            Phase::Joining(takeover) => takeover.deadline(),
            Phase::Starting | Phase::Running => None,
            Phase::Rebalancing(rebalancing) => rebalancing.deadline(),
            Phase::Closing(closing) => closing.deadline().or_else(|| self.run.give_up_at()),
            Phase::Storing(_) | Phase::Ended => return None,
        };
        let of_stop = self.pending_stop().map(|stop| stop.deadline);
        let of_checkpoints = self.run.checkpoints.deadline(self.run.now);
        earliest([
            of_phase,
            of_stop,
            of_checkpoints,
            self.run.workers.deadline(),
            self.run.next_poll(),
        ])
    }

    /// Does whatever is due. Call this after every event.
    pub(super) fn advance(&mut self) {
        let has_passed = |deadline: Option<Instant>| deadline.is_some_and(|it| it <= self.run.now);
        let has_joined = matches!(&self.phase, Phase::Joining(takeover)
            if self.run.cluster.all_joined() || has_passed(takeover.deadline()));
        if has_joined {
            self.take_over(None);
        }
        if let Some(stop) = self.pending_stop().filter(|stop| stop.deadline <= self.run.now) {
            self.fail(self.run.explain_late_stop(stop.timeout));
        }
        if self.phase.is_live()
            && let Err(error) = self.run.advance_workers(self.phase.rebalancing())
        {
            self.fail(error);
        }
        self.advance_rebalance();
        if self.phase.is_live() && self.run.workers.all_running(&self.run.deployment) {
            self.advance_rounds();
        }
        self.report_loss();
        if self.phase.is_live() {
            self.run.send_orders(self.stop.is_some());
        }
        self.advance_closing();
    }

    /// Call this only while every worker is running.
    fn advance_rounds(&mut self) {
        if let Phase::Starting = self.phase {
            self.phase = Phase::Running;
            self.run.start();
        }
        let Run { deployment, rounds, recovery, checkpoints, now, .. } = &mut self.run;
        recovery.finish(deployment);
        match rounds.take_completed(deployment) {
            Some(Action::Finish(reason)) if deployment.is_exactly_once() => {
                checkpoints.handle_last_calls(reason);
            }
            Some(Action::Finish(reason) | Action::Commit(reason)) => return self.close(reason),
            Some(Action::Barrier { .. }) => return self.commit_rebalance(),
            Some(Action::Flush(_) | Action::Checkpoint(_)) | None => {}
        }
        let rebalancing = self.phase.rebalancing();
        rounds.set_draining(self.stop.is_some() || rebalancing.is_some_and(|it| it.is_draining()));
        let goal = rebalancing.map_or(Goal::Finish, Rebalancing::goal);
        if deployment.is_exactly_once() {
            checkpoints.begin_next(goal, rounds, deployment, *now);
        } else {
            rounds.begin_next(goal, deployment);
        }
    }

    fn report_loss(&mut self) {
        if let Some(cause) = self.run.recovery.take_unreported_loss() {
            self.run.cluster.push(Output::ReportLoss(cause.clone()));
            if self.run.deployment.settings.ends_on_loss && self.phase.is_live() {
                self.fail(RunError::Lost { cause });
            }
        }
    }

    pub(super) fn handle_join(&mut self, host: usize, join: Join) {
        if let Phase::Joining(takeover) = &mut self.phase {
            takeover.handle_join(host, join, &self.run.deployment, self.run.now);
            return;
        }
        // A process joins a leader only once. So this follower is new, and the workers of its
        // predecessor have died with it.
        for number in 0..self.run.workers.count() {
            // A death can call a rebalance off, which removes the last workers.
            let has_process =
                number < self.run.workers.count() && self.run.workers.state(number).has_process();
            if has_process && self.run.deployment.host_of(number) == host {
                self.handle_exit(number, died_with_supervisor());
            }
        }
        // This comes last, since a rollback for the first of those deaths retires the others.
        self.run.workers.forget_retired(|id| self.run.deployment.host_of(id.number) == host);
    }

    /// Leaves `Phase::Joining`. This begins a new run, or goes on with the one that the followers
    /// have brought. With an `error`, that run is aborted.
    fn take_over(&mut self, error: Option<RunError>) {
        let Phase::Joining(takeover) = std::mem::replace(&mut self.phase, Phase::Starting) else {
            unreachable!("a takeover ends only the joining phase");
        };
        let Inheritance { term, state, current, outdated } = takeover.finish();
        let is_new_run = state.is_none();
        let restored = match state {
            Some(state) => self.restore(term, state.run, state.uptime),
            None => self.restore(term, self.record(), Duration::ZERO),
        };
        if let Some(error) = error.or(restored.err()) {
            self.fail(error);
        }

        let missing = self.run.adopt_workers(&current, &outdated, is_new_run);
        if self.run.deployment.is_exactly_once() && !is_new_run && self.phase.is_live() {
            // Only the processes that are still alive can be waited for.
            for history in current.iter().filter(|history| history.has_exited()) {
                self.run.workers.handle_exit(history.id().number);
            }
            let cause = "the leading supervisor was restarted".to_owned();
            return self.run.roll_back(cause, Duration::ZERO);
        }
        for history in current {
            for event in history.events() {
                self.handle_worker_event(history.id(), event.clone());
            }
        }
        for number in missing {
            self.handle_exit(number, died_with_supervisor());
        }
        if let Phase::Closing(closing) = &self.phase {
            self.run.workers.dismiss(&closing.record().exit, &mut self.run.cluster);
        }
    }

    fn restore(&mut self, term: u32, record: RunRecord, uptime: Duration) -> Result<(), RunError> {
        self.run.restore(term, &record, uptime)?;
        let Run { deployment, now, .. } = &self.run;
        self.phase = match record.closing {
            Some(closing) => Phase::Closing(Closing::resume(closing, deployment, *now)),
            None if record.started => Phase::Running,
            None => Phase::Starting,
        };
        if record.stopping {
            self.begin_stop(None);
        }
        Ok(())
    }

    pub(super) fn handle_worker_event(&mut self, id: WorkerId, event: WorkerEvent) {
        if let Phase::Joining(takeover) = &mut self.phase {
            takeover.handle_worker_event(id, &event);
            return;
        }
        match (event, self.run.workers.state_of(id).filter(|state| state.has_process())) {
            (WorkerEvent::Report(report), Some(_)) => self.handle_report(id.number, report),
            (WorkerEvent::Exited(exit), Some(_)) => self.handle_exit(id.number, exit),
            (WorkerEvent::Report(report), None) => self.run.recovery.handle_report(&report),
            (WorkerEvent::Exited(_), None) => {
                self.run.workers.forget_retired(|retired| retired == id)
            }
        }
    }

    fn handle_report(&mut self, number: usize, report: Report) {
        match (report, &mut self.phase) {
            (Report::Saved { task, state }, Phase::Rebalancing(rebalancing)) => {
                rebalancing.handle_saved(task, state);
            }
            (Report::Saved { task, state }, Phase::Closing(closing)) => {
                closing.handle_saved(task, state);
            }
            (Report::Stored { executor, checkpoint, files }, phase) if phase.is_live() => {
                let Run { checkpoints, deployment, cluster, .. } = &mut self.run;
                let error =
                    checkpoints.handle_stored(executor, checkpoint, files, deployment, cluster);
                if let Some(error) = error {
                    self.handle_checkpoint_result(Err(error));
                }
            }
            (report, phase) => {
                if let (Report::Bye { stuck, .. }, Phase::Closing(closing)) = (&report, phase) {
                    closing.handle_bye(number, stuck, &self.run.deployment);
                }
                if let Err(error) = self.run.handle_report(number, report) {
                    self.handle_failure(number, error);
                }
            }
        }
    }

    fn handle_failure(&mut self, number: usize, error: RunError) {
        let is_new_worker = number >= self.run.deployment.placement.workers;
        if is_new_worker && self.phase.rebalancing().is_some_and(|it| !it.is_committed()) {
            self.call_off_rebalance(ControlError::CalledOff(error));
        } else if self.run.deployment.is_exactly_once()
            && matches!(self.phase, Phase::Running | Phase::Rebalancing(_))
            && matches!(error, RunError::Task { .. } | RunError::Panic { .. })
        {
            self.call_off_rebalance(ControlError::CalledOff(error.clone()));
            self.recover(&Failure::Task(error));
        } else {
            self.fail(error);
        }
    }

    fn recover(&mut self, failure: &Failure) {
        if let Err(error) = self.run.recover(failure) {
            self.fail(error);
        }
    }

    pub(super) fn handle_checkpoint_result(&mut self, result: Result<(), RunError>) {
        match (self.run.conclude_checkpoint(&result), result, &mut self.phase) {
            (Some(Purpose::End(_)), Err(error), _) => self.fail(error),
            (Some(Purpose::Rebalance), Err(error), _) => {
                self.call_off_rebalance(ControlError::CalledOff(error));
            }
            (Some(Purpose::Rebalance), Ok(()), Phase::Rebalancing(it)) if it.is_draining() => {
                let dismissal = HostCommand::Tell(ToWorker::Exit(Exit::Abort));
                self.run.restart_all(it.commit_from_checkpoint(), &dismissal, Duration::ZERO);
            }
            _ => {}
        }
    }

    fn handle_exit(&mut self, number: usize, exit: ProcessExit) {
        let state = self.run.workers.handle_exit(number);
        self.run.stats.forget_poll(number);
        let error = |cause| RunError::Worker { worker: number, cause };
        match &self.phase {
            _ if state == WorkerState::Leaving => {}
            Phase::Closing(closing) if closing.is_failed_by_death(number, &self.run.deployment) => {
                self.fail(error(exit.cause));
            }
            phase if !phase.is_live() => {}
            // A program that exits by itself during the first start would only do so again.
            Phase::Starting if !exit.killed && state == WorkerState::Launching => {
                self.fail(error(format!("{} before it came to its topology's `run`", exit.cause)));
            }
            Phase::Starting if !exit.killed => self.fail(error(exit.cause)),
            _ if self.run.deployment.settings.max_restarts == 0 => self.fail(error(exit.cause)),
            _ => {
                self.call_off_rebalance(ControlError::CalledOff(error(exit.cause.clone())));
                if number >= self.run.deployment.placement.workers {
                    return;
                }
                if self.run.deployment.is_exactly_once() {
                    self.recover(&Failure::Death { worker: number, exit });
                } else if let Err(error) = self.run.restart_worker(number, exit.cause) {
                    self.fail(error);
                }
            }
        }
    }

    pub(super) fn handle_state_loaded(&mut self, id: WorkerId, loaded: Loaded) {
        if self.phase.is_live()
            && let Err(error) = self.run.handle_state_loaded(id, loaded, self.phase.rebalancing())
        {
            self.fail(error);
        }
    }

    pub(super) fn set_active(&mut self, active: bool) -> Result<(), ControlError> {
        if self.stop.is_some() {
            return Err(busy("stopping"));
        }
        self.run.wanted_active = Some(active);
        Ok(())
    }

    pub(super) fn begin_rebalance(
        &mut self,
        request: &Rebalance,
        requester: Requester,
    ) -> Result<(), ControlError> {
        let is_draining = self.stop.is_some() || self.run.rounds.record().finishing.is_some();
        if is_draining || self.phase.closing().is_some() {
            return Err(busy("ending"));
        } else if self.phase.rebalancing().is_some() {
            return Err(busy("being rebalanced"));
        } else if !self.run.workers.all_running(&self.run.deployment) {
            return Err(busy("starting a worker"));
        }
        let rebalancing = Rebalancing::new(request, requester, &self.run.deployment, self.run.now)?;
        self.run.workers.kill_retired(&mut self.run.cluster);
        self.run.workers.grow(rebalancing.workers_wanted(), self.run.now);
        self.phase = Phase::Rebalancing(rebalancing);
        Ok(())
    }

    fn advance_rebalance(&mut self) {
        let Phase::Rebalancing(rebalancing) = &mut self.phase else { return };
        match rebalancing.advance(&self.run.workers, self.run.now) {
            Progress::Wait => {}
            Progress::TimedOut(timeout) => {
                self.call_off_rebalance(self.run.explain_late_rebalance(timeout));
            }
            Progress::Done => {
                self.end_rebalance(&HostCommand::Tell(ToWorker::Exit(Exit::Abort)), Ok(()));
            }
        }
    }

    fn commit_rebalance(&mut self) {
        if let Phase::Rebalancing(rebalancing) = &mut self.phase
            && let Err(error) = self.run.commit_rebalance(rebalancing)
        {
            self.call_off_rebalance(error);
        }
    }

    /// Lets the topology run on as before, unless the rebalance has been committed.
    fn call_off_rebalance(&mut self, error: ControlError) {
        if self.phase.rebalancing().is_some_and(|rebalancing| !rebalancing.is_committed()) {
            self.run.rounds.abandon_round();
            self.run.rounds.set_draining(self.stop.is_some());
            self.end_rebalance(&HostCommand::Kill, Err(error));
        }
    }

    /// `dismissal` is sent to the workers that the placement has no use for.
    fn end_rebalance(&mut self, dismissal: &HostCommand, result: Result<(), ControlError>) {
        if let Some(requester) = self.phase.rebalancing().map(Rebalancing::requester) {
            self.run.retire_spare_workers(dismissal);
            self.run.cluster.reply(requester, result.map(|()| None));
            self.phase = Phase::Running;
        }
    }

    /// Begins a stop. A run that has not started has nothing to drain, and is aborted.
    pub(super) fn stop(&mut self, timeout: Option<Duration>) {
        let has_started = match &self.phase {
            Phase::Joining(takeover) => takeover.has_found_run(),
            _ => self.run.has_started(),
        };
        if has_started {
            self.begin_stop(timeout);
        } else {
            self.fail(RunError::Aborted);
        }
    }

    fn begin_stop(&mut self, timeout: Option<Duration>) {
        let stop =
            Stop::new(timeout.unwrap_or(self.run.deployment.settings.stop_timeout), self.run.now);
        self.stop = Some(self.stop.map_or(stop, |earlier| earlier.min(stop)));
        self.call_off_rebalance(busy("stopping"));
    }

    /// Returns the stop that can still time out, which it cannot once the run has failed or its
    /// workers have all exited.
    fn pending_stop(&self) -> Option<Stop> {
        match &self.phase {
            Phase::Closing(closing) if closing.record().error.is_some() => None,
            Phase::Storing(_) | Phase::Ended => None,
            _ => self.stop,
        }
    }

    /// Handles SIGTERM. A leader that leaves ends only itself, and to the followers it is as if it
    /// had died.
    pub(super) fn leave_or_stop(&mut self) {
        if self.can_leave() {
            self.outcome = Some(Ok(Status { state: State::Left, ..self.status() }));
            self.phase = Phase::Ended;
        } else {
            self.stop(None);
        }
    }

    fn can_leave(&self) -> bool {
        let is_allowed =
            self.run.deployment.settings.leaves_on_sigterm && self.run.cluster.has_followers();
        is_allowed
            && match self.phase {
                Phase::Joining(_) | Phase::Starting => true,
                Phase::Running if self.stop.is_none() => recovery::can_leave(
                    self.run.recovery.record(),
                    self.run.rounds.record(),
                    &self.run.deployment,
                ),
                _ => false,
            }
    }

    /// Aborts the run, unless its state is already being stored.
    pub(super) fn fail(&mut self, error: RunError) {
        match &mut self.phase {
            Phase::Joining(_) => self.take_over(Some(error)),
            Phase::Storing(_) | Phase::Ended => {}
            Phase::Closing(closing) => {
                if closing.fail(error, self.run.now) {
                    self.run.workers.dismiss(&Exit::Abort, &mut self.run.cluster);
                }
            }
            Phase::Starting | Phase::Running | Phase::Rebalancing(_) => {
                if let Some(rebalancing) = self.phase.rebalancing() {
                    self.run.cluster.reply(rebalancing.requester(), Err(ControlError::Ended));
                }
                self.phase = Phase::Closing(Closing::new(Exit::Abort));
                self.fail(error);
            }
        }
    }

    fn close(&mut self, reason: Drain) {
        let exit = if reason == Drain::EndOfInput { Exit::EndOfInput } else { Exit::Stop };
        self.run.workers.dismiss(&exit, &mut self.run.cluster);
        self.phase = Phase::Closing(Closing::new(exit));
    }

    fn advance_closing(&mut self) {
        let Phase::Closing(closing) = &self.phase else { return };
        if closing.deadline().is_none()
            && self.run.give_up_at().is_some_and(|at| at <= self.run.now)
        {
            let cause = self.run.find_absentee().unwrap_or_else(|| "a host has gone".to_owned());
            self.fail(RunError::System { doing: "close every task".to_owned(), cause });
        }

        let Phase::Closing(closing) = &mut self.phase else { return };
        let is_overdue = closing.deadline().is_some_and(|deadline| deadline <= self.run.now);
        if !is_overdue && self.run.workers.states().any(WorkerState::has_process) {
            return;
        }
        let has_lost = self.run.recovery.lost().is_some();
        #[cfg(test)]
        let has_lost = has_lost && !self.stores_despite_loss;
        let Some(command) = closing.store_command(has_lost, &self.run.deployment) else {
            return self.end(None);
        };
        self.run.cluster.push(Output::Store(command));
        if let Phase::Closing(closing) = std::mem::replace(&mut self.phase, Phase::Ended) {
            self.phase = Phase::Storing(closing);
        }
    }

    /// Ends the run on every host.
    pub(super) fn end(&mut self, store_error: Option<RunError>) {
        let Some(closing) = self.phase.closing().map(Closing::record) else { return };
        let state = if closing.exit == Exit::Stop { State::Stopped } else { State::Finished };
        let outcome = match self.run.final_error(closing.error.clone().or(store_error)) {
            Some(error) => Err(error),
            None => Ok(Status { state, ..self.status() }),
        };
        self.run.cluster.broadcast(&Message::End(Box::new(outcome.clone())));
        self.outcome = Some(outcome);
        self.phase = Phase::Ended;
    }
}

fn busy(doing: &str) -> ControlError {
    ControlError::Busy { doing: doing.to_owned() }
}
