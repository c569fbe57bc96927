//! Messages that are being written.

use std::{
    fmt,
    marker::PhantomData,
    ops::{Deref, DerefMut},
    ptr::NonNull,
};

use eyewall_ring::lane;
use zerocopy::FromBytes;

use super::{broadcast::BroadcastWriter, copies::Copies};
use crate::record::Payload;

/// Room in the channel to write in place: the bytes of one message, or a batch of typed messages.
///
/// It starts out holding whatever was there before. Nothing is sent if the slot is dropped, or if
/// the process dies while it holds the slot.
#[must_use = "a slot sends nothing until it is committed or published"]
pub struct Slot<'a, T: Payload + ?Sized = [u8]> {
    pub(super) target: Target<'a>,
    /// The sender's next sequence number.
    pub(super) sequence: &'a mut u64,
    pub(super) items: PhantomData<&'a mut T>,
}

/// Where a slot's bytes are.
pub(super) enum Target<'a> {
    /// They are a record in a lane. In a broadcast the record is then copied to other lanes.
    Lane {
        record: lane::Slot<'a>,
        copies: Option<Copies<'a>>,
    },
    Arena(Block<'a>),
}

/// The block of the arena that `writer` has lent.
pub(super) struct Block<'a> {
    pub(super) writer: &'a mut BroadcastWriter,
    pub(super) bytes: NonNull<[u8]>,
}

// SAFETY: the pointer stands for a `&mut [u8]`, and the writer is `Send` and `Sync`.
unsafe impl Send for Block<'_> {}
// SAFETY: as above.
unsafe impl Sync for Block<'_> {}

impl<T: Payload + ?Sized> Slot<'_, T> {
    /// Returns the sequence number that the slot's first message will have.
    #[inline]
    pub fn sequence(&self) -> u64 {
        *self.sequence
    }

    /// Shortens the slot to `len` bytes or typed messages, if it is longer.
    #[inline]
    pub fn truncate(&mut self, len: usize) {
        let bytes = len.min(self.len()) * T::FORMAT.item;
        match &mut self.target {
            Target::Lane { record, .. } => record.truncate(T::FORMAT.prefix() + bytes),
            Target::Arena(block) => {
                block.bytes = NonNull::slice_from_raw_parts(block.bytes.cast(), bytes);
            }
        }
    }

    /// Sends the slot, and shows it to the receivers at once.
    #[inline(always)]
    pub fn publish(self) {
        self.finish(
            #[inline(always)]
            |record| record.publish(),
        );
    }

    /// Sends the slot as part of a batch, which is faster. The receivers see the batch when a
    /// quarter of the lane has filled, at a [`flush`](crate::Sender::flush), or else after
    /// [`Wait::NAP`](crate::Wait::NAP). They get it even if the sender dies first.
    #[inline(always)]
    pub fn commit(self) {
        self.finish(
            #[inline(always)]
            |record| record.commit(),
        );
    }

    #[inline(always)]
    fn finish(self, finish: impl Fn(lane::Slot<'_>)) {
        let messages = T::FORMAT.messages(self.payload().len());
        if messages == 0 {
            return;
        }
        let sequence = *self.sequence;
        *self.sequence += messages;
        match self.target {
            Target::Lane { record, copies: None } => finish(record),
            Target::Lane { record, copies: Some(copies) } => {
                if copies.deliver(&record, T::FORMAT, sequence, &finish) {
                    finish(record);
                }
            }
            Target::Arena(Block { writer, bytes }) => {
                // SAFETY: the bytes are initialised, and from now on they are only read.
                writer.publish_block(unsafe { bytes.as_ref() }, sequence);
            }
        }
    }

    #[inline(always)]
    fn payload(&self) -> &[u8] {
        match &self.target {
            Target::Lane { record, .. } => &record[T::FORMAT.prefix()..],
            // SAFETY: the bytes are mapped and initialised. No receiver holds or can pin them, and
            // the slot borrows the only sender exclusively.
            Target::Arena(block) => unsafe { block.bytes.as_ref() },
        }
    }

    #[inline(always)]
    pub(super) fn payload_mut(&mut self) -> &mut [u8] {
        match &mut self.target {
            Target::Lane { record, .. } => &mut record[T::FORMAT.prefix()..],
            // SAFETY: as in `payload`.
            Target::Arena(block) => unsafe { block.bytes.as_mut() },
        }
    }
}

impl<T: Payload + ?Sized> Deref for Slot<'_, T> {
    type Target = [T::Item];

    #[inline(always)]
    fn deref(&self) -> &[T::Item] {
        <[T::Item]>::ref_from_bytes(self.payload()).expect("reserving checked the alignment")
    }
}

impl<T: Payload + ?Sized> DerefMut for Slot<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T::Item] {
        <[T::Item]>::mut_from_bytes(self.payload_mut()).expect("reserving checked the alignment")
    }
}

impl<T: Payload + ?Sized> fmt::Debug for Slot<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Slot")
            .field("sequence", self.sequence)
            .field("len", &self.len())
            .finish_non_exhaustive()
    }
}
