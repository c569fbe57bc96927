//! How many calls an executor makes before it looks at the time and at its other lanes.

use std::time::Duration;

/// About how long a step should take.
const STEP_ON_OWN_THREAD: Duration = Duration::from_micros(200);
const MAX_BURST_ON_OWN_THREADS: u32 = 2048;
/// Each step on a shared thread ends by closing its packs, so longer ones pay there.
const STEP_ON_SHARED_THREAD: Duration = Duration::from_micros(400);
const MAX_BURST_ON_SHARED_THREAD: u32 = 8192;

/// Sizes bursts by how long they take, so that a fast task is not slowed by the bookkeeping between
/// them, and a slow one does not starve its other lanes.
pub(super) struct BurstSizer {
    size: u32,
    shares_thread: bool,
}

impl BurstSizer {
    pub(super) fn new(shares_thread: bool) -> Self {
        Self { size: 1, shares_thread }
    }

    /// Returns the most calls for one lane, or for one spout task, in a step.
    pub(super) fn size(&self) -> u32 {
        self.size
    }

    /// Returns the most calls for a spout task. On a shared thread, its first tuple after a pause goes
    /// through the bolts before the task is asked for another, which it may take long to look for.
    pub(super) fn size_for_spout(&self, was_idle: bool) -> u32 {
        if self.shares_thread && was_idle { 1 } else { self.size }
    }

    /// Returns whether the coming step, if it makes just one call, shows a light load on a shared
    /// thread. The next bolt should then have the thread before the executor looks for more input.
    pub(super) fn hands_over_after_one_call(&self) -> bool {
        self.shares_thread && self.size > 1
    }

    /// Returns whether a step with a longest burst of `calls` is worth a look at the clock. A spout
    /// at light load emits one tuple and then has nothing, which says little about long bursts.
    pub(super) fn needs_timing(&self, calls: u32) -> bool {
        calls > 2 || calls >= self.size
    }

    /// Adapts to a step whose calls took `nanos`, and whose longest burst had `calls` of them.
    pub(super) fn adapt(&mut self, nanos: u64, calls: u32) {
        let (target, max_size) = if self.shares_thread {
            (STEP_ON_SHARED_THREAD, MAX_BURST_ON_SHARED_THREAD)
        } else {
            (STEP_ON_OWN_THREAD, MAX_BURST_ON_OWN_THREADS)
        };
        let took = Duration::from_nanos(nanos);
        if took > 4 * target {
            let fitting = f64::from(calls) * target.div_duration_f64(took);
            self.size = (fitting as u32).max(1);
        } else if calls >= self.size && took < target {
            self.size = (2 * self.size).min(max_size);
        }
    }
}
