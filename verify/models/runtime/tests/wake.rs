//! Models of how an executor and its tasks are woken, over the shipped source.

extern crate loom_ring as eyewall_ring;

#[path = "../../../../runtime/src/sync/latch.rs"]
mod latch;
mod lock;
#[path = "../../../../runtime/src/sync/interrupts.rs"]
mod post;
#[path = "../../../../runtime/src/sync/task_waker.rs"]
mod signal;

/// What those files take from the rest of the runtime.
mod sync {
    pub(crate) use crate::{latch::Latch, lock::Lock};
    pub(crate) use loom::sync::atomic::{AtomicBool, AtomicU32, Ordering};
}

struct Edge {
    root: u64,
}

use std::sync::Arc;

use eyewall_ring::{Doorbell, Interest, Wait};
use loom::thread;
use post::{Post, Reason};
use signal::Signal;
use sync::{AtomicU32, Ordering::Relaxed};

fn model(body: fn(Arc<Post>, Arc<Signal>)) {
    loom_rig::model(3, move || {
        let (post, signal) = (Arc::new(Post::new(Doorbell::new())), Arc::<Signal>::default());
        signal.attach(post.clone());
        post.take();
        body(post, signal);
    });
}

/// Sleeps as an idle executor does, until `reason` is raised.
fn sleep_until(post: &Post, reason: Reason) {
    let raised = |_| (post.is_raised() && post.take().has(reason)).then_some(());
    post.doorbell.wait_until(Wait::Sleep, Interest::DATA, None, raised);
}

#[test]
fn an_executor_finds_what_it_was_told_about() {
    for reason in [Reason::Orders, Reason::Other] {
        loom::model(move || {
            let (post, news) = (Arc::new(Post::new(Doorbell::new())), Arc::new(AtomicU32::new(0)));
            post.take();
            let telling = thread::spawn({
                let (post, news) = (post.clone(), news.clone());
                move || {
                    news.store(1, Relaxed);
                    post.raise(reason);
                }
            });
            sleep_until(&post, reason);
            assert_eq!(news.load(Relaxed), 1);
            telling.join().unwrap();
        });
    }
}

#[test]
fn a_task_sees_the_work_of_every_wake_though_they_merge() {
    model(|post, signal| {
        let (waker, work) = (signal.waker(), Arc::new(AtomicU32::new(0)));
        assert!(signal.can_be_woken());
        let waking = thread::spawn({
            let work = work.clone();
            move || {
                for done in [1, 2] {
                    work.store(done, Relaxed);
                    waker.wake_by_ref();
                }
            }
        });
        loop {
            sleep_until(&post, Reason::Wake);
            if signal.take_wake() && work.load(Relaxed) == 2 {
                break;
            }
        }
        waking.join().unwrap();
    });
}

#[test]
fn a_wake_follows_a_task_to_its_next_executor() {
    model(|_, signal| {
        let waker = signal.waker();
        let waking = thread::spawn(move || waker.wake());
        let next = Arc::new(Post::new(Doorbell::new()));
        signal.attach(next.clone());
        loop {
            sleep_until(&next, Reason::Wake);
            if signal.take_wake() {
                break;
            }
        }
        waking.join().unwrap();
    });
}

#[test]
fn every_dropped_input_is_found() {
    model(|post, signal| {
        let dropping = thread::spawn({
            let signal = signal.clone();
            move || [1, 2].into_iter().for_each(|root| signal.abandon(&[Edge { root }]))
        });
        let mut roots = Vec::new();
        while roots != [1, 2] {
            sleep_until(&post, Reason::Wake);
            roots.extend(signal.take_abandoned());
        }
        dropping.join().unwrap();
    });
}

#[test]
fn an_abort_ends_a_wait_for_room() {
    model(|post, _| {
        let aborting = thread::spawn({
            let post = post.clone();
            move || post.abort()
        });
        let aborted = |_| post.is_aborted().then_some(());
        assert!(post.doorbell.wait_until(Wait::Sleep, Interest::SPACE, None, aborted).is_some());
        aborting.join().unwrap();
    });
}
