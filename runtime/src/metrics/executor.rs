//! What an executor is doing now, and how it has spent its time.

use std::time::{Duration, Instant};

use super::{Cell, histogram::Histogram, nanos};
use crate::{
    TaskId,
    protocol::{Call, ExecutorStats},
};

/// An executor that runs this long without a break holds up the others on a shared thread.
const LONG_RUN: Duration = Duration::from_millis(100);
/// How long the statistics go on showing a long run after it has ended.
const LONG_RUN_SHOWN_FOR: Duration = Duration::from_secs(5);

/// What an executor waits for while it is not running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Waiting {
    /// It has nothing to do, or its thread is running another executor.
    ForWork,
    /// An outbound lane is full.
    ForRoom,
}

/// Aligned so that executors on different threads share no cache line.
#[derive(Debug, Default)]
#[repr(align(128))]
pub(crate) struct ExecutorMetrics {
    pub(crate) call: CallTracker,
    /// For a spout, the time from each emit to its ack. For a bolt, the time in `execute` without
    /// waits for room, as the mean of each burst.
    pub(crate) latency: Histogram,
    blocked: Stopwatch,
    idle: Stopwatch,
    /// When the executor began to run, or 0 while it waits.
    running_since: Cell,
    /// When its last long run ended, or 0 if it has had none.
    last_long_run: Cell,
    /// A bit for each task that has work under way outside its calls. Past 64, tasks share bits.
    busy_elsewhere: Cell,
}

impl ExecutorMetrics {
    pub(crate) fn start_running(&self, now: Instant) {
        let now = nanos(now);
        self.blocked.stop(now);
        self.idle.stop(now);
        self.running_since.set(now.max(1));
    }

    pub(crate) fn start_waiting(&self, waiting: Waiting, now: Instant) {
        let now = nanos(now);
        if self.running_for_at(now) > LONG_RUN {
            self.last_long_run.set(now);
        }
        self.running_since.set(0);
        match waiting {
            Waiting::ForWork if self.busy_elsewhere.get() != 0 => {}
            Waiting::ForWork => self.idle.start(now),
            Waiting::ForRoom => self.blocked.start(now),
        }
    }

    pub(crate) fn set_busy_elsewhere(&self, task: usize, is_busy: bool) {
        let bit = 1 << (task % 64);
        let others = self.busy_elsewhere.get() & !bit;
        self.busy_elsewhere.set(if is_busy { others | bit } else { others });
    }

    fn running_for_at(&self, now: u64) -> Duration {
        match self.running_since.get() {
            0 => Duration::ZERO,
            since => Duration::from_nanos(now.saturating_sub(since)),
        }
    }

    /// Returns how long the executor has been running without a break.
    pub(crate) fn running_for(&self) -> Duration {
        self.running_for_at(nanos(Instant::now()))
    }

    /// Converts `now` to the nanoseconds of a clock that stands still while the executor waits for room.
    pub(crate) fn unblocked_time(&self, now: Instant) -> u64 {
        let now = nanos(now);
        now.saturating_sub(self.blocked.total(now))
    }

    /// Returns whether the executor is in a long run, or has lately ended one.
    pub(crate) fn has_run_long(&self) -> bool {
        let now = nanos(Instant::now());
        let ended = self.last_long_run.get();
        self.running_for_at(now) > LONG_RUN
            || (ended != 0 && Duration::from_nanos(now.saturating_sub(ended)) < LONG_RUN_SHOWN_FOR)
    }

    /// Returns the statistics that the executor itself records. Its worker adds the others.
    pub(crate) fn read(&self) -> ExecutorStats {
        let now = nanos(Instant::now());
        ExecutorStats {
            call: self.call.read(),
            blocked: self.blocked.is_running(),
            blocked_nanos: self.blocked.total(now),
            idle_nanos: self.idle.total(now),
            latency: self.latency.read(),
            ..ExecutorStats::default()
        }
    }
}

/// Shows which call of a task is under way, so that a stuck one can be named. From the top bit down
/// it holds the number of calls so far, whether one is under way (1 bit), and its task (16).
#[derive(Debug, Default)]
pub(crate) struct CallTracker(Cell);

impl CallTracker {
    const UNDER_WAY: u64 = 1 << 16;
    const ONE_CALL: u64 = 1 << 17;

    #[inline]
    pub(crate) fn enter(&self, task: TaskId) {
        let number = self.0.get().wrapping_add(Self::ONE_CALL) & !(Self::ONE_CALL - 1);
        self.0.set(number | Self::UNDER_WAY | u64::from(task));
    }

    /// Records that the same spout has gone straight on to its next call. A bolt need not do that,
    /// because the worker adds its count of executed tuples to the call's number.
    #[inline]
    pub(crate) fn next_call(&self) {
        self.0.add(Self::ONE_CALL);
    }

    pub(crate) fn leave(&self) {
        self.0.set(self.0.get() & !Self::UNDER_WAY);
    }

    fn read(&self) -> Option<Call> {
        let word = self.0.get();
        let call = Call { task: word as u16 as TaskId, number: word / Self::ONE_CALL };
        (word & Self::UNDER_WAY != 0).then_some(call)
    }
}

/// Adds up periods of time, the current one included. Bit 0 is set while it runs. The other bits
/// hold the total while it is stopped, and the current time less the total while it runs. One word
/// holds it all, so that a reader on another thread never sees half an update.
#[derive(Debug, Default)]
struct Stopwatch(Cell);

impl Stopwatch {
    fn start(&self, now: u64) {
        self.0.set(now.saturating_sub(self.total(now)) << 1 | 1);
    }

    fn stop(&self, now: u64) {
        self.0.set(self.total(now) << 1);
    }

    fn is_running(&self) -> bool {
        self.0.get() & 1 == 1
    }

    fn total(&self, now: u64) -> u64 {
        let word = self.0.get();
        if word & 1 == 0 { word >> 1 } else { now.saturating_sub(word >> 1) }
    }
}
