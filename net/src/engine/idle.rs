//! Decides how closely the engine looks at its lanes, and how soon it sleeps.
//!
//! Under load the engine waits as a lane's reader does. It looks at finished batches in each turn and
//! at unfinished ones once in each nap. When it runs out of work it yields for a moment, then naps,
//! and only then sleeps until the next commit.
//!
//! At light load the yielding and the nap would cost more than the messages do. The engine then looks
//! at everything in each turn, and sleeps as soon as it has nothing to do.

use std::{
    mem,
    time::{Duration, Instant},
};

use eyewall_ring::{Look, Wait};

/// How long the endpoint's own thread keeps yielding before it sleeps: about twice the cost of waking
/// a core. It is a time and not a count, because on a crowded core one yield can be long.
const YIELD_TIME: Duration = Duration::from_micros(50);
/// A pause of this length ends a burst of work.
const LONG_PAUSE: Duration = Duration::from_micros(400);
/// The load is light while no burst takes more turns or moves more bytes than this.
const SMALL_BURST_TURNS: u32 = 32;
const SMALL_BURST_BYTES: u64 = 16 << 10;

pub(super) struct IdleStrategy {
    /// When to look at unfinished batches again. While this is past, the engine is idle.
    next_close_look: Instant,
    has_worked_since_close_look: bool,
    /// Whether the last turn did any work.
    has_just_worked: bool,
    /// The start of the turn that followed the last work.
    last_work: Instant,
    burst_turns: u32,
    /// The endpoint's count of bytes when this burst began, and when it last did work.
    bytes_before_burst: u64,
    bytes: u64,
    is_light: bool,
}

impl IdleStrategy {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            next_close_look: now,
            has_worked_since_close_look: false,
            has_just_worked: false,
            last_work: now,
            burst_turns: 0,
            bytes_before_burst: 0,
            bytes: 0,
            is_light: false,
        }
    }

    /// Returns how closely this turn is to look. `bytes` is all that the endpoint has moved so far.
    pub(super) fn begin_turn(&mut self, now: Instant, bytes: u64) -> Look {
        if mem::take(&mut self.has_just_worked) {
            if now - mem::replace(&mut self.last_work, now) >= LONG_PAUSE {
                self.is_light = self.is_burst_small();
                self.burst_turns = 0;
                self.bytes_before_burst = self.bytes;
            }
            self.burst_turns = self.burst_turns.saturating_add(1);
            self.bytes = bytes;
            self.is_light &= self.is_burst_small();
        }
        if self.is_light || now >= self.next_close_look { Look::Everything } else { Look::Batches }
    }

    /// Notes that the turn has looked at everything, and whether it has found work so far.
    pub(super) fn record_close_look(&mut self, now: Instant, has_work: bool) {
        let has_worked = mem::take(&mut self.has_worked_since_close_look) || has_work;
        if has_worked && !self.is_light {
            self.next_close_look = now + Wait::NAP;
        }
    }

    pub(super) fn end_turn(&mut self, has_worked: bool) {
        self.has_just_worked = has_worked;
        self.has_worked_since_close_look |= has_worked;
    }

    /// When a sleep that begins now must end, if it is only a nap.
    pub(super) fn end_of_nap(&self, now: Instant) -> Option<Instant> {
        (!self.is_light && self.next_close_look > now).then_some(self.next_close_look)
    }

    /// Whether the endpoint's own thread should sleep if its next turn finds nothing to do.
    pub(super) fn should_sleep(&self) -> bool {
        self.is_light || (!self.has_just_worked && self.last_work.elapsed() >= YIELD_TIME)
    }

    fn is_burst_small(&self) -> bool {
        self.burst_turns <= SMALL_BURST_TURNS
            && self.bytes - self.bytes_before_burst <= SMALL_BURST_BYTES
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs turns that each do work, and returns whether the engine would nap after the last.
    fn naps_after(turns: u32, pause: Duration, bytes_in_turn: u64) -> bool {
        let mut now = Instant::now();
        let mut idle = IdleStrategy::new(now);
        for turn in 0..turns {
            now += pause;
            if idle.begin_turn(now, u64::from(turn) * bytes_in_turn) == Look::Everything {
                idle.record_close_look(now, true);
            }
            idle.end_turn(true);
        }
        idle.end_of_nap(now).is_some()
    }

    #[test]
    fn only_small_and_rare_work_is_followed_by_sleep_at_once() {
        assert!(!naps_after(100, Duration::from_millis(1), 100));
        assert!(naps_after(100, Duration::from_millis(1), 100_000));
        assert!(naps_after(100, Duration::from_micros(20), 100));
    }
}
