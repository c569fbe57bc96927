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
    writer_doorbell: Doorbell,
    transport_doorbell: Doorbell,
    /// The records up to the released position.
    walk: Walk,
    /// The writer's position when we last looked.
    written: u64,
    closed: bool,
}

impl Tap {
    /// Makes the lane that `lane` describes. Its writer rings `transport` when there are bytes.
    ///
    /// # Errors
    ///
    /// If the capacity is not valid, or there is no memory for it.
    #[expect(clippy::missing_panics_doc, reason = "new storage is never corrupt")]
    pub fn new(lane: Builder, transport: &Doorbell) -> Result<(Writer, Self), CapacityError> {
        let storage = Storage::new(lane.capacity)?;
        // SAFETY: the storage is new, and no other writer is made from it.
        let writer =
            unsafe { lane.reader_doorbell(transport.clone()).attach_writer(storage.clone()) };
        let writer = writer.expect("new storage is not corrupt");
        let tap = Self {
            storage,
            writer_doorbell: writer.doorbell().clone(),
            transport_doorbell: transport.clone(),
            walk: Walk::default(),
            written: 0,
            closed: false,
        };
        Ok((writer, tap))
    }

    /// The doorbell that the writer rings, with [`Interest::DATA`].
    pub fn doorbell(&self) -> &Doorbell {
        &self.transport_doorbell
    }

    /// The size of the lane, in bytes.
    pub fn capacity(&self) -> usize {
        self.storage.capacity()
    }

    /// Brings [`written`](Self::written) up to date. If the writer has left, it returns why, and
    /// that position is the last.
    #[inline]
    pub fn follow(&mut self, look: Look) -> Option<Gone> {
        let writer = &self.storage.control().writer;
        // Read the state first. If the writer has left, the position that follows is its last.
        let gone = writer.gone().unwrap_or(Some(Gone::Died));
        let look = if gone.is_some() { Look::Everything } else { look };
        // An earlier look at everything may have found more than the last batch.
        self.written = self.written.max(writer.position(look));
        gone
    }

    /// The end of the last record that [`follow`](Self::follow) found.
    #[inline]
    pub fn written(&self) -> u64 {
        self.written
    }

    /// The position up to which bytes have been given back to the writer.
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
            self.release_up_to(walk);
        }
        Ok(())
    }

    /// Releases every record that starts before `position`, and returns the messages that are cut
    /// short or left out by that. They are numbered from 0, in the order in which they were begun.
    pub fn skip(&mut self, position: u64) -> Range<u64> {
        let first = self.first_unreleased_message();
        self.release_up_to(self.walk_to(position));
        first..self.walk.messages
    }

    /// The messages that are [written](Self::written), wholly or in part, and not wholly released.
    /// They are numbered as for [`skip`](Self::skip).
    pub fn unreleased_messages(&self) -> Range<u64> {
        self.first_unreleased_message()..self.walk_to(self.written).messages
    }

    /// Tells the writer that the far reader has left. What it has written can still be taken.
    pub fn close(&mut self, why: Gone) {
        if !std::mem::replace(&mut self.closed, true) {
            self.storage.mark_reader_gone(why);
            self.writer_doorbell.ring();
        }
    }

    fn first_unreleased_message(&self) -> u64 {
        self.walk.messages - u64::from(!self.is_between_messages())
    }

    /// The walk past each written record that starts before `position`.
    fn walk_to(&self, position: u64) -> Walk {
        let mut walk = self.walk;
        // SAFETY: the bytes from the released position to the written one are ours to read.
        let walked = unsafe { walk.advance(&self.storage, position, self.written, |_, _| {}) };
        // An `Outgoing` that was begun on another writer can send more fragments than the open
        // message lacks. Nothing is passed then, and `release` reports the error.
        walked.map_or(self.walk, |()| walk)
    }

    fn release_up_to(&mut self, walk: Walk) {
        self.walk = walk;
        self.storage.control().reader.set_both_ends(walk.position);
        self.writer_doorbell.ring_for(Interest::SPACE);
    }
}

impl Drop for Tap {
    fn drop(&mut self) {
        self.close(Gone::Died);
    }
}
