//! The worker processes of this host, and the memory that they share.

use std::{collections::BTreeSet, sync::Arc, thread};

use eyewall_shm::LaneSpec;

use super::{
    inbox::Inbox,
    mesh::LazyMesh,
    outbox::Outgoing,
    process::{Launcher, Process, SpawnError},
};
use crate::{
    RunError, Topology,
    plan::{Placement, Plan, Settings, mesh_doorbells},
    protocol::{HostCommand, ProcessExit, Report, Setup, ToWorker, WorkerEvent, WorkerId},
    state,
};

/// Dropping it kills the workers, and waits until they are dead.
pub(super) struct Host {
    topology: Topology,
    /// The settings that the workers were given, since the mesh must be laid out as they expect.
    settings: Arc<Settings>,
    launcher: Launcher,
    inbox: Inbox,
    /// Read once, so that a restarted worker groups its executors as its predecessor did.
    cores: usize,
    processes: Vec<Process>,
    /// The numbers of the workers that have had a process on this host.
    has_started: BTreeSet<usize>,
    /// Identifies the run that the latest worker was started for.
    secret: Option<[u8; 32]>,
    /// The version of the latest placement that a worker has been assigned.
    version: Option<u32>,
    /// The mesh of that placement, if it needs one. A restarted worker gets the same mesh, and goes
    /// on where its predecessor stopped.
    mesh: Option<Arc<LazyMesh>>,
}

impl Host {
    pub(super) fn new(
        topology: Topology,
        settings: Arc<Settings>,
        launcher: Launcher,
        inbox: Inbox,
    ) -> Self {
        Self {
            topology,
            settings,
            launcher,
            inbox,
            cores: thread::available_parallelism().map_or(1, usize::from),
            processes: Vec::new(),
            has_started: BTreeSet::new(),
            secret: None,
            version: None,
            mesh: None,
        }
    }

    /// Executes a command without waiting for the worker. Failures are returned as worker events.
    pub(super) fn execute(&mut self, id: WorkerId, command: HostCommand) -> Vec<WorkerEvent> {
        let failed = |error| WorkerEvent::Report(Report::Failed(error));
        self.processes.retain(|process| !process.has_ended());
        match command {
            HostCommand::Spawn(setup) => {
                let error = match self.spawn(id, setup) {
                    Ok(()) => return Vec::new(),
                    Err(SpawnError::Other(error)) if !self.has_started.contains(&id.number) => {
                        error
                    }
                    // Counting this as a death has it tried again, with back-off and up to the limit
                    // on restarts.
                    Err(SpawnError::Shortage(error) | SpawnError::Other(error)) => {
                        let cause = format!("could not be started ({error})");
                        return vec![WorkerEvent::Exited(ProcessExit { cause, killed: true })];
                    }
                };
                let exit = ProcessExit { cause: "could not be started".into(), killed: false };
                return vec![failed(error), WorkerEvent::Exited(exit)];
            }
            HostCommand::Tell(message) => {
                if let Err(error) = self.tell(id, message) {
                    return vec![failed(error)];
                }
            }
            HostCommand::Kill => {
                if let Some(process) = self.process(id) {
                    process.kill();
                }
            }
        }
        Vec::new()
    }

    fn process(&self, id: WorkerId) -> Option<&Process> {
        self.processes.iter().find(|process| process.id() == id)
    }

    fn spawn(&mut self, id: WorkerId, mut setup: Box<Setup>) -> Result<(), SpawnError> {
        self.prepare(&mut setup).map_err(SpawnError::Other)?;
        let process = Process::spawn(&self.launcher, &self.topology, id, self.inbox.clone())?;
        process.send(Outgoing { message: ToWorker::Setup(setup), mesh: None });
        self.processes.push(process);
        self.has_started.insert(id.number);
        Ok(())
    }

    /// Takes on the leader's settings, and completes a worker's set-up with this host's facts.
    fn prepare(&mut self, setup: &mut Setup) -> Result<(), RunError> {
        let is_first_worker = self.secret.is_none();
        if is_first_worker && self.settings.hosts.own != 0 {
            // These are still this host's own settings, and the leader is known to be running.
            state::check_follower(&self.settings, self.topology.name())?;
        }
        setup.cores = self.cores;
        self.settings = Arc::new(Settings::new(&self.topology.graph, &setup.config)?);
        // A new leader begins a run again if it had not started, and must not inherit its lanes.
        if self.secret.replace(setup.secret) != Some(setup.secret) {
            self.version = None;
        }
        Ok(())
    }

    fn tell(&mut self, id: WorkerId, mut message: ToWorker) -> Result<(), RunError> {
        let mut mesh = None;
        if let ToWorker::Wire(wiring) = &mut message {
            if self.version != Some(wiring.placement.version) {
                self.mesh = self.plan_mesh(&wiring.placement)?.map(Arc::new);
                self.version = Some(wiring.placement.version);
            }
            mesh = self.mesh.clone();
            wiring.has_mesh = mesh.is_some();
        }
        if let Some(process) = self.process(id) {
            process.send(Outgoing { message, mesh });
        }
        Ok(())
    }

    fn plan_mesh(&self, placement: &Placement) -> Result<Option<LazyMesh>, RunError> {
        let plan = Plan::new(&self.topology.graph, &self.settings, placement.clone())?;
        let doorbells = mesh_doorbells(&self.topology.graph, &self.settings, placement, self.cores);
        let lanes: Vec<_> = plan
            .shared_lanes(&self.settings.hosts)
            .map(|lane| LaneSpec::new(lane.capacity, doorbells[&lane.from], doorbells[&lane.to]))
            .collect();
        Ok((!lanes.is_empty()).then(|| LazyMesh::new(placement.executors.len(), lanes)))
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        // All are killed before the first is waited for, so that none runs on alone.
        for process in &self.processes {
            process.kill();
        }
    }
}
