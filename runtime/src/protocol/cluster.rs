//! The messages between the leading supervisor and its followers.
//!
//! Field and variant names are wire format. A change that an older supervisor cannot read must raise
//! the format number in the topology's identity, so that the two refuse each other.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use serde::{Deserialize, Serialize};

use super::{
    admin::{Outcome, Request, Response},
    checkpoint::CheckpointsRecord,
    worker::{Exit, Report, Setup, ToWorker},
};
use crate::{
    Drain, RunError,
    ids::{ComponentId, TaskId},
    plan::Placement,
};

/// A random number that identifies one process of a supervisor.
pub(crate) type Token = u64;

/// A message with its sender and its addressee. The lane between two hosts outlives the processes
/// at its ends, so a supervisor can receive messages that were meant for its predecessor.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Packet {
    pub(crate) from: Token,
    /// `None` only for `Message::Hello`.
    pub(crate) to: Option<Token>,
    pub(crate) message: Message,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Message {
    /// Every supervisor sends this when it starts. The leader answers a follower's with its own.
    Hello,
    /// A follower sends this once to each leader, after that leader's `Hello`.
    Join(Box<Join>),
    /// The leader sends this ahead of every command that depends on the new state.
    Replicate(Box<ReplicatedState>),
    Command(WorkerId, HostCommand),
    Event(WorkerId, WorkerEvent),
    /// A request that was made on a follower's host, with the follower's id for it.
    Request(u64, Request),
    Response(u64, Response),
    End(Box<Outcome>),
}

/// What a follower has kept from earlier leaders.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Join {
    /// The highest term that an earlier leader may have used.
    pub(crate) term: u32,
    pub(crate) state: Option<ReplicatedState>,
    /// For the latest process of each worker on the host, the events that a leader must know of.
    pub(crate) workers: Vec<(WorkerId, Vec<WorkerEvent>)>,
}

/// One process of one worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct WorkerId {
    pub(crate) number: usize,
    /// Differs for every process that is started during a run.
    pub(crate) generation: u64,
}

/// What the coordinator tells a host to do with one worker.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum HostCommand {
    Spawn(Box<Setup>),
    Tell(ToWorker),
    Kill,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum WorkerEvent {
    Report(Report),
    /// Always the last event of a process.
    Exited(ProcessExit),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ProcessExit {
    /// A description such as "was killed by SIGKILL", to follow the worker's name in a sentence.
    pub(crate) cause: String,
    /// True if the process was ended from outside, and did not exit by itself.
    pub(crate) killed: bool,
}

/// What a restarted coordinator needs to take the run over. Every follower keeps a copy.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ReplicatedState {
    /// The term of the leader that sent this copy.
    pub(crate) term: u32,
    /// Counts the copies that were sent during that term.
    pub(crate) revision: u64,
    /// The topology's uptime when this copy was sent.
    pub(crate) uptime: Duration,
    pub(crate) run: RunRecord,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct RunRecord {
    /// The secret that the run's workers share.
    pub(crate) secret: [u8; 32],
    pub(crate) placement: Arc<Placement>,
    /// True once the spouts have first been activated.
    pub(crate) started: bool,
    /// What the last `Request::SetActive` asked for.
    pub(crate) wanted_active: Option<bool>,
    pub(crate) stopping: bool,
    pub(crate) workers: WorkersRecord,
    pub(crate) rounds: RoundsRecord,
    pub(crate) recovery: RecoveryRecord,
    pub(crate) checkpoints: CheckpointsRecord,
    /// Set once the workers have been told to exit.
    pub(crate) closing: Option<ClosingRecord>,
}

/// Both maps are keyed by the worker's number.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct WorkersRecord {
    pub(crate) restarts: BTreeMap<usize, u32>,
    /// The low byte goes into the ids of the roots that the worker's spouts emit.
    pub(crate) incarnations: BTreeMap<usize, u64>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct RoundsRecord {
    /// True while the spouts are paused for a stop or a rebalance.
    pub(crate) draining: bool,
    /// Set when the first finish round starts. This cannot be undone.
    pub(crate) finishing: Option<Finishing>,
    /// Spout tasks that have finished with nothing pending, and bolt tasks after their last call.
    pub(crate) ended: BTreeSet<TaskId>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Finishing {
    pub(crate) reason: Drain,
    /// The number of the first finish round. Every later round is a finish round too.
    pub(crate) first_round: u64,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct RecoveryRecord {
    /// The workers that have died since all were last running, each with the cause.
    pub(crate) recovering: BTreeMap<usize, String>,
    /// For each spout, how often its pending roots have been failed because of a death.
    pub(crate) deaths: BTreeMap<ComponentId, u64>,
    /// The components that emit untracked tuples.
    pub(crate) untracked: BTreeSet<ComponentId>,
    /// A description of the first loss.
    pub(crate) lost: Option<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct ClosingRecord {
    pub(crate) exit: Exit,
    pub(crate) error: Option<RunError>,
    /// The workers that have closed their tasks.
    pub(crate) closed: BTreeSet<usize>,
}
