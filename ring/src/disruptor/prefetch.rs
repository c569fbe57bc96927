//! Asking early for cache lines that a producer is about to write.

/// Has the line at `DISTANCE` bytes past `place` fetched for writing. A stage had it last, and a
/// store that misses would hold up all those behind it.
///
/// Any address is safe, but it should lie in the same allocation, lest it take a stranger's line.
#[inline]
pub(super) fn for_writing<T, const DISTANCE: usize>(place: *const T) {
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
