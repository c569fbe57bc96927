//! How much an executor does between two looks at the time and at its other lanes.

use std::time::{Duration, Instant};

use eyewall_ring::{Look, Wait};

/// About how long a round of an executor's loop should take.
const ROUND: Duration = Duration::from_micros(200);
const MAX_BURST: u32 = 2048;

/// Sizes bursts by how long they take, so that a fast task is not slowed by the bookkeeping between
/// them and a slow one does not starve its other lanes.
pub(super) struct Pace {
    /// The most calls for one lane, or one spout task, in this round.
    pub(super) burst: u32,
    /// When this round began.
    pub(super) now: Instant,
    looked_closely: Instant,
}

impl Pace {
    pub(super) fn new() -> Self {
        let now = Instant::now();
        Self { burst: 1, now, looked_closely: now }
    }

    /// Ends a round, in which a burst may have been used up, and begins the next.
    pub(super) fn next_round(&mut self, used_up: bool) {
        let began = std::mem::replace(&mut self.now, Instant::now());
        let took = self.now - began;
        if took > 4 * ROUND {
            self.burst = ((f64::from(self.burst) * ROUND.div_duration_f64(took)) as u32).max(1);
        } else if used_up && took < ROUND {
            self.burst = (2 * self.burst).min(MAX_BURST);
        }
    }

    /// Begins a round after a wait, which says nothing about the work.
    pub(super) fn resume(&mut self) {
        self.now = Instant::now();
    }

    /// An executor that never goes idle still has to find its senders' unfinished batches.
    pub(super) fn look(&mut self) -> Look {
        if self.now - self.looked_closely < Wait::NAP {
            return Look::Batches;
        }
        self.looked_closely = self.now;
        Look::Everything
    }
}

/// A periodic timer whose missed beats are dropped.
pub(super) struct Ticker {
    period: Duration,
    pub(super) next: Option<Instant>,
}

impl Ticker {
    pub(super) fn new(period: Option<Duration>, now: Instant) -> Self {
        Self { period: period.unwrap_or_default(), next: period.map(|period| now + period) }
    }

    pub(super) fn is_due(&self, now: Instant) -> bool {
        self.next.is_some_and(|next| next <= now)
    }

    /// Moves on to the next beat that is still to come, once the tick's work is done.
    pub(super) fn advance(&mut self) {
        let now = Instant::now();
        let following = |next| Some(next + self.period).filter(|&next| next > now);
        self.next = self.next.map(|next| following(next).unwrap_or(now + self.period));
    }
}
