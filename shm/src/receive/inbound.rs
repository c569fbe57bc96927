//! A receiver's lane from one sender's seat: its records, and the news that falls between them.

use eyewall_ring::{
    Look,
    lane::{self, Corrupt},
};

use super::{
    Payload, RecvError, SenderId,
    error::{damage_in_reading, why},
    message::BatchCursor,
    payload::Tag,
};
use crate::{
    protocol::{OwnerSlot, SlotHistory},
    segment::Mapped,
};

#[derive(Debug)]
pub(super) struct InboundLane {
    pub(super) reader: lane::Reader,
    pub(super) bookmark: BatchCursor,
    /// The first sender whose leaving has not been reported, and so the one to read from.
    pub(super) sender: SenderId,
    /// The tag on that sender's records for this receiver.
    tag: Tag,
    seat: Mapped<OwnerSlot>,
    /// The journal of the sender's seat. The bookmark has the lane's, which may be the same.
    fates: Mapped<SlotHistory>,
    lossy: bool,
}

impl InboundLane {
    pub(super) fn new(
        reader: lane::Reader,
        bookmark: BatchCursor,
        (sender, seat, fates): (SenderId, Mapped<OwnerSlot>, Mapped<SlotHistory>),
        receiver: u8,
        lossy: bool,
    ) -> Self {
        let tag = Tag::new(sender.generation, receiver);
        Self { reader, bookmark, sender, tag, seat, fates, lossy }
    }

    /// For a channel's single receiver: passes over what its predecessor released of a batch.
    pub(super) fn resume<T: Payload + ?Sized>(&mut self) -> Result<(), Corrupt> {
        self.next_tag(Look::Everything)?;
        self.bookmark.restore::<T>(self.reader.take());
        Ok(())
    }

    /// For a broadcast's receiver: clears away what its predecessor left.
    pub(super) fn start_afresh(&mut self) -> Result<(), Corrupt> {
        // One that comes to a lane that is cut off must not read up to the gap, and not hear of it.
        let cut_off = self.lossy && self.bookmark.journal.is_cut_off();
        while let Some(tag) = self.next_tag(Look::Everything)?
            && (cut_off || tag.receiver() != self.tag.receiver())
        {
            drop(self.reader.take());
        }
        if cut_off {
            self.bookmark.journal.rejoin();
        }
        Ok(())
    }

    /// The hot path: whether the reader's next record is known to be there, and to be ours.
    #[inline(always)]
    pub(super) fn has_record(&self) -> bool {
        self.reader.next_tag() == Some(self.tag.0)
    }

    /// Spins until something is published, and says whether it is a record for us. A no leaves
    /// everything for `ready` to find.
    #[inline(always)]
    pub(super) fn spin(&mut self, spins: u32) -> bool {
        for _ in 0..spins {
            if self.reader.glance() {
                return self.has_record();
            }
            std::hint::spin_loop();
        }
        false
    }

    /// Whether there is a record now. News that comes before it is given, once, as an error.
    #[inline(always)]
    pub(super) fn ready(&mut self, look: Look) -> Result<bool, RecvError> {
        loop {
            // The news comes first: an empty lane then means that all before it has been read.
            let sender = self.seat.get();
            let left = sender.has_ended(self.sender.generation);
            let cut_off = self.lossy && self.bookmark.journal.is_cut_off();
            if sender.generation().wrapping_add(1) == self.sender.generation && !cut_off {
                return Ok(false);
            }
            match self.next_tag(if left || cut_off { Look::Everything } else { look })? {
                Some(tag) if tag == self.tag => return Ok(true),
                Some(tag) => self.pass(tag)?,
                None if cut_off => {
                    return Err(RecvError::Lagged { missed: self.bookmark.journal.rejoin() });
                }
                None if left => self.report(sender.first_unended())?,
                None if sender.generation() == self.sender.generation => return Ok(false),
                None => return Err(Corrupt::State.into()),
            }
        }
    }

    #[inline(always)]
    fn next_tag(&mut self, look: Look) -> Result<Option<Tag>, Corrupt> {
        let ready = self.reader.ready(look).map_err(damage_in_reading)?;
        ready.then(|| self.reader.next_tag().map(Tag).ok_or(Corrupt::Record)).transpose()
    }

    /// Deals with a record that is for an earlier receiver, or from a later sender.
    #[cold]
    fn pass(&mut self, tag: Tag) -> Result<(), RecvError> {
        if tag.receiver() != self.tag.receiver() {
            if self.sender.seat != super::HUB as u32 {
                return Err(Corrupt::Record.into());
            }
            drop(self.reader.take());
            return Ok(());
        }
        let later = tag.sender(self.seat.get().generation());
        if later.wrapping_sub(self.sender.generation) as i32 <= 0 {
            return Err(Corrupt::Record.into());
        }
        self.report(later)
    }

    /// Moves on to the next sender, with those before `unended` known to have left.
    #[cold]
    fn report(&mut self, unended: u32) -> Result<(), RecvError> {
        let ended = self.fates.next_exit(&mut self.sender.generation, unended);
        self.tag = Tag::new(self.sender.generation, self.tag.receiver());
        self.bookmark.journal.set_heard(self.sender.generation.wrapping_sub(1));
        ended.map_or(Ok(()), |(generation, fate)| {
            Err(RecvError::Gone { sender: SenderId { generation, ..self.sender }, why: why(fate) })
        })
    }
}
