//! How other threads get an executor's attention, whether it is busy or asleep.

use crossbeam_utils::CachePadded;
use eyewall_ring::Doorbell;

use crate::sync::{AtomicBool, AtomicU32, Ordering};

/// Why an executor is interrupted. Each reason is one bit.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Reason {
    /// The worker has new orders.
    Orders = 1,
    /// One of the executor's tasks was woken.
    Wake = 2,
    /// The executor's alarm went off.
    Timer = 4,
    /// The executor is to end its burst and begin another step.
    Yield = 8,
}

/// The reasons that were raised since the executor last took them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Raised(u32);

impl Raised {
    pub(crate) fn has(self, reason: Reason) -> bool {
        self.0 & reason as u32 != 0
    }
}

#[derive(Debug)]
pub(crate) struct Interrupts {
    /// Any thread sets bits, and the executor clears them. It reads this word after every tuple.
    raised: CachePadded<AtomicU32>,
    aborted: AtomicBool,
    /// What the executor's thread sleeps on.
    pub(crate) doorbell: Doorbell,
}

impl Interrupts {
    /// `Orders` and `Wake` start out raised, since either may have come before the executor existed.
    pub(crate) fn new(doorbell: Doorbell) -> Self {
        let raised = AtomicU32::new(Reason::Orders as u32 | Reason::Wake as u32);
        Self { raised: CachePadded::new(raised), aborted: AtomicBool::new(false), doorbell }
    }

    pub(crate) fn raise(&self, reason: Reason) {
        // Release: pairs with `take`, so that the executor finds whatever it is being told about.
        self.raised.fetch_or(reason as u32, Ordering::Release);
        self.doorbell.ring();
    }

    /// Ends the current burst after this call. Only the executor's own thread may call it.
    #[cold]
    pub(crate) fn request_yield(&self) {
        // Relaxed: the thread that sets this bit is the one that reads it.
        self.raised.fetch_or(Reason::Yield as u32, Ordering::Relaxed);
    }

    #[inline]
    pub(crate) fn is_raised(&self) -> bool {
        // Relaxed: this is a hint to call `take`. The doorbell keeps a sleeper from missing it.
        self.raised.load(Ordering::Relaxed) != 0
    }

    pub(crate) fn take(&self) -> Raised {
        // Acquire: pairs with `raise`.
        Raised(if self.is_raised() { self.raised.swap(0, Ordering::Acquire) } else { 0 })
    }

    /// Ends every wait for room in a lane, now and from now on.
    pub(crate) fn abort(&self) {
        // Relaxed: the flag publishes nothing, and the doorbell keeps a sleeper from missing it.
        self.aborted.store(true, Ordering::Relaxed);
        self.doorbell.ring();
    }

    pub(crate) fn is_aborted(&self) -> bool {
        // Relaxed: see `abort`.
        self.aborted.load(Ordering::Relaxed)
    }
}
