//! What a supervisor and its workers tell each other.
//!
//! These messages also pass between hosts, so their field and variant names are wire format.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::SocketAddr,
};

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::{
    checkpoint::{CheckpointSetup, TaskFiles},
    stats::Stats,
};
use crate::{
    Config, Drain, RunError,
    ids::{ComponentId, ExecutorId, TaskId},
    plan::Placement,
    status::TaskName,
};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum ToWorker {
    /// Comes first, and is answered with `Report::Hello`.
    Setup(Box<Setup>),
    /// Run your executors of this placement. A mesh follows if it has lanes in shared memory.
    Wire(Box<Wiring>),
    /// The address that each worker listens on, by number.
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
    /// Keeps the workers of other runs of the same topology from connecting.
    pub(crate) secret: [u8; 32],
    /// How many cores the worker's host may use. That host sets it, and all its workers get the same.
    pub(crate) cores: usize,
}

/// A worker's assignment.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Wiring {
    pub(crate) placement: Placement,
    /// True if the mesh's descriptor follows this message. The worker's host sets it.
    pub(crate) has_mesh: bool,
    /// Goes into the ids of new roots, to tell them from those of an earlier process.
    pub(crate) incarnation: u8,
    /// True if this process replaces one that died, and resumes its lanes.
    pub(crate) is_successor: bool,
    /// Spout tasks that have finished, and bolt tasks that have had their last call.
    pub(crate) ended: BTreeSet<TaskId>,
    /// The state to restore, from the last stop or from the process that a task has left.
    pub(crate) imports: BTreeMap<TaskId, ByteBuf>,
    /// This is `None` unless the run is exactly once.
    pub(crate) checkpoints: Option<CheckpointSetup>,
    pub(crate) orders: Orders,
}

/// What every executor should be doing. It is a state rather than a command, so that a restarted
/// worker needs only the latest.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Orders {
    pub(crate) active: bool,
    /// True during a drain. Spouts are not asked for tuples, and send `Report::Quiet`.
    pub(crate) halted: bool,
    /// A `Report::Quiet` counts only if it carries this number.
    pub(crate) phase: u64,
    pub(crate) round: Option<Round>,
    /// For each spout, how often its pending roots have been failed because of a death.
    pub(crate) deaths: BTreeMap<ComponentId, u64>,
    /// The number of the last complete checkpoint, or zero.
    pub(crate) committed: u64,
}

impl Orders {
    /// Returns the round's number, if it is a barrier.
    pub(crate) fn barrier(&self) -> Option<u64> {
        let round = self.round.as_ref()?;
        matches!(round.action, Action::Barrier { .. }).then_some(round.number)
    }
}

/// A wave through the graph. Spouts put a marker in their lanes. A bolt acts when it has the marker
/// from every lane, and passes it on, so it acts after all that was emitted upstream before it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Round {
    pub(crate) number: u64,
    pub(crate) action: Action,
}

impl Round {
    /// `serial` must be higher than that of every earlier round.
    pub(crate) fn new(serial: u64, action: Action) -> Self {
        Self { number: serial << 1 | u64::from(matches!(action, Action::Checkpoint(_))), action }
    }

    /// Returns whether the round with this number is a checkpoint. A marker has to say so itself,
    /// because it can reach a bolt before the orders do.
    pub(crate) fn is_checkpoint(number: u64) -> bool {
        number & 1 == 1
    }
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
    /// Take the checkpoint with this number. A lane that has delivered the marker is not read until
    /// all have.
    Checkpoint(u64),
    /// Nothing. When this has passed, every task has been told that the last checkpoint is complete.
    Commit(Drain),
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
    /// The sender sent this worker's earlier process messages over TCP that it may not have read.
    InDoubt {
        worker: usize,
    },
    /// The worker has started the executors of this placement. This precedes their reports.
    Wired {
        version: u32,
    },
    Quiet {
        executor: ExecutorId,
        quiet: Quiet,
    },
    /// A spout cannot go on until bolts settle the tuples that they keep.
    Stalled,
    /// The executor has done its part in this round.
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
    /// The executor's snapshots for this checkpoint are on disk, or could not be written.
    Stored {
        executor: ExecutorId,
        checkpoint: u64,
        files: Result<TaskFiles, RunError>,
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
    /// True if all its tasks have reached the end of their input.
    pub(crate) finished: bool,
    /// True if none of its messages is pending.
    pub(crate) settled: bool,
}
