//! Holds tuples back from a child that takes them faster than it works them off.
//!
//! An asynchronous child answers heartbeats at once, so only its acks show its pace. It may keep
//! about as many inputs as it has settled within the message timeout. That does not slow a child
//! which needs less than half of that time for each, however many it works on at once.

use std::time::{Duration, Instant};

/// A child may keep this many inputs, whatever its pace.
const ALWAYS_ALLOWED: usize = 256;
/// A child that settles nothing for this long at its limit may be waiting for a full batch.
const PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct Throttle {
    period: Duration,
    period_began_at: Instant,
    settled_in_period: usize,
    settled_in_last_period: usize,
    /// Since when the child has been at its limit and has settled nothing.
    stalled_at: Option<Instant>,
}

impl Throttle {
    pub(super) fn new(message_timeout: Duration, now: Instant) -> Self {
        Self {
            period: message_timeout / 2,
            period_began_at: now,
            settled_in_period: 0,
            settled_in_last_period: 0,
            stalled_at: None,
        }
    }

    pub(super) fn note_settled(&mut self) {
        self.settled_in_period += 1;
        self.stalled_at = None;
    }

    /// Returns whether the input must pause. The child has read `kept` inputs and not settled them.
    pub(super) fn holds_back(&mut self, kept: usize, now: Instant) -> bool {
        if now - self.period_began_at >= self.period {
            self.period_began_at = now;
            self.settled_in_last_period = std::mem::take(&mut self.settled_in_period);
        }
        if kept < ALWAYS_ALLOWED + self.settled_in_period + self.settled_in_last_period {
            self.stalled_at = None;
            return false;
        }
        now - *self.stalled_at.get_or_insert(now) < PATIENCE
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;

    /// Offers a child 100 tuples every 100 ms for five minutes, and returns how many it keeps at the
    /// end. It settles up to `pace` in each step, of those that it has had for `latency` steps.
    fn kept_by(pace: usize, latency: u32) -> usize {
        let start = Instant::now();
        let mut throttle = Throttle::new(Duration::from_secs(30), start);
        let mut kept = VecDeque::new();
        for step in 0..3000 {
            for _ in 0..pace {
                if kept.pop_front_if(|given| *given + latency <= step).is_some() {
                    throttle.note_settled();
                }
            }
            for _ in 0..100 {
                if !throttle.holds_back(kept.len(), start + step * Duration::from_millis(100)) {
                    kept.push_back(step);
                }
            }
        }
        kept.len()
    }

    #[test]
    fn a_slow_child_keeps_what_it_can_work_off_within_the_timeout() {
        assert!((300..=ALWAYS_ALLOWED + 600).contains(&kept_by(2, 0)));
    }

    #[test]
    fn a_child_that_works_on_many_at_once_or_never_acks_is_not_slowed() {
        assert_eq!(kept_by(100, 100), 100 * 100);
        assert!(kept_by(0, 0) > 290_000);
    }
}
