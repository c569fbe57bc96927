//! A thread that sleeps on a doorbell in a task's place.
//!
//! Another process can end a futex wait, but cannot call a `Waker` or reach an event loop. An end
//! starts its relay the first time that a task or a selector has to wait for it.

use std::{
    panic::catch_unwind,
    sync::{Arc, PoisonError},
    task::Waker,
};

use eyewall_ring::{Doorbell, Ticket};

use super::watcher;
use crate::sync::{Condvar, JoinHandle, Mutex, MutexGuard, current};

#[derive(Debug)]
pub(super) struct WakerThread {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

#[derive(Debug)]
struct Shared {
    doorbell: Doorbell,
    order: Mutex<Order>,
    ordered: Condvar,
}

#[derive(Debug, Default)]
struct Order {
    /// A sleep that the thread has yet to begin.
    ticket: Option<Ticket>,
    /// Whom to wake. It is here from the order until the sleep is over.
    waker: Option<Waker>,
    stop: bool,
}

impl WakerThread {
    pub(super) fn new(doorbell: Doorbell) -> Self {
        let shared = Shared { doorbell, order: Mutex::default(), ordered: Condvar::new() };
        Self { shared: Arc::new(shared), thread: None }
    }

    /// If an earlier sleep is still on, has it end by waking `waker`, and says so.
    pub(super) fn redirect(&self, waker: &Waker) -> bool {
        self.shared.order().waker.as_mut().map(|earlier| earlier.clone_from(waker)).is_some()
    }

    /// Sleeps on `ticket`, and then wakes `waker`.
    pub(super) fn sleep(&mut self, ticket: Ticket, waker: &Waker) {
        if self.thread.is_none() {
            let shared = self.shared.clone();
            self.thread = watcher::spawn("eyewall-relay", move || shared.run()).ok();
        }
        if self.thread.is_none() {
            // With no thread to be had, the task polls until there is one.
            return waker.wake_by_ref();
        }
        *self.shared.order() =
            Order { ticket: Some(ticket), waker: Some(waker.clone()), stop: false };
        self.shared.ordered.notify_one();
    }
}

impl Shared {
    fn order(&self) -> MutexGuard<'_, Order> {
        self.order.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for an order, and gives `None` for that to stop.
    fn next_ticket(&self) -> Option<Ticket> {
        let mut order = self.order();
        while order.ticket.is_none() && !order.stop {
            order = self.ordered.wait(order).unwrap_or_else(PoisonError::into_inner);
        }
        order.ticket.take()
    }

    fn run(&self) {
        while let Some(ticket) = self.next_ticket() {
            self.doorbell.sleep(ticket, None);
            let waker = self.order().waker.take();
            // A waker's panic must not end the thread that later waits rely on.
            let _ = catch_unwind(|| waker.map(Waker::wake));
        }
    }
}

impl Drop for WakerThread {
    fn drop(&mut self) {
        let Some(thread) = self.thread.take() else { return };
        let _unwoken =
            std::mem::replace(&mut *self.shared.order(), Order { stop: true, ..Order::default() });
        self.shared.ordered.notify_one();
        self.shared.doorbell.ring_regardless();
        // The thread keeps the segment open, so a clean close waits for it, unless a waker has
        // brought the drop onto that very thread.
        if thread.thread().id() != current().id() {
            let _ = thread.join();
        }
    }
}
