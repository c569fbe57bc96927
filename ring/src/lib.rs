#![doc = include_str!("../README.md")]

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

pub use doorbell::{Doorbell, Interest, Look, Ticket};
pub use gone::Gone;
pub use wait::Wait;
