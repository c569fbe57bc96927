//! Messages that are being read.

use std::{fmt, mem::ManuallyDrop, ops::Deref, ptr::NonNull, thread};

use eyewall_ring::lane::{self, Corrupt};
use zerocopy::{FromBytes, Immutable, KnownLayout};

use super::{cursor::BatchCursor, inbound::InboundLane};
use crate::{end::SenderId, record::Format};

/// A message or a batch, borrowed from the channel. Dropping it releases it.
///
/// If the receiver panics while it holds this, the message is received again. If a channel's single
/// receiver dies, its successor receives the message.
pub struct Message<'a, T: ?Sized = [u8]> {
    record: ManuallyDrop<lane::Message<'a>>,
    /// The message's place in the record, or in the block of the arena that the record refers to.
    payload: NonNull<T>,
    sequence: u64,
    sender: SenderId,
    /// This is `None` if dropping the record is all that a release has to do.
    release: Option<Release<'a>>,
    /// A destructor received the message while unwinding, so that panic is not its holder's failure.
    was_lent_in_panic: bool,
}

/// How to release a part of a batch, or a message in the arena.
struct Release<'a> {
    cursor: &'a mut BatchCursor,
    ends_record: bool,
    is_in_arena: bool,
}

/// Which of a record's unreleased messages to borrow.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Portion {
    First,
    All,
}

// SAFETY: the pointer stands for a `&T`, and the other fields are `Send` and `Sync`.
unsafe impl<T: Sync + ?Sized> Send for Message<'_, T> {}
// SAFETY: as above.
unsafe impl<T: Sync + ?Sized> Sync for Message<'_, T> {}

impl<'a, T: FromBytes + KnownLayout + Immutable + ?Sized> Message<'a, T> {
    /// Borrows from the record that has been found in `lane`.
    #[inline(always)]
    pub(super) fn borrow(
        lane: &'a mut InboundLane,
        format: Format,
        portion: Portion,
    ) -> Result<Self, Corrupt> {
        let InboundLane { reader, cursor, decoder, sender, .. } = lane;
        let record = ManuallyDrop::new(reader.take().ok_or(Corrupt::Record)?);
        let contents = decoder.decode(&record, format)?;
        // SAFETY: the bytes are initialised, and the sender leaves them alone while the record is in
        // the lane.
        let all = unsafe { contents.payload.as_ref() };
        let released = if format.typed { cursor.released } else { 0 };
        let start = released * format.item;
        let is_single = format.typed && portion == Portion::First;
        let end = if is_single { start + format.item } else { all.len() };
        let bytes = all.get(start..end).ok_or(Corrupt::Record)?;
        let payload = T::ref_from_bytes(bytes).map_err(|_| Corrupt::Record)?.into();

        let sequence = contents.sequence.wrapping_add(released as u64);
        let ends_record = end == all.len();
        let is_in_arena = contents.is_in_arena;
        let is_plain = released == 0 && ends_record && !is_in_arena;
        Ok(Self {
            record,
            payload,
            sequence,
            sender: *sender,
            release: (!is_plain).then_some(Release { cursor, ends_record, is_in_arena }),
            was_lent_in_panic: thread::panicking(),
        })
    }
}

impl<T: ?Sized> Message<'_, T> {
    /// Returns the number that its sender gave it, or gave the first message of the batch.
    #[inline]
    pub fn sequence(&self) -> u64 {
        self.sequence
    }

    /// Returns the id of its sender.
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
        // SAFETY: this was a `&T`, and its bytes do not change until `drop` releases the record.
        unsafe { self.payload.as_ref() }
    }
}

impl<T: ?Sized> Drop for Message<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: this is the last use of `record`.
        unsafe {
            if self.release.is_none() && !thread::panicking() {
                ManuallyDrop::drop(&mut self.record);
            } else {
                self.release_in_other_cases();
            }
        }
    }
}

impl<T: ?Sized> Message<'_, T> {
    /// This is kept out of line, so that the destructor stays small enough to be inlined.
    ///
    /// # Safety
    ///
    /// `self.record` must not be used again.
    #[inline(never)]
    unsafe fn release_in_other_cases(&mut self) {
        if thread::panicking() && !self.was_lent_in_panic {
            return;
        }
        // SAFETY: the caller does not use it again.
        let record = unsafe { ManuallyDrop::take(&mut self.record) };
        let Some(release) = &mut self.release else { return drop(record) };
        if !release.ends_record {
            return release.cursor.release_one(record, self.sequence);
        }
        release.cursor.release_rest(record);
        if release.is_in_arena {
            release.cursor.announce_arena_space();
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
