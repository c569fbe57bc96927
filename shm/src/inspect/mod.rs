//! Seeing which channels there are, and what is going on inside one.

mod backlog;
mod directory;
mod status;
mod tail;

pub use backlog::Backlog;
pub use directory::{Entry, list, list_in};
pub use status::{ChannelStatus, EndStatus, MessageType, Party, inspect, inspect_path};
pub use tail::Tail;
