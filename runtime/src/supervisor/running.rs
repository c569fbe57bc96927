//! The handle of a supervisor that runs in the background.

use std::{
    net::SocketAddr,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, OnceLock},
    thread::JoinHandle,
};

use super::{driver::Driver, inbox::Inbox, link::Link, process::Launcher, threads};
use crate::{
    Config, ControlError, RunError, Topology,
    admin::{AdminServers, Control},
    coordinator::Deployment,
    executor::panic_message,
    plan::{Placement, Settings},
    protocol::{Command, Outcome, Request},
    status::Status,
    transport,
};

/// A topology that runs in the background. Dropping it aborts the run.
#[derive(Debug)]
#[must_use = "dropping it aborts the run"]
pub struct Running {
    control: Control,
    id: String,
    metrics_address: Option<SocketAddr>,
    thread: Option<JoinHandle<()>>,
    outcome: Arc<OnceLock<Outcome>>,
}

impl Running {
    /// Starts this host's supervisor on a thread of its own. `is_cancelled` is asked while the
    /// host's name does not resolve, or the system is short of something.
    pub(crate) fn launch(
        topology: &Topology,
        config: &Config,
        launcher: Launcher,
        is_cancelled: &mut dyn FnMut() -> bool,
    ) -> Result<Self, RunError> {
        let graph = &topology.graph;
        let settings = Arc::new(Settings::new(graph, config)?);
        let placement = Placement::new(graph, &settings);
        let deployment = Deployment::new(graph.clone(), settings.clone(), placement)?;
        for notice in settings.notices(graph) {
            tracing::warn!("{notice}");
        }

        let (inbox, inputs) = Inbox::new();
        let mut link = None;
        if settings.hosts.list.len() > 1 {
            let address = transport::await_own_address(&settings.hosts, is_cancelled)?;
            link = Some(Link::open(graph, &settings, address, &inbox)?);
        }
        let outcome = Arc::new(OnceLock::new());
        let control = local_control(inbox.clone(), outcome.clone());
        let mut servers = AdminServers::open(topology.name(), &settings, &control, is_cancelled)?;
        let id = servers.id.clone();
        let metrics_address = servers.metrics_address;

        let topology = topology.clone();
        let shared_outcome = outcome.clone();
        let supervise = move || {
            let drive = || {
                let driver = Driver::new(topology, settings, deployment, launcher, link, inbox)?;
                driver.run(inputs)
            };
            let ended = catch_unwind(AssertUnwindSafe(drive));
            let ended = ended.map_err(|panic| panic_message(&*panic));
            // Whoever hears of the end must no longer find the topology listed.
            servers.close();
            let ended = ended.map_err(RunError::while_trying_to("supervise")).flatten();
            let _ = shared_outcome.set(ended);
            drop(servers);
        };
        // Workers die with the thread that started them, so that thread must last for the whole run.
        let thread = Some(threads::spawn("eyewall-supervisor", supervise)?);
        Ok(Self { control, id, metrics_address, thread, outcome })
    }

    /// Steers the topology. Clone it for other threads.
    pub fn control(&self) -> &Control {
        &self.control
    }

    /// Distinguishes this run from others of the same name, in `eyewall list` and
    /// [`Control::connect`].
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Where it serves metrics, the health check and the page, if `topology.metrics.address` is set.
    pub fn metrics_address(&self) -> Option<SocketAddr> {
        self.metrics_address
    }

    /// Whether the run is over, so that [`wait`](Self::wait) would return at once.
    pub fn has_ended(&self) -> bool {
        self.thread.as_ref().is_none_or(JoinHandle::is_finished)
    }

    /// Waits until the input ends or the topology is stopped, and returns its final status.
    ///
    /// # Errors
    ///
    /// As for [`Topology::run`].
    pub fn wait(mut self) -> Result<Status, RunError> {
        self.join()
    }

    /// [Stops](Control::stop) the topology and waits for it.
    ///
    /// # Errors
    ///
    /// As for [`Topology::run`].
    pub fn stop(self) -> Result<Status, RunError> {
        // If it has ended already, `wait` says how.
        let _ = self.control.stop();
        self.wait()
    }

    /// Waits until the spouts have been activated.
    pub(crate) fn started(mut self) -> Result<Self, RunError> {
        if self.control.ask(Request::AwaitStart).is_err() {
            // The run has failed, or was so short that it has already ended well.
            self.join()?;
        }
        Ok(self)
    }

    fn join(&mut self) -> Result<Status, RunError> {
        drop(self.thread.take().map(JoinHandle::join));
        self.outcome.get().cloned().unwrap_or(Err(RunError::Aborted))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(thread) = self.thread.take() {
            let _ = self.control.abort();
            let _ = thread.join();
        }
    }
}

/// Returns the `Control` for a supervisor in this process.
fn local_control(inbox: Inbox, outcome: Arc<OnceLock<Outcome>>) -> Control {
    Control::new(move |command| match command {
        Command::Ask(request) => inbox.ask(request),
        Command::StopAndWait(timeout) => {
            // Whatever the response, the run ends by itself or by a deadline.
            let _ = inbox.ask(Request::Stop(timeout));
            let status = outcome.wait().clone().map_err(ControlError::Failed)?;
            Ok(Some(Box::new(status)))
        }
    })
}
