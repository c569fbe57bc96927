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
}
