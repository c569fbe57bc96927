//! Reads topics in a run with checkpoints.
//!
//! A consumer group's rebalancing cannot be tied to a checkpoint, so each task works out its own
//! partitions and never joins the group. The task polls the consumer itself, so that the consumer's
//! position is exactly what has been emitted. A thread makes the requests that wait for a broker.

mod position;
mod requests;
mod source;
mod subscription;

pub(super) use source::CheckpointedSource;
