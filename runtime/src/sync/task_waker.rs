//! What other threads can tell one task: that it should wake, or that an input was dropped.

use std::{
    collections::BTreeSet,
    sync::Arc,
    task::{Wake, Waker},
    time::Instant,
};

use crate::sync::{AtomicBool, Interrupts, Latch, Lock, Ordering, Reason};

/// The target of a task's `Waker`. It follows the task from executor to executor.
#[derive(Debug, Default)]
pub(crate) struct TaskWaker {
    woken: Latch,
    waker_taken: AtomicBool,
    executor: Lock<Option<Arc<Interrupts>>>,
    dropped: Lock<DroppedInputs>,
    any_dropped: Latch,
    /// The times at which the task has asked to be woken.
    alarms: Lock<BTreeSet<Instant>>,
    alarms_changed: Latch,
}

/// Kept inputs that were dropped without an ack, and must therefore fail.
#[derive(Debug, Default)]
pub(crate) struct DroppedInputs {
    pub(crate) count: u64,
    /// The roots of all their trees.
    pub(crate) roots: Vec<u64>,
}

impl TaskWaker {
    /// Directs wake-ups to another executor. That starts with `Reason::Wake` raised, so a wake-up
    /// that went to the previous executor is not lost.
    pub(crate) fn attach(&self, executor: Arc<Interrupts>) {
        *self.executor.lock() = Some(executor);
    }

    pub(crate) fn waker(self: &Arc<Self>) -> Waker {
        // Relaxed: if the executor sees this late, it only polls the spout once more.
        self.waker_taken.store(true, Ordering::Relaxed);
        self.clone().into()
    }

    pub(crate) fn can_be_woken(&self) -> bool {
        // Relaxed: see `waker`.
        self.waker_taken.load(Ordering::Relaxed)
    }

    /// Returns whether the task was woken since the last call.
    pub(crate) fn take_wake(&self) -> bool {
        self.woken.take()
    }

    pub(crate) fn wake_at(&self, time: Instant) {
        self.alarms.lock().insert(time);
        if self.alarms_changed.set() {
            self.interrupt_executor();
        }
    }

    /// Returns whether `wake_at` was called since the last call.
    pub(crate) fn take_alarm_change(&self) -> bool {
        self.alarms_changed.take()
    }

    /// Wakes the task if one of its alarms is due, and returns the time of the next.
    pub(crate) fn ring_alarms(self: &Arc<Self>, now: Instant) -> Option<Instant> {
        let mut alarms = self.alarms.lock();
        while alarms.first().is_some_and(|&first| first <= now) {
            alarms.pop_first();
            self.wake_by_ref();
        }
        alarms.first().copied()
    }

    /// Records that one kept input, which belongs to the trees of these roots, was dropped.
    pub(crate) fn report_dropped(&self, roots: impl IntoIterator<Item = u64>) {
        let mut dropped = self.dropped.lock();
        dropped.count += 1;
        dropped.roots.extend(roots);
        drop(dropped);
        if self.any_dropped.set() {
            self.interrupt_executor();
        }
    }

    pub(crate) fn take_dropped(&self) -> DroppedInputs {
        if !self.any_dropped.take() {
            return DroppedInputs::default();
        }
        std::mem::take(&mut self.dropped.lock())
    }

    fn interrupt_executor(&self) {
        if let Some(executor) = &*self.executor.lock() {
            executor.raise(Reason::Wake);
        }
    }
}

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.woken.set() {
            self.interrupt_executor();
        }
    }
}
