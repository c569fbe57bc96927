//! A message that is being written.

use std::{
    ops::{Deref, DerefMut},
    ptr::NonNull,
};

use super::Writer;
use crate::{
    Interest, Look,
    lane::{
        AHEAD, LONG,
        record::{self, HEADER, Header, Kind},
        shadow::Writing,
    },
    prefetch,
};

/// The bytes of a message that is being written, in the lane. They start out as whatever the last
/// lap left. Dropping the slot sends nothing.
#[derive(Debug)]
#[must_use = "a slot sends nothing until it is committed or published"]
pub struct Slot<'a> {
    writer: &'a mut Writer,
    /// Copies of the writer's `head` and of its address, which can stay in registers while the slot
    /// is filled.
    start: u64,
    place: NonNull<u8>,
    kind: Kind,
    len: usize,
    tag: u32,
    writing: Writing,
}

// SAFETY: a slot is a `&mut Writer` and a `&mut [u8]`.
unsafe impl Send for Slot<'_> {}
// SAFETY: as above.
unsafe impl Sync for Slot<'_> {}

impl Writer {
    #[inline(always)]
    pub(super) fn slot(&mut self, kind: Kind, len: usize) -> Slot<'_> {
        assert!(self.has_room(len));
        let start = self.head;
        let place = self.storage.at(start);
        if len >= LONG && self.room() >= AHEAD + 128 {
            prefetch::for_writing::<u8, AHEAD>(place.as_ptr());
            prefetch::for_writing::<u8, { AHEAD + 64 }>(place.as_ptr());
        }
        let writing = self.storage.shadow.write(self.storage.offset(start) + HEADER, len);
        Slot { writer: self, start, place, kind, len, tag: 0, writing }
    }
}

impl Slot<'_> {
    /// Sets the message's tag, which is 0 otherwise.
    #[inline]
    pub fn set_tag(&mut self, tag: u32) {
        self.tag = tag;
    }

    /// Shortens the message to `len` bytes, if it is longer.
    #[inline]
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    /// Adds the message to the current batch.
    #[inline(always)]
    pub fn commit(mut self) {
        let head = self.seal();
        self.writer.storage.control().writer.set_message_end(head);
        if self.writer.settings.other.may_have_waiter(Interest::DATA, Look::Everything) {
            self.writer.flush_if_reader_waits();
        }
    }

    /// Shows the message, and all before it, to the reader at once.
    #[inline(always)]
    pub fn publish(mut self) {
        let head = self.seal();
        self.writer.published = head;
        self.writer.storage.control().writer.set_both_ends(head);
        self.writer.settings.other.ring_unfenced(Interest::DATA, Look::Batches);
    }

    /// Writes the header and moves the writer past the record.
    #[inline(always)]
    fn seal(&mut self) -> u64 {
        self.writing.end();
        let head = self.start.wrapping_add(record::size(self.len) as u64);
        self.writer.head = head;
        let header = Header::new(self.kind, self.len, self.tag);
        // SAFETY: `place` is aligned, and `Writer::slot` found the record to lie within `room`.
        unsafe { self.writer.storage.set_header(self.place, header) };
        head
    }

    #[inline]
    fn payload(&self) -> NonNull<[u8]> {
        // SAFETY: the record lies within `room`, which never crosses the end of the ring.
        let start = unsafe { self.place.add(HEADER) };
        NonNull::slice_from_raw_parts(start, self.len)
    }
}

impl Deref for Slot<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: the bytes are initialised, the reader has released them, and it cannot reach them
        // again until the slot is consumed.
        unsafe { self.payload().as_ref() }
    }
}

impl DerefMut for Slot<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`, and the slot borrows the only writer exclusively.
        unsafe { self.payload().as_mut() }
    }
}
