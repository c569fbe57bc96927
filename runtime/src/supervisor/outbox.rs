//! The messages that wait to be written to one worker.

use std::{
    collections::VecDeque,
    sync::{Arc, Condvar, PoisonError},
};

use super::mesh::LazyMesh;
use crate::{protocol::ToWorker, sync::Lock};

pub(super) struct Outgoing {
    pub(super) message: ToWorker,
    /// Its descriptor is passed after the message.
    pub(super) mesh: Option<Arc<LazyMesh>>,
}

/// Pushing never waits. The queue stays short even if the worker is paused for days, because a new
/// message replaces those that it makes obsolete.
#[derive(Default)]
pub(super) struct Outbox {
    queue: Lock<Queue>,
    changed: Condvar,
}

#[derive(Default)]
struct Queue {
    messages: VecDeque<Outgoing>,
    closed: bool,
}

impl Outbox {
    pub(super) fn push(&self, new: Outgoing) {
        let mut queue = self.queue.lock();
        if !queue.closed {
            queue.messages.retain(|old| !replaces(&new.message, &old.message));
            queue.messages.push_back(new);
            self.changed.notify_one();
        }
    }

    /// Waits for the next message. Returns `None` once the outbox has been closed.
    pub(super) fn pop(&self) -> Option<Outgoing> {
        let is_idle = |queue: &mut Queue| queue.messages.is_empty() && !queue.closed;
        let queue = self.changed.wait_while(self.queue.lock(), is_idle);
        queue.unwrap_or_else(PoisonError::into_inner).messages.pop_front()
    }

    /// Discards what is queued, and all that is pushed later.
    pub(super) fn close(&self) {
        *self.queue.lock() = Queue { messages: VecDeque::new(), closed: true };
        self.changed.notify_one();
    }
}

fn replaces(new: &ToWorker, old: &ToWorker) -> bool {
    match (new, old) {
        (ToWorker::Orders(_), ToWorker::Orders(_)) | (ToWorker::Poll, ToWorker::Poll) => true,
        // A shorter list must still arrive, since it tells the worker that peers were retired.
        (ToWorker::Peers(new), ToWorker::Peers(old)) => old.len() >= new.len(),
        _ => false,
    }
}

#[test]
fn messages_for_a_paused_worker_do_not_pile_up_and_the_latest_arrive() {
    use crate::protocol::Orders;

    let outbox = Outbox::default();
    for phase in 0..1000 {
        let orders = ToWorker::Orders(Orders { phase, ..Orders::default() });
        let peers = [2, 3].map(|count| ToWorker::Peers(vec![None; count]));
        for message in peers.into_iter().chain([ToWorker::Poll, orders]) {
            outbox.push(Outgoing { message, mesh: None });
        }
    }
    let queued: Vec<_> = outbox.queue.lock().messages.drain(..).map(|it| it.message).collect();
    assert!(matches!(
        &queued[..],
        [ToWorker::Peers(fewer), ToWorker::Peers(more), ToWorker::Poll, ToWorker::Orders(orders)]
            if fewer.len() == 2 && more.len() == 3 && orders.phase == 999
    ));
}
