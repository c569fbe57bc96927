//! The wakers of the tasks that wait on one doorbell.

use std::{collections::VecDeque, panic::catch_unwind, task::Waker};

use crate::sync::{Mutex, lock};

/// A waker is foreign code that may come back here, so none is cloned, woken or dropped under the
/// lock.
#[derive(Default)]
pub(crate) struct WakerQueue(Mutex<Queue>);

#[derive(Default)]
struct Queue {
    /// In the order of their keys.
    entries: VecDeque<Entry>,
    next_key: u64,
}

struct Entry {
    key: u64,
    waker: Waker,
    /// A [`Registration`] will take it out again, so it cannot stand in for another registration.
    held: bool,
}

/// A future's place in the queue. Dropping it takes the waker out.
pub(crate) struct Registration<'a> {
    tasks: &'a WakerQueue,
    key: u64,
}

impl Queue {
    fn push(&mut self, waker: Waker, held: bool) -> u64 {
        let key = self.next_key;
        self.next_key += 1;
        self.entries.push_back(Entry { key, waker, held });
        key
    }
}

impl WakerQueue {
    /// Queues `waker` until the next wake-up, unless it is queued so already.
    pub(crate) fn add(&self, waker: &Waker) {
        let waker = waker.clone();
        let mut queue = lock(&self.0);
        if !queue.entries.iter().any(|entry| !entry.held && entry.waker.will_wake(&waker)) {
            queue.push(waker, false);
        }
    }

    /// Queues `waker` until the next wake-up or until the place is dropped.
    pub(crate) fn hold(&self, waker: &Waker) -> Registration<'_> {
        let waker = waker.clone();
        Registration { tasks: self, key: lock(&self.0).push(waker, true) }
    }

    /// Wakes those that are queued now, and none that they queue in turn.
    ///
    /// A waker's panic stops at the panic hook. The ringer may have others to wake, here and on
    /// other doorbells, who would never be rung for again.
    pub(crate) fn wake_all(&self) {
        let end = lock(&self.0).next_key;
        let next = || lock(&self.0).entries.pop_front_if(|entry| entry.key < end);
        std::iter::from_fn(next).for_each(|entry| drop(catch_unwind(|| entry.waker.wake())));
    }
}

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        let mut queue = lock(&self.tasks.0);
        let index = queue.entries.binary_search_by_key(&self.key, |entry| entry.key);
        let entry = index.map(|index| queue.entries.remove(index));
        drop(queue);
        drop(entry);
    }
}
