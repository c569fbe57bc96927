//! The control messages: between a supervisor and its workers, between supervisors, and from clients.

mod admin;
mod checkpoint;
mod cluster;
mod codec;
mod drain;
pub(crate) mod launch;
mod reporter;
mod stats;
mod worker;

pub use admin::Rebalance;
pub(crate) use admin::{CHECKPOINT_TIMEOUT, Command, Outcome, Request, Response};
pub(crate) use checkpoint::{
    CheckpointSetup, CheckpointsRecord, CompleteCheckpoint, FileSummary, Manifest, TaskFiles,
};
pub(crate) use cluster::{
    ClosingRecord, Finishing, HostCommand, Join, Message, Packet, ProcessExit, RecoveryRecord,
    ReplicatedState, RoundsRecord, RunRecord, Token, WorkerEvent, WorkerId, WorkersRecord,
};
pub(crate) use codec::{decode, encode, receive, send};
pub use drain::Drain;
pub(crate) use reporter::Reporter;
pub(crate) use stats::{Call, ExecutorStats, Stats, TaskStats};
pub(crate) use worker::{
    Action, Exit, Hello, Orders, Quiet, Report, Round, Setup, ToWorker, Wiring,
};
