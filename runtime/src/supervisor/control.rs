//! The operations on a running topology.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, OnceLock, mpsc::sync_channel},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use super::{Event, Events};
use crate::{ControlError, RunError, status::Status};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Request {
    /// Answered once the spouts have first been activated.
    AwaitStart,
    Status,
    SetActive(bool),
    Stop(Option<Duration>),
    Abort,
    Rebalance(Rebalance),
}

/// What a [`Control`] asks for, in this process or over the socket.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Command {
    Ask(Request),
    StopAndWait(Option<Duration>),
}

impl Command {
    /// Whether its answer comes only after a drain.
    pub(crate) fn is_slow(&self) -> bool {
        matches!(self, Self::StopAndWait(_) | Self::Ask(Request::Rebalance(_)))
    }
}

/// How the run ended, once it has.
pub(super) type Outcome = Arc<OnceLock<Result<Status, RunError>>>;

/// Only `Request::Status` and `Command::StopAndWait` are answered with one.
pub(crate) type Response = Result<Option<Box<Status>>, ControlError>;

/// Dropping it answers that the topology has ended.
pub(super) type Reply = Box<dyn FnOnce(Response) + Send>;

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
pub struct Control(pub(crate) Arc<dyn Fn(Command) -> Response + Send + Sync>);

impl Control {
    pub(super) fn new(events: Events, outcome: Outcome) -> Self {
        let ask = move |request| {
            let (reply, response) = sync_channel(1);
            let reply = Box::new(move |response| drop(reply.send(response)));
            events.send(Event::Request(request, reply)).map_err(|_| ControlError::Ended)?;
            response.recv().unwrap_or(Err(ControlError::Ended))
        };
        Self(Arc::new(move |command| match command {
            Command::Ask(request) => ask(request),
            Command::StopAndWait(timeout) => {
                // Whatever the answer, the run ends by itself or by a deadline.
                let _ = ask(Request::Stop(timeout));
                let status = outcome.wait().clone().map_err(ControlError::Failed)?;
                Ok(Some(Box::new(status)))
            }
        }))
    }

    pub(super) fn ask(&self, request: Request) -> Result<(), ControlError> {
        self.0(Command::Ask(request)).map(drop)
    }

    fn ask_for_status(&self, command: Command) -> Result<Status, ControlError> {
        self.0(command)?.map(|status| *status).ok_or(ControlError::Ended)
    }

    /// Asks every worker for its figures. One that does not answer within half a second is shown
    /// with its last.
    ///
    /// # Errors
    ///
    /// Only [those of every call](Self#errors).
    pub fn status(&self) -> Result<Status, ControlError> {
        self.ask_for_status(Command::Ask(Request::Status))
    }

    /// Has the spouts asked for tuples again.
    ///
    /// # Errors
    ///
    /// [`ControlError::Busy`] if the topology is stopping.
    pub fn activate(&self) -> Result<(), ControlError> {
        self.ask(Request::SetActive(true))
    }

    /// Has the spouts no longer asked for tuples. Bolts, acks and time-outs go on.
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
    /// Only [those of every call](Self#errors). How the run ends is for its supervisor to say.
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

    /// [Stops](Self::stop) the topology, waits for its end and gives its final status. The drain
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
    /// lost or doubled, and a task that stays in its process keeps its object.
    ///
    /// # Errors
    ///
    /// If a count is impossible, state would be discarded, or the topology does not drain in time.
    /// It then runs on as before.
    pub fn rebalance(&self, rebalance: Rebalance) -> Result<(), ControlError> {
        self.ask(Request::Rebalance(rebalance))
    }
}

impl fmt::Debug for Control {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Control").finish_non_exhaustive()
    }
}

/// The changes that [`Control::rebalance`] is to make. What is not named stays as it is.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[must_use]
pub struct Rebalance {
    pub(super) workers: Option<usize>,
    pub(super) executors: BTreeMap<String, usize>,
    pub(super) force: bool,
    pub(super) timeout: Option<Duration>,
}

impl Rebalance {
    /// No changes yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// The number of workers.
    pub fn workers(self, workers: usize) -> Self {
        Self { workers: Some(workers), ..self }
    }

    /// The number of a component's executors.
    pub fn executors(mut self, component: &str, executors: usize) -> Self {
        self.executors.insert(component.to_owned(), executors);
        self
    }

    /// Lets tasks that cannot save their state change process, and start anew there.
    pub fn force(self, force: bool) -> Self {
        Self { force, ..self }
    }

    /// How long the drain may take: `topology.stop.timeout.secs` by default.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }
}
