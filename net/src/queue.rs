//! A queue from the engine to the application, on which threads and tasks can wait.

use std::{
    collections::VecDeque,
    sync::Mutex,
    time::{Duration, Instant},
};

use eyewall_ring::{Doorbell, Interest, Wait};

use crate::sync::lock;

/// It carries events and answers, never messages. Whoever pushes keeps it bounded.
#[derive(Debug)]
pub(crate) struct Queue<T> {
    state: Mutex<State<T>>,
    doorbell: Doorbell,
}

#[derive(Debug)]
struct State<T> {
    items: VecDeque<T>,
    is_closed: bool,
}

/// The queue is empty, and nothing more will be added.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Closed;

impl<T> Queue<T> {
    pub(crate) fn new() -> Self {
        let state = State { items: VecDeque::new(), is_closed: false };
        Self { state: Mutex::new(state), doorbell: Doorbell::new() }
    }

    pub(crate) fn push(&self, item: T) {
        self.update(|items| items.push_back(item));
    }

    /// Changes the items, and wakes whoever waits for them.
    pub(crate) fn update<R>(&self, change: impl FnOnce(&mut VecDeque<T>) -> R) -> R {
        let result = change(&mut lock(&self.state).items);
        self.doorbell.ring();
        result
    }

    pub(crate) fn close(&self) {
        lock(&self.state).is_closed = true;
        self.doorbell.ring();
    }

    /// The doorbell that rings when an item is added or the queue is closed.
    pub(crate) fn doorbell(&self) -> &Doorbell {
        &self.doorbell
    }

    /// Whether `try_pop` would return anything.
    pub(crate) fn is_ready(&self) -> bool {
        let state = lock(&self.state);
        state.is_closed || !state.items.is_empty()
    }

    /// Returns `None` if the queue is empty and still open.
    pub(crate) fn try_pop(&self) -> Option<Result<T, Closed>> {
        let mut state = lock(&self.state);
        match state.items.pop_front() {
            Some(item) => Some(Ok(item)),
            None => state.is_closed.then_some(Err(Closed)),
        }
    }

    /// Returns `None` if nothing came within `timeout`.
    pub(crate) fn pop(&self, timeout: Duration) -> Option<Result<T, Closed>> {
        let deadline = Instant::now().checked_add(timeout);
        self.doorbell.wait_until(Wait::Sleep, Interest::DATA, deadline, |_| self.try_pop())
    }

    pub(crate) async fn pop_async(&self) -> Result<T, Closed> {
        self.doorbell.wait_until_async(Interest::DATA, |_| self.try_pop()).await
    }
}
