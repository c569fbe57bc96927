//! The part of coming, going and taking over that lives in atomics.
//!
//! Every type in it overlays shared memory: all zeros is its first state, and any bits are valid.

mod history;
mod owner;

#[cfg(not(eyewall_loom))]
use std::sync::atomic;

pub use history::{ExitReason, SlotHistory};
#[cfg(eyewall_loom)]
use loom::sync::atomic;
pub use owner::{Owner, OwnerSlot, PartyId};
