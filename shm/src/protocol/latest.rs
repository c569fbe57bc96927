//! A broadcast's latest message, which any receiver can read without the sender's help.
//!
//! The sender writes an entry for each record into the next of a few cells, and then counts it. A
//! receiver copies the newest cell and checks, as with a seqlock, that the count has not come round
//! to that cell again. A sender that dies in mid-write therefore leaves the previous entry intact.
//!
//! A small message is stored in its cell. For a large one the cell holds its place in the arena,
//! and a receiver protects that place with a pin, which works like a hazard pointer.

use super::{Extent, Padded, SlotHistory};
use crate::sync::{AtomicU64, Ordering, fence};

/// The longest message that is copied. A longer one is written once, in the arena.
pub(crate) const INLINE_LIMIT: usize = if cfg!(eyewall_loom) { 8 } else { 1024 };

/// With more cells, a receiver has more time to copy one while the sender goes on.
const CELLS: u64 = if cfg!(eyewall_loom) { 2 } else { 8 };
/// How often a receiver tries to read an entry. It fails only against a sender that is sending all
/// the time, and then the receiver's lane is about to bring it a newer message anyway.
const ATTEMPTS: usize = if cfg!(eyewall_loom) { 1 } else { 16 };

const LEN_BITS: u32 = 30;
const UNAVAILABLE: u64 = 0;
const INLINE: u64 = 1;
const IN_ARENA: u64 = 2;

/// Where a receiver finds the latest message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Location {
    /// The sender has sent nothing yet, or could not spare the space to keep the message.
    Unavailable,
    /// The message has this length, and has been copied to the caller's buffer.
    Inline(usize),
    Arena(Extent),
}

/// A consistent copy of the newest cell.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LatestEntry {
    /// The generation of the message's sender.
    pub(crate) sender: u32,
    pub(crate) sequence: u64,
    pub(crate) location: Location,
    /// The count of entries at the time of the copy.
    pub(crate) number: u64,
}

/// Every access to a cell is relaxed. `LatestMessage::count` and the fences order them.
#[derive(Debug)]
#[cfg_attr(eyewall_loom, derive(Default))]
#[repr(C, align(128))]
struct Cell {
    /// Bits 0 to 29 hold the length, bits 30 and 31 the location, and the rest the sender.
    header: AtomicU64,
    sequence: AtomicU64,
    /// An inline message, or else the offset in the arena.
    data: [AtomicU64; INLINE_LIMIT / 8],
}

/// The shared record of a broadcast's latest message. Only the sender writes to it.
#[derive(Debug)]
#[cfg_attr(eyewall_loom, derive(Default))]
#[repr(C)]
pub(crate) struct LatestMessage {
    /// The number of entries that have been written. Entry `n` is in cell `n % CELLS`.
    count: Padded<AtomicU64>,
    cells: [Cell; CELLS as usize],
}

impl LatestMessage {
    /// Returns the number of the newest entry. Only the sender may call this.
    #[inline]
    pub(crate) fn last_written(&self) -> u64 {
        // Relaxed: only the sender changes the count.
        self.count.0.load(Ordering::Relaxed)
    }

    /// Stores a copy of `message`, which must be no longer than [`INLINE_LIMIT`].
    #[inline]
    pub(crate) fn write_inline(&self, sender: u32, sequence: u64, message: &[u8]) {
        self.write(sender, sequence, INLINE << LEN_BITS | message.len() as u64, |data| {
            let (words, rest) = message.as_chunks();
            for (target, word) in data.iter().zip(words) {
                // Relaxed: see `Cell`.
                target.store(u64::from_ne_bytes(*word), Ordering::Relaxed);
            }
            if !rest.is_empty() {
                let mut word = [0; 8];
                word[..rest.len()].copy_from_slice(rest);
                // Relaxed: see `Cell`.
                data[words.len()].store(u64::from_ne_bytes(word), Ordering::Relaxed);
            }
        });
    }

    /// Stores the place of a message that lies in the arena.
    pub(crate) fn write_extent(&self, sender: u32, sequence: u64, extent: Extent) {
        self.write(sender, sequence, IN_ARENA << LEN_BITS | extent.len(), |data| {
            // Relaxed: see `Cell`.
            data[0].store(extent.start, Ordering::Relaxed);
        });
    }

    /// Says that the latest message has this sequence number, but cannot be read.
    pub(crate) fn write_unavailable(&self, sender: u32, sequence: u64) {
        self.write(sender, sequence, UNAVAILABLE << LEN_BITS, |_| {});
    }

    #[inline]
    fn write(&self, sender: u32, sequence: u64, header: u64, fill: impl FnOnce(&[AtomicU64])) {
        let count = self.last_written().wrapping_add(1);
        let cell = &self.cells[(count % CELLS) as usize];
        // Release: pairs with the fence in `try_read`. A receiver that sees any of the stores below
        // also sees the previous count, and so knows that the cell's old contents are gone.
        fence(Ordering::Release);
        // Relaxed, both: see `Cell`.
        cell.header.store(u64::from(sender) << 32 | header, Ordering::Relaxed);
        cell.sequence.store(sequence, Ordering::Relaxed);
        fill(&cell.data);
        // Release: pairs with the first load in `try_read`. It publishes the cell, and the bytes in
        // the arena that the cell points to.
        self.count.0.store(count, Ordering::Release);
    }

    /// Copies the newest entry, and as much of an inline message as fits in `buffer`.
    pub(crate) fn read(&self, buffer: &mut [u8]) -> Option<LatestEntry> {
        (0..ATTEMPTS).find_map(|_| self.try_read(buffer))
    }

    /// Like [`read`](Self::read). If the message is in the arena, this also pins it in the caller's
    /// `history`, and the sender will not overwrite it until the pin changes.
    pub(crate) fn read_and_pin(
        &self,
        buffer: &mut [u8],
        history: &SlotHistory,
    ) -> Option<LatestEntry> {
        (0..ATTEMPTS).find_map(|_| {
            let entry = self.try_read(buffer)?;
            let Location::Arena(extent) = entry.location else { return Some(entry) };
            history.set_pin(extent);
            // SeqCst: pairs with the fence in `before_reading_pins`. Either the sender sees our
            // pin, or we see that the message is no longer the latest.
            fence(Ordering::SeqCst);
            // Relaxed: the fence orders this load.
            if self.count.0.load(Ordering::Relaxed) == entry.number {
                return Some(entry);
            }
            history.set_pin(Extent::default());
            None
        })
    }

    /// The sender calls this before it reads the receivers' pins. Afterwards, any part of the arena
    /// that is neither pinned nor the latest message can no longer be pinned.
    pub(crate) fn before_reading_pins(&self) {
        // SeqCst: pairs with the fence in `read_and_pin`.
        fence(Ordering::SeqCst);
    }

    fn try_read(&self, buffer: &mut [u8]) -> Option<LatestEntry> {
        // Acquire: pairs with the last store in `write`.
        let count = self.count.0.load(Ordering::Acquire);
        let cell = &self.cells[(count % CELLS) as usize];
        // Relaxed, all four loads of the cell: see `Cell`.
        let header = cell.header.load(Ordering::Relaxed);
        let sequence = cell.sequence.load(Ordering::Relaxed);
        let len = header & ((1 << LEN_BITS) - 1);
        let location = match header >> LEN_BITS & 0b11 {
            INLINE if len <= INLINE_LIMIT as u64 => {
                let words = &cell.data[..len.div_ceil(8) as usize];
                for (target, word) in buffer.as_chunks_mut().0.iter_mut().zip(words) {
                    *target = word.load(Ordering::Relaxed).to_ne_bytes();
                }
                Location::Inline(len as usize)
            }
            IN_ARENA => Location::Arena(Extent::new(cell.data[0].load(Ordering::Relaxed), len)),
            _ => Location::Unavailable,
        };
        // Acquire: pairs with the fence in `write`.
        fence(Ordering::Acquire);
        // Relaxed: the fence orders this load. The sender starts to overwrite our cell when it has
        // counted `CELLS - 1` more entries.
        let is_intact = self.count.0.load(Ordering::Relaxed).wrapping_sub(count) < CELLS - 1;
        is_intact.then_some(LatestEntry {
            sender: (header >> 32) as u32,
            sequence,
            location,
            number: count,
        })
    }
}
