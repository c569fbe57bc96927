//! The format of the messages between a publisher and its subscribers.
//!
//! A publication is its body and then its topic, so that the body stays aligned. Its tag is the length
//! of the topic. A subscriber's messages are prefixes.

/// The longest topic or prefix, in bytes.
pub const MAX_TOPIC: usize = 255;
/// The most prefixes that a subscriber can have.
pub const MAX_PREFIXES: usize = 1024;

/// The tag of a publisher's message that holds a count of missed publications, in 8 bytes.
pub(super) const MISSED: u32 = u32::MAX;

/// The tags of a subscriber's messages. The first has no prefix, and chooses [`WhenFull::Skip`].
pub(super) const SKIP_WHEN_FULL: u32 = 0;
pub(super) const SUBSCRIBE: u32 = 1;
pub(super) const UNSUBSCRIBE: u32 = 2;

/// What the publisher does when a subscriber's lane is full, because it is slow, away or dead.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum WhenFull {
    /// It waits for room, or for the end of the subscriber's session. The subscriber misses nothing.
    Wait,
    /// It leaves that subscriber out, and later [tells it](super::Delivery::Missed) how often.
    Skip,
}
