//! Models of the queue that feeds a spout and wakes it, over the shipped source.

extern crate loom_ring as eyewall_ring;

#[allow(dead_code, reason = "the models use only what races")]
#[path = "../../../../runtime/src/spouts/feed.rs"]
mod feed;
#[path = "../../../../runtime/src/sync/latch.rs"]
mod latch;
mod lock;

use std::{
    sync::{Arc, Weak},
    task::{Wake, Waker},
};

use loom::{sync::Notify, thread};

/// What that file takes from the rest of the runtime.
mod sync {
    pub(crate) use crate::{latch::Latch, lock::Lock};
    pub(crate) use loom::sync::atomic::{AtomicBool, Ordering};
}

mod task {
    #[expect(dead_code, reason = "no task ends here")]
    pub(crate) trait TaskEndHook {
        fn task_ended(&self, task: &super::Context);
    }
}

mod protocol {
    pub(crate) mod launch {
        pub(crate) fn is_serving() -> bool {
            false
        }
    }
}

type BoxError = Box<dyn std::error::Error + Send + Sync>;
type Result<T, E = BoxError> = std::result::Result<T, E>;

enum Next {
    Emitted,
    Idle,
    Finished,
}

#[derive(Default)]
struct Context(Arc<Alarm>);

impl Context {
    fn waker(&self) -> Waker {
        self.0.clone().into()
    }

    fn component(&self) -> &str {
        "spout"
    }

    fn add_end_hook(&self, _: Weak<dyn task::TaskEndHook>) {}
}

#[derive(Default)]
struct Alarm(Notify);

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.0.notify();
    }
}

/// Polls as a spout does, which sleeps when it is idle, up to the end or `most` messages.
fn run_spout(feed: &feed::Feed<u32>, most: usize) -> Vec<u32> {
    let (task, mut taken) = (Context::default(), Vec::new());
    let mut inlet = feed.open(&task).unwrap();
    while taken.len() < most {
        match inlet.poll(|number| taken.push(number)).unwrap() {
            Next::Emitted => {}
            Next::Idle => task.0.0.wait(),
            Next::Finished => break,
        }
    }
    taken
}

#[test]
fn each_message_wakes_an_idle_spout_though_only_the_first_of_a_run_calls_its_waker() {
    eyewall_ring::with_membarrier(|| {
        loom_rig::model(2, || {
            let (mut feeder, feed) = feed::feed(2);
            let feeding = thread::spawn(move || {
                (1..=2).for_each(|number| assert!(feeder.send(number).is_ok()));
                feeder
            });
            assert_eq!(run_spout(&feed, 2), [1, 2]);
            feeding.join().unwrap();
        });
    });
}

#[test]
fn the_last_feeder_to_leave_wakes_the_spout_to_find_the_end() {
    eyewall_ring::with_membarrier(|| {
        loom_rig::model(2, || {
            let (feeder, feed) = feed::feed(1);
            let leaving =
                [feeder.clone(), feeder].map(|feeder| thread::spawn(move || drop(feeder)));
            assert!(run_spout(&feed, 1).is_empty());
            leaving.into_iter().for_each(|leaving| leaving.join().unwrap());
        });
    });
}
