// The examples cannot run on loom, and `cargo test --doc` ignores that package's `doctest = false`.
#![cfg(not(all(doctest, eyewall_loom)))]
#![doc = include_str!("../README.md")]
#![warn(clippy::missing_errors_doc, clippy::missing_panics_doc)]

#[doc(hidden)]
pub mod __private;
mod asymmetric_fence;
mod by_value;
pub mod channel;
mod cooperate;
pub mod disruptor;
mod doorbell;
mod gone;
pub mod lane;
mod prefetch;
mod ready_set;
mod sequence;
mod sync;
mod text;

#[cfg(eyewall_loom)]
pub use asymmetric_fence::with_membarrier;
// Release 0.1.0 exported this item of `__private` here.
#[doc(hidden)]
pub use doorbell::Ticket;
pub use doorbell::{Doorbell, Interest, Look, Wait};
pub use gone::Gone;
pub use ready_set::ReadySet;
