//! Whether a ring is running, has closed or has broken.

use crate::{
    Gone,
    sequence::Sequence,
    sync::{AtomicU32, AtomicU64, Ordering},
};

/// No claim may succeed any more.
const CLOSING: u32 = 1 << 0;
/// The end is known.
const CLOSED: u32 = 1 << 1;
const PRODUCER_PANICKED: u32 = 1 << 2;
/// A stage left while the ring was open, or panicked.
const BROKEN: u32 = 1 << 3;
const STAGE_PANICKED: u32 = 1 << 4;

/// Flags are set and never cleared. Whoever sets one that ends a wait rings every doorbell next.
#[derive(Debug)]
pub(super) struct Status {
    flags: AtomicU32,
    producers: AtomicU64,
    /// Nothing is published from here on. Written once, before `CLOSED`.
    end: AtomicU64,
}

/// The flags at one moment.
#[derive(Clone, Copy)]
pub(super) struct Flags(u32);

impl Status {
    /// An open ring with one producer.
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

    /// Says whether it was the last.
    pub(super) fn remove_producer(&self, why: Gone) -> bool {
        if why == Gone::Panicked {
            // Relaxed: the count carries it to the last producer.
            self.flags.fetch_or(PRODUCER_PANICKED, Ordering::Relaxed);
        }
        // AcqRel: the last producer comes after every other one's claims and panic.
        self.producers.fetch_sub(1, Ordering::AcqRel) == 1
    }

    /// Fixes the end of the ring at `head`, once. A producer reads the flags after it has moved the
    /// head, so a claim either lies before the end or finds `CLOSING` and is cancelled.
    pub(super) fn close(&self, head: &Sequence) {
        // Relaxed: `latest` publishes it.
        if self.flags.fetch_or(CLOSING, Ordering::Relaxed) & CLOSING == 0 {
            // Relaxed: the next line publishes it.
            self.end.store(head.latest(), Ordering::Relaxed);
            // Release: pairs with `flags`.
            self.flags.fetch_or(CLOSED, Ordering::Release);
        }
    }

    /// Where the ring ends, if `flags` show it to be closed.
    pub(super) fn end(&self, flags: Flags) -> Option<u64> {
        // Relaxed: `flags` acquired it.
        (flags.0 & CLOSED != 0).then(|| self.end.load(Ordering::Relaxed))
    }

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
    /// Whether producers may claim.
    #[inline]
    pub(super) fn is_open(self) -> bool {
        self.0 & (CLOSING | BROKEN) == 0
    }

    pub(super) fn is_broken(self) -> bool {
        self.0 & BROKEN != 0
    }

    /// How the producers left.
    pub(super) fn producers(self) -> Gone {
        if self.0 & PRODUCER_PANICKED == 0 { Gone::Closed } else { Gone::Panicked }
    }

    /// How the stages that have left did so.
    pub(super) fn stages(self) -> Gone {
        if self.0 & STAGE_PANICKED == 0 { Gone::Closed } else { Gone::Panicked }
    }
}
