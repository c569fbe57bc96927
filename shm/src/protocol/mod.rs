//! The atomics that parties share: who owns each end, what its earlier owners left behind, and a
//! broadcast's latest message.
//!
//! The types that hold atomics overlay shared memory. All zeros is their initial state, and any
//! bit pattern is valid.

mod extent;
mod gap;
mod history;
mod latest;
mod owner;

pub(crate) use extent::Extent;
pub(crate) use gap::{Gap, Stamp};
pub(crate) use history::{ExitReason, SlotHistory};
pub(crate) use latest::{INLINE_LIMIT, LatestEntry, LatestMessage, Location};
pub(crate) use owner::{Owner, OwnerSlot, PartyId};

/// Puts a value on cache lines of its own. The size is part of the segment's format.
#[derive(Debug, Default)]
#[repr(C, align(128))]
struct Padded<T>(T);
