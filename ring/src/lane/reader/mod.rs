//! The reading end of a lane: its calls, and their hot path.

mod assembly;
mod message;
mod scan;
#[cfg(feature = "futures")]
mod stream;

use std::{
    ptr::NonNull,
    task::{Context, Poll},
    time::{Duration, Instant},
};

use self::assembly::Assembly;
pub use self::message::Message;
#[cfg(feature = "futures")]
pub use self::stream::RecvStream;
use super::{
    AHEAD, LONG, Meter, RecvError, Storage,
    builder::Settings,
    record::{self, HEADER, Header},
    shadow::Reading,
};
use crate::{
    Doorbell, Gone, Interest, Look, cooperate::cooperate, doorbell::Registration, prefetch,
};

/// The reading end of a lane. Dropping it tells the writer.
///
/// ```
/// use eyewall_ring::{Gone, lane::{self, RecvError}};
///
/// let (mut writer, mut reader) = lane::Builder::new(4096).build()?;
/// writer.send(b"last words")?;
/// drop(writer);
///
/// assert_eq!(&*reader.recv()?, b"last words");
/// assert_eq!(reader.recv().unwrap_err(), RecvError::Gone(Gone::Closed));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Reader {
    /// Where the next record starts.
    tail: u64,
    /// The bytes after `tail` that can be read with no further look at the writer: they are
    /// written, and within this lap and this batch. Zero while a large message is under way.
    window: usize,
    /// The end of the last batch that was given back to the writer.
    released: u64,
    /// The writer's position when we last looked.
    published: u64,
    storage: Storage,
    settings: Settings,
    assembly: Option<Assembly>,
    /// The size of the record at `tail` if it made `assembly` whole, and otherwise 0. That last
    /// fragment stays in the lane until the message has been read.
    last_fragment: usize,
    /// Whether to stop before the next large message.
    large_deferred: bool,
    /// The waker that the last `poll_until` left in the doorbell.
    registration: Option<Registration>,
}

/// A checked message that is next in the lane.
#[derive(Clone, Copy)]
enum Next {
    InPlace(Header),
    Assembled,
}

impl Reader {
    pub(super) fn new(storage: Storage, settings: Settings, tail: u64) -> Self {
        Self {
            tail,
            window: 0,
            released: tail,
            published: tail,
            storage,
            settings,
            assembly: None,
            last_fragment: 0,
            large_deferred: false,
            registration: None,
        }
    }

    /// The size of the lane, in bytes.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.storage.capacity()
    }

    /// The bytes that are published and not yet read.
    pub fn backlog(&self) -> usize {
        let published = self.storage.control().writer.position(Look::Batches);
        (published.wrapping_sub(self.tail) as i64).clamp(0, self.capacity() as i64) as usize
    }

    /// A handle through which other threads can see how full the lane is.
    pub fn meter(&self) -> Meter {
        self.storage.meter()
    }

    /// The doorbell that rings when there are messages.
    pub fn doorbell(&self) -> &Doorbell {
        &self.settings.own
    }

    /// The next message, if there is one now.
    ///
    /// # Errors
    ///
    /// [`RecvError::Empty`], and those of [`recv`](Self::recv).
    #[inline]
    pub fn try_recv(&mut self) -> Result<Message<'_>, RecvError> {
        self.recv_with(|reader| reader.find(Look::Everything)?.ok_or(RecvError::Empty))
    }

    /// The next message, waiting for it.
    ///
    /// # Errors
    ///
    /// [`RecvError::Gone`] once the writer has left and all that it committed has been read,
    /// [`RecvError::TooLarge`] in place of a message that is over this end's
    /// [limit](super::Builder::max_message), and [`RecvError::Corrupt`] if the lane is damaged.
    #[inline]
    pub fn recv(&mut self) -> Result<Message<'_>, RecvError> {
        self.recv_with(|reader| reader.wait(None))
    }

    /// The next message, waiting no longer than `timeout`.
    ///
    /// # Errors
    ///
    /// [`RecvError::TimedOut`], and those of [`recv`](Self::recv).
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<Message<'_>, RecvError> {
        self.recv_with(|reader| reader.wait(Instant::now().checked_add(timeout)))
    }

    /// The next message, from async code.
    ///
    /// # Cancel safety
    ///
    /// A cancelled call loses nothing. The reader keeps the fragments of a large message that have
    /// come so far, and the next call carries on with them.
    ///
    /// # Errors
    ///
    /// Those of [`recv`](Self::recv).
    pub async fn recv_async(&mut self) -> Result<Message<'_>, RecvError> {
        cooperate().await;
        let next = match self.next(Look::Everything)? {
            Some(next) => next,
            None => {
                let doorbell = self.settings.own.clone();
                doorbell
                    .wait_until_async(Interest::DATA, |look| self.find(look).transpose())
                    .await?
            }
        };
        Ok(self.lend(next))
    }

    /// Whether there is a message now, for a caller that does its own waiting. If so,
    /// [`take`](Self::take) returns it and the rest of its batch.
    ///
    /// # Errors
    ///
    /// Those of [`recv`](Self::recv).
    #[inline]
    pub fn ready(&mut self, look: Look) -> Result<bool, RecvError> {
        Ok(self.next(look)?.is_some())
    }

    /// The next message of the batch that [`ready`](Self::ready) found, which is at most a quarter
    /// of the lane or one message. `None` does not mean that the lane is empty.
    #[inline(always)]
    pub fn take(&mut self) -> Option<Message<'_>> {
        let assembled = || (self.last_fragment != 0).then_some(Next::Assembled);
        let next = self.peek().or_else(assembled)?;
        Some(self.lend(next))
    }

    /// Like `take`, if the message lies in place and has this tag.
    #[inline(always)]
    pub(crate) fn take_in_place_with(&mut self, tag: u32) -> Option<Message<'_>> {
        let header = self.peek_header().filter(|header| header.tag() == tag)?;
        Some(self.lend(Next::InPlace(header)))
    }

    #[inline]
    pub(crate) fn peek_tag(&self) -> Option<u32> {
        self.peek_header().map(Header::tag)
    }

    pub(crate) fn has_assembly(&self) -> bool {
        self.assembly.is_some()
    }

    pub(crate) fn set_large_deferred(&mut self, defer: bool) {
        self.large_deferred = defer;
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
            doorbell.poll_until(cx, &mut registration, Interest::DATA, |look| poll(self, look));
        self.registration = registration;
        polled
    }

    #[inline]
    fn recv_with(
        &mut self,
        find: impl FnOnce(&mut Self) -> Result<Next, RecvError>,
    ) -> Result<Message<'_>, RecvError> {
        let next = self.peek().map_or_else(|| find(self), Ok)?;
        Ok(self.lend(next))
    }

    #[inline]
    fn next(&mut self, look: Look) -> Result<Option<Next>, RecvError> {
        self.peek().map_or_else(|| self.find(look), |next| Ok(Some(next)))
    }

    /// The hot path: a whole message within the window.
    #[inline(always)]
    fn peek(&self) -> Option<Next> {
        self.peek_header().map(Next::InPlace)
    }

    #[inline(always)]
    fn peek_header(&self) -> Option<Header> {
        if self.window == 0 {
            return None;
        }
        // SAFETY: `tail` is aligned, and the window is a multiple of 8 written bytes.
        let header = unsafe { self.storage.header(self.tail) };
        (header.message_len() <= self.window - HEADER).then_some(header)
    }

    /// The payload of the checked record at `tail`.
    #[inline]
    fn payload(&self, header: Header) -> (NonNull<[u8]>, Reading) {
        let offset = self.storage.offset(self.tail) + HEADER;
        // SAFETY: `tail` is aligned, so its header ends within the ring or at its end.
        let start = unsafe { self.storage.at(self.tail).add(HEADER) };
        let reading = self.storage.shadow.read(offset, header.len());
        (NonNull::slice_from_raw_parts(start, header.len()), reading)
    }

    #[inline(always)]
    fn lend(&mut self, next: Next) -> Message<'_> {
        match next {
            Next::InPlace(header) => {
                if header.len() >= LONG && self.window >= AHEAD + 128 {
                    let place = self.storage.at(self.tail).as_ptr();
                    prefetch::for_reading::<AHEAD>(place);
                    prefetch::for_reading::<{ AHEAD + 64 }>(place);
                }
                let (bytes, reading) = self.payload(header);
                let size = record::size(header.len());
                Message { reader: self, bytes, tag: header.tag(), size, reading }
            }
            Next::Assembled => {
                let assembly = self.assembly.as_ref().expect("a last fragment has an assembly");
                let bytes = NonNull::from(assembly.bytes());
                let tag = assembly.tag;
                let size = self.last_fragment;
                // The message borrows none of the lane's bytes.
                let reading = self.storage.shadow.read(0, 0);
                Message { reader: self, bytes, tag, size, reading }
            }
        }
    }

    /// Moves past the record at `tail`, which takes up `size` bytes.
    #[inline]
    fn consume(&mut self, size: usize) {
        self.tail = self.tail.wrapping_add(size as u64);
        self.storage.control().reader.set_message_end(self.tail);
        self.settings.other.ring_unfenced(Interest::SPACE, Look::Everything);
    }

    /// Moves past the message that was lent, whose record takes up `size` bytes.
    #[inline]
    fn finish_message(&mut self, size: usize) {
        self.consume(size);
        if size < self.window {
            self.window -= size;
        } else {
            self.end_window();
        }
    }

    /// Runs after the last message of a window, and so after each large one. It is kept out of
    /// line so that a message's destructor stays small enough to be inlined.
    #[inline(never)]
    fn end_window(&mut self) {
        self.window = 0;
        if self.last_fragment != 0 {
            self.last_fragment = 0;
            self.assembly = None;
        }
        self.release_if_due();
    }

    #[inline]
    fn unreleased(&self) -> usize {
        self.tail.wrapping_sub(self.released) as usize
    }

    /// Gives the consumed bytes back to the writer as a batch, once there are enough of them.
    #[inline]
    fn release_if_due(&mut self) {
        if self.unreleased() >= self.storage.batch() {
            self.released = self.tail;
            self.storage.control().reader.set_batch_end(self.tail);
            self.settings.other.ring_for(Interest::SPACE);
        }
    }

    fn wait(&mut self, deadline: Option<Instant>) -> Result<Next, RecvError> {
        if let Some(next) = self.find(Look::Batches)? {
            return Ok(next);
        }
        let doorbell = self.settings.own.clone();
        let wait = self.settings.wait;
        let poll = |look| self.find(look).transpose();
        doorbell.wait_until(wait, Interest::DATA, deadline, poll).ok_or(RecvError::TimedOut)?
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        if !self.settings.keep_open && !self.storage.is_inherited() {
            self.storage.control().reader.leave(Gone::on_drop());
            self.settings.other.ring();
        }
    }
}
