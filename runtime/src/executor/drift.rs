//! Slows the sources that are ahead in event time, so that their windows do not pile up.
//!
//! A lane that is not read fills, and backpressure does the rest. It is held only while the watermark
//! keeps rising, because the source that is behind may itself be waiting for the one that is held.

use std::time::{Duration, Instant};

use crate::{Timestamp, input::InLanes};

/// How long lanes are held for a watermark that has stopped rising.
const LONGEST_STALL: Duration = Duration::from_millis(100);

pub(super) struct DriftLimit {
    max_drift: Timestamp,
    watermark: Timestamp,
    hold_until: Instant,
}

impl DriftLimit {
    pub(super) fn new(max_drift: Duration) -> Self {
        Self {
            max_drift: max_drift.as_millis() as Timestamp,
            watermark: Timestamp::MIN,
            hold_until: Instant::now(),
        }
    }

    /// Holds the lanes that are too far ahead of `watermark`, unless a round needs their markers.
    /// Returns when they must be let go.
    pub(super) fn apply(
        &mut self,
        lanes: &mut InLanes,
        watermark: Timestamp,
        awaits_markers: bool,
        now: Instant,
    ) -> Option<Instant> {
        if watermark > self.watermark {
            self.watermark = watermark;
            self.hold_until = now + LONGEST_STALL;
        }
        let may_hold = !awaits_markers && now < self.hold_until;
        let limit = self.watermark.saturating_add(self.max_drift);
        let holds_any = lanes.hold_back(|lane| may_hold && lane.progress.watermark > limit);
        holds_any.then_some(self.hold_until)
    }
}
