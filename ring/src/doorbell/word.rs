//! The bits of a doorbell's word. They are part of the layout of a shared segment.
//!
//! | Bits | Meaning |
//! | --- | --- |
//! | 0, 1 | A waiter wants to hear of finished batches: of data, of space |
//! | 2, 3 | A waiter wants to hear of each message: of data, of space |
//! | 4 | A thread sleeps on the word |
//! | 5 | A task has registered a waker |
//! | 6 | Ringers are asked to run a full fence after each message |
//! | 7 to 31 | A counter, which changes with each wake-up and each new fence request |

const INTERESTS: u32 = 0b1111;
pub(super) const THREAD: u32 = 1 << 4;
pub(super) const TASK: u32 = 1 << 5;
/// The bits that waiters set and a wake-up clears.
pub(super) const WAITERS: u32 = INTERESTS | THREAD | TASK;
pub(super) const FENCE: u32 = 1 << 6;
pub(super) const COUNTER: u32 = !(WAITERS | FENCE);

/// What a wake-up adds to the counter.
const WAKE_UP: u32 = 1 << 7;
/// What a new fence request adds to the counter. The bits from here up identify the request. One
/// wake-up in 1,024 carries into them, which only makes a waiter confirm the request again.
const REQUEST: u32 = 1 << 17;

/// The word after a wake-up, or `None` if nobody waits.
pub(super) fn after_wake_up(word: u32) -> Option<u32> {
    (word & WAITERS != 0).then(|| (word & !WAITERS).wrapping_add(WAKE_UP))
}

/// The word with a fence request: the one that stands already, or else a new one.
pub(super) fn with_fence_request(word: u32) -> u32 {
    if word & FENCE != 0 { word } else { (word | FENCE).wrapping_add(REQUEST) }
}

/// Identifies one fence request, from when it is made until it is withdrawn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RequestId(pub(super) u32);

impl RequestId {
    /// Differs from the id of every request.
    pub(super) const NONE: Self = Self(u32::MAX);

    pub(super) fn of(word: u32) -> Self {
        Self(word / REQUEST)
    }
}
