//! Starting a topology, and waiting for its end.

use std::{
    net::SocketAddr,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, mpsc::sync_channel},
    thread::{self, JoinHandle},
};

use super::{
    Control, Launcher,
    control::{Outcome, Request},
    coordinator::Coordinator,
    fleet::Fleet,
    follower::Follower,
    host::Host,
    link::Link,
    signals::Signals,
};
use crate::{
    Config, RunError, Topology,
    admin::Doors,
    executor::panic_message,
    plan::Settings,
    plan::{Placement, Plan},
    serve_if_worker,
    status::Status,
};

impl Topology {
    /// Runs the topology in worker processes until its input ends or it is stopped, and gives its
    /// final status. SIGTERM and Ctrl-C stop it, and a second one aborts it.
    ///
    /// Each worker is this program started again. **In a worker, this call never returns**; see
    /// [`serve_if_worker`]. No worker outlives the caller's process.
    ///
    /// # Errors
    ///
    /// If the configuration is wrong, a task fails, a worker cannot be kept alive, a stop takes too
    /// long, or anything was lost on the way.
    pub fn run(&self, config: Config) -> Result<Status, RunError> {
        serve_if_worker(&[self]);
        let signals = Signals::catch().map_err(RunError::while_trying_to("catch signals"))?;
        signals.oversee(self.launch(config, Launcher::Program)?)
    }

    /// Like [`run`](Self::run), but returns once the spouts are active, and leaves signals alone.
    ///
    /// # Errors
    ///
    /// If the configuration is wrong, or a worker or a task cannot be started.
    pub fn start(&self, config: Config) -> Result<Running, RunError> {
        serve_if_worker(&[self]);
        self.launch(config, Launcher::Program)?.started()
    }

    /// Runs the whole topology in this process, where its tasks can share values with the caller.
    /// Several workers are groups of threads, joined by the same transports as processes would be.
    ///
    /// # Errors
    ///
    /// As for [`run`](Self::run).
    pub fn run_local(&self, config: Config) -> Result<Status, RunError> {
        self.launch(config, Launcher::Threads)?.wait()
    }

    /// Like [`run_local`](Self::run_local), but returns once the spouts are active.
    ///
    /// # Errors
    ///
    /// As for [`start`](Self::start).
    pub fn start_local(&self, config: Config) -> Result<Running, RunError> {
        self.launch(config, Launcher::Threads)?.started()
    }

    pub(crate) fn launch(&self, config: Config, launcher: Launcher) -> Result<Running, RunError> {
        let settings = Arc::new(Settings::new(&self.graph, &config)?);
        let plan = Plan::new(&self.graph, &settings, Placement::new(&self.graph, &settings))?;
        settings.notices(&self.graph).iter().for_each(|notice| tracing::warn!("{notice}"));

        let (events, inbox) = sync_channel(1024);
        let link = (settings.hosts.list.len() > 1).then(|| Link::open(self, &settings, &events));
        let link = link.transpose()?;
        let (topology, outcome) = (self.clone(), Outcome::default());
        let control = Control::new(events.clone(), outcome.clone());
        let mut doors = Doors::open(self.name(), &settings, &control)?;
        let (id, metrics_address) = (doors.id.clone(), doors.metrics_address);
        let supervise = move || {
            let host = Host::new(topology.clone(), settings.clone(), launcher, events);
            match link {
                Some(link) if settings.hosts.own != 0 => {
                    Follower::new(settings, host, link).run(inbox)
                }
                link => {
                    let fleet = Fleet::new(settings.clone(), host, link);
                    Coordinator::new(topology, settings, plan, fleet)?.run(inbox)
                }
            }
        };
        let conclusion = outcome.clone();
        let run = move || {
            let ended = catch_unwind(AssertUnwindSafe(supervise));
            let ended = ended.map_err(|panic| panic_message(&*panic));
            // Whoever hears of the end must no longer find the topology listed.
            doors.close();
            let _ = conclusion.set(ended.map_err(RunError::while_trying_to("supervise")).flatten());
            drop(doors);
        };
        // Workers die with the thread that started them, so it must be one that lasts.
        let thread = thread::Builder::new().name("eyewall-supervisor".into()).spawn(run);
        let thread = Some(thread.map_err(RunError::while_trying_to("start a thread"))?);
        Ok(Running { control, id, metrics_address, thread, outcome })
    }
}

/// A topology that runs in the background. Dropping it aborts the run.
#[derive(Debug)]
#[must_use = "dropping it aborts the run"]
pub struct Running {
    control: Control,
    id: String,
    metrics_address: Option<SocketAddr>,
    thread: Option<JoinHandle<()>>,
    outcome: Outcome,
}

impl Running {
    /// Steers the topology. Clone it for other threads.
    pub fn control(&self) -> &Control {
        &self.control
    }

    /// What tells this run from others of the same name, in `eyewall list` and [`Control::connect`].
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Where it serves metrics and the health check, if `topology.metrics.address` is set.
    pub fn metrics_address(&self) -> Option<SocketAddr> {
        self.metrics_address
    }

    /// Whether the run is over, so that [`wait`](Self::wait) would return at once.
    pub fn has_ended(&self) -> bool {
        self.thread.as_ref().is_none_or(JoinHandle::is_finished)
    }

    /// Waits until the input ends or the topology is stopped, and gives its final status.
    ///
    /// # Errors
    ///
    /// As for [`Topology::run`].
    pub fn wait(mut self) -> Result<Status, RunError> {
        self.join()
    }

    /// Like [`wait`](Self::wait), but SIGTERM and Ctrl-C stop the topology, and a second one aborts it.
    ///
    /// # Errors
    ///
    /// As for [`Topology::run`].
    pub fn wait_with_signals(self) -> Result<Status, RunError> {
        Signals::catch().map_err(RunError::while_trying_to("catch signals"))?.oversee(self)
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

    pub(crate) fn started(mut self) -> Result<Self, RunError> {
        if self.control.ask(Request::AwaitStart).is_err() {
            // It has failed, or it was so quick that it has ended well.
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
