//! The reader's cold path: following the writer, and working through padding and fragments.

use super::{Next, Reader, assembly::Assembly};
use crate::{
    Look,
    lane::{
        Corrupt, RecvError,
        record::{self, HEADER, Header, Kind},
    },
    prefetch,
};

/// The size of the record that opens a large message.
const OPENING: usize = HEADER + size_of::<u64>();

impl Reader {
    /// Finds the next message, and passes over one that is too large as it reports it.
    #[inline]
    pub(super) fn find(&mut self, look: Look) -> Result<Option<Next>, RecvError> {
        let found = self.scan(look);
        if let Err(RecvError::TooLarge { .. }) = found {
            self.consume(OPENING);
        }
        found
    }

    /// Whether there is a message or an error to report. The next call still reports either.
    pub(crate) fn has_outcome(&mut self, look: Look) -> bool {
        self.peek().is_some() || !matches!(self.scan(look), Ok(None))
    }

    /// Whether a finished batch holds anything unread. If so, it opens the window on that batch.
    #[inline]
    pub(crate) fn poll_published(&mut self) -> bool {
        let published = self.storage.control().writer.position(Look::Batches);
        let unread = published.wrapping_sub(self.tail);
        // A look at everything may have taken `tail` past the last batch.
        if !(1..=self.capacity() as u64).contains(&unread) {
            return false;
        }
        if self.assembly.is_none() && unread.is_multiple_of(HEADER as u64) {
            self.published = published;
            // SAFETY: `tail` is aligned and before `published`.
            self.open_window(unsafe { self.storage.header(self.tail) });
        }
        true
    }

    /// Starts to fetch the first two cache lines of the next record, which may not be written yet.
    #[inline]
    pub(crate) fn prefetch_next_record(&self) {
        let place = self.storage.at(self.tail).as_ptr();
        prefetch::for_reading::<0>(place);
        prefetch::for_reading::<64>(place);
    }

    /// Whether all has been read that the last look at the writer found.
    #[inline]
    pub(crate) fn has_read_all_found(&self) -> bool {
        self.tail == self.published
    }

    /// Whether a record other than padding is written after the message that `take` would return.
    pub(crate) fn has_record_after_next(&mut self) -> Result<bool, Corrupt> {
        let mut ahead = match self.peek_header() {
            Some(header) => record::size(header.len()),
            None if self.last_fragment != 0 => self.last_fragment,
            None => return Ok(false),
        };
        let writer = &self.storage.control().writer;
        let bound = self.tail.wrapping_add(self.capacity() as u64);
        self.published = writer.follow(Look::Everything, self.published, bound)?;
        let unread = self.published.wrapping_sub(self.tail) as usize;
        while ahead < unread {
            // SAFETY: records are aligned, and this one starts between `tail` and `published`.
            let header = unsafe { self.storage.header(self.tail.wrapping_add(ahead as u64)) };
            if header.kind() != Kind::Padding {
                return Ok(true);
            }
            ahead += record::size(header.len());
        }
        Ok(false)
    }

    /// Moves up to the next message. After an error it stays where it is.
    fn scan(&mut self, look: Look) -> Result<Option<Next>, RecvError> {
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

    /// Opens the window on the rest of this batch, or on the `first` record if that is longer. The
    /// window never passes what is written.
    #[inline]
    fn open_window(&mut self, first: Header) {
        let batch = self.storage.batch().saturating_sub(self.unreleased());
        self.window = self.written().min(batch.max(record::size(first.len())));
    }

    /// Reads the writer's position, and returns whether it is ahead of ours.
    #[inline]
    fn follow(&mut self, look: Look) -> Result<bool, RecvError> {
        let writer = &self.storage.control().writer;
        let bound = self.tail.wrapping_add(self.capacity() as u64);
        self.published = writer.follow(Look::Batches, self.tail, bound)?;
        if self.published != self.tail {
            return Ok(true);
        }
        // Read the state first. If the writer has left, the position that follows is its last.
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
        // SAFETY: `scan` checked that the record is written, and it is not consumed yet.
        let len = unsafe { payload.as_ref() }.try_into().map_err(|_| Corrupt::Record)?;
        reading.end();
        let len = u64::from_le_bytes(len);
        let limit = self.settings.max_message;
        if len > limit as u64 {
            return Err(RecvError::TooLarge { len, limit });
        }
        self.consume(OPENING);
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
            // SAFETY: `scan` checked that the record is written, and it is not consumed yet.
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
}
