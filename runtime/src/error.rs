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
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum RunError {
    /// The configuration is wrong.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// With this configuration the topology is past one of the [`limits`](crate::limits).
    #[error("the topology would have {count} {what}; the limit is {limit}")]
    TooMany {
        /// What there are too many of.
        what: String,
        /// How many there would be.
        count: usize,
        /// How many there may be.
        limit: usize,
    },
    /// A call of a task returned an error, or an emit of its could not succeed.
    #[error("{task} failed: {cause}")]
    Task {
        /// The task.
        task: TaskName,
        /// What went wrong.
        cause: String,
    },
    /// A call of a task panicked.
    #[error("{task} panicked: {message}")]
    Panic {
        /// The task.
        task: TaskName,
        /// The panic's message.
        message: String,
    },
    /// A lane between two executors is damaged.
    #[error("a lane of {task} broke: {cause}")]
    Lane {
        /// The first task of the executor that found it.
        task: TaskName,
        /// What went wrong.
        cause: String,
    },
    /// A worker could not start, or cannot go on.
    #[error("worker {worker} {cause}")]
    Worker {
        /// The worker's number.
        worker: usize,
        /// What it did, in words that follow "worker 1".
        cause: String,
    },
    /// A worker died more often in a row than `topology.worker.max.restarts` allows.
    #[error("worker {worker} died {deaths} times in a row, so the run was ended; it last {cause}")]
    CrashLoop {
        /// The worker's number.
        worker: usize,
        /// How often.
        deaths: u32,
        /// How it died last.
        cause: String,
    },
    /// The run came to its end, but a task's memory or untracked tuples were lost on the way.
    #[error("the run has ended, but its results are incomplete: {cause}")]
    Lost {
        /// The first loss.
        cause: String,
    },
    /// A stop did not drain in time, so nothing was saved.
    #[error("the topology did not drain within {timeout:?}; it was held up by {}", list(.tasks))]
    StopTimedOut {
        /// How long it was given.
        timeout: Duration,
        /// The tasks that held it up.
        tasks: Vec<TaskName>,
    },
    /// Saved state cannot be read or written.
    #[error("cannot keep state in {path}: {cause}")]
    State {
        /// The file or folder.
        path: String,
        /// What went wrong.
        cause: String,
    },
    /// The run was aborted, by a second signal or by [`Control::abort`](crate::Control::abort).
    #[error("the run was aborted")]
    Aborted,
    /// The system refused something that the run needs, such as a port or a thread.
    #[error("cannot {doing}: {cause}")]
    System {
        /// What was being done.
        doing: String,
        /// What went wrong.
        cause: String,
    },
    /// The configuration asks for exactly once, and a task cannot keep that promise.
    #[error("the topology cannot run exactly once: {task} {cause}")]
    #[non_exhaustive]
    NotExactlyOnce {
        /// The task.
        task: TaskName,
        /// Why not, in words that follow its name.
        cause: String,
    },
    /// A task of a run with checkpoints has failed in a way that going back to one would only hide,
    /// as when its input has been truncated.
    #[error("{task} failed, and going back to a checkpoint would not mend it: {cause}")]
    #[non_exhaustive]
    Unrecoverable {
        /// The task.
        task: TaskName,
        /// Its error.
        cause: String,
    },
}

impl RunError {
    /// Returns a function for `map_err` that turns any error into `RunError::System`.
    pub(crate) fn while_trying_to<E: Display>(doing: &str) -> impl FnOnce(E) -> Self {
        move |error| Self::System { doing: doing.to_owned(), cause: error.to_string() }
    }
}

/// Why an operation on a running topology was refused. Unless it has ended, it runs on as before.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum ControlError {
    /// The topology has ended.
    #[error("the topology has ended")]
    Ended,
    /// The supervisor of the leading host does not answer.
    #[error("the supervisor of the leading host {host:?} does not answer")]
    Unreachable {
        /// That host.
        host: String,
    },
    /// Something else is under way.
    #[error("the topology is {doing}; try again afterwards")]
    Busy {
        /// What the topology is doing.
        doing: String,
    },
    /// The topology has no such component.
    #[error("there is no component {component:?}")]
    UnknownComponent {
        /// The component's name.
        component: String,
    },
    /// A component cannot have that many executors.
    #[error(
        "{component:?} has {tasks} tasks, so it can have 1 to {tasks} executors, not {executors}"
    )]
    Executors {
        /// The component's name.
        component: String,
        /// How many were asked for.
        executors: usize,
        /// How many tasks it has.
        tasks: usize,
    },
    /// There cannot be that many workers.
    #[error("there can be 1 to {most} workers, not {workers}")]
    Workers {
        /// How many were asked for.
        workers: usize,
        /// How many slots there are.
        most: usize,
    },
    /// Tasks would lose their memory; see [`Rebalance::force`](crate::Rebalance::force).
    #[error(
        "{} would move to another process and cannot save state; force it to start anew there",
        list(.tasks)
    )]
    WouldDiscardState {
        /// Those that would move, and save nothing.
        tasks: Vec<TaskName>,
    },
    /// A rebalance did not drain in time.
    #[error("the topology did not drain within {timeout:?}; it was held up by {}", list(.tasks))]
    TimedOut {
        /// How long it was given.
        timeout: Duration,
        /// The tasks that held it up.
        tasks: Vec<TaskName>,
    },
    /// A rebalance was given up, for this reason.
    #[error("the rebalance was called off: {0}")]
    CalledOff(RunError),
    /// The run that was waited for has ended with this error.
    #[error("the topology has ended with an error: {0}")]
    Failed(RunError),
    /// This user runs no topology of that name or id on this host.
    #[error("no topology {name:?} is running on this host as this user")]
    NotRunning {
        /// The name that was given.
        name: String,
    },
    /// Several runs have that name.
    #[error("{} topologies are named {name:?}; give an id instead: {}", .ids.len(), .ids.join(", "))]
    Ambiguous {
        /// The name that was given.
        name: String,
        /// Their ids.
        ids: Vec<String>,
    },
    /// The control socket cannot be found or used.
    #[error("cannot {doing}: {cause}")]
    Socket {
        /// What was being done.
        doing: String,
        /// What went wrong.
        cause: String,
    },
    /// The topology takes no checkpoints.
    #[error("the topology takes no checkpoints; start it with topology.guarantee: exactly-once")]
    NoCheckpoints,
    /// A checkpoint or its copy could not be made, for this reason.
    #[error("the checkpoint has failed: {0}")]
    Checkpoint(RunError),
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

/// Wraps a task's error, so that a run with checkpoints ends with [`RunError::Unrecoverable`].
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub(crate) struct Unrecoverable(pub(crate) Box<dyn std::error::Error + Send + Sync>);
