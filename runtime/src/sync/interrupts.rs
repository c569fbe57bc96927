//! How other threads get an executor's attention, whether it is busy or asleep.

use crossbeam_utils::CachePadded;
use eyewall_ring::Doorbell;

use crate::sync::{AtomicBool, AtomicU32, Ordering};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Reason {
    /// The worker has new orders.
    Orders = 1,
    /// One of its tasks was woken.
    Wake = 2,
    /// Its alarm went off, or it is interrupting itself.
    Other = 4,
}

/// The reasons that were raised since the last look.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Raised(u32);

impl Raised {
    pub(crate) fn has(self, reason: Reason) -> bool {
        self.0 & reason as u32 != 0
    }
}

#[derive(Debug)]
pub(crate) struct Post {
    /// Any thread sets bits, and the executor clears them. It reads this after every tuple.
    raised: CachePadded<AtomicU32>,
    aborted: AtomicBool,
    pub(crate) doorbell: Doorbell,
}

impl Post {
    pub(crate) fn new(doorbell: Doorbell) -> Self {
        let raised = AtomicU32::new(Reason::Orders as u32 | Reason::Wake as u32);
        Self { raised: CachePadded::new(raised), aborted: AtomicBool::new(false), doorbell }
    }

    pub(crate) fn raise(&self, reason: Reason) {
        // Release: pairs with `take`, so the executor finds whatever it is being told about.
        self.raised.fetch_or(reason as u32, Ordering::Release);
        self.doorbell.ring();
    }

    #[inline]
    pub(crate) fn is_raised(&self) -> bool {
        // Relaxed: a hint to call `take`. The doorbell's fences keep a sleeper from missing it.
        self.raised.load(Ordering::Relaxed) != 0
    }

    pub(crate) fn take(&self) -> Raised {
        // Acquire: pairs with `raise`.
        Raised(if self.is_raised() { self.raised.swap(0, Ordering::Acquire) } else { 0 })
    }

    /// Ends every wait for room in a lane, now and from now on.
    pub(crate) fn abort(&self) {
        // Relaxed: the flag publishes nothing, and the doorbell's fences cover a sleeper.
        self.aborted.store(true, Ordering::Relaxed);
        self.doorbell.ring();
    }

    pub(crate) fn is_aborted(&self) -> bool {
        // Relaxed: see `abort`.
        self.aborted.load(Ordering::Relaxed)
    }
}
