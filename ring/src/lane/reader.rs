//! The reading end of a lane.

use std::{
    ptr::NonNull,
    time::{Duration, Instant},
};

use super::{
    AHEAD, Corrupt, LONG, Message, Meter, RecvError, Storage,
    assembly::Assembly,
    builder::Settings,
    record::{self, HEADER, Header, Kind},
    shadow::Reading,
};
use crate::{Doorbell, Gone, Interest, Look, prefetch};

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
    released: u64,
    /// The writer's position when we last looked.
    published: u64,
    storage: Storage,
    settings: Settings,
    assembly: Option<Assembly>,
    /// The size of the record at `tail` if it made `assembly` whole, and otherwise 0. That last
    /// fragment stays in the lane until the message has been read.
    last_fragment: usize,
    large_deferred: bool,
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

    /// The next message, from async code. Safe to cancel.
    ///
    /// # Errors
    ///
    /// Those of [`recv`](Self::recv).
    pub async fn recv_async(&mut self) -> Result<Message<'_>, RecvError> {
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
    /// [`take`](Self::take) gives it and the rest of its batch.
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

    /// Like [`take`](Self::take), if the message lies in place and has this tag.
    #[doc(hidden)]
    #[inline(always)]
    pub fn take_tagged(&mut self, tag: u32) -> Option<Message<'_>> {
        let header = self.peek_header().filter(|header| header.tag() == tag)?;
        Some(self.lend(Next::InPlace(header)))
    }

    /// The tag of the message that [`take`](Self::take) would give, if it lies in place.
    #[doc(hidden)]
    #[inline]
    pub fn next_tag(&self) -> Option<u32> {
        self.peek_header().map(Header::tag)
    }

    /// The cheapest look, for a spin loop: whether a finished batch holds anything unread. If that
    /// starts with a message in place, [`take`](Self::take) gives it. Anything else, such as the
    /// writer's leaving, only [`ready`](Self::ready) finds.
    #[doc(hidden)]
    #[inline]
    pub fn glance(&mut self) -> bool {
        let published = self.storage.control().writer.position(Look::Batches);
        let written = published.wrapping_sub(self.tail);
        // A close look may have taken us past the last batch.
        if written.wrapping_sub(1) >= self.capacity() as u64 {
            return false;
        }
        if self.assembly.is_none() && written.is_multiple_of(HEADER as u64) {
            self.published = published;
            // SAFETY: `tail` is aligned and before `published`.
            self.open_window(unsafe { self.storage.header(self.tail) });
        }
        true
    }

    /// Whether this reader holds a large message, or part of one.
    #[doc(hidden)]
    pub fn is_assembling(&self) -> bool {
        self.assembly.is_some()
    }

    /// While set, the lane looks empty from its next large message on. A thread that reads many
    /// lanes can so bound its memory by assembling one message at a time.
    #[doc(hidden)]
    pub fn defer_large(&mut self, defer: bool) {
        self.large_deferred = defer;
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

    /// Everything else: follows the writer, and works through padding and fragments.
    fn find(&mut self, look: Look) -> Result<Option<Next>, RecvError> {
        self.window = 0;
        while self.last_fragment == 0 {
            self.release_if_due();
            if self.tail == self.published && !self.follow(look)? {
                return Ok(None);
            }
            // SAFETY: `tail` is aligned and before `published`.
            let header = unsafe { self.storage.header(self.tail) };
            let size = record::size(header.len());
            if size > self.written() {
                return Err(Corrupt::Record.into());
            }
            match header.kind() {
                Kind::Message => {
                    // A large message that was still under way has been given up by its writer.
                    self.assembly = None;
                    self.open_window(header);
                    return Ok(Some(Next::InPlace(header)));
                }
                Kind::Padding => self.consume(size),
                Kind::Large if self.large_deferred && self.assembly.is_none() => return Ok(None),
                Kind::Large => self.open_assembly(header)?,
                Kind::Fragment => self.add_fragment(header)?,
            }
        }
        Ok(Some(Next::Assembled))
    }

    /// The bytes after `tail` that are known to be written, within this lap.
    #[inline]
    fn written(&self) -> usize {
        (self.published.wrapping_sub(self.tail) as usize).min(self.storage.rest_of_lap(self.tail))
    }

    /// Opens the rest of this batch, or else the `first` record, as far as it is written.
    #[inline]
    fn open_window(&mut self, first: Header) {
        let batch = self.storage.batch().saturating_sub(self.unreleased());
        self.window = self.written().min(batch.max(record::size(first.len())));
    }

    /// Looks for the writer's position, and says whether it is ahead of ours.
    #[inline]
    fn follow(&mut self, look: Look) -> Result<bool, RecvError> {
        let writer = &self.storage.control().writer;
        let bound = self.tail.wrapping_add(self.capacity() as u64);
        self.published = writer.follow(Look::Batches, self.tail, bound)?;
        if self.published != self.tail {
            return Ok(true);
        }
        // The state comes first: the position that is read after it is then the last one.
        let gone = writer.gone()?;
        if look == Look::Everything || gone.is_some() {
            self.published = writer.follow(Look::Everything, self.tail, bound)?;
        }
        match gone {
            Some(why) if self.published == self.tail => {
                self.assembly = None;
                Err(RecvError::Gone(why))
            }
            _ => Ok(self.published != self.tail),
        }
    }

    #[cold]
    fn open_assembly(&mut self, header: Header) -> Result<(), RecvError> {
        self.assembly = None;
        let (payload, mut reading) = self.payload(header);
        // SAFETY: `find` checked that the record is written, and it is not consumed yet.
        let len = unsafe { payload.as_ref() }.try_into().map_err(|_| Corrupt::Record)?;
        reading.end();
        self.consume(record::size(header.len()));
        let (len, limit) = (u64::from_le_bytes(len), self.settings.max_message);
        if len > limit as u64 {
            return Err(RecvError::TooLarge { len, limit });
        }
        self.assembly = Some(Assembly::new(header.tag(), len as usize));
        Ok(())
    }

    #[cold]
    fn add_fragment(&mut self, header: Header) -> Result<(), Corrupt> {
        let size = record::size(header.len());
        let (payload, mut reading) = self.payload(header);
        // Without an assembly this is the rest of a message that was too large, or that an earlier
        // reader began.
        if let Some(assembly) = &mut self.assembly {
            // SAFETY: `find` checked that the record is written, and it is not consumed yet.
            assembly.push(unsafe { payload.as_ref() })?;
            if assembly.is_whole() {
                self.last_fragment = size;
                return Ok(());
            }
        }
        reading.end();
        self.consume(size);
        Ok(())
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
                let (bytes, tag) = (NonNull::from(assembly.bytes()), assembly.tag);
                let (size, reading) = (self.last_fragment, self.storage.shadow.read(0, 0));
                Message { reader: self, bytes, tag, size, reading }
            }
        }
    }

    #[inline]
    fn consume(&mut self, size: usize) {
        self.tail = self.tail.wrapping_add(size as u64);
        self.storage.control().reader.set_message_end(
            self.tail,
            &self.settings.other,
            Interest::SPACE,
        );
    }

    /// Moves past the message that was lent, whose record takes up `size` bytes.
    #[inline]
    pub(super) fn finish_message(&mut self, size: usize) {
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

    #[inline]
    fn release_if_due(&mut self) {
        if self.unreleased() >= self.storage.batch() {
            self.released = self.tail;
            self.storage.control().reader.set_batch_end(
                self.tail,
                &self.settings.other,
                Interest::SPACE,
            );
        }
    }

    fn wait(&mut self, deadline: Option<Instant>) -> Result<Next, RecvError> {
        if let Some(next) = self.find(Look::Batches)? {
            return Ok(next);
        }
        let (doorbell, wait) = (self.settings.own.clone(), self.settings.wait);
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
