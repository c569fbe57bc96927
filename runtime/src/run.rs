//! The ways to run a topology.

use eyewall_shm::__private::exit_on_signal_in_process_one;

use crate::{
    Config, RunError, Topology,
    status::Status,
    supervisor::{Launcher, Running, Signals},
    worker::serve_if_worker,
};

impl Topology {
    /// Runs the topology in worker processes until its input ends or it is stopped, and returns its
    /// final status. SIGTERM and Ctrl-C stop it, and a second signal aborts it. With
    /// `supervisor.on.sigterm: leave`, SIGTERM takes only this host out of the run. A handler that the
    /// program has for them is still called, and afterwards both do what they did before.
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
        let mut signals = Signals::catch();
        let is_cancelled = &mut || signals.take_pending();
        let running = Running::launch(self, &config, Launcher::Program, is_cancelled)?;
        signals.oversee(running)
    }

    /// Like [`run`](Self::run), but returns once the spouts are active, and leaves signals to the
    /// program. In a container's first process, which would ignore SIGTERM and Ctrl-C unless it had a
    /// handler, it makes them end that process as they would any other.
    ///
    /// # Errors
    ///
    /// If the configuration is wrong, or a worker or a task cannot be started.
    pub fn start(&self, config: Config) -> Result<Running, RunError> {
        serve_if_worker(&[self]);
        exit_on_signal_in_process_one();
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

    /// Like [`run_local`](Self::run_local), but returns once the spouts are active. It treats signals
    /// as [`start`](Self::start) does.
    ///
    /// # Errors
    ///
    /// As for [`start`](Self::start).
    pub fn start_local(&self, config: Config) -> Result<Running, RunError> {
        exit_on_signal_in_process_one();
        self.launch(config, Launcher::Threads)?.started()
    }

    pub(crate) fn launch(&self, config: Config, launcher: Launcher) -> Result<Running, RunError> {
        Running::launch(self, &config, launcher, &mut || false)
    }
}

impl Running {
    /// Like [`wait`](Self::wait), but SIGTERM and Ctrl-C stop the topology, and a second one aborts it.
    ///
    /// # Errors
    ///
    /// As for [`Topology::run`].
    pub fn wait_with_signals(self) -> Result<Status, RunError> {
        Signals::catch().oversee(self)
    }
}
