//! Congestion control for tuple trees: how many roots a spout executor may have in the queues.
//!
//! Without it, a deep queue before a slow bolt makes every root time out while it waits, and every
//! replay in turn. The window grows with each root that completes young, and shrinks with those
//! that complete old or time out. All tasks of an executor share one window, since they share the
//! queues too.

use std::time::{Duration, Instant};

/// The size that a window starts with.
const INITIAL_SIZE: usize = 16;

pub(crate) struct Window {
    /// The roots that are pending and that no bolt keeps.
    in_flight: usize,
    size: usize,
    max_size: usize,
    /// The roots' timeout in nanoseconds, or `u64::MAX` if they have none.
    timeout: u64,
    /// The pause after the next timeout is random, and at most this long. Pauses matter where so
    /// many executors feed one bolt that even one root from each is too many.
    backoff: Duration,
    max_backoff: Duration,
    paused_until: Option<Instant>,
    random: fastrand::Rng,
}

impl Window {
    /// `rivals` is the number of other spout executors in the topology.
    pub(crate) fn new(
        max_size: usize,
        timeout: Option<Duration>,
        rivals: usize,
        seed: u64,
    ) -> Self {
        // A root of each rival delays ours by less than a timeout, or none could ever complete.
        let max_backoff = timeout.unwrap_or_default().saturating_mul(2 * rivals as u32);
        Self {
            in_flight: 0,
            size: if timeout.is_some() { INITIAL_SIZE.min(max_size) } else { max_size },
            max_size,
            timeout: timeout.map_or(u64::MAX, |timeout| timeout.as_nanos() as u64),
            backoff: Duration::ZERO,
            max_backoff,
            paused_until: None,
            random: fastrand::Rng::with_seed(seed),
        }
    }

    /// Returns a window that never holds a spout back.
    pub(crate) fn unlimited() -> Self {
        Self::new(usize::MAX, None, 0, 0)
    }

    #[inline]
    pub(super) fn has_room(&self) -> bool {
        self.in_flight < self.size
    }

    pub(super) fn is_paused(&self) -> bool {
        self.paused_until.is_some()
    }

    #[inline]
    pub(super) fn add(&mut self, roots: usize) {
        self.in_flight += roots;
    }

    /// Removes a root that says nothing about the queues, because it has failed.
    pub(super) fn remove(&mut self) {
        self.in_flight -= 1;
    }

    /// Removes a root that has come through the queues in `age` nanoseconds.
    #[inline(always)]
    pub(super) fn complete(&mut self, age: u64) {
        self.in_flight -= 1;
        if age < self.timeout / 4 {
            if self.size < self.max_size {
                self.grow();
            }
        } else if age > self.timeout / 2 {
            self.size = self.size.min(self.in_flight + 1).saturating_sub(1).max(1);
        }
    }

    /// Removes roots that have come through the queues before any sweep saw them.
    pub(super) fn complete_young(&mut self, roots: usize) {
        self.in_flight -= roots;
        for _ in 0..roots {
            if self.size >= self.max_size {
                break;
            }
            self.grow();
        }
    }

    fn grow(&mut self) {
        if self.backoff.is_zero() {
            self.size += 1;
        } else if self.backoff.as_nanos() > u128::from(self.timeout) {
            self.backoff /= 2;
        } else {
            self.backoff = Duration::ZERO;
        }
    }

    /// Adapts to a sweep in which `timed_out` roots were removed, and ends a pause that is over.
    pub(super) fn after_sweep(&mut self, timed_out: usize, now: Instant) {
        if timed_out > 0 && self.size <= 1 {
            let timeout = Duration::from_nanos(self.timeout);
            self.backoff = (2 * self.backoff).max(timeout).min(self.max_backoff);
            self.paused_until = now.checked_add(self.backoff.mul_f64(self.random.f64()));
            self.size = usize::from(!self.is_paused());
        } else if timed_out > 0 {
            self.size = (self.size.min(self.in_flight + timed_out) / 2).max(1);
        }
        if self.paused_until.take_if(|until| *until <= now).is_some() {
            self.size = self.size.max(1);
        }
    }
}
