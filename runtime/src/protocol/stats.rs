//! The metrics that a worker sends when it is polled.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    ids::TaskId,
    progress::Progress,
    status::{Counts, Latency, NetworkStatus, TaskError},
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Stats {
    pub(crate) tasks: Vec<(TaskId, TaskStats)>,
    /// Each executor is identified by its first task.
    pub(crate) executors: Vec<(TaskId, ExecutorStats)>,
    pub(crate) network: Option<NetworkStatus>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct TaskStats {
    pub(crate) counts: Counts,
    #[serde(default)]
    pub(crate) progress: Progress,
    pub(crate) counters: BTreeMap<String, u64>,
    pub(crate) gauges: BTreeMap<String, f64>,
    #[serde(default)]
    pub(crate) errors: Vec<TaskError>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct ExecutorStats {
    /// The call that the executor is in, if any.
    pub(crate) call: Option<Call>,
    /// True while the executor waits for room in a lane.
    pub(crate) blocked: bool,
    pub(crate) blocked_nanos: u64,
    pub(crate) idle_nanos: u64,
    pub(crate) latency: Latency,
    /// The bytes in each inbound lane, keyed by the first task of the lane's writer.
    pub(crate) backlogs: BTreeMap<TaskId, usize>,
    /// The number, within its worker, of the thread that the executor shares with others.
    pub(crate) thread: Option<usize>,
    /// True if the executor's calls are so long that the others on its shared thread have to wait.
    pub(crate) holds_thread: bool,
}

/// One call of a task's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Call {
    pub(crate) task: TaskId,
    /// Changes with every call, so two equal samples are of the same call.
    pub(crate) number: u64,
}
