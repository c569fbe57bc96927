//! A sequence, together with the doorbell on which other threads wait for it to move.

use std::{
    sync::Arc,
    task::{Context, Poll},
    time::Instant,
};

use super::deadline::Deadline;
use crate::{
    Doorbell, Interest, Look, Wait,
    doorbell::Registration,
    sequence::{Sequence, lead},
    sync::{AtomicBool, Ordering},
};

/// How far the producers or one stage have come.
///
/// The doorbell belongs to the cursor and not to a waiter. So the cursor's owner notifies one
/// doorbell however many threads wait, and a waiter is woken only by the cursor that holds it back.
#[derive(Debug)]
pub(super) struct Cursor {
    pub(super) sequence: Sequence,
    doorbell: Doorbell,
    pub(super) wait: Wait,
    stopped: AtomicBool,
}

impl Cursor {
    pub(super) fn new(position: u64, wait: Wait) -> Self {
        Self {
            sequence: Sequence::new(position),
            doorbell: if wait.sleeps() { Doorbell::new() } else { Doorbell::sleepless() },
            wait,
            stopped: AtomicBool::new(false),
        }
    }

    /// Hands every slot before `position` over to those that follow this cursor.
    #[inline]
    pub(super) fn move_to(&self, position: u64) {
        self.sequence.set(position);
        self.ring_unfenced();
    }

    /// Tells the waiters of progress, at the cost of one load if there are none.
    #[inline]
    pub(super) fn ring_unfenced(&self) {
        // A sleepless doorbell does nothing, but loom's would fence and so hide a weak ordering.
        if !cfg!(eyewall_loom) || self.wait.sleeps() {
            self.doorbell.ring_unfenced(Interest::DATA, Look::Batches);
        }
    }

    /// Wakes the waiters after a change to something other than the sequence.
    pub(super) fn ring(&self) {
        self.doorbell.ring();
    }

    /// Tells the waiters that this cursor will not move again.
    pub(super) fn stop(&self) {
        // Release: pairs with `has_stopped`, whose caller then sees the last position and the
        // ring's status.
        self.stopped.store(true, Ordering::Release);
        self.ring();
    }

    #[inline]
    pub(super) fn has_stopped(&self) -> bool {
        // Acquire: pairs with `stop`.
        self.stopped.load(Ordering::Acquire)
    }

    /// Waits until `done`, which this cursor's owner must bring about. Returns false on a timeout.
    #[inline]
    pub(super) fn wait_until(&self, deadline: Deadline, done: impl Fn() -> bool) -> bool {
        let deadline = match deadline {
            Deadline::Never => None,
            Deadline::At(instant) if Instant::now() < instant => Some(instant),
            Deadline::At(_) | Deadline::Now => return false,
        };
        let poll = |_| done().then_some(());
        self.doorbell.wait_until(self.wait, Interest::DATA, deadline, poll).is_some()
    }

    /// The async form of `wait_until`. On a ring where nobody may sleep, the task stays runnable.
    pub(super) async fn wait_until_async(&self, done: impl Fn() -> bool) {
        if self.wait.sleeps() {
            let poll = move |_| done().then_some(());
            return self.doorbell.wait_until_async(Interest::DATA, poll).await;
        }
        std::future::poll_fn(move |cx| self.poll_until(cx, &mut None, &done)).await;
    }

    /// One step of `wait_until_async`, for a caller that is not a future.
    pub(super) fn poll_until(
        &self,
        cx: &mut Context<'_>,
        registration: &mut Option<Registration>,
        done: impl Fn() -> bool,
    ) -> Poll<()> {
        if self.wait.sleeps() {
            let poll = |_| done().then_some(());
            return self.doorbell.poll_until(cx, registration, Interest::DATA, poll);
        }
        if done() {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }
}

/// Returns the index and the position of the cursor that is furthest behind.
#[inline]
pub(super) fn slowest(cursors: &[Arc<Cursor>]) -> Option<(usize, u64)> {
    let mut slowest = None;
    for (index, cursor) in cursors.iter().enumerate() {
        let position = cursor.sequence.get();
        if slowest.is_none_or(|(_, least)| lead(position, least) < 0) {
            slowest = Some((index, position));
        }
    }
    slowest
}
