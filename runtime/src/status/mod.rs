//! A snapshot of a running topology.
//!
//! As JSON it is what `eyewall status --json` prints. There, a duration is a number of seconds and
//! its field's name ends in `_secs`. Fields may be added, and none will be taken away.

mod checkpoints;
mod counts;
mod latency;
mod seconds;

use std::{collections::BTreeMap, fmt, net::SocketAddr, ops::Range, time::Duration};

pub use checkpoints::{CheckpointStatus, LastCheckpoint};
pub use counts::Counts;
pub use latency::{Bucket, Latency};
use serde::{Deserialize, Serialize};

use crate::{TaskId, Timestamp};

/// A topology at one moment: who runs where, and what they have done.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Status {
    /// The topology's name.
    pub name: String,
    /// What it is doing.
    pub state: State,
    /// How long ago its spouts were first activated.
    #[serde(rename = "uptime_secs", with = "seconds")]
    pub uptime: Duration,
    /// The first loss of a task's state or of untracked tuples, if there has been one. The run will
    /// then end with [`RunError::Lost`](crate::RunError::Lost), and will not save its state.
    #[serde(default)]
    pub lost: Option<String>,
    /// The hosts whose supervisors have not joined the run, or have lost their connection.
    #[serde(default)]
    pub unreachable_hosts: Vec<String>,
    /// Its checkpoints, if it runs exactly once.
    #[serde(default)]
    pub checkpoints: Option<CheckpointStatus>,
    /// Its spouts and bolts, in the order in which they were declared.
    pub components: Vec<ComponentStatus>,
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
    /// The sum of the counts of a component's tasks. All are zero if there is no such component.
    pub fn counts(&self, component: &str) -> Counts {
        let tasks = self.tasks.iter().filter(|task| task.name.component == component);
        tasks.fold(Counts::default(), |sum, task| sum + task.counts)
    }

    /// A component's [latency](ExecutorStatus::latency), over all its executors.
    pub fn latency(&self, component: &str) -> Latency {
        let executors = self.executors.iter().filter(|executor| executor.component == component);
        executors.fold(Latency::default(), |sum, executor| sum + &executor.latency)
    }

    /// Returns a sentence for each problem: a loss, a failed checkpoint, a host that is unreachable,
    /// a worker that is down or silent, or a task that is stuck. It is empty if all is well.
    ///
    /// With a `host`, the problems of other hosts are left out. The first two concern every host.
    pub fn problems(&self, host: Option<&str>) -> Vec<String> {
        let is_meant = |worker: &WorkerStatus| host.is_none_or(|host| host == worker.host);
        let mut problems = Vec::new();
        if self.state == State::Starting {
            problems.push("the topology has not started yet".to_owned());
        }
        if let Some(loss) = &self.lost {
            problems.push(format!("the results are incomplete: {loss}"));
        }
        if let Some(cause) = self.checkpoints.as_ref().and_then(|it| it.failure.as_ref()) {
            problems.push(format!("the latest checkpoint has failed: {cause}"));
        }
        for name in self.unreachable_hosts.iter().filter(|&name| host.is_none_or(|it| it == name)) {
            problems.push(format!("the supervisor of the host {name:?} does not answer"));
        }
        let should_run = matches!(self.state, State::Active | State::Inactive);
        for (number, worker) in self.workers.iter().enumerate().filter(|(_, w)| is_meant(w)) {
            if let Some(long) = worker.silent {
                problems.push(format!("worker {number} has not answered for {long:.1?}"));
            } else if should_run && worker.pid.is_none() {
                problems.push(format!("worker {number} is down"));
            }
        }
        for TaskStatus { name, executor, stuck, .. } in &self.tasks {
            let worker = self.executors.get(*executor).and_then(|e| self.workers.get(e.worker));
            if let Some(long) = stuck.filter(|_| worker.is_none_or(is_meant)) {
                problems.push(format!("{name} has been stuck in one call for {long:.1?}"));
            }
        }
        problems
    }
}

/// What a topology is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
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
    /// This host has left, as `supervisor.on.sigterm` allows, and the run goes on without it. Only
    /// the final status of that host's supervisor has this state.
    Left,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Starting => "starting",
            Self::Active => "active",
            Self::Inactive => "inactive",
            Self::Rebalancing => "rebalancing",
            Self::Draining => "draining",
            Self::Finished => "finished",
            Self::Stopped => "stopped",
            Self::Left => "left",
        })
    }
}

/// One spout or bolt.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ComponentStatus {
    /// Its name.
    pub name: String,
    /// Whether it is a spout, rather than a bolt.
    pub is_spout: bool,
    /// Its tasks.
    pub tasks: Range<TaskId>,
    /// The streams that it subscribes to.
    pub inputs: Vec<InputStatus>,
    /// The watermark that its tasks pass on together, in which idle and finished ones hold nothing
    /// back. It is `None` if the component is not in event time, or has no watermark yet.
    #[serde(default, rename = "watermark_ms")]
    pub watermark: Option<Timestamp>,
}

/// A bolt's subscription to one stream.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct InputStatus {
    /// The component that emits the stream.
    pub component: String,
    /// The stream's name.
    pub stream: String,
    /// The [grouping](crate::Grouping), such as `fields` or `local-or-shuffle`.
    pub grouping: String,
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
    /// How long it has not answered its supervisor, once that is past `topology.task.stuck.secs`.
    #[serde(rename = "silent_secs", with = "seconds::optional")]
    pub silent: Option<Duration>,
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
    /// The most bytes of those buffers that have been in use at once.
    pub peak_receive_bytes: u64,
    /// How many bytes it may have in flight.
    pub transfer_bytes: u64,
    /// The most bytes that it has had in flight to one peer.
    pub peak_transfer_bytes: u64,
}

/// One executor. A rebalance makes new ones, whose times begin at zero.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ExecutorStatus {
    /// Its component.
    pub component: String,
    /// Its tasks.
    pub tasks: Range<TaskId>,
    /// Its worker.
    pub worker: usize,
    /// The number, within its worker, of the thread that it shares with other executors. It is
    /// `None` if the executor has a thread of its own, or has not been heard from yet.
    #[serde(default)]
    pub thread: Option<usize>,
    /// Whether its calls are so long that the other executors on its shared thread have to wait.
    #[serde(default)]
    pub holds_thread: bool,
    /// How long it has waited for room in full lanes.
    #[serde(rename = "blocked_secs", with = "seconds")]
    pub blocked: Duration,
    /// How long it has waited for something to do.
    #[serde(rename = "idle_secs", with = "seconds")]
    pub idle: Duration,
    /// A spout's times from emit to ack. For a bolt, its times in `execute` without its waits for
    /// room, each taken as the mean of a burst of about 200 µs.
    pub latency: Latency,
}

/// One task.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TaskStatus {
    /// Its component and its id.
    #[serde(flatten)]
    pub name: TaskName,
    /// Its executor, as an index into [`Status::executors`].
    pub executor: usize,
    /// What it has done in the process that it is in now.
    pub counts: Counts,
    /// The watermark that it passes on, if it has one.
    #[serde(default, rename = "watermark_ms")]
    pub watermark: Option<Timestamp>,
    /// Its own [counters](crate::Context::counter), by name.
    pub counters: BTreeMap<String, u64>,
    /// Its own [gauges](crate::Context::gauge), by name.
    pub gauges: BTreeMap<String, f64>,
    /// The last errors that it has [reported](crate::Context::report_error) or been rebuilt after,
    /// oldest first.
    #[serde(default)]
    pub errors: Vec<TaskError>,
    /// How long it has been in one call, once that is past `topology.task.stuck.secs`.
    #[serde(rename = "stuck_secs", with = "seconds::optional")]
    pub stuck: Option<Duration>,
}

/// An error that a task has carried on after.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TaskError {
    /// When it happened, as the time since the Unix epoch.
    #[serde(rename = "time_secs", with = "seconds")]
    pub time: Duration,
    /// What went wrong.
    pub message: String,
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
    #[serde(rename = "capacity_bytes")]
    pub capacity: usize,
    /// How many bytes wait in it for its reader. Over TCP, those that have arrived.
    #[serde(rename = "backlog_bytes")]
    pub backlog: usize,
    /// What lies between its ends.
    pub transport: Transport,
}

/// What lies between the ends of a lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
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
