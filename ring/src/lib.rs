#![doc = include_str!("../README.md")]
#![warn(clippy::missing_errors_doc, clippy::missing_panics_doc)]

// What is `#[doc(hidden)]` serves Eyewall's other crates, which ask for this exact version.

mod barrier;
mod by_value;
pub mod channel;
pub mod disruptor;
mod doorbell;
mod futex;
mod gone;
pub mod lane;
mod prefetch;
mod sequence;
mod sync;
mod tasks;
mod wait;

#[cfg(eyewall_loom)]
pub use barrier::with_membarrier;
#[doc(hidden)]
pub use doorbell::Ticket;
pub use doorbell::{Doorbell, Interest, Look};
pub use gone::Gone;
pub use wait::Wait;
