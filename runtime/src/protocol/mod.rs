//! What a supervisor and its workers tell each other: MessagePack, each message after its length.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, Read, Write},
    net::SocketAddr,
    os::unix::net::UnixStream,
    sync::Arc,
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_bytes::ByteBuf;

use crate::{
    Config, Drain, RunError, TaskId,
    ids::ComponentId,
    ids::ExecutorId,
    plan::Placement,
    status::{Counts, Latency, NetworkStatus, TaskName},
    sync::Lock,
};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum ToWorker {
    /// Comes first, and is answered with `Report::Hello`.
    Setup(Box<Setup>),
    /// Run your executors of this placement. A mesh follows if it has lanes in shared memory.
    Wire(Box<Wiring>),
    /// Where each worker listens.
    Peers(Vec<Option<SocketAddr>>),
    Orders(Orders),
    /// Answer with `Report::Stats`.
    Poll,
    Exit(Exit),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Setup {
    pub(crate) worker: usize,
    pub(crate) config: Config,
    /// The ports to try, in order.
    pub(crate) ports: Vec<u16>,
    /// Keeps other runs of the same topology out.
    pub(crate) secret: [u8; 32],
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Wiring {
    pub(crate) placement: Placement,
    pub(crate) has_mesh: bool,
    pub(crate) incarnation: u8,
    pub(crate) is_successor: bool,
    pub(crate) ended: BTreeSet<TaskId>,
    pub(crate) imports: BTreeMap<TaskId, ByteBuf>,
    pub(crate) orders: Orders,
}

/// What every executor should be doing. It is a state rather than a command, so that a restarted
/// worker needs only the latest.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Orders {
    pub(crate) active: bool,
    /// Spouts are not to be asked for tuples, and are to say when they are quiet.
    pub(crate) halted: bool,
    /// Changes with `halted`, and makes earlier reports of quiet void.
    pub(crate) phase: u64,
    pub(crate) round: Option<Round>,
    /// For each spout, how often tuples may have been lost below it.
    pub(crate) deaths: BTreeMap<ComponentId, u64>,
}

impl Orders {
    /// The round's number, if it is a barrier.
    pub(crate) fn barrier(&self) -> Option<u64> {
        let round = self.round.as_ref()?;
        matches!(round.action, Action::Barrier { .. }).then_some(round.number)
    }
}

/// A wave through the graph. Spouts put a marker in their lanes; a bolt acts when it has one from
/// every lane, and passes it on. So each acts after all that was emitted before it upstream.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Round {
    pub(crate) number: u64,
    pub(crate) action: Action,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Action {
    Flush(Drain),
    /// A flush, and then the last call.
    Finish(Drain),
    /// Send nothing more, so that every lane is left empty, and save the tasks that are to move.
    Barrier {
        moving: Vec<TaskId>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Exit {
    EndOfInput,
    Stop,
    Abort,
    /// The worker's own order to its executors, when it has a new placement.
    Rewire {
        moving: Vec<TaskId>,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Report {
    Hello(Hello),
    /// One more executor has opened its tasks, or the worker has reached its peers.
    Ready,
    /// This worker's last process was sent messages over TCP that it may not have read.
    InDoubt {
        worker: usize,
    },
    /// The worker has started the executors of this placement. It comes before their reports.
    Wired {
        version: u32,
    },
    Quiet {
        executor: ExecutorId,
        quiet: Quiet,
    },
    /// Kept tuples hold a spout up.
    Stalled,
    Marked {
        executor: ExecutorId,
        round: u64,
    },
    /// This component emits untracked tuples.
    Untracked {
        component: ComponentId,
    },
    /// An untracked tuple was lost to this task's failure.
    Dropped(TaskName),
    Saved {
        task: TaskId,
        state: Option<ByteBuf>,
    },
    Failed(RunError),
    Stats(Stats),
    /// The last report, with the tasks that did not come out of their calls.
    Bye {
        stats: Stats,
        stuck: Vec<TaskId>,
    },
}

impl Report {
    pub(crate) fn saved(task: TaskId, state: Option<Vec<u8>>) -> Self {
        Self::Saved { task, state: state.map(ByteBuf::from) }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Hello {
    pub(crate) identity: String,
    pub(crate) pid: u32,
    pub(crate) address: Option<SocketAddr>,
}

/// A spout executor that is not being asked for tuples.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Quiet {
    pub(crate) phase: u64,
    /// By its tasks' own choice.
    pub(crate) finished: bool,
    /// And none of its messages is pending.
    pub(crate) settled: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Stats {
    pub(crate) tasks: Vec<(TaskId, TaskStats)>,
    /// Each by its first task.
    pub(crate) executors: Vec<(TaskId, ExecutorStats)>,
    pub(crate) network: Option<NetworkStatus>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct TaskStats {
    pub(crate) counts: Counts,
    pub(crate) counters: BTreeMap<String, u64>,
    pub(crate) gauges: BTreeMap<String, f64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct ExecutorStats {
    pub(crate) call: Option<Call>,
    pub(crate) blocked: bool,
    pub(crate) blocked_nanos: u64,
    pub(crate) idle_nanos: u64,
    pub(crate) latency: Latency,
    /// The bytes in each inbound lane, by the first task of its writer.
    pub(crate) backlogs: BTreeMap<TaskId, usize>,
}

/// One call of a task's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Call {
    pub(crate) task: TaskId,
    pub(crate) number: u64,
}

pub(crate) fn send(mut socket: impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut frame = vec![0; 8];
    rmp_serde::encode::write_named(&mut frame, message).map_err(io::Error::other)?;
    let len = frame.len() as u64 - 8;
    frame[..8].copy_from_slice(&len.to_le_bytes());
    socket.write_all(&frame)
}

/// Reads no further than the message, since a descriptor may follow it.
pub(crate) fn receive<T: DeserializeOwned>(mut socket: impl Read) -> io::Result<T> {
    let mut len = [0; 8];
    socket.read_exact(&mut len)?;
    let mut frame = Vec::new();
    socket.take(u64::from_le_bytes(len)).read_to_end(&mut frame)?;
    rmp_serde::from_slice(&frame).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
}

/// A worker's way to its supervisor, for all its threads.
#[derive(Clone)]
pub(crate) struct Reporter(Arc<Lock<UnixStream>>);

impl Reporter {
    pub(crate) fn new(socket: UnixStream) -> Self {
        Self(Arc::new(Lock::new(socket)))
    }

    pub(crate) fn send(&self, report: &Report) {
        // If the supervisor has gone, the worker's reading thread finds out too and ends it.
        let _ = send(&*self.0.lock(), report);
    }
}
