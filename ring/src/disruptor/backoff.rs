//! Backing off, so that polling a busy cursor does not slow its owner down.

use super::deadline::Deadline;
use crate::{
    Wait,
    sync::{spin_loop, yield_now},
};

/// A smaller ring would fill up or run empty during a pause, so it never pauses.
const MIN_CAPACITY: usize = 1024;
/// A poll that finds this many slots is worth its cost, and needs no pause.
const LARGE_BATCH: usize = 2048;
/// A poll that finds this many slots shows a fast stream.
const STREAM_BATCH: usize = 32;
/// The range of the number of small batches between two trial pauses.
const MIN_TRIAL_INTERVAL: u32 = 4;
const MAX_TRIAL_INTERVAL: u32 = 4096;
/// How many times to yield after a fast stream has stopped.
const YIELDS: u8 = 8;
/// The length of a pause: about two microseconds.
const PAUSE_SPINS: u32 = 80;

/// Decides from the last few polls of a cursor whether to pause before the next.
///
/// Each poll takes the cursor's cache line from its owner, which stalls until the line is back. A
/// thread that follows a stream and polls as soon as it has caught up finds a small batch each
/// time, and slows both threads down. So it tries a short pause, and keeps pausing for as long as
/// that makes the batches much larger. With requests and replies, or with a slow stream, a pause
/// does not, and the trials become rare.
#[derive(Clone, Copy, Debug)]
pub(super) struct Backoff {
    wait: Wait,
    /// The size of a batch that needs no pause. Zero turns pausing off.
    large_batch: usize,
    /// While pausing, the smallest batch that shows that the pause helps.
    pausing_for: Option<usize>,
    /// The number of small batches that remain before the next trial.
    until_trial: u32,
    /// What `until_trial` is reset to after a trial that fails.
    trial_interval: u32,
    /// How many more times to yield before waiting in the usual way.
    yields_left: u8,
}

impl Backoff {
    pub(super) fn new(capacity: usize, wait: Wait) -> Self {
        let may_pause = capacity >= MIN_CAPACITY && wait != Wait::Sleep;
        Self {
            wait,
            large_batch: if may_pause { LARGE_BATCH.min(capacity / 4) } else { 0 },
            pausing_for: None,
            until_trial: MIN_TRIAL_INTERVAL,
            trial_interval: MIN_TRIAL_INTERVAL,
            yields_left: 0,
        }
    }

    /// Records a poll that found this many slots.
    #[inline]
    pub(super) fn record_batch(&mut self, slots: usize) {
        if slots >= STREAM_BATCH && self.wait == Wait::Adaptive {
            self.yields_left = YIELDS;
        }
        if slots >= self.large_batch {
            self.pausing_for = None;
            return;
        }
        match self.pausing_for {
            Some(expected) if slots >= expected => self.trial_interval = MIN_TRIAL_INTERVAL,
            Some(_) => {
                self.pausing_for = None;
                self.until_trial = self.trial_interval;
                self.trial_interval = MAX_TRIAL_INTERVAL.min(self.trial_interval * 4);
            }
            // Single events are likely to be requests, whose latency a trial would add to.
            None if slots < 2 => {}
            None if self.until_trial == 0 => self.pausing_for = Some(STREAM_BATCH.max(2 * slots)),
            None => self.until_trial -= 1,
        }
    }

    /// Pauses if that has been helping. Call it before the first poll of a call.
    ///
    /// A thread that may yield does only that. Where stages share a core, spinning as well would
    /// take time from the others.
    #[inline]
    pub(super) fn before_poll(&self, deadline: Deadline) {
        if self.pausing_for.is_none() || deadline == Deadline::Now || cfg!(eyewall_loom) {
            return;
        }
        if self.wait == Wait::Spin { pause(self.wait, deadline) } else { yield_now() }
    }

    /// Yields and returns true if a fast stream has just stopped. The other thread has most likely
    /// lost its core, perhaps to this thread, and spinning would keep it from getting one.
    #[inline]
    pub(super) fn try_yield(&mut self, deadline: Deadline) -> bool {
        if self.yields_left == 0 || deadline != Deadline::Never {
            return false;
        }
        self.yields_left -= 1;
        yield_now();
        true
    }
}

/// Leaves a contended cache line alone for a moment. If the caller may wait, another thread that is
/// ready gets the core meanwhile.
#[cold]
pub(super) fn pause(wait: Wait, deadline: Deadline) {
    if cfg!(eyewall_loom) {
        return;
    }
    if wait != Wait::Spin && deadline != Deadline::Now {
        yield_now();
    }
    for _ in 0..PAUSE_SPINS {
        spin_loop();
    }
}
