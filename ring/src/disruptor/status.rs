//! Whether a ring is running, has closed or has broken.

use crate::{
    Gone,
    sequence::Sequence,
    sync::{AtomicU32, AtomicU64, Ordering},
};

/// No claim may succeed any more.
const CLOSING: u32 = 1 << 0;
/// `end` has been written.
const CLOSED: u32 = 1 << 1;
const PRODUCER_PANICKED: u32 = 1 << 2;
/// A stage left while the ring was open, or panicked.
const BROKEN: u32 = 1 << 3;
const STAGE_PANICKED: u32 = 1 << 4;

/// Flags are set and never cleared. A thread that sets a flag that ends a wait must then wake
/// every waiter.
#[derive(Debug)]
pub(super) struct Status {
    flags: AtomicU32,
    producers: AtomicU64,
    /// No event is published at or after this position. It is written once, before `CLOSED` is set.
    end: AtomicU64,
}

/// The flags at one moment.
#[derive(Clone, Copy)]
pub(super) struct Flags(u32);

impl Status {
    /// Returns the status of an open ring with one producer.
    pub(super) fn new() -> Self {
        Self { flags: AtomicU32::new(0), producers: AtomicU64::new(1), end: AtomicU64::new(0) }
    }

    #[inline]
    pub(super) fn flags(&self) -> Flags {
        // Acquire: pairs with the setting of `CLOSED`, for `end`.
        Flags(self.flags.load(Ordering::Acquire))
    }

    pub(super) fn add_producer(&self) {
        // Relaxed: the caller is a producer, so the count cannot reach zero meanwhile.
        self.producers.fetch_add(1, Ordering::Relaxed);
    }

    /// Returns whether the calling producer is the only one. That stays so while the caller has its
    /// handle to itself, because only a producer can make another.
    #[inline]
    pub(super) fn has_one_producer(&self) -> bool {
        // Acquire: pairs with `remove_producer`, so we see the claims and the close of each producer
        // that has left.
        self.producers.load(Ordering::Acquire) == 1
    }

    /// Records how a producer leaves, before it closes the ring or is removed.
    pub(super) fn record_exit(&self, why: Gone) {
        if why == Gone::Panicked {
            // Relaxed: the close, or the update of the count, that follows publishes it.
            self.flags.fetch_or(PRODUCER_PANICKED, Ordering::Relaxed);
        }
    }

    /// Returns whether this was the last producer.
    pub(super) fn remove_producer(&self) -> bool {
        // AcqRel: the last producer comes after the claims and panics of all the others.
        self.producers.fetch_sub(1, Ordering::AcqRel) == 1
    }

    /// Fixes the end of the ring at `head`, once. A producer reads the flags after it has moved the
    /// head, so a claim either lies before the end or finds `CLOSING` and is cancelled.
    ///
    /// A producer that is alone moves the head with a plain store, which must not race with this
    /// call. So the caller must still be counted as a producer, or have been the last.
    pub(super) fn close(&self, head: &Sequence) {
        // Relaxed: `latest` publishes it.
        if self.flags.fetch_or(CLOSING, Ordering::Relaxed) & CLOSING == 0 {
            // Relaxed: the next line publishes it.
            self.end.store(head.latest(), Ordering::Relaxed);
            // Release: pairs with `flags`.
            self.flags.fetch_or(CLOSED, Ordering::Release);
        }
    }

    /// Returns where the ring ends, if `flags` show it to be closed.
    pub(super) fn end(&self, flags: Flags) -> Option<u64> {
        // Relaxed: `flags` acquired it.
        (flags.0 & CLOSED != 0).then(|| self.end.load(Ordering::Relaxed))
    }

    /// Breaks the ring, unless the stage left in good order after the ring had closed.
    pub(super) fn remove_stage(&self, why: Gone) {
        let flags = match why {
            Gone::Panicked => BROKEN | STAGE_PANICKED,
            _ if self.flags().0 & CLOSED == 0 => BROKEN,
            _ => return,
        };
        // Relaxed: these flags publish nothing.
        self.flags.fetch_or(flags, Ordering::Relaxed);
    }
}

impl Flags {
    /// Returns whether producers may claim slots.
    #[inline]
    pub(super) fn is_open(self) -> bool {
        self.0 & (CLOSING | BROKEN) == 0
    }

    pub(super) fn is_broken(self) -> bool {
        self.0 & BROKEN != 0
    }

    /// Returns how the producers left.
    pub(super) fn producers_gone(self) -> Gone {
        if self.0 & PRODUCER_PANICKED == 0 { Gone::Closed } else { Gone::Panicked }
    }

    /// Returns how the stages that are gone left.
    pub(super) fn stages_gone(self) -> Gone {
        if self.0 & STAGE_PANICKED == 0 { Gone::Closed } else { Gone::Panicked }
    }
}
