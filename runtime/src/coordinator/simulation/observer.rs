//! Watches all that the supervisors are told and do, and checks it against the oracle.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    checkpoints::Checkpoints,
    oracle::{Fact, Oracle, RunId, Violation},
    parts::Supervisor,
    scenario::Scenario,
    script::{Fault, Stage},
    worker::disk_error,
};
use crate::{
    RunError,
    coordinator::{Event, Output, StoreCommand, cluster::LEADER},
    plan::Placement,
    protocol::{
        Action, Exit, HostCommand, Message, Outcome, Report, Request, ToWorker, WorkerEvent,
    },
    status::State,
};

/// What some seeds have exercised.
#[derive(Default)]
pub(super) struct Summary {
    pub(super) steps: u64,
    /// How many leaders ended in each way.
    pub(super) endings: BTreeMap<&'static str, u64>,
    pub(super) faults: BTreeSet<(Fault, Stage)>,
}

impl Summary {
    pub(super) fn add(&mut self, other: Self) {
        self.steps += other.steps;
        self.faults.extend(other.faults);
        for (ending, count) in other.endings {
            *self.endings.entry(ending).or_default() += count;
        }
    }
}

pub(super) struct Observer {
    pub(super) summary: Summary,
    oracles: BTreeMap<RunId, Oracle>,
    /// The run that the leader last started a worker for.
    run: RunId,
    /// The placement that the leader last sent a worker.
    placement: Option<Placement>,
    stage: Stage,
    has_had_fault: bool,
    was_asked_to_stop: bool,
    /// True if a fault or a short limit may have kept a stop from draining in time.
    stop_may_time_out: bool,
}

impl Observer {
    pub(super) fn new() -> Self {
        Self {
            summary: Summary::default(),
            oracles: BTreeMap::new(),
            run: RunId::default(),
            placement: None,
            stage: Stage::Starting,
            has_had_fault: false,
            was_asked_to_stop: false,
            stop_may_time_out: false,
        }
    }

    pub(super) fn oracle(&mut self, run: RunId) -> &mut Oracle {
        self.oracles.entry(run).or_default()
    }

    pub(super) fn see_fault(&mut self, fault: Fault) {
        self.summary.faults.insert((fault, self.stage));
        self.has_had_fault = true;
        self.stop_may_time_out |= self.was_asked_to_stop;
    }

    /// `has_outage` is true if a fault is still in effect.
    pub(super) fn see_request(&mut self, request: &Request, has_outage: bool) {
        if let Request::Stop(_) | Request::Terminate = request {
            self.was_asked_to_stop = true;
            self.stop_may_time_out |= has_outage || matches!(request, Request::Stop(Some(_)));
        }
    }

    /// Call this when a supervisor exits, for whatever reason.
    pub(super) fn see_exit(&mut self, host: usize) {
        self.stop_may_time_out |= self.was_asked_to_stop;
        for oracle in self.oracles.values_mut() {
            oracle.forget_witness(host);
        }
    }

    /// Notes what a supervisor is about to learn.
    pub(super) fn see_event(&mut self, host: usize, supervisor: &mut Supervisor, event: &Event) {
        let message = match event {
            Event::Worker(_, event) => return self.see_worker_event(host, event),
            Event::Received { packet, .. } if packet.to == Some(supervisor.token) => {
                &packet.message
            }
            _ => return,
        };
        match message {
            Message::Event(_, event) => self.see_worker_event(host, event),
            Message::Join(join) => {
                let is_closing = join.state.as_ref().is_some_and(|it| it.run.closing.is_some());
                supervisor.knows_of_closing |= is_closing;
            }
            Message::Replicate(state) => {
                supervisor.knows_of_closing = state.run.closing.is_some();
                let oracle = self.oracle(state.run.secret);
                for &task in &state.run.rounds.ended {
                    oracle.witness(Fact::LastCall(task), host);
                }
                if state.run.recovery.lost.is_some() {
                    oracle.witness(Fact::DroppedTuple, host);
                }
            }
            _ => {}
        }
    }

    fn see_worker_event(&mut self, host: usize, event: &WorkerEvent) {
        let oracle = self.oracles.entry(self.run).or_default();
        match event {
            WorkerEvent::Report(Report::Dropped(_)) => oracle.witness(Fact::DroppedTuple, host),
            WorkerEvent::Report(Report::Marked { executor, round }) => {
                let executor = self.placement.as_ref().and_then(|it| it.executors.get(*executor));
                for task in executor.into_iter().flat_map(|executor| executor.tasks.clone()) {
                    oracle.witness_last_call(task, *round, host);
                }
            }
            _ => {}
        }
    }

    /// Checks an output before it is carried out.
    pub(super) fn see_output(
        &mut self,
        host: usize,
        supervisor: &mut Supervisor,
        output: &Output,
        scenario: &Scenario,
        checkpoints: &Checkpoints,
    ) -> Result<(), Violation> {
        match output {
            Output::Command(_, command) if host == LEADER => self.see_command(command),
            Output::Send { packet, .. } => match &packet.message {
                Message::Command(_, command) => self.see_command(command),
                Message::Replicate(state) => {
                    supervisor.knows_of_closing = state.run.closing.is_some();
                }
                _ => {}
            },
            Output::Reply(id, _) if !supervisor.unanswered.remove(id) => {
                return Err(format!("request {id} was answered twice"));
            }
            Output::Store(command) => return self.check_store(command, scenario),
            Output::End(outcome) => {
                return self.check_end(host, supervisor, outcome, scenario, checkpoints);
            }
            _ => {}
        }
        Ok(())
    }

    fn see_command(&mut self, command: &HostCommand) {
        match command {
            HostCommand::Spawn(setup) if setup.secret != self.run => {
                self.run = setup.secret;
                self.stage = Stage::Starting;
            }
            HostCommand::Tell(ToWorker::Wire(wiring)) => {
                if self.stage == Stage::Barrier {
                    self.stage = Stage::Handover;
                } else if wiring.checkpoints.is_some() && wiring.placement.version > 0 {
                    self.stage = Stage::Rollback;
                }
                self.placement = Some(wiring.placement.clone());
            }
            HostCommand::Tell(ToWorker::Orders(orders)) => {
                self.stage = match orders.round.as_ref().map(|round| &round.action) {
                    Some(Action::Barrier { .. }) => Stage::Barrier,
                    Some(Action::Checkpoint(_)) => Stage::Checkpoint,
                    Some(Action::Finish(_)) => Stage::LastCalls,
                    Some(Action::Commit(_)) => Stage::LastCommit,
                    _ if orders.active && !orders.halted => Stage::Running,
                    _ => self.stage,
                };
            }
            HostCommand::Tell(ToWorker::Exit(Exit::Stop | Exit::EndOfInput)) => {
                self.stage = Stage::Closing;
            }
            _ => {}
        }
    }

    fn check_store(
        &mut self,
        command: &StoreCommand,
        scenario: &Scenario,
    ) -> Result<(), Violation> {
        let oracle = self.oracle(self.run);
        match command {
            StoreCommand::Replace { saved, .. } if scenario.tasks_save => {
                oracle.check_saved(saved)?
            }
            StoreCommand::Replace { .. } | StoreCommand::Clear => {}
            _ => return Ok(()),
        }
        oracle.check_success("the saved state was changed", &scenario.deployments[LEADER])
    }

    fn check_end(
        &mut self,
        host: usize,
        supervisor: &Supervisor,
        outcome: &Outcome,
        scenario: &Scenario,
        checkpoints: &Checkpoints,
    ) -> Result<(), Violation> {
        if let Some(id) = supervisor.unanswered.first() {
            return Err(format!("request {id} was never answered"));
        }
        if host != LEADER {
            return Ok(());
        }
        let ending = match outcome {
            Ok(status) if status.state == State::Left => "left",
            Ok(status) if status.state == State::Stopped => "stopped",
            Ok(_) => "finished",
            Err(RunError::Lost { .. }) => "lost",
            Err(RunError::StopTimedOut { .. }) => "timed out",
            Err(RunError::System { doing, .. }) if doing.starts_with("drain") => "timed out",
            Err(_) => "failed",
        };
        *self.summary.endings.entry(ending).or_default() += 1;

        let may_fail = self.has_had_fault || self.stop_may_time_out;
        let deployment = &scenario.deployments[LEADER];
        match outcome {
            Ok(_) if ending == "left" => Ok(()),
            Ok(_) if deployment.is_exactly_once() => {
                checkpoints.check_success(&deployment.placement, ending == "finished")
            }
            Ok(_) => self.oracle(self.run).check_success("the run ended well", deployment),
            Err(error) if deployment.is_exactly_once() && is_loss(error) => {
                Err(format!("a run with checkpoints lost something: {error}"))
            }
            Err(error) if supervisor.has_changed_state => {
                Err(format!("the saved state was changed by a run that failed: {error}"))
            }
            Err(error) if ending == "timed out" && !self.stop_may_time_out => {
                Err(format!("a stop that nothing held up timed out: {error}"))
            }
            Err(error) if !may_fail && *error != RunError::Aborted => {
                Err(format!("a run with no fault failed: {error}"))
            }
            Err(_) => Ok(()),
        }
    }
}

fn is_loss(error: &RunError) -> bool {
    matches!(error, RunError::Lost { .. } | RunError::State { .. }) && *error != disk_error()
}
