//! A position in a ring, alone on its cache lines.

use crossbeam_utils::CachePadded;

use crate::sync::{AtomicU64, Ordering};

/// A position that one party advances and others follow.
///
/// `CachePadded` varies by target; the explicit alignment holds it at 128 bytes on all that can
/// share a lane between processes.
#[derive(Debug, Default)]
#[repr(C, align(128))]
pub(crate) struct Sequence(CachePadded<AtomicU64>);

impl Sequence {
    pub(crate) fn new(position: u64) -> Self {
        Self(CachePadded::new(AtomicU64::new(position)))
    }

    /// Hands everything before `position` over to the followers.
    #[inline]
    pub(crate) fn set(&self, position: u64) {
        // Release: the owner is done with the slots before `position`. Pairs with `get`.
        self.0.store(position, Ordering::Release);
    }

    /// The position before which the owner has finished.
    #[inline]
    pub(crate) fn get(&self) -> u64 {
        // Acquire: pairs with `set`, so the owner's accesses to those slots precede ours.
        self.0.load(Ordering::Acquire)
    }

    /// The position, for a caller that does not rely on it to access a slot.
    #[inline]
    pub(crate) fn peek(&self) -> u64 {
        // Relaxed: no access to a slot depends on the result.
        self.0.load(Ordering::Relaxed)
    }

    /// Moves the sequence without handing any slot over.
    #[inline]
    pub(crate) fn set_unordered(&self, position: u64) {
        // Relaxed: nobody accesses a slot on the strength of this store.
        self.0.store(position, Ordering::Relaxed);
    }

    /// Moves a sequence that has several owners, and returns false if it no longer stands at `from`.
    #[inline]
    pub(crate) fn advance(&self, from: u64, to: u64) -> bool {
        // Acquire: pairs with `latest`. It publishes no slot: the owners do that separately.
        self.0.compare_exchange(from, to, Ordering::Acquire, Ordering::Relaxed).is_ok()
    }

    /// The very latest position. Whoever advances from it sees what we did before this call.
    pub(crate) fn latest(&self) -> u64 {
        // Release: pairs with `advance`.
        self.0.fetch_add(0, Ordering::Release)
    }
}

/// How far `position` is ahead of `origin`, or behind it. Sequences wrap at 2^64.
#[inline]
pub(crate) fn lead(position: u64, origin: u64) -> i64 {
    position.wrapping_sub(origin) as i64
}
