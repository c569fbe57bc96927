//! The reasons for which the coordinator drains a topology.

/// Why a topology is being drained.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum Drain {
    /// Every spout has finished.
    EndOfInput,
    /// The topology was told to stop. A task may prefer to save its state rather than emit it.
    Stop,
    /// Tasks are about to change process, for which every root must be resolved. Only for a flush.
    Rebalance,
    /// A spout cannot go on until kept tuples are acked: it is at its pending limit, or it has
    /// finished and half their time is up. Only for a flush. This is not the end of the
    /// input: a bolt whose tick will ack them in time should ignore it.
    Stalled,
    /// A checkpoint is about to be taken, so whatever the bolt holds and does not save must be
    /// emitted or written out now. Only for a flush. This is not the end of the input.
    Checkpoint,
}
