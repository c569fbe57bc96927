//! The receiving end of a channel.

mod cursor;
mod decoder;
mod inbound;
mod inbox;
mod latest;
mod latest_reader;
mod message;
mod receiver;
mod round_robin;
mod skips;

pub(crate) use inbox::Inbox;
pub use latest::Latest;
pub use message::Message;
pub use receiver::Receiver;
