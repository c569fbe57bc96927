//! Models of how the engine wakes the application, over the shipped source.

extern crate loom_ring as eyewall_ring;

#[allow(dead_code, reason = "the models use only what races")]
#[path = "../../../../net/src/queue.rs"]
mod queue;

#[allow(dead_code, reason = "the models use only what races")]
#[path = "../../../../net/src/protocol/session"]
mod protocol {
    pub(crate) mod status;

    /// Ends a session on another thread, as the engine does.
    pub(crate) fn end_session() -> (std::sync::Arc<status::Status>, loom::thread::JoinHandle<()>) {
        let status = std::sync::Arc::new(status::Status::new(Default::default()));
        let ending = status.clone();
        (status, loom::thread::spawn(move || ending.set_end(crate::SessionEnd)))
    }
}

/// What those files take from the rest of the crate. Nothing waits while it holds a lock, so the
/// standard mutex serves under loom too.
mod sync {
    pub(crate) fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
        mutex.lock().unwrap()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct SessionEnd;

use std::{sync::Arc, time::Duration};

use eyewall_ring::{Interest, Wait};
use loom::thread;
use queue::Queue;

/// Waits for the queue while another thread changes it, and returns the item if there is one.
fn pop_during(change: fn(&Queue<u32>)) -> Option<u32> {
    let queue = Arc::new(Queue::new());
    let changing = thread::spawn({
        let queue = queue.clone();
        move || change(&queue)
    });
    let popped = queue.pop(Duration::MAX).expect("the wait has no time limit");
    changing.join().unwrap();
    popped.ok()
}

#[test]
fn an_item_wakes_whoever_waits_for_the_queue() {
    loom_rig::model(3, || assert_eq!(pop_during(|queue| queue.push(7)), Some(7)));
}

#[test]
fn closing_the_queue_wakes_whoever_waits_for_it() {
    loom_rig::model(3, || assert_eq!(pop_during(Queue::close), None));
}

#[test]
fn the_end_of_a_session_wakes_whoever_waits_for_it() {
    loom_rig::model(3, || {
        let (status, ending) = protocol::end_session();
        let end = status.doorbell.wait_until(Wait::Sleep, Interest::DATA, None, |_| status.end());
        assert_eq!(end, Some(SessionEnd));
        ending.join().unwrap();
    });
}
