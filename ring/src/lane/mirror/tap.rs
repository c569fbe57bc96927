//! The end through which a transport takes a lane's bytes.

use std::{ops::Range, slice};

use super::walk::Walk;
use crate::{
    Doorbell, Gone, Interest, Look,
    lane::{Builder, CapacityError, Corrupt, Storage, Writer},
};

/// Reads a lane as a stream of bytes, which stay in it until they are released. Dropping it tells
/// the writer [`Gone::Died`], unless it was [closed](Self::close).
#[derive(Debug)]
pub struct Tap {
    storage: Storage,
    writer: Doorbell,
    /// Stands at the released position.
    walk: Walk,
    written: u64,
    closed: bool,
}

impl Tap {
    /// Makes the lane that `lane` describes. Its writer rings `transport` when there are bytes.
    ///
    /// # Errors
    ///
    /// If the capacity is not valid, or there is no memory for it.
    pub fn new(lane: Builder, transport: &Doorbell) -> Result<(Writer, Self), CapacityError> {
        let storage = Storage::new(lane.capacity)?;
        // SAFETY: the storage is new, and no other writer is made from it.
        let writer =
            unsafe { lane.reader_doorbell(transport.clone()).attach_writer(storage.clone()) };
        let writer = writer.expect("new storage is not corrupt");
        let doorbell = writer.doorbell().clone();
        let walk = Walk::default();
        Ok((writer, Self { storage, writer: doorbell, walk, written: 0, closed: false }))
    }

    /// The size of the lane, in bytes.
    pub fn capacity(&self) -> usize {
        self.storage.capacity()
    }

    /// Brings [`written`](Self::written) up to date. If the writer has left it says why, and that
    /// position is the last.
    #[inline]
    pub fn follow(&mut self, look: Look) -> Option<Gone> {
        let writer = &self.storage.control().writer;
        // The state comes first: the position that is read after it is then the last one.
        let gone = writer.gone().unwrap_or(Some(Gone::Died));
        let look = if gone.is_some() { Look::Everything } else { look };
        // A close look may have taken us past the last batch.
        self.written = self.written.max(writer.position(look));
        gone
    }

    /// The end of the last record that [`follow`](Self::follow) found.
    #[inline]
    pub fn written(&self) -> u64 {
        self.written
    }

    /// The position before which the writer has its bytes back.
    #[inline]
    pub fn released(&self) -> u64 {
        self.walk.position
    }

    /// Whether the released bytes end with a whole message, and not within a large one.
    pub fn is_between_messages(&self) -> bool {
        self.walk.missing == 0
    }

    /// At most `len` bytes from `position` on, up to the written position or the end of the lap.
    /// There are none if `position` is released already.
    #[inline]
    pub fn bytes(&self, position: u64, len: usize) -> &[u8] {
        if !(self.released()..self.written).contains(&position) {
            return &[];
        }
        let len = len.min((self.written - position) as usize);
        let len = len.min(self.storage.rest_of_lap(position));
        self.storage.shadow.read(self.storage.offset(position), len).end();
        // SAFETY: the bytes are written and within the lap, and the writer leaves them alone until
        // they are released, which takes `&mut self`.
        unsafe { slice::from_raw_parts(self.storage.at(position).as_ptr(), len) }
    }

    /// Gives the writer back all bytes before `position`.
    ///
    /// # Errors
    ///
    /// If `position` is beyond the released one and not the end of a written record.
    pub fn release(&mut self, position: u64) -> Result<(), Corrupt> {
        if position > self.released() {
            let walk = self.walk_to(position);
            if walk.position != position {
                return Err(Corrupt::Sequence);
            }
            self.stand_at(walk);
        }
        Ok(())
    }

    /// Releases every record that starts before `position`, and returns the messages that are cut
    /// short or left out by that. They are numbered from 0, in the order in which they were begun.
    pub fn skip(&mut self, position: u64) -> Range<u64> {
        let first = self.walk.messages - u64::from(!self.is_between_messages());
        self.stand_at(self.walk_to(position));
        first..self.walk.messages
    }

    /// Tells the writer that the far reader has left. What it has written can still be taken.
    pub fn close(&mut self, why: Gone) {
        if !std::mem::replace(&mut self.closed, true) {
            self.storage.mark_reader_gone(why);
            self.writer.ring();
        }
    }

    fn walk_to(&self, position: u64) -> Walk {
        let mut walk = self.walk;
        // SAFETY: the bytes from the released position to the written one are ours to read.
        let walked = unsafe { walk.advance(&self.storage, position, self.written, |_, _| {}) };
        // A writer that is driven with parts of different messages can overrun a large one. The walk
        // then stops there, and `release` reports it.
        walked.map_or(self.walk, |()| walk)
    }

    fn stand_at(&mut self, walk: Walk) {
        self.walk = walk;
        let reader = &self.storage.control().reader;
        reader.set_message_end(walk.position, &self.writer, Interest::SPACE);
        reader.set_batch_end(walk.position, &self.writer, Interest::SPACE);
    }
}

impl Drop for Tap {
    fn drop(&mut self) {
        self.close(Gone::Died);
    }
}
