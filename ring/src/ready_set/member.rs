//! One lane of a ready set, and the waker that reports its doorbell's rings to the set.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    task::{Wake, Waker},
};

use super::marks::Mark;
use crate::{Doorbell, Interest, Look};

/// How many polls with `Look::Everything` in a row must find a lane idle before a busy owner stops
/// polling it. Stopping can cost a `membarrier`, so one short pause must not be enough.
const IDLE_LOOKS: u8 = if cfg!(eyewall_loom) { 1 } else { 4 };

pub(super) struct Member {
    pub(super) doorbell: Doorbell,
    notifier: Arc<Notifier>,
    /// `None` if the doorbell cannot report to the set, so that the lane is polled every time.
    pub(super) waker: Option<Waker>,
    idle_looks: u8,
}

/// Marks a member's key, and then rings the set's doorbell.
struct Notifier {
    mark: Mark,
    set_doorbell: Doorbell,
    /// The member's `Interest`. Every access is relaxed: the owner changes it before it registers the
    /// waker, and the lock of the doorbell's wakers carries it to the ringer.
    interest: AtomicU32,
}

impl Member {
    pub(super) fn new(
        doorbell: Doorbell,
        interest: Interest,
        mark: Mark,
        set_doorbell: &Doorbell,
    ) -> Self {
        let can_report =
            !doorbell.is_same_as(set_doorbell) && !doorbell.is_shared_between_processes();
        let notifier = Arc::new(Notifier {
            mark,
            set_doorbell: set_doorbell.clone(),
            interest: AtomicU32::new(interest.0),
        });
        let waker = can_report.then(|| Waker::from(notifier.clone()));
        Self { doorbell, notifier, waker, idle_looks: 0 }
    }

    #[inline]
    pub(super) fn interest(&self) -> Interest {
        self.notifier.interest()
    }

    pub(super) fn set_interest(&mut self, interest: Interest) {
        self.notifier.interest.store(interest.0, Ordering::Relaxed);
    }

    #[inline]
    pub(super) fn record_ready(&mut self) {
        self.idle_looks = 0;
    }

    /// Takes note of a poll that found the lane idle, and returns how closely to arm its doorbell.
    ///
    /// The set's owner arms the set's doorbell before its last poll ahead of a sleep. So while that
    /// doorbell is armed, each idle lane has to be armed as closely.
    #[inline]
    pub(super) fn record_idle(&mut self, look: Look, set_doorbell: &Doorbell) -> Option<Look> {
        self.waker.as_ref()?;
        let armed = set_doorbell.armed_look(self.interest());
        if look == Look::Batches {
            return armed.and(Some(Look::Batches));
        }
        self.idle_looks = self.idle_looks.saturating_add(1);
        if self.idle_looks >= IDLE_LOOKS { Some(Look::Everything) } else { armed }
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        if let Some(waker) = &self.waker {
            self.doorbell.unregister(waker);
        }
    }
}

impl Notifier {
    #[inline]
    fn interest(&self) -> Interest {
        Interest(self.interest.load(Ordering::Relaxed))
    }
}

impl Wake for Notifier {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.mark.set();
        self.set_doorbell.ring_for(self.interest());
    }
}
