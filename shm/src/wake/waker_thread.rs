//! A thread that sleeps on doorbells on behalf of tasks.
//!
//! Another process can end a futex wait, but it cannot call a `Waker` or reach an event loop. So an
//! end joins a waker thread the first time that a task or a selector has to wait for it. A thread
//! serves as many ends as it can sleep on at once, and exits when the last of them is dropped.

use std::{
    panic::catch_unwind,
    sync::{Arc, PoisonError, Weak},
    task::Waker,
};

use eyewall_ring::{__private::Ticket, Doorbell};

use super::{
    futex::{self, Interrupt, Sleep, SleepSet},
    threads,
};
use crate::{
    fork::PerProcess,
    sync::{Mutex, MutexGuard},
};

static THREADS: PerProcess<Vec<Weak<WakerThread>>> = PerProcess::new();

/// One end's means of waking a task when its doorbell rings.
#[derive(Debug)]
pub(crate) struct TaskWaiter {
    doorbell: Doorbell,
    membership: Option<Membership>,
}

#[derive(Debug)]
struct Membership {
    thread: Arc<WakerThread>,
    key: u64,
}

#[derive(Debug)]
struct WakerThread {
    state: Mutex<State>,
    interrupt: Interrupt,
}

/// A waker is foreign code that may drop an end, so none is cloned, woken or dropped under the lock.
#[derive(Debug)]
struct State {
    /// The number of ends that the thread serves. Once it is back at zero, no end may join.
    members: usize,
    next_key: u64,
    waits: Vec<PendingWait>,
}

#[derive(Debug)]
struct PendingWait {
    key: u64,
    sleep: Sleep,
    waker: Waker,
}

impl TaskWaiter {
    pub(crate) fn new(doorbell: Doorbell) -> Self {
        Self { doorbell, membership: None }
    }

    /// If an earlier sleep has not ended yet, makes it wake `waker` instead and returns true.
    pub(crate) fn redirect(&self, waker: &Waker) -> bool {
        let Some(Membership { thread, key }) = &self.membership else { return false };
        let mut waker = waker.clone();
        let mut state = thread.lock();
        let Some(wait) = state.waits.iter_mut().find(|wait| wait.key == *key) else {
            return false;
        };
        std::mem::swap(&mut wait.waker, &mut waker);
        true
    }

    /// Has the thread sleep on `ticket`, and then wake `waker`.
    pub(crate) fn sleep(&mut self, ticket: Ticket, waker: &Waker) {
        if self.membership.is_none() {
            self.membership = join_any_thread();
        }
        let Some(Membership { thread, key }) = &self.membership else {
            // No thread could be started, so the task polls until one can.
            return waker.wake_by_ref();
        };
        let sleep = Sleep::new(&self.doorbell, ticket);
        let wait = PendingWait { key: *key, sleep, waker: waker.clone() };
        thread.lock().waits.push(wait);
        thread.interrupt.raise();
    }
}

impl Drop for TaskWaiter {
    fn drop(&mut self) {
        let Some(Membership { thread, key }) = &self.membership else { return };
        let mut state = thread.lock();
        state.members -= 1;
        let index = state.waits.iter().position(|wait| wait.key == *key);
        let _cancelled = index.map(|index| state.waits.swap_remove(index));
        drop(state);
        thread.interrupt.raise();
        if futex::max_doorbells() == 1 {
            // The thread can sleep on only one futex, so it may not hear the interrupt.
            self.doorbell.ring_regardless();
        }
    }
}

/// Joins a thread that has room, or starts a new one.
fn join_any_thread() -> Option<Membership> {
    let mut all = THREADS.lock();
    all.retain(|thread| thread.strong_count() > 0);
    if let Some(membership) = all.iter().filter_map(Weak::upgrade).find_map(try_join) {
        return Some(membership);
    }
    let thread = Arc::new(WakerThread {
        state: Mutex::new(State { members: 1, next_key: 1, waits: Vec::new() }),
        interrupt: Interrupt::default(),
    });
    let running = thread.clone();
    threads::spawn("eyewall-waker", move || running.run()).ok()?;
    all.push(Arc::downgrade(&thread));
    Some(Membership { thread, key: 0 })
}

fn try_join(thread: Arc<WakerThread>) -> Option<Membership> {
    let mut state = thread.lock();
    if state.members == 0 || state.members == futex::max_doorbells() {
        return None;
    }
    state.members += 1;
    let key = state.next_key;
    state.next_key += 1;
    drop(state);
    Some(Membership { thread, key })
}

impl WakerThread {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn run(&self) {
        let mut set = SleepSet::default();
        let mut due = Vec::new();
        loop {
            let mut state = self.lock();
            if state.members == 0 {
                return;
            }
            let ended = state.waits.extract_if(.., |wait| wait.sleep.is_over());
            due.extend(ended.map(|wait| wait.waker));
            set.reset(&self.interrupt);
            for wait in &state.waits {
                set.add(&wait.sleep);
            }
            drop(state);
            for waker in due.drain(..) {
                // A waker's panic must not end the thread that other waits rely on.
                let _ = catch_unwind(|| waker.wake());
            }
            set.wait();
        }
    }
}
