//! A number that one thread writes and any thread reads.

use std::{
    sync::{
        LazyLock,
        atomic::{AtomicU64, Ordering},
    },
    time::Instant,
};

/// A metric with a single writer, which therefore needs no read-modify-write instruction.
#[derive(Debug, Default)]
pub(crate) struct Cell(AtomicU64);

impl Cell {
    #[inline]
    pub(crate) fn add(&self, amount: u64) {
        self.set(self.get().wrapping_add(amount));
    }

    #[inline]
    pub(crate) fn set(&self, value: u64) {
        // Relaxed: a metric publishes nothing but its own value.
        self.0.store(value, Ordering::Relaxed);
    }

    #[inline]
    pub(crate) fn get(&self) -> u64 {
        // Relaxed: see `set`.
        self.0.load(Ordering::Relaxed)
    }
}

/// Converts a time to nanoseconds since this process first called this function, to fit a cell.
#[inline]
pub(crate) fn nanos(time: Instant) -> u64 {
    static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
    time.saturating_duration_since(*ORIGIN).as_nanos() as u64
}
