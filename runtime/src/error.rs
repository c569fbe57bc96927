//! Why a run fails, and why an operation on one is refused.

use std::{fmt::Display, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{ConfigError, status::TaskName};

/// Any error. A task's own errors go through this.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// What a task's calls return.
pub type Result<T = (), E = BoxError> = std::result::Result<T, E>;

/// Why a run could not start, or did not end well. Causes are text, since they may have come from
/// another process.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its fields are")]
pub enum RunError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error("the topology would have {count} {what}; the limit is {limit}")]
    TooMany { what: String, count: usize, limit: usize },
    #[error("{task} failed: {cause}")]
    Task { task: TaskName, cause: String },
    #[error("{task} panicked: {message}")]
    Panic { task: TaskName, message: String },
    #[error("a lane of {task} broke: {cause}")]
    Lane { task: TaskName, cause: String },
    #[error("worker {worker} {cause}")]
    Worker { worker: usize, cause: String },
    #[error("worker {worker} died {deaths} times in a row, so the run was ended; it last {cause}")]
    CrashLoop { worker: usize, deaths: u32, cause: String },
    #[error("the run has ended, but its results are incomplete: {cause}")]
    Lost { cause: String },
    #[error("the topology did not drain within {timeout:?}; it was held up by {}", list(.tasks))]
    StopTimedOut { timeout: Duration, tasks: Vec<TaskName> },
    #[error("cannot keep state in {path}: {cause}")]
    State { path: String, cause: String },
    #[error("the run was aborted")]
    Aborted,
    #[error("cannot {doing}: {cause}")]
    System { doing: String, cause: String },
}

impl RunError {
    /// For `map_err`.
    pub(crate) fn while_trying_to<E: Display>(doing: &str) -> impl FnOnce(E) -> Self {
        move |error| Self::System { doing: doing.to_owned(), cause: error.to_string() }
    }
}

/// Why an operation on a running topology was refused. The topology runs on as before.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its fields are")]
pub enum ControlError {
    #[error("the topology has ended")]
    Ended,
    #[error("the supervisor of the leading host {host:?} does not answer")]
    Unreachable { host: String },
    #[error("the topology is {doing}; try again afterwards")]
    Busy { doing: String },
    #[error("there is no component {component:?}")]
    UnknownComponent { component: String },
    #[error(
        "{component:?} has {tasks} tasks, so it can have 1 to {tasks} executors, not {executors}"
    )]
    Executors { component: String, executors: usize, tasks: usize },
    #[error("there can be 1 to {most} workers, not {workers}")]
    Workers { workers: usize, most: usize },
    #[error(
        "{} would move to another process and cannot save state; force it to start anew there",
        list(.tasks)
    )]
    WouldDiscardState { tasks: Vec<TaskName> },
    #[error("the topology did not drain within {timeout:?}; it was held up by {}", list(.tasks))]
    TimedOut { timeout: Duration, tasks: Vec<TaskName> },
    #[error("the rebalance was called off: {0}")]
    CalledOff(RunError),
    #[error("the topology has ended with an error: {0}")]
    Failed(RunError),
    #[error("no topology {name:?} is running on this host as this user")]
    NotRunning { name: String },
    #[error("{} topologies are named {name:?}; give an id instead: {}", .ids.len(), .ids.join(", "))]
    Ambiguous { name: String, ids: Vec<String> },
    #[error("cannot {doing}: {cause}")]
    Socket { doing: String, cause: String },
}

fn list(tasks: &[TaskName]) -> String {
    const SHOWN: usize = 8;
    let mut names: Vec<_> = tasks.iter().take(SHOWN).map(TaskName::to_string).collect();
    match tasks.len() {
        0 => names.push("a worker that did not answer".into()),
        count if count > SHOWN => names.push(format!("{} more", count - SHOWN)),
        _ => {}
    }
    names.join(", ")
}
