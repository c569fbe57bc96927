//! Writes events to the log, which strangers must not be able to fill.

use std::time::{Duration, Instant};

use crate::{Disconnect, Event, ids::Name};

const PERIOD: Duration = Duration::from_secs(60);
/// How many refusals in a period are warnings. The others are logged at the debug level.
const WARNINGS: u64 = 20;

pub(super) struct Log {
    endpoint: Name,
    period_start: Instant,
    refusals: u64,
}

impl Log {
    pub(super) fn new(endpoint: Name, now: Instant) -> Self {
        Self { endpoint, period_start: now, refusals: 0 }
    }

    pub(super) fn write(&mut self, event: &Event) {
        let refusals = match event {
            Event::Refused { .. } => self.count_refusal(Instant::now()),
            _ => 0,
        };
        let endpoint = &*self.endpoint;
        match event {
            Event::Connected { .. }
            | Event::Unread { .. }
            | Event::Disconnected { reason: Disconnect::Closed, .. } => {
                tracing::info!(endpoint, "{event}");
            }
            _ if refusals < WARNINGS => tracing::warn!(endpoint, "{event}"),
            _ if refusals == WARNINGS => {
                tracing::warn!(endpoint, "{event}; this minute's other refusals are debug lines");
            }
            _ => tracing::debug!(endpoint, "{event}"),
        }
    }

    /// Counts a refusal, and returns its number within its period, from 1.
    fn count_refusal(&mut self, now: Instant) -> u64 {
        if now.duration_since(self.period_start) >= PERIOD {
            self.period_start = now;
            self.refusals = 0;
        }
        self.refusals += 1;
        self.refusals
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refusals_are_counted_afresh_in_each_period() {
        let start = Instant::now();
        let mut log = Log::new("a".into(), start);
        let times = [0, 59, 60, 119, 500].map(|seconds| start + Duration::from_secs(seconds));
        assert_eq!(times.map(|now| log.count_refusal(now)), [1, 2, 1, 2, 1]);
    }
}
