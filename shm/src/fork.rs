//! Keeps a forked child away from the state that belongs to its parent.

use std::{
    mem::ManuallyDrop,
    ops::{Deref, DerefMut},
    process,
    sync::{Mutex, MutexGuard, OnceLock, PoisonError},
};

/// A value that is dropped only in the process that created it. A forked child leaks its copy.
#[derive(Debug)]
pub(crate) struct DropInOwner<T> {
    value: ManuallyDrop<T>,
    process: u32,
}

impl<T> DropInOwner<T> {
    pub(crate) fn new(value: T) -> Self {
        Self { value: ManuallyDrop::new(value), process: process::id() }
    }

    /// Returns true in a forked child of the process that created the value.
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

/// A static behind a lock, which starts again from its default value in a forked child.
///
/// A child inherits its parent's value but not its threads, and one of those may have held the
/// lock at the fork. So the child never touches that value, and appends its own to a list.
pub(crate) struct PerProcess<T>(OnceLock<Box<Instance<T>>>);

struct Instance<T> {
    process: u32,
    value: Mutex<T>,
    after_fork: PerProcess<T>,
}

impl<T: Default> PerProcess<T> {
    pub(crate) const fn new() -> Self {
        Self(OnceLock::new())
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        let process = process::id();
        let instance = self.0.get_or_init(|| {
            Box::new(Instance { process, value: Mutex::default(), after_fork: Self::new() })
        });
        if instance.process == process {
            instance.value.lock().unwrap_or_else(PoisonError::into_inner)
        } else {
            instance.after_fork.lock()
        }
    }
}
