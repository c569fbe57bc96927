//! The schedule of an executor's ticks.

use std::time::{Duration, Instant};

/// A periodic timer whose missed ticks are dropped.
pub(super) struct Ticker {
    period: Option<Duration>,
    pub(super) next: Option<Instant>,
}

impl Ticker {
    pub(super) fn new(period: Option<Duration>) -> Self {
        Self { period, next: None }
    }

    pub(super) fn start(&mut self) {
        self.next = self.period.map(|period| Instant::now() + period);
    }

    pub(super) fn is_due(&self, now: Instant) -> bool {
        self.next.is_some_and(|next| next <= now)
    }

    /// Schedules the next tick, once the work of the last is done.
    pub(super) fn advance(&mut self) {
        let now = Instant::now();
        self.next = self
            .next
            .zip(self.period)
            .map(|(last, period)| if last + period > now { last + period } else { now + period });
    }
}
