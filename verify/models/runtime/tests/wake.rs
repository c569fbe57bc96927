//! Models of how an executor and its tasks are woken, over the shipped source.

extern crate loom_ring as eyewall_ring;

#[path = "../../../../runtime/src/sync/interrupts.rs"]
mod interrupts;
#[path = "../../../../runtime/src/sync/latch.rs"]
mod latch;
mod lock;
#[path = "../../../../runtime/src/sync/task_waker.rs"]
mod task_waker;

/// What those files take from the rest of the runtime.
mod sync {
    pub(crate) use crate::{
        interrupts::{Interrupts, Reason},
        latch::Latch,
        lock::Lock,
    };
    pub(crate) use loom::sync::atomic::{AtomicBool, AtomicU32, Ordering};
}

use std::sync::Arc;

use eyewall_ring::{Doorbell, Interest, Wait};
use interrupts::{Interrupts, Reason};
use loom::thread;
use sync::{AtomicU32, Ordering::Relaxed};
use task_waker::TaskWaker;

fn model(body: fn(Arc<Interrupts>, Arc<TaskWaker>)) {
    loom_rig::model(3, move || {
        let (interrupts, task) =
            (Arc::new(Interrupts::new(Doorbell::new())), Arc::<TaskWaker>::default());
        task.attach(interrupts.clone());
        interrupts.take();
        body(interrupts, task);
    });
}

/// Sleeps as an idle executor does, until `reason` is raised.
fn sleep_until(interrupts: &Interrupts, reason: Reason) {
    let raised = |_| (interrupts.is_raised() && interrupts.take().has(reason)).then_some(());
    interrupts.doorbell.wait_until(Wait::Sleep, Interest::DATA, None, raised);
}

#[test]
fn an_executor_finds_what_it_was_told_about() {
    for reason in [Reason::Orders, Reason::Timer] {
        loom::model(move || {
            let (interrupts, news) =
                (Arc::new(Interrupts::new(Doorbell::new())), Arc::new(AtomicU32::new(0)));
            interrupts.take();
            let telling = thread::spawn({
                let (interrupts, news) = (interrupts.clone(), news.clone());
                move || {
                    news.store(1, Relaxed);
                    interrupts.raise(reason);
                }
            });
            sleep_until(&interrupts, reason);
            assert_eq!(news.load(Relaxed), 1);
            telling.join().unwrap();
        });
    }
}

#[test]
fn a_task_sees_the_work_of_every_wake_though_they_merge() {
    model(|interrupts, task| {
        let (waker, work) = (task.waker(), Arc::new(AtomicU32::new(0)));
        assert!(task.can_be_woken());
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
            sleep_until(&interrupts, Reason::Wake);
            if task.take_wake() && work.load(Relaxed) == 2 {
                break;
            }
        }
        waking.join().unwrap();
    });
}

#[test]
fn a_wake_follows_a_task_to_its_next_executor() {
    model(|_, task| {
        let waker = task.waker();
        let waking = thread::spawn(move || waker.wake());
        let next = Arc::new(Interrupts::new(Doorbell::new()));
        task.attach(next.clone());
        loop {
            sleep_until(&next, Reason::Wake);
            if task.take_wake() {
                break;
            }
        }
        waking.join().unwrap();
    });
}

#[test]
fn every_dropped_input_is_found() {
    model(|interrupts, task| {
        let dropping = thread::spawn({
            let task = task.clone();
            move || {
                for root in [1, 2] {
                    task.report_dropped([root]);
                }
            }
        });
        let mut roots = Vec::new();
        while roots != [1, 2] {
            sleep_until(&interrupts, Reason::Wake);
            roots.extend(task.take_dropped().roots);
        }
        dropping.join().unwrap();
    });
}

#[test]
fn a_yield_hides_no_other_reason() {
    model(|interrupts, _| {
        let raising = thread::spawn({
            let interrupts = interrupts.clone();
            move || interrupts.raise(Reason::Timer)
        });
        interrupts.request_yield();
        sleep_until(&interrupts, Reason::Timer);
        raising.join().unwrap();
    });
}

#[test]
fn an_abort_ends_a_wait_for_room() {
    model(|interrupts, _| {
        let aborting = thread::spawn({
            let interrupts = interrupts.clone();
            move || interrupts.abort()
        });
        let aborted = |_| interrupts.is_aborted().then_some(());
        assert!(
            interrupts.doorbell.wait_until(Wait::Sleep, Interest::SPACE, None, aborted).is_some()
        );
        aborting.join().unwrap();
    });
}

#[test]
fn an_alarm_that_another_thread_sets_is_found_and_wakes_the_task() {
    model(|interrupts, task| {
        let time = std::time::Instant::now();
        let setting = thread::spawn({
            let task = task.clone();
            move || task.wake_at(time)
        });
        sleep_until(&interrupts, Reason::Wake);
        assert!(task.take_alarm_change());
        assert_eq!(task.ring_alarms(time), None);
        assert!(task.take_wake());
        setting.join().unwrap();
    });
}
