//! What a worker's other threads tell its main thread.

use eyewall_shm::Mesh;

use crate::{RunError, executor::ParkedTasks, ids::ExecutorId, protocol::ToWorker};

/// The mesh that followed a message, if any.
pub(super) type ReceivedMesh = Option<Result<Mesh, RunError>>;

pub(super) enum Event {
    Message(ToWorker, ReceivedMesh),
    /// The supervisor has died, or has closed its socket to this worker.
    Hangup,
    /// A connection to another worker has been made, or has ended.
    ConnectionChanged,
    ExecutorExited(ExecutorId, ParkedTasks),
}
