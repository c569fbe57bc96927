//! Messages that are being read, and how far a receiver has come within a batch.

use std::{fmt, mem::ManuallyDrop, ops::Deref, ptr::NonNull, thread};

use eyewall_ring::lane::{self, Corrupt};
use zerocopy::{FromBytes, Immutable, KnownLayout};

use super::{Payload, SenderId, inbound::InboundLane, payload};
use crate::{
    protocol::SlotHistory,
    segment::Mapped,
    sync::{Ordering, compiler_fence},
};

/// How much of the lane's next record has been released, when a batch is read singly.
#[derive(Debug)]
pub(super) struct BatchCursor {
    released: usize,
    /// The lane's journal, which holds a copy for a successor.
    pub(super) journal: Mapped<SlotHistory>,
}

impl BatchCursor {
    pub(super) fn new(journal: Mapped<SlotHistory>) -> Self {
        Self { released: 0, journal }
    }

    /// Takes up a predecessor's mark, if it lies within the lane's `next` record.
    pub(super) fn restore<T: Payload + ?Sized>(&mut self, next: Option<lane::Message<'_>>) {
        let mark = self.journal.mark();
        if let Some(record) = next {
            if let Ok(first) = first_sequence::<T>(&record)
                && (mark >> 32) as u32 == record.tag()
            {
                let released = (mark as u32).wrapping_sub(first as u32) as usize;
                if T::TYPED && released < (record.len() - T::PREFIX) / T::ITEM {
                    self.released = released;
                }
            }
            record.keep();
        }
        if self.released == 0 {
            self.journal.set_mark(0);
        }
    }
}

/// Checks that `record` holds messages of type `T`, and gives the first one's sequence number.
#[inline]
fn first_sequence<T: Payload + ?Sized>(record: &[u8]) -> Result<u64, Corrupt> {
    let possible = record.len() >= T::PREFIX + if T::TYPED { T::ITEM } else { 0 }
        && (record.len() - T::PREFIX).is_multiple_of(T::ITEM)
        && payload::is_aligned::<T>(record);
    let sequence = record.first_chunk().filter(|_| possible).ok_or(Corrupt::Record)?;
    Ok(u64::from_ne_bytes(*sequence))
}

/// A message or a batch, borrowed from the channel. Dropping it releases it.
///
/// If the receiver dies or panics while it holds this, it is received again, by a successor say.
pub struct Message<'a, T: ?Sized = [u8]> {
    record: ManuallyDrop<lane::Message<'a>>,
    /// The part of the record that this is.
    payload: NonNull<T>,
    sequence: u64,
    sender: SenderId,
    /// `None` if this is the whole record.
    part: Option<Part<'a>>,
    /// A destructor received it while unwinding, so that panic is not its holder's failure.
    lent_in_panic: bool,
}

/// What the release of one message of a batch, or of the rest of one, has to note.
struct Part<'a> {
    bookmark: &'a mut BatchCursor,
    is_last: bool,
}

// SAFETY: the pointer stands for a `&T`, and the other fields are `Send` and `Sync`.
unsafe impl<T: Sync + ?Sized> Send for Message<'_, T> {}
// SAFETY: as above.
unsafe impl<T: Sync + ?Sized> Sync for Message<'_, T> {}

impl<'a, T: FromBytes + KnownLayout + Immutable + ?Sized> Message<'a, T> {
    /// Borrows the next message of a channel of `P`, and with `to_end` the rest of its record too.
    #[inline(always)]
    pub(super) fn next<P: Payload + ?Sized>(
        inlet: &'a mut InboundLane,
        to_end: bool,
    ) -> Result<Self, Corrupt> {
        let InboundLane { reader, bookmark, sender, .. } = inlet;
        let record = ManuallyDrop::new(reader.take().ok_or(Corrupt::Record)?);
        let released = if P::TYPED { bookmark.released } else { 0 };
        let sequence = first_sequence::<P>(&record)?.wrapping_add(released as u64);
        let start = P::PREFIX + released * P::ITEM;
        let end = if to_end { record.len() } else { start + P::ITEM };
        let payload = record.get(start..end).and_then(|bytes| T::ref_from_bytes(bytes).ok());
        let (payload, is_last) = (payload.ok_or(Corrupt::Record)?.into(), end == record.len());
        let part = (released != 0 || !is_last).then_some(Part { bookmark, is_last });
        Ok(Self {
            record,
            payload,
            sequence,
            sender: *sender,
            part,
            lent_in_panic: thread::panicking(),
        })
    }
}

impl<T: ?Sized> Message<'_, T> {
    /// The number that its sender gave it, or gave the first message of the batch.
    #[inline]
    pub fn sequence(&self) -> u64 {
        self.sequence
    }

    /// Who sent it.
    #[inline]
    pub fn sender(&self) -> SenderId {
        self.sender
    }

    /// Ends the borrow but leaves the message in the channel, to be received again.
    #[inline]
    pub fn keep(self) {
        std::mem::forget(self);
    }
}

impl<T: ?Sized> Deref for Message<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: it was a `&T` into the record, whose bytes stay put until `drop` lets it go.
        unsafe { self.payload.as_ref() }
    }
}

impl<T: ?Sized> Drop for Message<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        if thread::panicking() && !self.lent_in_panic {
            return;
        }
        // SAFETY: this is the last use of `record`.
        unsafe {
            match &mut self.part {
                None => ManuallyDrop::drop(&mut self.record),
                Some(part) => part.release(&mut self.record, self.sequence),
            }
        }
    }
}

impl Part<'_> {
    /// It takes the record by reference, since a move would be paid for by whole records too.
    ///
    /// # Safety
    ///
    /// `record` must not be used again.
    #[inline(never)]
    unsafe fn release(&mut self, record: &mut ManuallyDrop<lane::Message<'_>>, sequence: u64) {
        // SAFETY: by the contract.
        let record = unsafe { ManuallyDrop::take(record) };
        let BatchCursor { released, journal } = self.bookmark;
        if self.is_last {
            drop(record);
            // Release: a death between the two stores must find the record gone, not the mark.
            compiler_fence(Ordering::Release);
            *released = 0;
            journal.set_mark(0);
        } else {
            *released += 1;
            let next = sequence.wrapping_add(1) as u32;
            journal.set_mark(u64::from(record.tag()) << 32 | u64::from(next));
            record.keep();
        }
    }
}

impl<T: fmt::Debug + ?Sized> fmt::Debug for Message<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Message")
            .field("sender", &self.sender)
            .field("sequence", &self.sequence)
            .field("payload", &&**self)
            .finish()
    }
}
