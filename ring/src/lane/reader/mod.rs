//! The reading end of a lane: its state, and how it moves past a message.

mod assembly;
mod message;
mod recv;
mod scan;
#[cfg(feature = "futures")]
mod stream;

use std::{
    ptr::NonNull,
    task::{Context, Poll},
};

use self::assembly::Assembly;
pub use self::message::Message;
#[cfg(feature = "futures")]
pub use self::stream::RecvStream;
use super::{
    Meter, RecvError, Storage,
    record::{HEADER, Header},
    settings::Settings,
    shadow::Reading,
};
use crate::{Doorbell, Gone, Interest, Look, doorbell::Registration};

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
        Meter::new(&self.storage)
    }

    /// The doorbell that rings when there are messages.
    pub fn doorbell(&self) -> &Doorbell {
        &self.settings.own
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
}

impl Drop for Reader {
    fn drop(&mut self) {
        if !self.settings.keep_open && !self.storage.is_inherited() {
            self.storage.control().reader.leave(Gone::on_drop());
            self.settings.other.ring();
        }
    }
}
