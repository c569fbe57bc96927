//! What other threads can tell one task. It follows the task from executor to executor.

use std::{
    sync::Arc,
    task::{Wake, Waker},
};

use super::{Edge, Post, Reason};
use crate::{
    sync::Latch,
    sync::Lock,
    sync::{AtomicBool, Ordering},
};

#[derive(Debug, Default)]
pub(crate) struct Signal {
    woken: Latch,
    waker_taken: AtomicBool,
    executor: Lock<Option<Arc<Post>>>,
    /// The roots of kept inputs that were dropped.
    abandoned: Lock<Vec<u64>>,
    any_abandoned: Latch,
}

impl Signal {
    /// A new executor starts with `Reason::Wake` raised, so nothing is missed in between.
    pub(crate) fn attach(&self, executor: Arc<Post>) {
        *self.executor.lock() = Some(executor);
    }

    pub(crate) fn waker(self: &Arc<Self>) -> Waker {
        // Relaxed: a late sighting costs one more poll of the spout.
        self.waker_taken.store(true, Ordering::Relaxed);
        self.clone().into()
    }

    pub(crate) fn can_be_woken(&self) -> bool {
        // Relaxed: see `waker`.
        self.waker_taken.load(Ordering::Relaxed)
    }

    pub(crate) fn take_wake(&self) -> bool {
        self.woken.take()
    }

    pub(crate) fn abandon(&self, edges: &[Edge]) {
        self.abandoned.lock().extend(edges.iter().map(|edge| edge.root));
        if self.any_abandoned.set() {
            self.raise();
        }
    }

    pub(crate) fn take_abandoned(&self) -> Vec<u64> {
        let any = self.any_abandoned.take();
        if any { std::mem::take(&mut self.abandoned.lock()) } else { Vec::new() }
    }

    fn raise(&self) {
        if let Some(executor) = &*self.executor.lock() {
            executor.raise(Reason::Wake);
        }
    }
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.woken.set() {
            self.raise();
        }
    }
}
