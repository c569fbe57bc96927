//! Lets a caller's loop keep a handle in registers.

use std::{
    mem::ManuallyDrop,
    ops::{Deref, DerefMut},
};

/// A value that is moved to another function to be dropped.
///
/// The compiler keeps a variable in memory if its address is ever passed on, even if only to a
/// destructor during unwinding. It then has to reload the variable after each atomic operation. With
/// this wrapper, and cold paths that take their arguments by value, sending one value at a time is
/// about 1.5 times as fast.
#[derive(Clone, Debug)]
pub(crate) struct ByValue<T>(ManuallyDrop<T>);

impl<T> ByValue<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(ManuallyDrop::new(value))
    }

    #[inline]
    pub(crate) fn into_inner(self) -> T {
        // SAFETY: `self` is never dropped or used again.
        unsafe { ManuallyDrop::take(&mut ManuallyDrop::new(self).0) }
    }
}

impl<T> Deref for ByValue<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for ByValue<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

impl<T> Drop for ByValue<T> {
    #[inline(always)]
    fn drop(&mut self) {
        #[inline(never)]
        fn drop_elsewhere<T>(_: T) {}

        // SAFETY: `self` is never used again.
        drop_elsewhere(unsafe { ManuallyDrop::take(&mut self.0) });
    }
}
