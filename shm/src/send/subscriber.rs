//! One receiver of a broadcast, as the sender sees it.

use eyewall_ring::{
    Doorbell, Look,
    lane::{self, Corrupt},
};

use super::{holds::Holds, latest::LatestWriter};
use crate::{
    end::damage_in_writing,
    protocol::{Gap, Owner, OwnerSlot, SlotHistory, Stamp},
    record::Tag,
    segment::{Mapped, SparseLane},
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
    /// This is `None` if all of the lane's memory is reserved.
    pub(super) memory: Option<SparseLane>,
}

impl Subscriber {
    /// Reads the slot. If its holder has left, all the blocks that it held are free again, because
    /// a successor skips its predecessor's references without following them.
    #[inline]
    pub(super) fn refresh(&mut self, latest: Option<&LatestWriter>) -> Owner {
        let owner = self.slot.get();
        if owner != self.owner {
            self.owner = owner;
            self.holds.clear();
            self.begin_addressing(latest);
        }
        owner
    }

    /// Tells the receiver that every message from the next on will come through its lane, so that
    /// it does not also take one as the latest message.
    #[cold]
    pub(super) fn begin_addressing(&self, latest: Option<&LatestWriter>) {
        if let Some(latest) = latest
            && self.owner.holder().is_some()
        {
            self.history.address_from(self.owner.generation(), latest.entry().wrapping_add(1));
        }
    }

    /// Returns true if a record of `len` bytes can be reserved now in this receiver's lane.
    #[inline(always)]
    pub(super) fn has_room(
        &mut self,
        writer: &mut lane::Writer,
        len: usize,
        look: Look,
    ) -> Result<bool, Corrupt> {
        let is_ready = writer.ready(len, look).map_err(damage_in_writing)?;
        match &mut self.memory {
            Some(memory) if is_ready && !memory.covers(writer, len) => {
                memory.extend(writer, len, look).map_err(damage_in_writing)
            }
            _ => Ok(is_ready),
        }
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
    pub(super) fn notify(&self, messages: u64, latest: Option<&LatestWriter>) {
        let was_cut_off = self.delivery == Delivery::Misses && self.miss(messages, latest);
        if was_cut_off || self.slot.get() != self.owner {
            self.doorbell.ring();
        }
    }

    /// Returns true if this cut the receiver off.
    #[inline(never)]
    fn miss(&self, messages: u64, latest: Option<&LatestWriter>) -> bool {
        let mut gap = Gap { messages, ..Gap::default() };
        if let Some(latest) = latest {
            gap.receiver = Stamp::of(self.owner.generation().into());
            gap.last_entry = Stamp::of(latest.entry());
        }
        self.history.miss(gap)
    }
}
