//! Prefetching the cache lines that another core used last.

/// Prefetches the line at `DISTANCE` bytes past `place` for writing. A store that misses the cache
/// would hold up all later stores.
///
/// Any address is safe, but one outside the allocation could take a line from an unrelated thread.
#[inline]
pub(crate) fn for_writing<T, const DISTANCE: usize>(place: *const T) {
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    // SAFETY: a prefetch never faults and changes nothing that a program can see.
    unsafe {
        std::arch::asm!(
            "prefetchw [{place} + {distance}]",
            place = in(reg) place,
            distance = const DISTANCE,
            options(nostack, readonly, preserves_flags),
        );
    }
    let _ = place;
}

/// Prefetches the line at `DISTANCE` bytes past `place` for reading. A lane's reader learns where
/// each record starts from the record before it, so the processor cannot run ahead by itself.
#[inline]
pub(crate) fn for_reading<const DISTANCE: usize>(place: *const u8) {
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    // SAFETY: as above.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(place.wrapping_add(DISTANCE).cast());
    }
    let _ = place;
}
