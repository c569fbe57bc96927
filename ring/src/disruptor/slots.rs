//! The memory of a ring's events.

use std::{cell::UnsafeCell, ptr::NonNull, sync::Arc};

use crate::prefetch;

/// How many bytes ahead a producer prefetches. The allocation is longer by as many.
const PREFETCH_DISTANCE: usize = 2048;

/// The slots of one ring. Clones refer to the same slots, and the last clone drops the events.
pub(crate) struct Slots<T> {
    first: NonNull<T>,
    mask: usize,
    memory: Arc<Vec<UnsafeCell<T>>>,
    /// Loom's cells cannot back a slice, so each slot has a cell beside it that records its accesses.
    #[cfg(eyewall_loom)]
    shadows: Arc<[loom::cell::UnsafeCell<()>]>,
}

// SAFETY: events pass from thread to thread, and are reached only through the `unsafe` methods
// below. Stages that share them are made only where `T: Sync`.
unsafe impl<T: Send> Send for Slots<T> {}
// SAFETY: as above.
unsafe impl<T: Send> Sync for Slots<T> {}

impl<T> Slots<T> {
    /// Allocates `capacity` slots, a power of two. Returns `None` if there is no memory.
    pub(super) fn new(capacity: usize, mut make: impl FnMut() -> T) -> Option<Self> {
        let mut memory = Vec::new();
        memory
            .try_reserve_exact(capacity + PREFETCH_DISTANCE.div_ceil(size_of::<T>().max(1)))
            .ok()?;
        memory.resize_with(capacity, || UnsafeCell::new(make()));
        Some(Self {
            first: NonNull::new(memory.as_mut_ptr())?.cast(),
            mask: capacity - 1,
            memory: Arc::new(memory),
            #[cfg(eyewall_loom)]
            shadows: (0..capacity).map(|_| loom::cell::UnsafeCell::new(())).collect(),
        })
    }

    pub(super) fn prefetcher(&self) -> SlotPrefetcher {
        SlotPrefetcher {
            first: self.first.addr().get(),
            slot_size: size_of::<T>(),
            mask: self.mask,
        }
    }

    /// Returns the number of slots from `position` to the end of its lap.
    #[inline]
    pub(crate) fn rest_of_lap(&self, position: u64) -> usize {
        self.mask + 1 - (position as usize & self.mask)
    }

    /// Prefetches, for writing, a slot that comes a little after `position`.
    #[inline]
    pub(super) fn prefetch_after(&self, position: u64) {
        prefetch::for_writing::<T, PREFETCH_DISTANCE>(
            self.first.as_ptr().wrapping_add(position as usize & self.mask),
        );
    }

    /// # Safety
    ///
    /// The `len` slots from `start` must lie within one lap, and nobody may write them while the
    /// slice lives.
    #[inline]
    pub(crate) unsafe fn get(&self, start: u64, len: usize) -> &[T] {
        let index = start as usize & self.mask;
        #[cfg(eyewall_loom)]
        self.shadows[index..][..len].iter().for_each(|shadow| shadow.with(|_| ()));
        // SAFETY: the caller guarantees it.
        unsafe { std::slice::from_raw_parts(self.first.add(index).as_ptr(), len) }
    }

    /// # Safety
    ///
    /// The `len` slots from `start` must lie within one lap, and nobody else may touch them while
    /// the slice lives.
    #[inline]
    #[expect(clippy::mut_from_ref, reason = "the sequences make it exclusive")]
    pub(crate) unsafe fn get_mut(&self, start: u64, len: usize) -> &mut [T] {
        let index = start as usize & self.mask;
        #[cfg(eyewall_loom)]
        self.shadows[index..][..len].iter().for_each(|shadow| shadow.with_mut(|_| ()));
        // SAFETY: the caller guarantees it.
        unsafe { std::slice::from_raw_parts_mut(self.first.add(index).as_ptr(), len) }
    }

    /// Like `get_mut`, for up to a lap of slots that may go round the end of the ring.
    ///
    /// # Safety
    ///
    /// Nobody else may touch them while the slices live.
    #[inline]
    #[expect(clippy::mut_from_ref, reason = "the sequences make it exclusive")]
    pub(crate) unsafe fn get_wrapping(&self, start: u64, len: usize) -> (&mut [T], &mut [T]) {
        let first = len.min(self.rest_of_lap(start));
        // SAFETY: the caller guarantees it. Each part lies within a lap, and they do not overlap.
        unsafe { (self.get_mut(start, first), self.get_mut(0, len - first)) }
    }
}

impl<T> Clone for Slots<T> {
    fn clone(&self) -> Self {
        Self {
            first: self.first,
            mask: self.mask,
            memory: self.memory.clone(),
            #[cfg(eyewall_loom)]
            shadows: self.shadows.clone(),
        }
    }
}

/// The addresses of a ring's slots, for a slow path that does not know the type of the events.
#[derive(Debug)]
pub(super) struct SlotPrefetcher {
    first: usize,
    slot_size: usize,
    mask: usize,
}

impl SlotPrefetcher {
    #[inline]
    pub(super) fn for_reading(&self, position: u64) {
        let address = self.first + (position as usize & self.mask) * self.slot_size;
        prefetch::for_reading::<0>(std::ptr::without_provenance(address));
    }
}
