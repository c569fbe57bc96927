//! The operations on a running topology.

use std::{
    fmt,
    path::{self, Path},
    sync::Arc,
    time::Duration,
};

use crate::{
    ControlError,
    protocol::{Command, Rebalance, Request, Response},
    state::error_at,
    status::Status,
};

/// Steers a running topology, from any thread and any of its hosts. Clones are cheap.
///
/// The program that runs the topology has one from [`Running::control`](crate::Running::control).
/// Another program gets one from [`connect`](Self::connect).
///
/// ```
/// # use eyewall_runtime::{status::State, *};
/// # struct Quiet;
/// # impl Spout for Quiet {
/// #     type Out = ();
/// #     type Id = ();
/// #     fn next(&mut self, _: &mut SpoutOutput<Self>) -> Result<Next> { Ok(Next::Idle) }
/// # }
/// let mut topology = Topology::builder("quiet");
/// topology.spout("in", |_| Quiet).tasks(4);
/// let running = topology.build()?.start_local(Config::new())?;
///
/// running.control().rebalance(Rebalance::new().executors("in", 2))?;
/// assert_eq!(running.control().status()?.executors.len(), 2);
/// assert_eq!(running.stop()?.state, State::Stopped);
/// # Ok::<(), BoxError>(())
/// ```
///
/// # Errors
///
/// Every call fails with [`ControlError::Ended`] once the topology has, with
/// [`ControlError::Unreachable`] while the leading host is away, and from another program with
/// [`ControlError::Socket`] if the supervisor does not answer.
#[derive(Clone)]
pub struct Control(Arc<dyn Fn(Command) -> Response + Send + Sync>);

impl Control {
    /// `execute` carries a command to the supervisor, and waits for the response.
    pub(crate) fn new(execute: impl Fn(Command) -> Response + Send + Sync + 'static) -> Self {
        Self(Arc::new(execute))
    }

    pub(super) fn execute(&self, command: Command) -> Response {
        self.0(command)
    }

    pub(crate) fn ask(&self, request: Request) -> Result<(), ControlError> {
        self.execute(Command::Ask(request)).map(drop)
    }

    fn ask_for_status(&self, command: Command) -> Result<Status, ControlError> {
        self.execute(command)?.map(|status| *status).ok_or(ControlError::Ended)
    }

    /// Returns a status that is current for this host's workers, even while the leader is away.
    #[cfg(feature = "metrics")]
    pub(super) fn host_status(&self) -> Result<Status, ControlError> {
        self.ask_for_status(Command::Ask(Request::HostStatus))
    }

    /// Does what SIGTERM is configured to do: stops the topology, or makes this host leave it.
    pub(crate) fn terminate(&self) -> Result<(), ControlError> {
        self.ask(Request::Terminate)
    }

    /// Asks every worker for its metrics. A worker that does not answer within half a second is
    /// shown with the last metrics that it sent.
    ///
    /// # Errors
    ///
    /// Only [those of every call](Self#errors).
    pub fn status(&self) -> Result<Status, ControlError> {
        self.ask_for_status(Command::Ask(Request::Status))
    }

    /// Resumes the spouts.
    ///
    /// # Errors
    ///
    /// [`ControlError::Busy`] if the topology is stopping.
    pub fn activate(&self) -> Result<(), ControlError> {
        self.ask(Request::SetActive(true))
    }

    /// Pauses the spouts. Bolts, acks and time-outs go on.
    ///
    /// # Errors
    ///
    /// [`ControlError::Busy`] if the topology is stopping.
    pub fn deactivate(&self) -> Result<(), ControlError> {
        self.ask(Request::SetActive(false))
    }

    /// Begins to stop: the spouts are deactivated, the topology drains, and tasks save their state.
    /// If that takes longer than `topology.stop.timeout.secs`, the run ends with an error.
    ///
    /// # Errors
    ///
    /// Only [those of every call](Self#errors). The supervisor's `run` or `wait` returns how
    /// the run ended.
    pub fn stop(&self) -> Result<(), ControlError> {
        self.ask(Request::Stop(None))
    }

    /// Like [`stop`](Self::stop), with this time-out.
    ///
    /// # Errors
    ///
    /// As for `stop`.
    pub fn stop_within(&self, timeout: Duration) -> Result<(), ControlError> {
        self.ask(Request::Stop(Some(timeout)))
    }

    /// [Stops](Self::stop) the topology, waits for its end and returns its final status. The drain
    /// has `timeout`, or else `topology.stop.timeout.secs`.
    ///
    /// # Errors
    ///
    /// [`ControlError::Failed`] if the run did not end well.
    pub fn stop_and_wait(&self, timeout: Option<Duration>) -> Result<Status, ControlError> {
        self.ask_for_status(Command::StopAndWait(timeout))
    }

    /// Ends the run without draining it. Tasks are closed, and nothing is saved.
    ///
    /// # Errors
    ///
    /// Only [those of every call](Self#errors).
    pub fn abort(&self) -> Result<(), ControlError> {
        self.ask(Request::Abort)
    }

    /// Changes the number of workers and executors, and returns when tuples flow again. No tuple is
    /// lost or doubled, and a task that stays in its process keeps its object. A run with checkpoints
    /// takes one, and starts all its workers again from that.
    ///
    /// # Errors
    ///
    /// If a count is impossible, state would be discarded, or the topology does not drain in time.
    /// It then runs on as before.
    pub fn rebalance(&self, rebalance: Rebalance) -> Result<(), ControlError> {
        self.ask(Request::Rebalance(rebalance))
    }

    /// Takes a checkpoint now, and returns when it is complete.
    ///
    /// # Errors
    ///
    /// [`ControlError::NoCheckpoints`] unless the topology runs exactly once, and
    /// [`ControlError::Checkpoint`] if it cannot be stored or takes over ten minutes.
    pub fn checkpoint(&self) -> Result<(), ControlError> {
        self.ask(Request::Checkpoint(None))
    }

    /// Like [`checkpoint`](Self::checkpoint), and keeps a copy in `directory` on the leading host. A
    /// run with that as its `topology.state.dir` starts from the copy.
    ///
    /// ```no_run
    /// eyewall_runtime::Control::connect("word-count")?.checkpoint_to("before-upgrade")?;
    /// # Ok::<(), eyewall_runtime::ControlError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for `checkpoint`, and if `directory` already holds state of this topology.
    pub fn checkpoint_to(&self, directory: impl AsRef<Path>) -> Result<(), ControlError> {
        let directory = directory.as_ref();
        let absolute = path::absolute(directory);
        let absolute = absolute.map_err(|it| ControlError::Checkpoint(error_at(directory, it)))?;
        self.ask(Request::Checkpoint(Some(absolute.into())))
    }
}

impl fmt::Debug for Control {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Control").finish_non_exhaustive()
    }
}
