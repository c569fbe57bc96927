//! A flag that merges many wake-ups into one.

use crate::sync::{AtomicBool, Ordering};

/// Any thread sets the latch after it has made work. One thread takes it before it looks for work.
#[derive(Debug, Default)]
pub(crate) struct Latch(AtomicBool);

impl Latch {
    /// Returns whether this is the first call since the last `take`, and so must wake the taker.
    #[inline]
    pub(crate) fn set(&self) -> bool {
        // Release: pairs with `take`, whose next look then finds the work. A swap rather than a
        // load first, since a later setter must publish its work too.
        !self.0.swap(true, Ordering::Release)
    }

    #[inline]
    pub(crate) fn take(&self) -> bool {
        // Acquire: pairs with `set`.
        self.0.swap(false, Ordering::Acquire)
    }
}
