//! A picture of a running topology.

use std::{fmt, net::SocketAddr, ops::Range, time::Duration};

use serde::{Deserialize, Serialize};

use crate::TaskId;

/// A topology at one moment: who runs where, and what they have done.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Status {
    /// The topology's name.
    pub name: String,
    /// What it is doing.
    pub state: State,
    /// How long ago its spouts were first activated.
    pub uptime: Duration,
    /// Its workers, by number.
    pub workers: Vec<WorkerStatus>,
    /// Its executors, in the order of their tasks.
    pub executors: Vec<ExecutorStatus>,
    /// Its tasks, in the order of their ids.
    pub tasks: Vec<TaskStatus>,
    /// Its lanes, with the sizes in effect.
    pub lanes: Vec<LaneStatus>,
}

impl Status {
    /// The sum of the counts of a component's tasks.
    pub fn counts(&self, component: &str) -> Counts {
        let tasks = self.tasks.iter().filter(|task| task.name.component == component);
        tasks.fold(Counts::default(), |sum, task| sum + task.counts)
    }
}

/// What a topology is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum State {
    /// Its workers are starting.
    Starting,
    /// Its spouts are being asked for tuples.
    Active,
    /// Its spouts are deactivated.
    Inactive,
    /// It is being rebalanced.
    Rebalancing,
    /// It is on its way to an end.
    Draining,
    /// Its input ended, and it has drained.
    Finished,
    /// It was told to stop, and it has drained.
    Stopped,
}

/// One worker.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WorkerStatus {
    /// Its host's name.
    pub host: String,
    /// Its process, unless it is down.
    pub pid: Option<u32>,
    /// Where it listens, if it uses TCP.
    pub address: Option<SocketAddr>,
    /// How often it has been restarted.
    pub restarts: u32,
    /// Its network thread, if it uses TCP.
    pub network: Option<NetworkStatus>,
}

/// A worker's network thread.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NetworkStatus {
    /// What it runs on: `io_uring` or `epoll`.
    pub driver: String,
    /// The size of all its receive buffers, in bytes.
    pub receive_bytes: u64,
    /// The most of them that have been in use at once, in bytes.
    pub peak_receive_bytes: u64,
    /// How many bytes it may have on their way.
    pub transfer_bytes: u64,
    /// The most that it has had on their way to one peer.
    pub peak_transfer_bytes: u64,
}

/// One executor.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ExecutorStatus {
    /// Its component.
    pub component: String,
    /// Its tasks.
    pub tasks: Range<TaskId>,
    /// Its worker.
    pub worker: usize,
    /// How long it has waited for room in full lanes.
    pub blocked: Duration,
    /// How long it has waited for something to do.
    pub idle: Duration,
    /// A spout's times from emit to ack, or a bolt's in `execute`, as buckets: the longest that
    /// each holds, and its count.
    pub latency: Vec<(Duration, u64)>,
}

/// One task.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TaskStatus {
    /// Which it is.
    pub name: TaskName,
    /// What it has done in the process that it is in now.
    pub counts: Counts,
    /// How long it has been in one call, once that is past `topology.task.stuck.secs`.
    pub stuck: Option<Duration>,
}

/// Names a task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TaskName {
    /// Its component.
    pub component: String,
    /// Its number in the topology.
    pub id: TaskId,
}

impl fmt::Display for TaskName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} task {}", self.component, self.id)
    }
}

/// What a task has done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Counts {
    /// Tuples that a bolt has taken.
    pub executed: u64,
    /// Tuples emitted, each counted once however many tasks it went to.
    pub emitted: u64,
    /// A spout's messages that were acked.
    pub acked: u64,
    /// A spout's messages that failed, or the inputs that a bolt has failed.
    pub failed: u64,
    /// How many of a spout's failures were time-outs.
    pub timed_out: u64,
    /// A spout's messages that are neither acked nor failed yet.
    pub pending: u64,
    /// How often the task was rebuilt.
    pub rebuilds: u64,
}

impl std::ops::Add for Counts {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            executed: self.executed + other.executed,
            emitted: self.emitted + other.emitted,
            acked: self.acked + other.acked,
            failed: self.failed + other.failed,
            timed_out: self.timed_out + other.timed_out,
            pending: self.pending + other.pending,
            rebuilds: self.rebuilds + other.rebuilds,
        }
    }
}

/// One lane.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LaneStatus {
    /// Its writer, as an index into [`Status::executors`].
    pub from: usize,
    /// Its reader, likewise.
    pub to: usize,
    /// Whether it takes acks back to a spout, rather than tuples to a bolt.
    pub carries_acks: bool,
    /// Its size in bytes.
    pub capacity: usize,
    /// What lies between its ends.
    pub transport: Transport,
}

/// What lies between the ends of a lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Transport {
    /// One worker's memory.
    Ring,
    /// Memory that two workers share.
    Shm,
    /// A TCP connection.
    Tcp,
}

impl fmt::Display for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Ring => "ring",
            Self::Shm => "shm",
            Self::Tcp => "tcp",
        })
    }
}
