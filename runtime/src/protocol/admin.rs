//! The requests that steer a running topology, and their responses.
//!
//! They travel over the control socket, so their field and variant names are a format that released
//! `eyewall` commands depend on. Add to them, and rename nothing.

use std::{collections::BTreeMap, ffi::OsString, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{ControlError, RunError, status::Status};

/// How long a client waits for a checkpoint that it has asked for.
pub(crate) const CHECKPOINT_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Request {
    /// Answered once the spouts have first been activated.
    AwaitStart,
    Status,
    /// A status that is current for this host's workers. It is answered without the leader.
    HostStatus,
    SetActive(bool),
    Stop(Option<Duration>),
    /// This host's supervisor has received SIGTERM. It stops the topology or leaves the run.
    Terminate,
    Abort,
    Rebalance(Rebalance),
    /// Answered once a new checkpoint is complete, and has been copied to this absolute path.
    Checkpoint(Option<OsString>),
}

/// What a `Control` asks for, in this process or over the socket.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Command {
    Ask(Request),
    StopAndWait(Option<Duration>),
}

impl Command {
    /// Returns whether the response comes only after a drain or a checkpoint.
    pub(crate) fn is_slow(&self) -> bool {
        matches!(
            self,
            Self::StopAndWait(_) | Self::Ask(Request::Rebalance(_) | Request::Checkpoint(_))
        )
    }
}

/// Only the status requests and `Command::StopAndWait` are answered with a status.
pub(crate) type Response = Result<Option<Box<Status>>, ControlError>;

/// How a run ended.
pub(crate) type Outcome = Result<Status, RunError>;

/// The changes that [`Control::rebalance`](crate::Control::rebalance) is to make. What is not named
/// stays as it is.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[must_use]
pub struct Rebalance {
    pub(crate) workers: Option<usize>,
    pub(crate) executors: BTreeMap<String, usize>,
    pub(crate) force: bool,
    timeout: Option<Duration>,
}

impl Rebalance {
    /// Returns a rebalance that changes nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the number of workers.
    pub fn workers(self, workers: usize) -> Self {
        Self { workers: Some(workers), ..self }
    }

    /// Sets the number of a component's executors.
    pub fn executors(mut self, component: &str, executors: usize) -> Self {
        self.executors.insert(component.to_owned(), executors);
        self
    }

    /// Lets tasks that cannot save their state change process, and start anew there.
    pub fn force(self, force: bool) -> Self {
        Self { force, ..self }
    }

    /// Limits how long the drain may take. The default is `topology.stop.timeout.secs`.
    ///
    /// Zero also gives the default. In Storm it means "rebalance now", and here every rebalance
    /// begins at once and waits no longer than its drain takes.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Returns how long the drain may take.
    pub(crate) fn timeout_or(&self, default: Duration) -> Duration {
        self.timeout.filter(|timeout| !timeout.is_zero()).unwrap_or(default)
    }
}
