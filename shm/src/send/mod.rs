//! The sending end of a channel.

mod allocator;
mod broadcast;
mod copies;
mod holds;
mod latest;
mod sender;
mod slot;
mod subscriber;
mod unicast;

pub use sender::Sender;
pub use slot::Slot;
