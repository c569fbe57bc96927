//! A sequence, together with the doorbell that its followers sleep on.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use crate::{
    Doorbell, Interest, Look, Wait,
    sequence::{Sequence, lead},
    sync::{AtomicBool, Ordering},
};

/// How far the producers or one stage have come.
///
/// The doorbell belongs to the leader, not to the follower. So a leader nudges one bell however
/// many follow it, and a follower is woken only by the one that holds it back.
#[derive(Debug)]
pub(super) struct Cursor {
    pub(super) sequence: Sequence,
    doorbell: Doorbell,
    pub(super) wait: Wait,
    stopped: AtomicBool,
}

/// How long a caller will wait for a cursor to move.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Deadline {
    None,
    Until(Option<Instant>),
}

impl Deadline {
    pub(crate) const ENDLESS: Self = Self::Until(None);

    pub(super) fn within(timeout: Duration) -> Self {
        Self::Until(Instant::now().checked_add(timeout))
    }
}

impl Cursor {
    pub(super) fn new(position: u64, wait: Wait) -> Self {
        let (sequence, stopped) = (Sequence::new(position), AtomicBool::new(false));
        let doorbell = if wait.sleeps() { Doorbell::new() } else { Doorbell::sleepless() };
        Self { sequence, doorbell, wait, stopped }
    }

    /// Hands everything before `position` over to the followers.
    #[inline]
    pub(super) fn move_to(&self, position: u64) {
        self.sequence.set(position);
        self.nudge();
    }

    /// Tells the followers of progress.
    #[inline]
    pub(super) fn nudge(&self) {
        // A sleepless doorbell does nothing, but loom's would fence and so hide a weak ordering.
        if !cfg!(eyewall_loom) || self.wait.sleeps() {
            self.doorbell.ring_unfenced(Interest::DATA, Look::Batches);
        }
    }

    /// Has the followers look again, at more than the sequence.
    pub(super) fn ring(&self) {
        self.doorbell.ring();
    }

    /// Says that the followers should wait for no more.
    pub(super) fn stop(&self) {
        // Release: pairs with `has_stopped`, which then sees the last position and why it is.
        self.stopped.store(true, Ordering::Release);
        self.ring();
    }

    #[inline]
    pub(super) fn has_stopped(&self) -> bool {
        // Acquire: pairs with `stop`.
        self.stopped.load(Ordering::Acquire)
    }

    /// Waits until `done`, which this cursor's owner must bring about. False if time ran out.
    #[inline]
    pub(super) fn wait_until(&self, deadline: Option<Instant>, done: impl Fn() -> bool) -> bool {
        let poll = |_| done().then_some(());
        deadline.is_none_or(|deadline| Instant::now() < deadline)
            && self.doorbell.wait_until(self.wait, Interest::DATA, deadline, poll).is_some()
    }

    /// The async form of `wait_until`. Where nobody may sleep, the task stays runnable instead.
    pub(super) async fn wait_until_async(&self, done: impl Fn() -> bool) {
        if self.wait.sleeps() {
            return self
                .doorbell
                .wait_until_async(Interest::DATA, move |_| done().then_some(()))
                .await;
        }
        std::future::poll_fn(move |cx| {
            if done() {
                return std::task::Poll::Ready(());
            }
            cx.waker().wake_by_ref();
            std::task::Poll::Pending
        })
        .await;
    }
}

/// The index and position of the cursor that is furthest behind.
#[inline]
pub(super) fn slowest(cursors: &[Arc<Cursor>]) -> Option<(usize, u64)> {
    let positions = cursors.iter().map(|cursor| cursor.sequence.get()).enumerate();
    positions.reduce(|slowest, next| if lead(next.1, slowest.1) < 0 { next } else { slowest })
}
