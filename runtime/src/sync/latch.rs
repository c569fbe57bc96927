//! A flag that makes one wake-up of many.

use crate::sync::{AtomicBool, Ordering};

/// Any thread sets it after making work. One thread takes it before looking for that work.
#[derive(Debug, Default)]
pub(crate) struct Latch(AtomicBool);

impl Latch {
    /// Says whether this is the first since the last `take`, and so the one to wake the taker.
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
