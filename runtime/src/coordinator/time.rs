//! Arithmetic on the times that the driver passes in, and numbering by terms.

use std::time::{Duration, Instant};

/// Returns `now + delay`. A delay that would overflow is shortened to over a century.
pub(super) fn after(now: Instant, delay: Duration) -> Instant {
    now + delay.min(Duration::from_secs(1 << 32))
}

/// Returns the earliest of some deadlines.
pub(super) fn earliest(deadlines: impl IntoIterator<Item = Option<Instant>>) -> Option<Instant> {
    deadlines.into_iter().flatten().min()
}

/// The time since the spouts were first activated, which may have been under an earlier leader.
#[derive(Clone, Copy)]
pub(super) struct Uptime {
    known: Duration,
    known_at: Instant,
}

impl Uptime {
    pub(super) fn new(known: Duration, now: Instant) -> Self {
        Self { known, known_at: now }
    }

    pub(super) fn at(self, now: Instant) -> Duration {
        self.known.saturating_add(now - self.known_at)
    }
}

/// A source of rising numbers. Each leader of a run has a higher term than the one before, so it
/// repeats no number, even one that its predecessor used without telling the followers.
#[derive(Default)]
pub(super) struct Numbering(u64);

impl Numbering {
    pub(super) fn of_term(term: u32) -> Self {
        Self(u64::from(term) << 32)
    }

    pub(super) fn next(&mut self) -> u64 {
        self.0 += 1;
        self.0
    }
}
