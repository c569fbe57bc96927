//! What a channel's records hold.
//!
//! A record starts with the sequence number of its first message, and padding up to the payload's
//! alignment. One byte message follows, or a batch of typed messages. In a broadcast, a record may
//! instead be a *reference* to such a payload in the arena. The tag in the lane's own header says
//! which sender wrote the record, and for which receiver.

mod format;
mod payload;
mod reference;
mod tag;

pub(crate) use format::{Format, first_word};
pub use payload::Payload;
pub(crate) use payload::schema;
pub(crate) use reference::Reference;
pub(crate) use tag::Tag;
