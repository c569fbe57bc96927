//! What all the ends of a channel have in common.
//!
//! A channel joins a single end, its *hub*, to any number of others, its *spokes*. Slot 0 is the
//! hub's. Slot `n + 1` is a spoke's, and goes with lane `n`. Each slot has the doorbell and the
//! history with the same index.

mod claimed;
mod error;
mod identity;
mod source;

pub(crate) use claimed::{End, deadline_after};
pub use error::RecvError;
pub(crate) use error::{damage_in_reading, damage_in_writing, describe_exit};
pub use identity::{Role, SenderId};
pub(crate) use source::Selectable;
pub use source::Source;
