//! Moves messages between threads without copying them.
//!
//! A [`lane`] carries byte messages from one thread to another, written and read in place. Threads
//! that have nothing to do sleep on a [`Doorbell`], after a [`Wait`] policy.

mod barrier;
mod doorbell;
mod futex;
mod gone;
pub mod lane;
mod sequence;
mod sync;
mod tasks;
mod wait;

pub use doorbell::{Doorbell, Interest, Look, Ticket};
pub use gone::Gone;
pub use wait::Wait;
