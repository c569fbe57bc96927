//! The workers of this host, and the memory that they share.

use std::sync::Arc;

use eyewall_shm::{LaneSpec, Mesh};
use serde::{Deserialize, Serialize};

use super::{Events, Launcher, News, WorkerId, process::Process};
use crate::{
    RunError, Topology,
    config::{Value, keys},
    plan::Settings,
    plan::{Placement, Plan},
    protocol::{self, Report, Setup, ToWorker},
};

/// What the coordinator has a host do with one worker.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Order {
    Spawn(Box<Setup>),
    Tell(ToWorker),
    Kill,
}

pub(super) struct Host {
    topology: Topology,
    settings: Arc<Settings>,
    launcher: Launcher,
    events: Events,
    processes: Vec<Process>,
    /// The mesh of the placement with this version, if it needs one. A restarted worker gets it
    /// again, and goes on where its predecessor stopped.
    mesh: Option<(u32, Option<Mesh>)>,
}

impl Host {
    pub(super) fn new(
        topology: Topology,
        settings: Arc<Settings>,
        launcher: Launcher,
        events: Events,
    ) -> Self {
        Self { topology, settings, launcher, events, processes: Vec::new(), mesh: None }
    }

    /// Gives what cannot be done as that worker's news.
    pub(super) fn obey(&mut self, worker: WorkerId, order: Order) -> Vec<News> {
        let failed = |error| News::Report(Report::Failed(error));
        self.processes.retain(|process| !process.is_gone());
        let undone = match order {
            Order::Spawn(setup) => (self.spawn(worker, *setup))
                .map_err(|error| vec![failed(error), News::Exited("could not be started".into())]),
            Order::Tell(message) => self.tell(worker, message).map_err(|error| vec![failed(error)]),
            Order::Kill => {
                self.processes.iter().filter(|it| it.id == worker).for_each(Process::kill);
                Ok(())
            }
        };
        undone.err().unwrap_or_default()
    }

    fn spawn(&mut self, worker: WorkerId, mut setup: Setup) -> Result<(), RunError> {
        // The configuration is the coordinator's, but for what differs from host to host.
        for key in [keys::HOST, keys::TLS_DIR] {
            let own = self.settings.config.value(key).cloned().unwrap_or(Value::Null);
            setup.config = setup.config.set(key, own);
        }
        // The mesh must be laid out as the workers expect, whatever this host's own file says.
        self.settings = Arc::new(Settings::new(&self.topology.graph, &setup.config)?);
        let process =
            Process::spawn(&self.launcher, &self.topology, worker, setup, self.events.clone());
        self.processes.push(process.map_err(RunError::while_trying_to("start a worker"))?);
        Ok(())
    }

    fn tell(&mut self, worker: WorkerId, mut message: ToWorker) -> Result<(), RunError> {
        let mut mesh = None;
        if let ToWorker::Wire(wiring) = &mut message {
            if self.mesh.as_ref().is_none_or(|(version, _)| *version != wiring.placement.version) {
                self.mesh = Some((wiring.placement.version, self.make_mesh(&wiring.placement)?));
            }
            mesh = self.mesh.as_ref().and_then(|(_, mesh)| mesh.as_ref());
            wiring.has_mesh = mesh.is_some();
        }
        let process = self.processes.iter().find(|process| process.id == worker);
        if let Some((process, socket)) =
            process.and_then(|process| Some((process, process.socket()?)))
            && (protocol::send(socket, &message).is_err()
                || mesh.is_some_and(|m| m.share_over(socket).is_err()))
        {
            // It is dead or deaf. Its exit will be reported either way.
            process.cut_off();
        }
        Ok(())
    }

    fn make_mesh(&self, placement: &Placement) -> Result<Option<Mesh>, RunError> {
        let plan = Plan::new(&self.topology.graph, &self.settings, placement.clone())?;
        let lanes = plan.shared_lanes(&self.settings.hosts);
        let lanes: Vec<_> =
            lanes.map(|lane| LaneSpec::new(lane.capacity, lane.from, lane.to)).collect();
        let mesh = (!lanes.is_empty()).then(|| Mesh::create(placement.executors.len(), &lanes));
        mesh.transpose().map_err(RunError::while_trying_to("make the workers' shared memory"))
    }
}
