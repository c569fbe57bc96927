//! One receiver of a broadcast, as the sender sees it.

use eyewall_ring::{
    Doorbell,
    lane::{self, Corrupt},
};

use super::holds::Holds;
use crate::{
    protocol::{Owner, OwnerSlot, SlotHistory},
    record::Tag,
    segment::Mapped,
};

/// What a receiver gets of the record that is being written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Delivery {
    /// The slot is vacant.
    Absent,
    /// The receiver gets the record, with this tag.
    Receives(Tag),
    /// The receiver is lossy, and misses the record.
    Misses,
}

#[derive(Debug)]
pub(super) struct Subscriber {
    pub(super) slot: Mapped<OwnerSlot>,
    pub(super) history: Mapped<SlotHistory>,
    pub(super) doorbell: Doorbell,
    /// The slot's value when the sender last looked. `holds` are this owner's.
    pub(super) owner: Owner,
    pub(super) holds: Holds,
    pub(super) delivery: Delivery,
}

impl Subscriber {
    /// Reads the slot. If its holder has left, all the blocks that it held are free again, because
    /// a successor skips its predecessor's references without following them.
    #[inline]
    pub(super) fn refresh(&mut self) -> Owner {
        let owner = self.slot.get();
        if owner != self.owner {
            self.owner = owner;
            self.holds.clear();
        }
        owner
    }

    /// Returns true if this receiver holds no more than `limit` bytes of the arena.
    pub(super) fn holds_at_most(
        &mut self,
        limit: u64,
        writer: &mut lane::Writer,
    ) -> Result<bool, Corrupt> {
        if self.holds.bytes() > limit {
            self.holds.release(writer.read_position()?);
        }
        Ok(self.holds.bytes() <= limit)
    }

    /// Follows the writing of the latest message, which ends a record of `messages`. This tells the
    /// receiver if it misses them. It also wakes one that has joined since the record was reserved,
    /// because that one gets no record but may be waiting for the latest message.
    #[inline]
    pub(super) fn notify(&self, messages: u64) {
        let was_cut_off = self.delivery == Delivery::Misses && self.history.miss(messages);
        if was_cut_off || self.slot.get() != self.owner {
            self.doorbell.ring();
        }
    }
}
