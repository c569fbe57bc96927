//! The figures that an executor keeps for others to read.

use std::{
    sync::{
        LazyLock,
        atomic::{AtomicU64, Ordering},
    },
    time::Instant,
};

use super::histogram::Histogram;

use crate::{
    TaskId,
    protocol::{Call, ExecutorStats, TaskStats},
    status::Counts,
    task::Metrics,
};

/// A figure that one thread writes. Every access is relaxed: it publishes nothing but itself.
#[derive(Debug, Default)]
pub(crate) struct Gauge(AtomicU64);

impl Gauge {
    #[inline]
    pub(crate) fn add(&self, amount: u64) {
        self.set(self.get().wrapping_add(amount));
    }

    #[inline]
    pub(crate) fn set(&self, value: u64) {
        // Relaxed: see the type.
        self.0.store(value, Ordering::Relaxed);
    }

    #[inline]
    pub(crate) fn get(&self) -> u64 {
        // Relaxed: see the type.
        self.0.load(Ordering::Relaxed)
    }
}

#[derive(Debug, Default)]
#[repr(align(128))]
pub(crate) struct TaskGauges {
    pub(crate) executed: Gauge,
    pub(crate) emitted: Gauge,
    pub(crate) acked: Gauge,
    pub(crate) failed: Gauge,
    pub(crate) timed_out: Gauge,
    pub(crate) pending: Gauge,
    pub(crate) rebuilds: Gauge,
    pub(crate) own: Metrics,
}

impl TaskGauges {
    pub(crate) fn read(&self) -> TaskStats {
        let counts = Counts {
            executed: self.executed.get(),
            emitted: self.emitted.get(),
            acked: self.acked.get(),
            failed: self.failed.get(),
            timed_out: self.timed_out.get(),
            pending: self.pending.get(),
            rebuilds: self.rebuilds.get(),
        };
        TaskStats { counts, counters: self.own.counters(), gauges: self.own.gauges() }
    }
}

#[derive(Debug, Default)]
#[repr(align(128))]
pub(crate) struct ExecutorGauges {
    pub(super) call: CallGauge,
    /// Its waits for room in a lane.
    pub(super) blocked: Stopwatch,
    /// Its waits for something to do.
    pub(super) idle: Stopwatch,
    /// For a spout, from each emit to its ack. For a bolt, the time in `execute`, as the mean of
    /// each burst and without its waits for room.
    pub(super) latency: Histogram,
}

impl ExecutorGauges {
    pub(crate) fn read(&self) -> ExecutorStats {
        ExecutorStats {
            call: self.call.read(),
            blocked: self.blocked.is_running(),
            blocked_nanos: self.blocked.read(),
            idle_nanos: self.idle.read(),
            latency: self.latency.read(),
            ..ExecutorStats::default()
        }
    }
}

/// The call that is under way. From the top: the number of calls so far, whether one is under way
/// (1 bit), and its task (16).
#[derive(Debug, Default)]
pub(super) struct CallGauge(Gauge);

impl CallGauge {
    const UNDER_WAY: u64 = 1 << 16;
    const ONE: u64 = 1 << 17;

    #[inline]
    pub(super) fn enter(&self, task: TaskId) {
        let number = self.0.get().wrapping_add(Self::ONE) & !(Self::ONE - 1);
        self.0.set(number | Self::UNDER_WAY | u64::from(task));
    }

    /// Goes straight on to the same task's next call.
    #[inline]
    pub(super) fn again(&self) {
        self.0.add(Self::ONE);
    }

    pub(super) fn leave(&self) {
        self.0.set(self.0.get() & !Self::UNDER_WAY);
    }

    fn read(&self) -> Option<Call> {
        let word = self.0.get();
        let call = Call { task: word as u16 as TaskId, number: word / Self::ONE };
        (word & Self::UNDER_WAY != 0).then_some(call)
    }
}

/// Nanoseconds on a clock that only this process knows the start of.
#[inline]
pub(crate) fn nanos(time: Instant) -> u64 {
    static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
    time.saturating_duration_since(*ORIGIN).as_nanos() as u64
}

/// Adds up waits, the one that is under way included. While it is stopped it holds twice the total.
/// While it runs it holds twice the time at which it would have read zero, plus one.
#[derive(Debug, Default)]
pub(super) struct Stopwatch(Gauge);

impl Stopwatch {
    /// Starts it or stops it, and says when.
    pub(super) fn press(&self) -> Instant {
        let (word, now) = (self.0.get(), Instant::now());
        self.0.set(nanos(now).saturating_sub(word >> 1) << 1 | !word & 1);
        now
    }

    fn is_running(&self) -> bool {
        self.0.get() & 1 == 1
    }

    pub(super) fn read(&self) -> u64 {
        let word = self.0.get();
        if word & 1 == 0 { word >> 1 } else { nanos(Instant::now()).saturating_sub(word >> 1) }
    }
}
