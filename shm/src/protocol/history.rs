//! The state that goes with an owner slot: how its holders left, and its receiver's progress.

use std::mem::offset_of;

use super::{Extent, Gap, Owner, Padded};
use crate::sync::{AtomicU32, AtomicU64, Ordering};

/// The number of past holders whose exit reasons are kept.
const EXITS: usize = if cfg!(eyewall_loom) { 2 } else { 32 };
const REASON_BITS: u32 = 2;

/// Why a holder left its slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ExitReason {
    /// The holder recorded no reason, so another party must have evicted it.
    Died = 0,
    /// The holder dropped its end.
    Closed = 1,
    /// The holder dropped its end during a panic.
    Panicked = 2,
}

/// The words that a broadcast's sender writes for the receiver in the slot.
#[derive(Debug, Default)]
#[repr(C)]
struct SenderState {
    /// A [`Gap`]. A lossy receiver is cut off while this is not zero. The sender adds to it and the
    /// receiver clears it.
    missed: AtomicU64,
    /// The receiver's generation, followed by the low half of the number of the first entry of the
    /// latest message that is for it. Relaxed: that entry publishes this.
    first_entry: AtomicU64,
}

/// The words that only the receiver of the slot's lane writes.
#[derive(Debug, Default)]
#[repr(C)]
struct ReceiverState {
    /// Relaxed: only a successor acts on this, and claiming the slot synchronises with us.
    batch_mark: AtomicU64,
    /// Relaxed: as for `batch_mark`.
    last_reported: AtomicU32,
    /// The packed extent of the arena that the receiver is borrowing as the latest message.
    pin: AtomicU64,
}

/// The state that goes with one owner slot, and outlives its holders.
#[derive(Debug, Default)]
#[repr(C)]
pub(crate) struct SlotHistory {
    /// Each holder writes its entry as it leaves. Relaxed: vacating the slot publishes the entry.
    exits: Padded<[AtomicU32; EXITS]>,
    sender: Padded<SenderState>,
    receiver: Padded<ReceiverState>,
}

impl SlotHistory {
    /// The offset of the count of missed messages, for code that reads the segment's file.
    pub(crate) const MISSED_OFFSET: u64 = offset_of!(Self, sender) as u64;
    /// The offset of the batch mark, likewise.
    pub(crate) const BATCH_MARK_OFFSET: u64 = offset_of!(Self, receiver) as u64;

    /// Records why `owner` is about to vacate the slot.
    pub(crate) fn record_exit(&self, owner: Owner, reason: ExitReason) {
        let entry = owner.generation() << REASON_BITS | reason as u32;
        // Relaxed: see `exits`.
        self.exits.0[owner.generation() as usize % EXITS].store(entry, Ordering::Relaxed);
    }

    /// Returns the first generation from `next` on whose exit reason is still recorded, and moves
    /// `next` past it. Stops at `unended`, the first generation that is not known to have left.
    pub(crate) fn next_exit(&self, next: &mut u32, unended: u32) -> Option<(u32, ExitReason)> {
        if unended.wrapping_sub(*next) > EXITS as u32 {
            *next = unended.wrapping_sub(EXITS as u32);
        }
        while *next != unended {
            let generation = *next;
            *next = generation.wrapping_add(1);
            // Relaxed: see `exits`.
            let entry = self.exits.0[generation as usize % EXITS].load(Ordering::Relaxed);
            match entry.wrapping_sub(generation << REASON_BITS) as i32 {
                1 => return Some((generation, ExitReason::Closed)),
                2 => return Some((generation, ExitReason::Panicked)),
                // A later holder has overwritten the entry.
                3.. if entry != 0 => {}
                _ => return Some((generation, ExitReason::Died)),
            }
        }
        None
    }

    /// Counts messages that a lossy receiver was not sent. Returns true if this cut it off.
    pub(crate) fn miss(&self, gap: Gap) -> bool {
        let missed = &self.sender.0.missed;
        // Relaxed: the exchange checks this.
        let mut word = missed.load(Ordering::Relaxed);
        loop {
            let joined = gap.after(Gap::from_word(word)).to_word();
            // Release: pairs with `is_cut_off`, so the receiver sees all that it was sent before.
            // It also pairs with `rejoin`. Relaxed: a failure only says that the word was cleared.
            match missed.compare_exchange(word, joined, Ordering::Release, Ordering::Relaxed) {
                Ok(_) => return word == 0,
                Err(cleared) => word = cleared,
            }
        }
    }

    /// Returns true if the sender will send this receiver nothing until it has rejoined.
    #[inline]
    pub(crate) fn is_cut_off(&self) -> bool {
        // Acquire: pairs with `miss`.
        self.sender.0.missed.load(Ordering::Acquire) != 0
    }

    /// Ends the cut-off of a receiver that has emptied its lane. Returns what was missed.
    pub(crate) fn rejoin(&self) -> Gap {
        // Acquire: pairs with `miss`, so the latest message that the receiver reads next is at
        // least as new as the last one that is counted here.
        Gap::from_word(self.sender.0.missed.swap(0, Ordering::Acquire))
    }

    /// Records that the entries of the latest message from the number `entry` on are for the
    /// receiver of this `generation`, unless an earlier sender has recorded that already.
    pub(crate) fn address_from(&self, generation: u32, entry: u64) {
        let first_entry = &self.sender.0.first_entry;
        // Relaxed, both: see `first_entry`.
        if (first_entry.load(Ordering::Relaxed) >> 32) as u32 != generation {
            let word = u64::from(generation) << 32 | u64::from(entry as u32);
            first_entry.store(word, Ordering::Relaxed);
        }
    }

    /// Returns true if the message of `entry`, which the caller has read, is for the receiver of
    /// this `generation`. This holds only until that receiver has been sent 2³¹ records.
    pub(crate) fn is_addressed(&self, generation: u32, entry: u64) -> bool {
        // Relaxed: see `first_entry`.
        let word = self.sender.0.first_entry.load(Ordering::Relaxed);
        (word >> 32) as u32 == generation && (entry as u32).wrapping_sub(word as u32) as i32 >= 0
    }

    /// Records that the receiver has come up to the sequence number `next`, within the batch that
    /// has this `tag`.
    #[inline]
    pub(crate) fn set_batch_mark(&self, tag: u32, next: u64) {
        let mark = u64::from(tag) << 32 | u64::from(next as u32);
        // Relaxed: see `batch_mark`.
        self.receiver.0.batch_mark.store(mark, Ordering::Relaxed);
    }

    pub(crate) fn clear_batch_mark(&self) {
        self.set_batch_mark(0, 0);
    }

    /// Returns how many messages `mark` says are released of the record that has this `tag`, and
    /// holds `messages` from the sequence number `first`.
    pub(crate) fn released(mark: u64, tag: u32, first: u64, messages: u64) -> u64 {
        let released = u64::from((mark as u32).wrapping_sub(first as u32));
        if (mark >> 32) as u32 == tag && released < messages { released } else { 0 }
    }

    pub(crate) fn batch_mark(&self) -> u64 {
        // Relaxed: see `batch_mark`.
        self.receiver.0.batch_mark.load(Ordering::Relaxed)
    }

    /// Records the generation of the last sender whose exit the receiver has reported.
    pub(crate) fn set_last_reported(&self, generation: u32) {
        // Relaxed: see `last_reported`.
        self.receiver.0.last_reported.store(generation, Ordering::Relaxed);
    }

    pub(crate) fn last_reported(&self) -> u32 {
        // Relaxed: see `last_reported`.
        self.receiver.0.last_reported.load(Ordering::Relaxed)
    }

    /// Asks the sender not to reuse `extent`, and gives up the extent that was pinned before.
    pub(crate) fn set_pin(&self, extent: Extent) {
        // Release: pairs with `pin`, so our reads of the old extent precede its reuse.
        self.receiver.0.pin.store(extent.pack(), Ordering::Release);
    }

    pub(crate) fn pin(&self) -> Extent {
        // Acquire: pairs with `set_pin`.
        Extent::unpack(self.receiver.0.pin.load(Ordering::Acquire))
    }
}
