//! The end through which a transport puts another lane's bytes into a lane.

use super::walk::Walk;
use crate::{
    Doorbell, Gone, Interest, Look,
    lane::{
        Builder, CapacityError, Corrupt, Reader, Storage,
        record::{HEADER, Header, Kind},
    },
};

/// Writes a stream of bytes into a lane, and publishes each record once it is whole and checked.
/// Dropping it tells the reader [`Gone::Died`], unless it was [closed](Self::close).
#[derive(Debug)]
pub struct Feed {
    storage: Storage,
    reader_doorbell: Doorbell,
    transport_doorbell: Doorbell,
    /// The position in the stream at which it was last restarted.
    start: u64,
    /// The position in this lane that mirrors `start`. The fields below are in this lane's terms.
    base: u64,
    /// The records up to the published position.
    walk: Walk,
    /// The end of the bytes that have arrived, which may lie within a record.
    filled: u64,
    /// The reader's position when we last looked.
    released: u64,
    closed: bool,
}

impl Feed {
    /// The last position at which a stream can be [restarted](Self::restart).
    pub const MAX_START: u64 = 1 << 62;

    /// Makes the lane that `lane` describes, for a stream that starts at 0. Its reader rings
    /// `transport` when there is room.
    ///
    /// # Errors
    ///
    /// If the capacity is not valid, or there is no memory for it.
    #[expect(clippy::missing_panics_doc, reason = "new storage is never corrupt")]
    pub fn new(lane: Builder, transport: &Doorbell) -> Result<(Self, Reader), CapacityError> {
        let storage = Storage::new(lane.capacity)?;
        // SAFETY: the storage is new, and no other reader is made from it.
        let reader =
            unsafe { lane.writer_doorbell(transport.clone()).attach_reader(storage.clone()) };
        let reader = reader.expect("new storage is not corrupt");
        let feed = Self {
            storage,
            reader_doorbell: reader.doorbell().clone(),
            transport_doorbell: transport.clone(),
            start: 0,
            base: 0,
            walk: Walk::default(),
            filled: 0,
            released: 0,
            closed: false,
        };
        Ok((feed, reader))
    }

    /// The doorbell that the reader rings, with [`Interest::SPACE`].
    pub fn doorbell(&self) -> &Doorbell {
        &self.transport_doorbell
    }

    /// The size of the lane, in bytes.
    pub fn capacity(&self) -> usize {
        self.storage.capacity()
    }

    /// Switches to another stream, from its record at `position`. The reader keeps every whole
    /// message of the old stream, and never gets a partial message of either.
    ///
    /// # Errors
    ///
    /// If `position` is not a multiple of 8, or is beyond [`MAX_START`](Self::MAX_START).
    pub fn restart(&mut self, position: u64) -> Result<(), Corrupt> {
        if position > Self::MAX_START || !position.is_multiple_of(HEADER as u64) {
            return Err(Corrupt::Sequence);
        }
        // Records do not wrap, so both lanes must stand at the same offset. `pad` fills the gap.
        let gap = self.storage.offset(position.wrapping_sub(self.walk.position));
        self.start = position;
        self.base = self.walk.position + gap as u64;
        self.filled = self.base;
        self.walk.missing = 0;
        Ok(())
    }

    /// Brings [`limit`](Self::limit) up to date, and returns why the reader has left if it has.
    #[inline]
    pub fn follow(&mut self, look: Look) -> Option<Gone> {
        let reader = &self.storage.control().reader;
        let gone = reader.gone().unwrap_or(Some(Gone::Died));
        // An earlier look at everything may have found more than the last batch.
        self.released = self.released.max(reader.position(look));
        gone
    }

    /// The position of the next byte to [`write`](Self::write).
    #[inline]
    pub fn received(&self) -> u64 {
        self.start + (self.filled - self.base)
    }

    /// The position up to which there is room. The reader is done with all that lies more than the
    /// lane's capacity before it.
    #[inline]
    pub fn limit(&self) -> u64 {
        self.start + (self.released + self.capacity() as u64).saturating_sub(self.base)
    }

    /// Whether the reader, when last followed, had read every whole record.
    pub fn is_drained(&self) -> bool {
        self.released == self.walk.position
    }

    /// Whether the bytes so far end with a whole record.
    pub fn is_between_records(&self) -> bool {
        self.filled == self.walk.position.max(self.base)
    }

    /// Adds the stream's next bytes, and publishes the records that they complete.
    ///
    /// # Errors
    ///
    /// If they pass the limit, or hold a record that no writer makes. The reader never sees that
    /// record, and [`received`](Self::received) goes back to its start.
    pub fn write(&mut self, mut bytes: &[u8]) -> Result<(), Corrupt> {
        if bytes.len() as u64 > self.limit() - self.received() {
            return Err(Corrupt::Sequence);
        }
        let published = self.walk.position;
        while !bytes.is_empty() {
            let len = bytes.len().min(self.storage.rest_of_lap(self.filled));
            self.pad();
            self.storage.shadow.write(self.storage.offset(self.filled), len).end();
            // SAFETY: the bytes are within the lap, unpublished and before the limit, so the reader
            // has released them. Nobody else can borrow them, so `bytes` does not overlap them.
            unsafe {
                self.storage.at(self.filled).as_ptr().copy_from_nonoverlapping(bytes.as_ptr(), len)
            };
            self.filled += len as u64;
            bytes = &bytes[len..];
        }
        // Turn stray fragments into padding. The reader may hold part of an earlier stream's
        // message, and would append them to it.
        let hide = |position, fragment: Header| {
            // SAFETY: the record is aligned and unpublished.
            unsafe {
                self.storage.set_header(
                    self.storage.at(position),
                    Header::new(Kind::Padding, fragment.len(), 0),
                )
            };
        };
        // The gap that a restart left has no records until `pad` has filled it.
        let end = if self.walk.position < self.base { self.walk.position } else { self.filled };
        // SAFETY: we have written the bytes up to `end`, and not published them.
        let walked = unsafe { self.walk.advance(&self.storage, end, end, hide) };
        if self.walk.position != published {
            self.storage.control().writer.set_both_ends(self.walk.position);
            self.reader_doorbell.ring_for(Interest::DATA);
        }
        if walked.is_err() {
            self.filled = self.walk.position;
        }
        walked
    }

    /// Tells the reader that the far writer has left.
    pub fn close(&mut self, why: Gone) {
        if !std::mem::replace(&mut self.closed, true) {
            self.storage.mark_writer_gone(why);
            self.reader_doorbell.ring();
        }
    }

    /// Fills the gap that a restart left. The limit must lie beyond it.
    fn pad(&mut self) {
        while self.walk.position < self.base {
            let gap = (self.base - self.walk.position) as usize;
            let size = gap.min(self.storage.rest_of_lap(self.walk.position));
            let padding = Header::new(Kind::Padding, size - HEADER, 0);
            // SAFETY: the position is aligned, unpublished and before the limit.
            unsafe { self.storage.set_header(self.storage.at(self.walk.position), padding) };
            self.walk.position += size as u64;
        }
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.close(Gone::Died);
    }
}
