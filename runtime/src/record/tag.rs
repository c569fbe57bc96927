//! The tag of a message on a data lane.

use crate::progress::Activity;

/// Says what a message is and whom it is for. From the top bit down it holds the kind (2 bits), the
/// bolt's input (6), and the indexes of the sending and the receiving task in their executors (12
/// each).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Tag(pub(crate) u32);

impl Tag {
    const KIND: u32 = 3 << 30;
    const TARGET: u32 = 0xfff;

    /// The message is a tuple that belongs to no tree.
    pub(crate) const UNTRACKED: u32 = 0;
    /// One edge precedes the tuple.
    pub(crate) const ONE_ROOT: u32 = 1 << 30;
    /// A `u64` count and that many edges precede the tuple.
    pub(crate) const MANY_ROOTS: u32 = 2 << 30;
    /// The message is a round's number, which takes exactly 8 bytes.
    pub(crate) const MARKER: u32 = 3 << 30;
    /// The message is a pack. It shares its kind with a marker, and is always longer than one.
    pub(crate) const PACK: u32 = Self::MARKER;

    /// The message is a watermark, which takes exactly 8 bytes like a marker.
    const PROGRESS: u32 = Self::MARKER | 1 << 23;
    const HEARTBEAT: u32 = 1 << 14;

    /// Returns the tag of a watermark. Its activity and heartbeat take the place of the sending task.
    pub(crate) fn progress(activity: Activity, is_heartbeat: bool) -> u32 {
        Self::PROGRESS | (activity as u32) << 12 | if is_heartbeat { Self::HEARTBEAT } else { 0 }
    }

    /// Returns whether a message of 8 bytes that has a marker's kind is a watermark.
    pub(super) fn is_progress(self) -> bool {
        self.0 & Self::PROGRESS == Self::PROGRESS
    }

    pub(super) fn activity(self) -> Option<Activity> {
        Activity::from_code(self.source() & 3)
    }

    pub(super) fn is_heartbeat(self) -> bool {
        self.0 & Self::HEARTBEAT != 0
    }

    /// Returns the bits that address one input of one task.
    pub(crate) fn to_task(input: usize, target: usize) -> u32 {
        (input << 24 | target) as u32
    }

    /// Returns the bits that name the sending task.
    #[inline]
    pub(crate) fn from_task(source: usize) -> u32 {
        (source << 12) as u32
    }

    /// Returns the tag without its receiving task.
    #[inline]
    pub(crate) fn sender(self) -> u32 {
        self.0 & !Self::TARGET
    }

    /// Returns this tag with the receiving task of `other`.
    pub(crate) fn redirected(self, other: Self) -> Self {
        Self(self.0 & !Self::TARGET | other.0 & Self::TARGET)
    }

    #[inline]
    pub(crate) fn kind(self) -> u32 {
        self.0 & Self::KIND
    }

    #[inline]
    pub(crate) fn input(self) -> usize {
        (self.0 >> 24 & 0x3f) as usize
    }

    #[inline]
    pub(crate) fn source(self) -> u32 {
        self.0 >> 12 & 0xfff
    }

    #[inline]
    pub(crate) fn target(self) -> usize {
        (self.0 & Self::TARGET) as usize
    }
}
