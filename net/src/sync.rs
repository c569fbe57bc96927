//! Synchronisation primitives. The models put loom's atomic in place of the one that is shared with
//! the kernel.

pub(crate) use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Ignores poison, since no panic can leave the data behind this crate's locks half changed.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
