//! The way of a tuple from an emit to a lane.
//!
//! `Streams` finds the stream's `Router`, which chooses the targets. The `Emitter` adds the edges
//! that tie the tuple to its trees. `Packer` gathers small tuples on shared threads, and `OutLanes`
//! writes each message to its lane, or waits for room.

mod ack_sender;
mod emitter;
mod error;
mod lanes;
mod overflow;
mod packer;
mod router;
mod streams;
mod subscription;
mod target;
mod timestamps;

pub(crate) use emitter::{Emitter, EmitterConfig, InputState};
pub(crate) use error::EmitError;
pub(crate) use lanes::{ACK_RANK, OutLane, OutLanes};
pub(crate) use packer::{PackedLane, Packer};
pub(crate) use router::{MakeRouter, Router};
pub(crate) use streams::Streams;
pub(crate) use subscription::{Subscriber, SubscriberExecutor};
pub(crate) use timestamps::{LatenessJudge, TimestampFn};
