#![doc = include_str!("../README.md")]
#![warn(clippy::missing_errors_doc, clippy::missing_panics_doc)]

// What is `#[doc(hidden)]` serves Eyewall's other crates, which ask for this exact version.

mod asymmetric_fence;
mod by_value;
pub mod channel;
pub mod disruptor;
mod doorbell;
mod gone;
pub mod lane;
mod prefetch;
mod sequence;
mod sync;
mod text;

#[cfg(eyewall_loom)]
pub use asymmetric_fence::with_membarrier;
#[doc(hidden)]
pub use doorbell::Ticket;
pub use doorbell::{Doorbell, Interest, Look, Wait};
pub use gone::Gone;
