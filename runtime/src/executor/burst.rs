//! How many calls an executor makes before it looks at the time and at its other lanes.

use std::time::Duration;

/// About how long a step should take.
const TARGET_STEP: Duration = Duration::from_micros(200);
const MAX_BURST_ON_OWN_THREADS: u32 = 2048;
/// Each step on a shared thread ends by closing its packs, so longer ones pay there.
const MAX_BURST_ON_SHARED_THREAD: u32 = 8192;

/// Sizes bursts by how long they take, so that a fast task is not slowed by the bookkeeping between
/// them, and a slow one does not starve its other lanes.
pub(super) struct BurstSizer {
    size: u32,
    max_size: u32,
}

impl BurstSizer {
    pub(super) fn new(shares_thread: bool) -> Self {
        let max_size =
            if shares_thread { MAX_BURST_ON_SHARED_THREAD } else { MAX_BURST_ON_OWN_THREADS };
        Self { size: 1, max_size }
    }

    /// Returns the most calls for one lane, or for one spout task, in a step.
    pub(super) fn size(&self) -> u32 {
        self.size
    }

    /// Returns whether a step with a longest burst of `calls` is worth a look at the clock. A spout
    /// at light load emits one tuple and then has nothing, which says little about long bursts.
    pub(super) fn needs_timing(&self, calls: u32) -> bool {
        calls > 2 || calls >= self.size
    }

    /// Adapts to a step whose calls took `nanos`, and whose longest burst had `calls` of them.
    pub(super) fn adapt(&mut self, nanos: u64, calls: u32) {
        let took = Duration::from_nanos(nanos);
        if took > 4 * TARGET_STEP {
            let fitting = f64::from(calls) * TARGET_STEP.div_duration_f64(took);
            self.size = (fitting as u32).max(1);
        } else if calls >= self.size && took < TARGET_STEP {
            self.size = (2 * self.size).min(self.max_size);
        }
    }
}
