//! The interface between the decisions and the driver that carries them out.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    sync::Arc,
    time::{Duration, Instant},
};

use serde_bytes::ByteBuf;

use crate::{
    RunError,
    ids::TaskId,
    plan::Placement,
    protocol::{
        CheckpointSetup, HostCommand, Manifest, Outcome, Packet, Request, Response, WorkerEvent,
        WorkerId,
    },
    state::Saved,
};

/// The driver's id for a request that was made on this host.
pub(crate) type RequestId = u64;

/// The state of each task that has any.
pub(crate) type TaskStates = BTreeMap<TaskId, ByteBuf>;

/// What the store has for the tasks of one worker.
#[derive(Debug, Default)]
pub(crate) struct Loaded {
    /// What they saved at the last stop, unless there is a checkpoint.
    pub(crate) states: TaskStates,
    /// This is `None` unless the run is exactly once.
    pub(crate) checkpoints: Option<CheckpointSetup>,
    /// How long ago the checkpoint to restore was completed.
    pub(crate) age: Duration,
}

/// A supervisor's decisions. The driver takes all outputs after each event, and carries them out in
/// order.
pub(crate) trait StateMachine {
    /// Handles one event, and then does whatever is due at `now`.
    fn handle(&mut self, event: Event, now: Instant);

    fn poll_output(&mut self) -> Option<Output>;

    /// Returns when to send `Event::Timeout`, unless another event comes first.
    fn deadline(&self) -> Option<Instant>;
}

pub(crate) enum Event {
    /// The deadline has passed. This is also the first event.
    Timeout,
    /// An event of a worker on this host.
    Worker(WorkerId, WorkerEvent),
    /// Gets exactly one `Output::Reply`.
    Request(RequestId, Request),
    /// A message from another host's supervisor.
    Received { host: usize, packet: Packet },
    /// The connection to another host's supervisor has been made or has broken.
    Link { host: usize, connected: bool },
    /// The result of `StoreCommand::Load`.
    StateLoaded(WorkerId, Result<Loaded, RunError>),
    /// The result of `StoreCommand::Replace` or `StoreCommand::Clear`.
    StateStored(Result<(), RunError>),
    /// The result of `StoreCommand::Commit`.
    CheckpointCommitted(Result<(), RunError>),
    /// The result of `StoreCommand::Copy`.
    CheckpointCopied(Result<(), RunError>),
    /// The driver could not carry out an output, so the run cannot go on.
    Failed(RunError),
}

pub(crate) enum Output {
    /// A command for a worker on this host.
    Command(WorkerId, HostCommand),
    Send {
        host: usize,
        packet: Packet,
    },
    Reply(RequestId, Response),
    Store(StoreCommand),
    /// Tell the user of this loss now. The run will end with an error.
    ReportLoss(String),
    /// The last output. The driver kills the workers that are left.
    End(Box<Outcome>),
}

/// An operation on the saved state. None is issued unless `topology.state.dir` is set. They are
/// carried out in order.
pub(crate) enum StoreCommand {
    /// Read the state of these tasks, for a worker that is about to open them.
    Load { worker: WorkerId, placement: Arc<Placement>, tasks: Vec<TaskId> },
    /// Replace the whole set. The `unchanged` tasks keep the state that is stored for them.
    Replace { placement: Arc<Placement>, saved: Saved, unchanged: Vec<TaskId> },
    /// Remove the whole set, because the input has ended.
    Clear,
    /// Complete a checkpoint whose snapshots are all on disk.
    Commit(Manifest),
    /// Remove the snapshots of a checkpoint that has failed. There is no result.
    Discard { checkpoint: u64 },
    /// Copy the last complete checkpoint to this state directory.
    Copy { to: OsString },
}
