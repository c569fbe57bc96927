//! The spout's side of acking: the tuple trees that are pending, and how many there may be.
//!
//! The bolt's side, which folds acks and sends them, is `output::ack_sender`.

mod acker;
mod failure;
mod pending_roots;
mod slab;
mod window;

pub(crate) use acker::Acker;
pub use failure::Failure;
pub(crate) use pending_roots::{Outcome, PendingRoots};
pub(crate) use slab::RingSlab;
pub(crate) use window::Window;
