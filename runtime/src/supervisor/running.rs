//! Starting a topology, and waiting for its end.

use std::{
    sync::{Arc, mpsc::sync_channel},
    thread::{self, JoinHandle},
};

use super::{
    Control, Launcher, control::Request, coordinator::Coordinator, fleet::Fleet,
    follower::Follower, host::Host, link::Link, signals::Signals,
};
use crate::{
    Config, RunError, Topology,
    config::Settings,
    executor::panic_message,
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
        let settings = Arc::new(Settings::new(&self.0, &config)?);
        let plan = Plan::new(&self.0, &settings, Placement::new(&self.0, &settings))?;
        settings.notices(&self.0).iter().for_each(|notice| tracing::warn!("{notice}"));

        let (events, inbox) = sync_channel(1024);
        let link = (settings.hosts.list.len() > 1).then(|| Link::open(self, &settings, &events));
        let link = link.transpose()?;
        let (topology, control) = (self.clone(), Control::new(events.clone()));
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
        // Workers die with the thread that started them, so it must be one that lasts.
        let thread = thread::Builder::new().name("eyewall-supervisor".into()).spawn(supervise);
        let thread = Some(thread.map_err(RunError::while_trying_to("start a thread"))?);
        Ok(Running { control, thread, outcome: Err(RunError::Aborted) })
    }
}

/// A topology that runs in the background. Dropping it aborts the run.
#[derive(Debug)]
#[must_use = "dropping it aborts the run"]
pub struct Running {
    control: Control,
    thread: Option<JoinHandle<Result<Status, RunError>>>,
    /// Stands in for the thread once that has been joined.
    outcome: Result<Status, RunError>,
}

impl Running {
    /// Steers the topology. Clone it for other threads.
    pub fn control(&self) -> &Control {
        &self.control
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
            self.outcome = Ok(self.join()?);
        }
        Ok(self)
    }

    fn join(&mut self) -> Result<Status, RunError> {
        let Some(thread) = self.thread.take() else { return self.outcome.clone() };
        let joined = thread.join().map_err(|panic| panic_message(&*panic));
        joined.map_err(RunError::while_trying_to("supervise"))?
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
