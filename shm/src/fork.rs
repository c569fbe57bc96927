//! Keeps a forked child's destructors away from what belongs to its parent.

use std::{
    mem::ManuallyDrop,
    ops::{Deref, DerefMut},
    process,
};

/// A value that only the process that made it drops. Any other leaks it.
#[derive(Debug)]
pub(crate) struct DropInOwner<T> {
    value: ManuallyDrop<T>,
    process: u32,
}

impl<T> DropInOwner<T> {
    pub(crate) fn new(value: T) -> Self {
        Self { value: ManuallyDrop::new(value), process: process::id() }
    }

    /// Whether this is a forked child of the process that made the value.
    pub(crate) fn is_inherited(&self) -> bool {
        self.process != process::id()
    }
}

impl<T> Deref for DropInOwner<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for DropInOwner<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

impl<T> Drop for DropInOwner<T> {
    fn drop(&mut self) {
        if !self.is_inherited() {
            // SAFETY: this is the value's last use.
            unsafe { ManuallyDrop::drop(&mut self.value) }
        }
    }
}
