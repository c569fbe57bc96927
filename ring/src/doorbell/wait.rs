//! The waiting policy: whether to spin, yield and nap before sleeping on a doorbell.

use std::{
    future::poll_fn,
    task::{Context, Poll},
    time::{Duration, Instant},
};

use super::{Doorbell, Interest, Look, wakers::Registration};
use crate::{
    cooperate::cooperate,
    sync::{spin_loop, yield_now},
};

/// How a thread waits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Wait {
    /// Keep the core: the lowest latency, where each thread has a core to itself.
    Spin,
    /// Offer the core to other threads between looks, but never sleep.
    Yield,
    /// Sleep at once.
    Sleep,
    /// Spin for a few microseconds, yield a few times, then sleep. While messages are few and far
    /// apart, sleep at once.
    #[default]
    Adaptive,
}

const SPINS: u32 = if cfg!(eyewall_loom) { 0 } else { 128 };
const YIELDS: u32 = if cfg!(eyewall_loom) { 0 } else { 8 };

impl Wait {
    /// How long a waiter sleeps for a finished batch before it takes an unfinished one. This is
    /// the longest that a committed message waits for a flush that does not come.
    pub const NAP: Duration = Duration::from_micros(250);

    #[inline]
    pub(crate) fn sleeps(self) -> bool {
        matches!(self, Self::Sleep | Self::Adaptive)
    }

    /// Looks for finished batches for a moment, without sleeping.
    #[inline]
    fn spin<T>(self, poll: &mut impl FnMut(Look) -> Option<T>) -> Option<T> {
        let (spins, yields) = match self {
            Self::Spin => (SPINS, 0),
            Self::Yield => (0, YIELDS),
            Self::Sleep => (0, 0),
            Self::Adaptive => (SPINS, YIELDS),
        };
        for round in 0..spins + yields {
            if let Some(value) = poll(Look::Batches) {
                return Some(value);
            }
            if round < spins { spin_loop() } else { yield_now() }
        }
        None
    }
}

fn time_left(deadline: Option<Instant>) -> Option<Duration> {
    deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()))
}

fn has_passed(deadline: Option<Instant>) -> bool {
    time_left(deadline) == Some(Duration::ZERO)
}

impl Doorbell {
    /// Waits until `poll` returns a value, or returns `None` once `deadline` has passed.
    ///
    /// `poll` is told how closely to look. Whoever makes it succeed must ring this doorbell
    /// afterwards, as the lanes that were given it do.
    pub fn wait_until<T>(
        &self,
        wait: Wait,
        interest: Interest,
        deadline: Option<Instant>,
        mut poll: impl FnMut(Look) -> Option<T>,
    ) -> Option<T> {
        let is_light = wait.sleeps() && self.has_light_traffic();
        if is_light && let Some(value) = poll(Look::Everything) {
            return Some(value);
        }
        let spins = !is_light || self.local.history.is_trial_due();
        loop {
            if spins && let Some(value) = wait.spin(&mut poll) {
                self.record_duration(Duration::ZERO);
                return Some(value);
            }
            if wait.sleeps() && !has_passed(deadline) {
                let start = Instant::now();
                let value = self.sleep_until(interest, deadline, !is_light, &mut poll);
                self.record_duration(start.elapsed());
                return value;
            }
            if cfg!(eyewall_loom) {
                yield_now();
            }
            let value = poll(Look::Everything);
            if value.is_some() || has_passed(deadline) {
                return value;
            }
        }
    }

    /// Whether the last waits were long and few messages came between them. A waiter should then
    /// neither spin nor nap, but sleep once, until the next message.
    #[inline]
    pub(crate) fn has_light_traffic(&self) -> bool {
        self.local.history.expects_long_wait() && self.ringers_fence()
    }

    /// Takes note of how long a wait took, for `has_light_traffic`.
    #[inline]
    pub(crate) fn record_duration(&self, waited: Duration) {
        self.local.history.record(waited);
    }

    /// A nap ends only for a finished batch or by its time limit, so that a busy writer is not
    /// interrupted at its first message. Any later sleep ends at the next message.
    #[cold]
    fn sleep_until<T>(
        &self,
        interest: Interest,
        deadline: Option<Instant>,
        nap_first: bool,
        poll: &mut dyn FnMut(Look) -> Option<T>,
    ) -> Option<T> {
        let mut look = if nap_first { Look::Batches } else { Look::Everything };
        loop {
            let ticket = match look {
                Look::Batches => self.arm_nap(interest, self.local.history.expects_long_wait()),
                Look::Everything => self.arm_thread(interest, look),
            };
            if let Some(value) = poll(look) {
                return Some(value);
            }
            self.sleep_on(ticket, time_left(deadline));
            look = Look::Everything;
            let value = poll(look);
            if value.is_some() || has_passed(deadline) {
                return value;
            }
        }
    }

    /// Waits in async code, under any executor, until `poll` returns a value.
    ///
    /// `poll` is as in [`wait_until`](Self::wait_until), and is always told to look at everything.
    ///
    /// # Cancel safety
    ///
    /// A value that `poll` returns is never lost: the future is ready in the same step. Dropping
    /// the future leaves nothing behind in the doorbell.
    pub async fn wait_until_async<T>(
        &self,
        interest: Interest,
        mut poll: impl FnMut(Look) -> Option<T>,
    ) -> T {
        cooperate().await;
        let mut registration = None;
        poll_fn(|cx| self.poll_until(cx, &mut registration, interest, &mut poll)).await
    }

    /// One step of `wait_until_async`. The caller keeps `registration` from step to step, so that the
    /// doorbell holds only its latest waker, and none once it has gone.
    pub(crate) fn poll_until<T>(
        &self,
        cx: &mut Context<'_>,
        registration: &mut Option<Registration>,
        interest: Interest,
        mut poll: impl FnMut(Look) -> Option<T>,
    ) -> Poll<T> {
        *registration = None;
        if let Some(value) = poll(Look::Everything) {
            return Poll::Ready(value);
        }
        if self.is_shared_between_processes() {
            // Another process cannot call a waker, so the task stays runnable.
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        *registration = Some(self.register_scoped(interest, cx.waker()));
        poll(Look::Everything).map_or(Poll::Pending, Poll::Ready)
    }
}
