//! Keeping the parties of a busy ring out of each other's way.

use super::Deadline;
use crate::{
    Wait,
    sync::{spin_loop, yield_now},
};

/// What a follower has learnt of its leader from its last few looks.
///
/// Each look at a cursor takes its cache line from the leader, who stalls until it is back. One who
/// follows a stream and looks as soon as it has caught up finds little each time, and slows both
/// down. So it tries hanging back for a moment, and goes on with that while it finds much more that
/// way. With requests and answers, or a slow stream, it does not, and the tries grow rare.
#[derive(Clone, Copy, Debug)]
pub(super) struct Backoff {
    wait: Wait,
    /// A look that finds this many slots is worth its price. Zero turns hanging back off.
    plenty: usize,
    /// While hanging back, the least that a look must find to show that it helps.
    gain: Option<usize>,
    /// The small finds that are still to come before the next try.
    countdown: u32,
    /// What the countdown starts from after a try that fails.
    interval: u32,
    /// The times that it may still yield before it waits in the usual way.
    yields: u8,
}

/// A smaller ring would fill, or run dry, while its follower hung back.
const SMALLEST_PACED: usize = 1024;
const PLENTY: usize = 2048;
/// A find of this many slots marks a fast stream.
const BULK: usize = 32;
const INTERVALS: (u32, u32) = (4, 4096);
const YIELDS: u8 = 8;
/// About two microseconds.
const SPINS: u32 = 80;

impl Backoff {
    pub(super) fn new(capacity: usize, wait: Wait) -> Self {
        let paced = capacity >= SMALLEST_PACED && wait != Wait::Sleep;
        let plenty = if paced { PLENTY.min(capacity / 4) } else { 0 };
        Self { wait, plenty, gain: None, countdown: INTERVALS.0, interval: INTERVALS.0, yields: 0 }
    }

    /// Takes note of a look that succeeded.
    #[inline]
    pub(super) fn found(&mut self, slots: usize) {
        if slots >= BULK && self.wait == Wait::Adaptive {
            self.yields = YIELDS;
        }
        match self.gain {
            _ if slots >= self.plenty => self.gain = None,
            Some(gain) if slots >= gain => self.interval = INTERVALS.0,
            Some(_) => {
                (self.gain, self.countdown) = (None, self.interval);
                self.interval = INTERVALS.1.min(self.interval * 4);
            }
            None if slots < 2 => {}
            None if self.countdown == 0 => self.gain = Some(BULK.max(2 * slots)),
            None => self.countdown -= 1,
        }
    }

    /// Comes before the first look of a call.
    #[inline]
    pub(super) fn hang_back(&self, patience: Deadline) {
        if self.gain.is_some() && patience != Deadline::None {
            step_aside(self.wait, patience);
        }
    }

    /// Yields, and says so, if a stream has just dried up. Its leader has most likely lost its core,
    /// perhaps to us, and spinning would keep it from getting one.
    #[inline]
    pub(super) fn yield_to_leader(&mut self, patience: Deadline) -> bool {
        let yields = self.yields != 0 && patience == Deadline::ENDLESS;
        if yields {
            self.yields -= 1;
            yield_now();
        }
        yields
    }
}

/// Leaves a contended cache line alone for a moment. The core goes to another thread meanwhile, if
/// the caller may wait and one is ready.
#[cold]
pub(super) fn step_aside(wait: Wait, patience: Deadline) {
    if cfg!(eyewall_loom) {
        return;
    }
    if wait != Wait::Spin && patience != Deadline::None {
        yield_now();
    }
    (0..SPINS).for_each(|_| spin_loop());
}
