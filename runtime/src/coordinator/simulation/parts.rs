//! The parts of a simulated cluster: supervisors, worker processes, links and the leader's disk.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::Instant,
};

use fastrand::Rng;

use super::{
    checkpoints::Checkpoints,
    oracle::{self, RunId, Violation},
    scenario::Scenario,
    worker::{ModelWorker, disk_error},
};
use crate::{
    coordinator::{
        Coordinator, Event, Follower, Loaded, RequestId, StateMachine, StoreCommand, TaskStates,
        cluster::LEADER,
    },
    protocol::{HostCommand, Packet, ProcessExit, Token, WorkerEvent, WorkerId},
};

/// A simulated supervisor, from its start to its death.
pub(super) struct Supervisor {
    pub(super) machine: Box<dyn StateMachine>,
    pub(super) token: Token,
    pub(super) deadline: Option<Instant>,
    pub(super) unanswered: BTreeSet<RequestId>,
    pub(super) processes: Vec<Process>,
    /// True once it has been told that the run is closing, so that it must end by itself.
    pub(super) knows_of_closing: bool,
    pub(super) has_changed_state: bool,
}

impl Supervisor {
    pub(super) fn new(
        host: usize,
        scenario: &Scenario,
        stores_despite_loss: bool,
        rng: &mut Rng,
        now: Instant,
    ) -> Self {
        let deployment = scenario.deployments[host].clone();
        let token = rng.u64(..);
        let machine: Box<dyn StateMachine> = if host == LEADER {
            let mut secret = RunId::default();
            rng.fill(&mut secret);
            let mut coordinator = Coordinator::new(deployment, token, secret, now);
            if stores_despite_loss {
                coordinator.store_despite_loss();
            }
            Box::new(coordinator)
        } else {
            Box::new(Follower::new(deployment, token, now))
        };
        Self {
            machine,
            token,
            deadline: None,
            unanswered: BTreeSet::new(),
            processes: Vec::new(),
            knows_of_closing: false,
            has_changed_state: false,
        }
    }

    pub(super) fn execute(&mut self, id: WorkerId, command: HostCommand) -> Result<(), Violation> {
        let process = self.processes.iter_mut().find(|process| process.id.number == id.number);
        match (command, process) {
            (HostCommand::Spawn(_), Some(_)) => {
                return Err(format!("worker {} has two processes", id.number));
            }
            (HostCommand::Spawn(setup), None) => {
                let model = ModelWorker::new(id.number, setup.secret);
                self.processes.push(Process {
                    id,
                    model,
                    is_idle: false,
                    paused: false,
                    exit: None,
                });
            }
            (HostCommand::Tell(message), Some(process)) if process.id == id => {
                process.model.inbox.push_back(message);
                process.is_idle = false;
            }
            (HostCommand::Kill, Some(process)) if process.id == id => process.end(true),
            _ => {}
        }
        Ok(())
    }
}

pub(super) struct Process {
    pub(super) id: WorkerId,
    pub(super) model: ModelWorker,
    /// True if the last step found nothing to do, and nothing has changed since.
    pub(super) is_idle: bool,
    pub(super) paused: bool,
    exit: Option<ProcessExit>,
}

impl Process {
    pub(super) fn is_alive(&self) -> bool {
        self.exit.is_none()
    }

    pub(super) fn can_step(&self) -> bool {
        !self.is_idle && !self.paused && self.is_alive()
    }

    pub(super) fn end(&mut self, killed: bool) {
        let cause = if killed { "was killed" } else { "exited" }.to_owned();
        self.exit.get_or_insert(ProcessExit { cause, killed });
    }

    pub(super) fn has_event(&self) -> bool {
        !self.model.reports.is_empty() || !self.is_alive()
    }

    /// As on a real socket, every report can be read before the exit is seen.
    pub(super) fn next_event(&mut self) -> WorkerEvent {
        match self.model.reports.pop_front() {
            Some(report) => WorkerEvent::Report(report),
            None => WorkerEvent::Exited(self.exit.clone().expect("the process has an event")),
        }
    }
}

/// The lanes between the leader and one follower. They keep order, and outlive both supervisors.
#[derive(Default)]
pub(super) struct Link {
    pub(super) to_leader: VecDeque<Packet>,
    pub(super) to_follower: VecDeque<Packet>,
    pub(super) cuts: u32,
    pub(super) is_connected: bool,
}

impl Link {
    pub(super) fn lane_to(&mut self, host: usize) -> &mut VecDeque<Packet> {
        if host == LEADER { &mut self.to_leader } else { &mut self.to_follower }
    }

    /// Discards what goes with the supervisor of `host`, and returns how many of its messages still
    /// reach `peer`. One that `flushes` loses none on a working link.
    pub(super) fn lose_messages(
        &mut self,
        host: usize,
        peer: usize,
        flushes: bool,
        rng: &mut Rng,
    ) -> usize {
        let sent = self.lane_to(peer).len();
        let arriving = match (self.is_connected, flushes) {
            (false, _) => 0,
            (true, true) => sent,
            (true, false) => rng.usize(..=sent),
        };
        self.lane_to(peer).truncate(arriving);
        // What had reached the dead process is gone. The rest goes to its successor.
        if self.is_connected {
            let unread = self.lane_to(host);
            unread.drain(..rng.usize(..=unread.len()));
        }
        arriving
    }
}

#[derive(Default)]
pub(super) struct Disk {
    pub(super) commands: VecDeque<StoreCommand>,
    pub(super) stalls: u32,
    pub(super) fails_next: bool,
    pub(super) checkpoints: Checkpoints,
    states: TaskStates,
}

impl Disk {
    /// Returns a disk that holds the state of an earlier run, if the tasks have any.
    pub(super) fn new(scenario: &Scenario) -> Self {
        let tasks = scenario.deployments[LEADER].placement.tasks().filter(|_| scenario.tasks_save);
        let states: BTreeMap<_, _> = tasks.map(|task| (task, oracle::encode(100))).collect();
        Self { states, ..Self::default() }
    }

    pub(super) fn execute(
        &mut self,
        command: StoreCommand,
        scenario: &Scenario,
    ) -> Result<Event, Violation> {
        let deployment = &scenario.deployments[LEADER];
        let result = if std::mem::take(&mut self.fails_next) { Err(disk_error()) } else { Ok(()) };
        Ok(match command {
            StoreCommand::Load { worker, tasks, .. } => {
                let read = |task| Some((task, self.states.get(&task)?.clone()));
                let loaded = Loaded {
                    states: tasks.into_iter().filter_map(read).collect(),
                    checkpoints: deployment.is_exactly_once().then(|| self.checkpoints.setup()),
                    ..Loaded::default()
                };
                Event::StateLoaded(worker, result.map(|()| loaded))
            }
            StoreCommand::Replace { saved, unchanged, .. } => {
                Event::StateStored(result.map(|()| {
                    self.states.retain(|task, _| unchanged.contains(task));
                    self.states
                        .extend(saved.into_iter().filter_map(|(task, it)| Some((task, it?))));
                }))
            }
            StoreCommand::Clear => Event::StateStored(result.map(|()| self.states.clear())),
            StoreCommand::Commit(manifest) => {
                if result.is_ok() {
                    self.checkpoints.commit(manifest, &deployment.placement)?;
                }
                Event::CheckpointCommitted(result)
            }
            StoreCommand::Discard { .. } => Event::Timeout,
            StoreCommand::Copy { .. } => Event::CheckpointCopied(result),
        })
    }
}
