//! The shipped waker thread and watch, with stand-ins for their system calls.

#[path = "../../../../../shm/src/wake/waker_thread.rs"]
mod waker_thread;
#[path = "../../../../../shm/src/wake/watched.rs"]
mod watched;

use std::{ops::Range, sync::Arc};

use eyewall_ring::Doorbell;

pub(crate) use self::{waker_thread::TaskWaiter, watched::Watched};
use crate::{Error, segment::Segment};

/// Nothing polls here. A model calls [`Channel::watcher`](crate::Channel::watcher) instead.
#[derive(Debug)]
pub(crate) struct Watch;

impl Watch {
    pub(crate) fn start(
        segment: &Arc<Segment>,
        peers: Range<usize>,
        doorbell: Doorbell,
    ) -> Result<Self, Error> {
        Watched::new(segment, peers, doorbell);
        Ok(Self)
    }
}

mod threads {
    pub(super) fn spawn(name: &str, run: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
        loom::thread::Builder::new().name(name.into()).spawn(run).map(drop)
    }
}

/// A kernel without `futex_waitv`, where a thread sleeps either on one doorbell or on its interrupt.
mod futex {
    use std::sync::{Arc, Mutex};

    use eyewall_ring::{__private::Ticket, Doorbell};
    use loom::sync::Condvar;

    pub(super) fn max_doorbells() -> usize {
        1
    }

    /// The ticket is gone once the thread has slept on it.
    #[derive(Clone, Debug)]
    pub(super) struct Sleep(Doorbell, Arc<Mutex<Option<Ticket>>>);

    impl Sleep {
        pub(super) fn new(doorbell: &Doorbell, ticket: Ticket) -> Self {
            Self(doorbell.clone(), Arc::new(Mutex::new(Some(ticket))))
        }

        pub(super) fn is_over(&self) -> bool {
            self.1.lock().unwrap().is_none()
        }
    }

    #[derive(Clone, Debug, Default)]
    pub(super) struct Interrupt(Arc<(loom::sync::Mutex<u32>, Condvar)>);

    impl Interrupt {
        pub(super) fn raise(&self) {
            let (count, raised) = &*self.0;
            *count.lock().unwrap() += 1;
            raised.notify_one();
        }
    }

    #[derive(Default)]
    pub(super) struct SleepSet {
        interrupt: Option<(Interrupt, u32)>,
        sleep: Option<Sleep>,
    }

    impl SleepSet {
        pub(super) fn reset(&mut self, interrupt: &Interrupt) {
            self.interrupt = Some((interrupt.clone(), *interrupt.0.0.lock().unwrap()));
        }

        pub(super) fn add(&mut self, sleep: &Sleep) {
            self.sleep = Some(sleep.clone());
        }

        pub(super) fn wait(&mut self) {
            if let Some(Sleep(doorbell, ticket)) = self.sleep.take() {
                let ticket = ticket.lock().unwrap().take();
                return doorbell.sleep(ticket.expect("each sleep is added once"), None);
            }
            let (interrupt, expected) = self.interrupt.take().expect("the set has been reset");
            let (count, raised) = &*interrupt.0;
            let count = count.lock().unwrap();
            if *count == expected {
                drop(raised.wait(count));
            }
        }
    }
}
