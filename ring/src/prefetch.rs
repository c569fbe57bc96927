//! Asking early for cache lines that another core had last.

/// Has the line at `DISTANCE` bytes past `place` fetched for writing. A store that
/// misses would hold up all those behind it.
///
/// Any address is safe, but it should lie in the same allocation, lest it take a stranger's line.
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

/// Has the line at `DISTANCE` bytes past `place` fetched for reading. A lane's reader learns where
/// each record lies from the one before, so it cannot run ahead by itself.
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
