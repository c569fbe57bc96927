//! How long the last waits on a doorbell took, as a forecast for the next one.

// These atomics only tune the waiting, so loom need not explore them.
use std::{
    sync::atomic::{AtomicU8, Ordering},
    time::Duration,
};

/// Spinning cannot bridge a wait as long as this. It is about twice the cost of waking a thread.
/// Loom has no clock, so there every wait is long.
const LONG: Duration = if cfg!(eyewall_loom) { Duration::ZERO } else { Duration::from_micros(50) };

/// How many short waits in a row end the forecast of long ones. One is not enough, because messages
/// often come in pairs.
const SHORT_WAITS: u8 = 2;

/// One in so many waits spins although it is expected to be long.
const TRIAL_INTERVAL: u8 = 32;

/// Every access is relaxed, and waiters that race may lose an update.
#[derive(Default)]
pub(super) struct History {
    /// How many short waits it still takes to end the forecast of long ones.
    short_waits_needed: AtomicU8,
    waits_since_trial: AtomicU8,
}

impl History {
    #[inline]
    pub(super) fn expects_long_wait(&self) -> bool {
        self.short_waits_needed.load(Ordering::Relaxed) != 0
    }

    /// Stores nothing while all waits are short, so that spinning waiters share the cache line.
    #[inline]
    pub(super) fn record(&self, waited: Duration) {
        let before = self.short_waits_needed.load(Ordering::Relaxed);
        let after = if waited >= LONG { SHORT_WAITS } else { before.saturating_sub(1) };
        if after != before {
            self.short_waits_needed.store(after, Ordering::Relaxed);
        }
    }

    /// Whether this wait should spin all the same. Two threads that answer each other would
    /// otherwise keep each other's waits long by sleeping.
    pub(super) fn is_trial_due(&self) -> bool {
        let waits = (self.waits_since_trial.load(Ordering::Relaxed) + 1) % TRIAL_INTERVAL;
        self.waits_since_trial.store(waits, Ordering::Relaxed);
        waits == 0
    }
}
