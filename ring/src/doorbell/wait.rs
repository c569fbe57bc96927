//! The waiting policy: how long to spin and yield before sleeping on a doorbell.

use std::{
    task::Poll,
    time::{Duration, Instant},
};

use crate::{
    Doorbell, Interest, Look,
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
    /// Spin for a few microseconds, yield a few times, then sleep.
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
}

impl Doorbell {
    /// Waits until `poll` gives a value, or gives `None` once `deadline` has passed.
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
        let left = || deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let (spins, yields) = match wait {
            Wait::Spin => (SPINS, 0),
            Wait::Yield => (0, YIELDS),
            Wait::Sleep => (0, 0),
            Wait::Adaptive => (SPINS, YIELDS),
        };
        let mut sleep_for = Look::Batches;
        loop {
            if sleep_for == Look::Batches {
                for round in 0..spins + yields {
                    if let Some(value) = poll(Look::Batches) {
                        return Some(value);
                    }
                    if round < spins { spin_loop() } else { yield_now() }
                }
            }
            if wait.sleeps() && left() != Some(Duration::ZERO) {
                let ticket = self.arm(interest, sleep_for);
                if let Some(value) = poll(sleep_for) {
                    return Some(value);
                }
                match sleep_for {
                    // Loom has no clock: there a nap is over at once.
                    Look::Batches if cfg!(eyewall_loom) => {}
                    Look::Batches => {
                        self.sleep(ticket, Some(left().map_or(Wait::NAP, |l| l.min(Wait::NAP))));
                    }
                    Look::Everything => self.sleep(ticket, left()),
                }
                sleep_for = Look::Everything;
            } else if cfg!(eyewall_loom) {
                yield_now();
            }
            if let Some(value) = poll(Look::Everything) {
                return Some(value);
            }
            if left() == Some(Duration::ZERO) {
                return None;
            }
        }
    }

    /// Waits in async code, under any executor, until `poll` gives a value. Dropping the future
    /// leaves nothing behind in the doorbell.
    ///
    /// `poll` is as in [`wait_until`](Self::wait_until), and is always told to look at everything.
    pub async fn wait_until_async<T>(
        &self,
        interest: Interest,
        mut poll: impl FnMut(Look) -> Option<T>,
    ) -> T {
        let mut place = None;
        std::future::poll_fn(|cx| {
            drop(place.take());
            let value = poll(Look::Everything).or_else(|| {
                place = self.enlist(interest, cx.waker());
                poll(Look::Everything)
            });
            value.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}
