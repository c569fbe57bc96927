//! Reading how full a lane is from a third thread.

use std::{
    fmt,
    ptr::NonNull,
    sync::{Arc, Weak},
};

use super::storage::{Control, Storage};
use crate::Look;

/// Shows how full a lane is to any thread. [`Reader::meter`](super::Reader::meter) makes one.
///
/// It keeps neither the lane's memory nor its ends alive.
#[derive(Clone)]
pub struct Meter {
    control: NonNull<Control>,
    capacity: usize,
    owner: Weak<dyn Send + Sync>,
}

// SAFETY: the control block is all atomics, and is reached only while its owner is held.
unsafe impl Send for Meter {}
// SAFETY: as above.
unsafe impl Sync for Meter {}

impl Meter {
    pub(super) fn new(storage: &Storage) -> Self {
        Self {
            control: storage.control,
            capacity: storage.capacity(),
            owner: Arc::downgrade(&storage.owner),
        }
    }

    /// The size of the lane, in bytes.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// The bytes that are written and not yet read, or 0 once the lane's memory is gone. It reads
    /// cache lines that both ends write all the time, so use it for sampling and not for polling.
    pub fn backlog(&self) -> usize {
        let Some(_owner) = self.owner.upgrade() else { return 0 };
        // SAFETY: the owner keeps the block alive.
        let control = unsafe { self.control.as_ref() };
        // Read the reader's position first, so that the writer's is never seen behind it.
        let consumed = control.reader.position(Look::Everything);
        let written = control.writer.position(Look::Everything);
        written.wrapping_sub(consumed).min(self.capacity as u64) as usize
    }
}

impl fmt::Debug for Meter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Meter").field("capacity", &self.capacity).finish_non_exhaustive()
    }
}
