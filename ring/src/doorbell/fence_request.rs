//! How a waiter makes sure that no ringer misses it, although ringers normally run no fence.
//!
//! A ringer stores its position and then loads the doorbell's word. A waiter sets its bits in the
//! word and then loads that position. Without a fence on both sides, each can miss the other.
//!
//! So before a sleep with no time limit, the waiter sets `FENCE` in the word, which asks ringers to
//! fence. A ringer that loaded the word just before may still have its position in a store buffer,
//! so the request has to be *confirmed* once. Within a process the heavy half of the asymmetric
//! fence does that. Between processes a grace period does, during which sleeps have a time limit.
//!
//! The request stands for as long as traffic is light, and further sleeps then need neither. Ringers
//! withdraw it when their fences cost more than it saves. That is always safe: whoever loads the
//! word after the withdrawal also sees the bits of each waiter that relied on the request.

use std::time::{Duration, Instant};

use super::word::{COUNTER, RequestId};
use crate::{
    asymmetric_fence::AsymmetricFence,
    sync::{AtomicU32, Mutex, Ordering, lock},
};

/// How long a request must have stood before it counts as confirmed without `membarrier`.
///
/// A core drains its store buffer within microseconds, and before it switches to another thread or
/// virtual machine. After this long, every position that was stored before the request is visible.
pub(super) const GRACE_PERIOD: Duration = Duration::from_micros(250);

/// How many fences ringers run between two wake-ups before they withdraw the request. Together they
/// cost about as much as one `membarrier`.
const MAX_FENCES: u32 = if cfg!(eyewall_loom) { 0 } else { 64 };

/// What this process knows about a doorbell's fence request.
pub(super) struct FenceRequest {
    /// The id of the last request that was confirmed.
    confirmed: AtomicU32,
    /// The request whose grace period has begun, and when it began.
    in_grace: Mutex<Option<(RequestId, Instant)>>,
    /// The word's counter when a ringer last fenced, and in the bits below it the number of fences
    /// since the counter changed.
    fences: AtomicU32,
}

impl FenceRequest {
    pub(super) fn new() -> Self {
        Self {
            confirmed: AtomicU32::new(RequestId::NONE.0),
            in_grace: Mutex::new(None),
            fences: AtomicU32::new(0),
        }
    }

    pub(super) fn is_confirmed(&self, request: RequestId) -> bool {
        // Acquire: pairs with `set_confirmed`, so we see each position that its caller could see.
        self.confirmed.load(Ordering::Acquire) == request.0
    }

    pub(super) fn set_confirmed(&self, request: RequestId) {
        // Release: pairs with `is_confirmed`.
        self.confirmed.store(request.0, Ordering::Release);
    }

    /// Forgets the earlier requests, when a new one is made. Ids wrap around, so the new one could
    /// otherwise be taken for one of them.
    pub(super) fn forget_earlier(&self) {
        // Relaxed: a waiter that reads this value relies on nothing.
        self.confirmed.store(RequestId::NONE.0, Ordering::Relaxed);
        *lock(&self.in_grace) = None;
    }

    /// Whether `request` has stood for the grace period. The first call starts that period.
    pub(super) fn has_outlasted_grace(&self, request: RequestId, _fence: &AsymmetricFence) -> bool {
        let mut in_grace = lock(&self.in_grace);
        match *in_grace {
            // Loom has no clock, so there the period is over at the second call.
            #[cfg(eyewall_loom)]
            Some((id, _)) if id == request => {
                _fence.let_time_pass();
                true
            }
            #[cfg(not(eyewall_loom))]
            Some((id, began)) if id == request => began.elapsed() >= GRACE_PERIOD,
            _ => {
                *in_grace = Some((request, Instant::now()));
                false
            }
        }
    }

    /// Counts a ringer's fence that woke nobody, and returns whether to withdraw the request. The
    /// count starts again when the counter in `word` changes, which a ringer in another process can
    /// see as well.
    pub(super) fn count_fence(&self, word: u32) -> bool {
        // Relaxed, both: a miscount only moves the moment of the withdrawal.
        let last = self.fences.load(Ordering::Relaxed);
        let so_far = if last & COUNTER == word & COUNTER { last & !COUNTER } else { 0 };
        let is_spent = so_far == MAX_FENCES;
        if !is_spent {
            self.fences.store(word & COUNTER | (so_far + 1), Ordering::Relaxed);
        }
        is_spent
    }

    /// Starts the count again, for a waiter whose sleeps end by their time limit and not by wake-ups.
    pub(super) fn renew(&self) {
        // Relaxed: see `count_fence`.
        self.fences.store(0, Ordering::Relaxed);
    }
}
