//! The writing end of a lane: its state, and how it finds room.

mod outgoing;
mod reserve;
#[cfg(feature = "futures")]
mod sink;
mod slot;

use std::{
    ops::Range,
    task::{Context, Poll},
    time::Instant,
};

#[cfg(feature = "futures")]
pub use self::sink::SendSink;
pub use self::{
    outgoing::{Outgoing, Progress},
    slot::Slot,
};
use super::{
    Corrupt, SendError, Storage,
    record::{self, HEADER, Kind},
    settings::Settings,
};
use crate::{Doorbell, Gone, Interest, Look, cooperate::cooperate, doorbell::Registration};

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
    head: u64,
    /// The bytes from `head` to here can be written with no further check: they are free, and
    /// within this lap and this batch.
    limit: u64,
    /// The end of the last finished batch.
    published: u64,
    /// The reader's position when we last looked.
    released: u64,
    /// Where the last padding starts and ends. A reader passes it only as it looks for a message.
    padding: Range<u64>,
    /// The length of the last message for which there was no room.
    refused: usize,
    storage: Storage,
    settings: Settings,
    /// The waker that the last `poll_until` left in the doorbell.
    registration: Option<Registration>,
}

impl Writer {
    pub(super) fn new(storage: Storage, settings: Settings, head: u64) -> Self {
        let released = head.wrapping_sub(storage.capacity() as u64);
        let padding = head..head;
        Self {
            head,
            limit: head,
            published: head,
            released,
            padding,
            refused: 0,
            storage,
            settings,
            registration: None,
        }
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

    /// Whether `len` bytes can be reserved now, for a caller that does its own waiting. It publishes
    /// the batch before it returns false.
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
            self.storage.control().writer.set_batch_end(self.head);
            self.settings.other.ring_for(Interest::DATA);
        }
    }

    /// Whether the reader has finished with every committed message.
    ///
    /// # Errors
    ///
    /// [`Corrupt`] if the reader's position is impossible.
    pub fn is_drained(&mut self) -> Result<bool, Corrupt> {
        self.flush();
        let consumed = self.follow_reader()?;
        Ok(consumed == self.head || (consumed..self.head) == self.padding)
    }

    /// Fails if the reader has left. Reserving checks this once a batch, and sending every time.
    ///
    /// # Errors
    ///
    /// [`SendError::Gone`] if it has, and [`SendError::Corrupt`] if its state is impossible.
    #[inline]
    pub fn check_reader(&self) -> Result<(), SendError> {
        self.storage.control().reader.gone()?.map_or(Ok(()), |why| Err(SendError::Gone(why)))
    }

    #[inline]
    pub(crate) fn head(&self) -> u64 {
        self.head
    }

    pub(crate) fn last_refused(&self) -> usize {
        self.refused
    }

    /// Returns the end of the last record that the reader has consumed.
    pub(crate) fn follow_reader(&mut self) -> Result<u64, Corrupt> {
        let reader = &self.storage.control().reader;
        self.released = reader.follow(Look::Everything, self.released, self.head)?;
        Ok(self.released)
    }

    pub(crate) fn pad_rest_of_lap(&mut self, look: Look) -> Result<bool, SendError> {
        self.pad_to_fit(self.capacity(), look)
    }

    /// One step of an async wait, for a caller that is not a future.
    pub(crate) fn poll_until<T>(
        &mut self,
        cx: &mut Context<'_>,
        mut poll: impl FnMut(&mut Self, Look) -> Option<T>,
    ) -> Poll<T> {
        let doorbell = self.settings.own.clone();
        let mut registration = self.registration.take();
        let polled =
            doorbell.poll_until(cx, &mut registration, Interest::SPACE, |look| poll(self, look));
        self.registration = registration;
        polled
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
        // `room` is a multiple of 8, so this covers the record's alignment too.
        len.saturating_add(HEADER) <= self.room()
    }

    /// Finishes the batch, and looks for space. If it returns true, so does `has_room(len)`.
    #[cold]
    fn make_room(&mut self, len: usize, look: Look) -> Result<bool, SendError> {
        if len > self.max_in_place() {
            return Err(SendError::TooLarge { len, limit: self.max_in_place() });
        }
        self.check_reader()?;
        self.flush();
        self.set_room(0);
        let size = record::size(len);
        if !self.pad_to_fit(size, look)? || !self.is_free(size, look)? {
            self.refused = len;
            return Ok(false);
        }
        let rest = self.storage.rest_of_lap(self.head);
        self.set_room(self.free().min(rest).min(self.storage.batch().max(size)));
        Ok(true)
    }

    /// Fills the rest of the lap with padding if a record of `size` bytes does not fit in it. Returns
    /// false if the reader has not freed those bytes yet.
    fn pad_to_fit(&mut self, size: usize, look: Look) -> Result<bool, SendError> {
        let rest = self.storage.rest_of_lap(self.head);
        if rest < size {
            if !self.is_free(rest, look)? {
                return Ok(false);
            }
            self.set_room(rest);
            self.padding = self.head..self.head.wrapping_add(rest as u64);
            self.slot(Kind::Padding, rest - HEADER).commit();
            self.flush();
        }
        Ok(true)
    }

    /// The bytes that the reader had released when we last looked.
    fn free(&self) -> usize {
        self.capacity() - self.head.wrapping_sub(self.released) as usize
    }

    /// Whether `size` bytes are free. It looks at the reader only if less than a batch is known to be.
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

    /// Follows a commit that may have to wake the reader. If so, it finishes the batch as well, so
    /// that the caller's next flush does not wake the reader a second time for the same message.
    #[cold]
    fn flush_if_reader_waits(&mut self) {
        if self.settings.other.has_waiter(Interest::DATA, Look::Everything) {
            self.flush();
        }
    }

    /// Waits until `ready` returns true.
    #[cold]
    fn wait(
        &mut self,
        deadline: Option<Instant>,
        mut ready: impl FnMut(&mut Self, Look) -> Result<bool, SendError>,
    ) -> Result<(), SendError> {
        if ready(self, Look::Batches)? {
            return Ok(());
        }
        let doorbell = self.settings.own.clone();
        let wait = self.settings.wait;
        let poll = |look| ready(self, look).map(|ready| ready.then_some(())).transpose();
        doorbell.wait_until(wait, Interest::SPACE, deadline, poll).ok_or(SendError::TimedOut)?
    }

    /// The async form of `wait`.
    async fn wait_async(
        &mut self,
        mut ready: impl FnMut(&mut Self, Look) -> Result<bool, SendError>,
    ) -> Result<(), SendError> {
        cooperate().await;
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
