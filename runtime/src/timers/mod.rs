//! Timers for each key, in event time and in processing time.

mod clock;
mod keyed;
mod schedule;

pub use keyed::Timers;
pub(crate) use schedule::{Schedule, StateValue, Then};
