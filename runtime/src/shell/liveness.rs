//! Tells a child that hangs from one that is busy.

use std::time::{Duration, Instant};

/// A silent child that keeps using the processor has this many times the time-out.
const TIMEOUTS_WHILE_COMPUTING: u32 = 10;
/// A child is computing if it uses the processor for at least one part in this many of the time.
const COMPUTING_SHARE: u32 = 50;

pub(super) struct Liveness {
    timeout: Duration,
    silent_since: Instant,
    sample: Option<Sample>,
}

/// What a child has done since its start.
#[derive(Clone, Copy)]
pub(super) struct Effort {
    pub(super) processor_time: Duration,
    pub(super) bytes_read: u64,
}

/// The child's effort at one moment of its silence.
struct Sample {
    taken_at: Instant,
    effort: Effort,
}

impl Liveness {
    pub(super) fn new(timeout: Duration, now: Instant) -> Self {
        Self { timeout, silent_since: now, sample: None }
    }

    /// Call this when the child has been heard from, and when it begins to owe an answer.
    pub(super) fn reset(&mut self, now: Instant) {
        *self = Self::new(self.timeout, now);
    }

    pub(super) fn silence(&self, now: Instant) -> Duration {
        now.saturating_duration_since(self.silent_since)
    }

    /// Returns whether a child that owes an answer hangs. It takes two calls to say so, so a child is
    /// not blamed for a time in which nobody listened.
    pub(super) fn hangs(&mut self, now: Instant, measure: impl FnOnce() -> Effort) -> bool {
        let since = self.sample.as_ref().map_or(self.silent_since, |sample| sample.taken_at);
        let period = now.saturating_duration_since(since);
        if period < self.timeout / 2 {
            return false;
        }
        let effort = measure();
        let Some(earlier) = self.sample.replace(Sample { taken_at: now, effort }) else {
            return false;
        };
        // A child that neither acks nor emits is silent until it is through a whole batch.
        if effort.bytes_read > earlier.effort.bytes_read {
            self.reset(now);
            return false;
        }
        let used = effort.processor_time.saturating_sub(earlier.effort.processor_time);
        let is_computing = used >= period / COMPUTING_SHARE;
        !is_computing || self.silence(now) >= self.timeout * TIMEOUTS_WHILE_COMPUTING
    }
}

#[test]
fn a_silent_child_has_one_timeout_or_ten_while_it_computes_or_any_time_while_it_reads() {
    let start = Instant::now();
    let hangs_after = |used_each_second: Duration, read_each_second: u64| {
        let mut liveness = Liveness::new(Duration::from_secs(30), start);
        (1..1000).find(|&second| {
            let now = start + Duration::from_secs(second.into());
            liveness.hangs(now, || Effort {
                processor_time: used_each_second * second,
                bytes_read: read_each_second * u64::from(second),
            })
        })
    };
    assert_eq!(hangs_after(Duration::from_millis(1), 0), Some(30));
    assert_eq!(hangs_after(Duration::from_millis(100), 0), Some(300));
    assert_eq!(hangs_after(Duration::ZERO, 100), None);
}
