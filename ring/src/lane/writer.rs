//! The writing end of a lane.

use std::{
    ops::{Deref, DerefMut},
    ptr::NonNull,
    time::{Duration, Instant},
};

use super::{
    AHEAD, Corrupt, LONG, SendError, Storage,
    builder::Settings,
    record::{self, HEADER, Header, Kind},
    shadow::Writing,
};
use crate::{Doorbell, Gone, Interest, Look, prefetch};

/// The writing end of a lane. Dropping it publishes what was committed and closes the lane.
///
/// ```
/// use eyewall_ring::lane;
///
/// let (mut writer, mut reader) = lane::Builder::new(4096).build()?;
/// for word in ["in", "place"] {
///     let mut slot = writer.reserve(word.len())?;
///     slot.copy_from_slice(word.as_bytes());
///     slot.commit();
/// }
/// writer.flush();
/// assert_eq!(&*reader.recv()?, b"in");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// A call that fails has delivered nothing.
#[derive(Debug)]
pub struct Writer {
    /// Where the next record goes.
    pub(super) head: u64,
    /// The bytes from `head` to here can be written with no further check: they are free, and
    /// within this lap and this batch.
    limit: u64,
    published: u64,
    /// The reader's position when we last looked.
    released: u64,
    /// Where the last padding starts and ends. A reader passes it only as it looks for a message.
    padding: (u64, u64),
    storage: Storage,
    pub(super) settings: Settings,
}

impl Writer {
    pub(super) fn new(storage: Storage, settings: Settings, head: u64) -> Self {
        let released = head.wrapping_sub(storage.capacity() as u64);
        let padding = (head, head);
        Self { head, limit: head, published: head, released, padding, storage, settings }
    }

    /// The size of the lane, in bytes.
    pub fn capacity(&self) -> usize {
        self.storage.capacity()
    }

    /// The longest message that can be reserved: half the lane, less an 8-byte header.
    #[inline]
    pub fn max_in_place(&self) -> usize {
        self.storage.capacity() / 2 - HEADER
    }

    /// The bytes that are written and, as far as finished batches show, not yet read.
    pub fn backlog(&self) -> usize {
        let released = self.storage.control().reader.position(Look::Batches);
        self.head.wrapping_sub(released).min(self.capacity() as u64) as usize
    }

    /// The doorbell that rings when there is room.
    pub fn doorbell(&self) -> &Doorbell {
        &self.settings.own
    }

    /// Reserves `len` bytes to write a message in, if there is room now.
    ///
    /// # Errors
    ///
    /// [`SendError::Full`], and those of [`reserve`](Self::reserve).
    #[inline(always)]
    pub fn try_reserve(&mut self, len: usize) -> Result<Slot<'_>, SendError> {
        if !self.has_room(len) && !self.make_room(len, Look::Everything)? {
            return Err(SendError::Full);
        }
        Ok(self.slot(Kind::Message, len))
    }

    /// The cheapest reservation: `len` bytes, if the current batch has room for them. `None` does
    /// not mean that the lane is full.
    #[doc(hidden)]
    #[inline(always)]
    pub fn reserve_in_batch(&mut self, len: usize) -> Option<Slot<'_>> {
        if self.has_room(len) { Some(self.slot(Kind::Message, len)) } else { None }
    }

    /// Reserves `len` bytes, waiting for room.
    ///
    /// # Errors
    ///
    /// [`SendError::TooLarge`] for more than [`max_in_place`](Self::max_in_place),
    /// [`SendError::Gone`] once it [notices](Self::check_reader) that the reader has left, and
    /// [`SendError::Corrupt`] if the lane is damaged.
    #[inline]
    pub fn reserve(&mut self, len: usize) -> Result<Slot<'_>, SendError> {
        if !self.has_room(len) {
            self.wait(None, |writer, look| writer.make_room(len, look))?;
        }
        Ok(self.slot(Kind::Message, len))
    }

    /// Reserves `len` bytes, waiting no longer than `timeout`.
    ///
    /// # Errors
    ///
    /// [`SendError::TimedOut`], and those of [`reserve`](Self::reserve).
    pub fn reserve_timeout(
        &mut self,
        len: usize,
        timeout: Duration,
    ) -> Result<Slot<'_>, SendError> {
        if !self.has_room(len) {
            let deadline = Instant::now().checked_add(timeout);
            self.wait(deadline, |writer, look| writer.make_room(len, look))?;
        }
        Ok(self.slot(Kind::Message, len))
    }

    /// Reserves `len` bytes from async code. Safe to cancel.
    ///
    /// # Errors
    ///
    /// Those of [`reserve`](Self::reserve).
    pub async fn reserve_async(&mut self, len: usize) -> Result<Slot<'_>, SendError> {
        self.wait_async(|writer, look| writer.ready(len, look)).await?;
        Ok(self.slot(Kind::Message, len))
    }

    /// Whether `len` bytes can be reserved now, for a caller that does its own waiting. It publishes
    /// the batch before it says no.
    ///
    /// # Errors
    ///
    /// Those of [`reserve`](Self::reserve).
    #[inline(always)]
    pub fn ready(&mut self, len: usize, look: Look) -> Result<bool, SendError> {
        Ok(self.has_room(len) || self.make_room(len, look)?)
    }

    /// Publishes every committed message.
    #[inline]
    pub fn flush(&mut self) {
        if self.published != self.head {
            self.published = self.head;
            self.storage.control().writer.set_batch_end(
                self.head,
                &self.settings.other,
                Interest::DATA,
            );
        }
    }

    /// Whether the reader has finished with every committed message.
    ///
    /// # Errors
    ///
    /// [`Corrupt`] if the reader's position is impossible.
    pub fn is_drained(&mut self) -> Result<bool, Corrupt> {
        self.flush();
        let reader = &self.storage.control().reader;
        self.released = reader.follow(Look::Everything, self.released, self.head)?;
        Ok(self.released == self.head || (self.released, self.head) == self.padding)
    }

    /// Fails if the reader has left. Reserving asks this once a batch, and sending every time.
    ///
    /// # Errors
    ///
    /// [`SendError::Gone`] if it has, and [`SendError::Corrupt`] if its state is impossible.
    #[inline]
    pub fn check_reader(&self) -> Result<(), SendError> {
        self.storage.control().reader.gone()?.map_or(Ok(()), |why| Err(SendError::Gone(why)))
    }

    #[inline]
    fn room(&self) -> usize {
        self.limit.wrapping_sub(self.head) as usize
    }

    fn set_room(&mut self, room: usize) {
        self.limit = self.head.wrapping_add(room as u64);
    }

    #[inline]
    fn has_room(&self, len: usize) -> bool {
        // `room` is a multiple of 8, so this leaves space for the padding too.
        len.saturating_add(HEADER) <= self.room()
    }

    /// Ends the batch or the lap if it is due, and looks for space. `room` holds `len` if true.
    #[cold]
    fn make_room(&mut self, len: usize, look: Look) -> Result<bool, SendError> {
        if len > self.max_in_place() {
            return Err(SendError::TooLarge { len, limit: self.max_in_place() });
        }
        self.check_reader()?;
        self.flush();
        self.set_room(0);
        let size = record::size(len);
        let rest = self.storage.rest_of_lap(self.head);
        if rest < size {
            if !self.is_free(rest, look)? {
                return Ok(false);
            }
            self.set_room(rest);
            self.padding = (self.head, self.head.wrapping_add(rest as u64));
            self.slot(Kind::Padding, rest - HEADER).commit();
            self.flush();
        }
        if !self.is_free(size, look)? {
            return Ok(false);
        }
        let rest = self.storage.rest_of_lap(self.head);
        self.set_room(self.free().min(rest).min(self.storage.batch().max(size)));
        Ok(true)
    }

    fn free(&self) -> usize {
        self.capacity() - self.head.wrapping_sub(self.released) as usize
    }

    fn is_free(&mut self, size: usize, look: Look) -> Result<bool, SendError> {
        let reader = &self.storage.control().reader;
        if self.free() < size.max(self.storage.batch()) {
            self.released = reader.follow(Look::Batches, self.released, self.head)?;
        }
        if self.free() < size && look == Look::Everything {
            self.released = reader.follow(look, self.released, self.head)?;
        }
        Ok(self.free() >= size)
    }

    #[inline(always)]
    pub(super) fn slot(&mut self, kind: Kind, len: usize) -> Slot<'_> {
        assert!(self.has_room(len));
        let (start, place) = (self.head, self.storage.at(self.head));
        if len >= LONG && self.room() >= AHEAD + 128 {
            prefetch::for_writing::<u8, AHEAD>(place.as_ptr());
            prefetch::for_writing::<u8, { AHEAD + 64 }>(place.as_ptr());
        }
        let writing = self.storage.shadow.write(self.storage.offset(start) + HEADER, len);
        Slot { writer: self, start, place, kind, len, tag: 0, writing }
    }

    /// Waits until `ready` says so.
    #[cold]
    pub(super) fn wait(
        &mut self,
        deadline: Option<Instant>,
        mut ready: impl FnMut(&mut Self, Look) -> Result<bool, SendError>,
    ) -> Result<(), SendError> {
        if ready(self, Look::Batches)? {
            return Ok(());
        }
        let (doorbell, wait) = (self.settings.own.clone(), self.settings.wait);
        let poll = |look| ready(self, look).map(|ready| ready.then_some(())).transpose();
        doorbell.wait_until(wait, Interest::SPACE, deadline, poll).ok_or(SendError::TimedOut)?
    }

    /// The async form of `wait`.
    pub(super) async fn wait_async(
        &mut self,
        mut ready: impl FnMut(&mut Self, Look) -> Result<bool, SendError>,
    ) -> Result<(), SendError> {
        if ready(self, Look::Everything)? {
            return Ok(());
        }
        let doorbell = self.settings.own.clone();
        let poll = |look| ready(self, look).map(|ready| ready.then_some(())).transpose();
        doorbell.wait_until_async(Interest::SPACE, poll).await
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if self.storage.is_inherited() {
            return;
        }
        if self.settings.keep_open {
            self.flush();
        } else {
            self.storage.control().writer.leave(Gone::on_drop());
            self.settings.other.ring();
        }
    }
}

/// The bytes of a message that is being written, in the lane. They start out as whatever the last
/// lap left. Dropping the slot sends nothing.
#[derive(Debug)]
#[must_use = "a slot sends nothing until it is committed or published"]
pub struct Slot<'a> {
    writer: &'a mut Writer,
    /// The writer's `head`, and its address. Copies, which stay in registers as the slot is filled.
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
        let Writer { storage, settings, .. } = self.writer;
        storage.control().writer.set_message_end(head, &settings.other, Interest::DATA);
    }

    /// Shows the message, and all before it, to the reader at once.
    #[inline(always)]
    pub fn publish(mut self) {
        let head = self.seal();
        let Writer { storage, settings, published, .. } = self.writer;
        *published = head;
        storage.control().writer.set_both_ends(head, &settings.other, Interest::DATA);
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
