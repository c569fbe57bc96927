//! The wakers of the tasks that wait on one doorbell.

use std::{collections::VecDeque, fmt, panic::catch_unwind, sync::Arc, task::Waker};

use crate::sync::{Mutex, lock};

/// A waker is foreign code that may call back into the queue, so no waker is cloned, woken or
/// dropped under the lock.
#[derive(Clone, Default)]
pub(super) struct WakerQueue(Arc<Mutex<Queue>>);

#[derive(Default)]
struct Queue {
    /// Sorted by key.
    entries: VecDeque<Entry>,
    next_key: u64,
}

struct Entry {
    key: u64,
    waker: Waker,
    /// A [`Registration`] will remove this entry, so no other waiter may rely on it.
    is_scoped: bool,
}

/// One waiter's entry in the queue. Dropping it removes the waker.
pub(crate) struct Registration {
    queue: WakerQueue,
    key: u64,
}

impl Queue {
    fn push(&mut self, waker: Waker, is_scoped: bool) -> u64 {
        let key = self.next_key;
        self.next_key += 1;
        self.entries.push_back(Entry { key, waker, is_scoped });
        key
    }

    fn find_unscoped(&self, waker: &Waker) -> Option<usize> {
        self.entries.iter().position(|entry| !entry.is_scoped && entry.waker.will_wake(waker))
    }
}

impl WakerQueue {
    /// Queues `waker` until the next wake-up, unless an earlier call has done so.
    pub(super) fn add(&self, waker: &Waker) {
        let waker = waker.clone();
        let mut queue = lock(&self.0);
        if queue.find_unscoped(&waker).is_none() {
            queue.push(waker, false);
        }
    }

    /// Queues `waker` until the next wake-up, or until the registration is dropped.
    pub(super) fn add_scoped(&self, waker: &Waker) -> Registration {
        let waker = waker.clone();
        Registration { queue: self.clone(), key: lock(&self.0).push(waker, true) }
    }

    /// Undoes `add`.
    pub(super) fn remove(&self, waker: &Waker) {
        self.remove_entry(|queue| queue.find_unscoped(waker));
    }

    /// Wakes the tasks that are queued now, but not those that their wakers queue in turn.
    ///
    /// A waker's panic goes no further than the panic hook. The ringer may have other waiters to
    /// wake, here and on other doorbells, and nobody would ring for them again.
    pub(super) fn wake_all(&self) {
        let end = lock(&self.0).next_key;
        let pop = || lock(&self.0).entries.pop_front_if(|entry| entry.key < end);
        while let Some(entry) = pop() {
            let _ = catch_unwind(|| entry.waker.wake());
        }
    }

    fn remove_entry(&self, find: impl FnOnce(&Queue) -> Option<usize>) {
        let mut queue = lock(&self.0);
        let entry = find(&queue).and_then(|index| queue.entries.remove(index));
        drop(queue);
        drop(entry);
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let key = self.key;
        self.queue.remove_entry(|queue| queue.entries.binary_search_by_key(&key, |it| it.key).ok());
    }
}

impl fmt::Debug for Registration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Registration").finish_non_exhaustive()
    }
}
