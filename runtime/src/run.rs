//! The ways to run a topology.

use crate::{
    Config, RunError, Topology,
    status::Status,
    supervisor::{Launcher, Running, Signals},
    worker::serve_if_worker,
};

impl Topology {
    /// Runs the topology in worker processes until its input ends or it is stopped, and returns its
    /// final status. SIGTERM and Ctrl-C stop it, and a second signal aborts it. With
    /// `supervisor.on.sigterm: leave`, SIGTERM takes only this host out of the run.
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
        Running::launch(self, &config, launcher)
    }
}

impl Running {
    /// Like [`wait`](Self::wait), but SIGTERM and Ctrl-C stop the topology, and a second one aborts it.
    ///
    /// # Errors
    ///
    /// As for [`Topology::run`].
    pub fn wait_with_signals(self) -> Result<Status, RunError> {
        Signals::catch().map_err(RunError::while_trying_to("catch signals"))?.oversee(self)
    }
}
