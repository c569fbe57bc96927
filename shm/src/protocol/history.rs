//! What a channel remembers about a seat, beyond who is in it.

use super::{
    Owner,
    atomic::{AtomicU32, AtomicU64, Ordering},
};

/// How many tenures back a journal knows how each ended.
const FATES: usize = if cfg!(eyewall_loom) { 2 } else { 32 };
const FATE_BITS: u32 = 2;

/// How a tenure ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExitReason {
    /// Its holder left no word, so it was evicted.
    Died = 0,
    /// Its holder dropped the end.
    Closed = 1,
    /// Its holder dropped the end while it panicked.
    Panicked = 2,
}

#[derive(Debug, Default)]
#[repr(C, align(128))]
struct Line<T>(T);

#[derive(Debug, Default)]
#[repr(C)]
struct Reading {
    mark: AtomicU64,
    heard: AtomicU32,
}

/// One seat's history, and the state of its lane that must outlive a receiver.
#[derive(Debug, Default)]
#[repr(C)]
pub struct SlotHistory {
    /// Written by each holder as it leaves. Relaxed: vacating the seat publishes it.
    fates: Line<[AtomicU32; FATES]>,
    /// While this is not zero, a lossy receiver is cut off. The sender adds, the receiver clears.
    missed: Line<AtomicU64>,
    /// The single receiver's notes for its successor. Relaxed: they pass on with its seat.
    reading: Line<Reading>,
}

impl SlotHistory {
    /// Records why `tenure` is about to be vacated.
    pub fn record_exit(&self, tenure: Owner, fate: ExitReason) {
        let entry = tenure.generation() << FATE_BITS | fate as u32;
        // Relaxed: see `fates`.
        self.fates.0[tenure.generation() as usize % FATES].store(entry, Ordering::Relaxed);
    }

    /// Moves `next` on towards `unended`, the first tenure that is not known to be over, and gives
    /// the first on the way whose fate is still on record.
    pub fn next_exit(&self, next: &mut u32, unended: u32) -> Option<(u32, ExitReason)> {
        if unended.wrapping_sub(*next) > FATES as u32 {
            *next = unended.wrapping_sub(FATES as u32);
        }
        while *next != unended {
            let generation = std::mem::replace(next, next.wrapping_add(1));
            // Relaxed: see `fates`.
            let entry = self.fates.0[generation as usize % FATES].load(Ordering::Relaxed);
            match entry.wrapping_sub(generation << FATE_BITS) as i32 {
                1 => return Some((generation, ExitReason::Closed)),
                2 => return Some((generation, ExitReason::Panicked)),
                // A later holder has written over it.
                3.. if entry != 0 => {}
                _ => return Some((generation, ExitReason::Died)),
            }
        }
        None
    }

    /// Counts messages that a lossy receiver was not sent, and says whether that cut it off.
    pub fn miss(&self, messages: u64) -> bool {
        // Release: pairs with `is_cut_off`, so the receiver sees all that it was sent before.
        self.missed.0.fetch_add(messages, Ordering::Release) == 0
    }

    /// Whether the sender is sending this receiver nothing until it has rejoined.
    #[inline]
    pub fn is_cut_off(&self) -> bool {
        // Acquire: pairs with `miss`.
        self.missed.0.load(Ordering::Acquire) != 0
    }

    /// Ends the cut-off of a receiver that has emptied its lane, and gives how many it missed.
    pub fn rejoin(&self) -> u64 {
        // Relaxed: the count publishes nothing in this direction.
        self.missed.0.swap(0, Ordering::Relaxed)
    }

    /// Notes how far the receiver has come within a record of many messages.
    #[inline]
    pub fn set_mark(&self, mark: u64) {
        // Relaxed: see `reading`.
        self.reading.0.mark.store(mark, Ordering::Relaxed);
    }

    /// The last [`set_mark`](Self::set_mark).
    pub fn mark(&self) -> u64 {
        // Relaxed: see `reading`.
        self.reading.0.mark.load(Ordering::Relaxed)
    }

    /// Notes the last tenure whose end the receiver has been told of.
    pub fn set_heard(&self, generation: u32) {
        // Relaxed: see `reading`.
        self.reading.0.heard.store(generation, Ordering::Relaxed);
    }

    /// The last [`set_heard`](Self::set_heard).
    pub fn heard(&self) -> u32 {
        // Relaxed: see `reading`.
        self.reading.0.heard.load(Ordering::Relaxed)
    }
}
