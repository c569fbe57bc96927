//! A sender's lane to a channel's single receiver.

use eyewall_ring::{
    Look,
    lane::{self, Corrupt, SendError},
};

use crate::{
    end::damage_in_writing,
    protocol::{Owner, OwnerSlot, SlotHistory},
    segment::Mapped,
};

#[derive(Debug)]
pub(super) struct UnicastWriter {
    pub(super) writer: lane::Writer,
    receiver_slot: Mapped<OwnerSlot>,
    receiver_history: Mapped<SlotHistory>,
    /// While the receiver's slot has this value, there is no exit to report.
    known: Owner,
    /// The generation of the first receiver whose exit has not been reported.
    unreported: u32,
}

impl UnicastWriter {
    /// `known` is the value that the receiver's slot had before the sender claimed its own.
    pub(super) fn new(
        writer: lane::Writer,
        receiver_slot: Mapped<OwnerSlot>,
        receiver_history: Mapped<SlotHistory>,
        known: Owner,
    ) -> Self {
        Self { writer, receiver_slot, receiver_history, known, unreported: known.first_unended() }
    }

    /// Returns true if a record of `len` bytes can be reserved now. If a receiver has left, this
    /// reports that first, once.
    #[inline(always)]
    pub(super) fn ready(&mut self, len: usize, look: Look) -> Result<bool, SendError> {
        let receiver = self.receiver_slot.get();
        if receiver != self.known {
            self.report_exit(receiver)?;
        }
        Ok(self.has_room(len, look)?)
    }

    /// Returns true if `ready` would return anything but `Ok(false)`. It reports nothing.
    pub(super) fn has_outcome(&mut self, len: usize, look: Look) -> bool {
        self.receiver_slot.get().has_ended(self.unreported) || self.has_room(len, look) != Ok(false)
    }

    pub(super) fn is_drained(&mut self) -> Result<bool, SendError> {
        // Read the slot first, so that a receiver that reads everything and then leaves is not
        // reported as a failure.
        let receiver = self.receiver_slot.get();
        if self.writer.is_drained()? {
            return Ok(true);
        }
        self.report_exit(receiver)?;
        Ok(false)
    }

    #[inline(always)]
    fn has_room(&mut self, len: usize, look: Look) -> Result<bool, Corrupt> {
        self.writer.ready(len, look).map_err(damage_in_writing)
    }

    /// Fails with the next unreported exit of a receiver, if there is one.
    #[cold]
    fn report_exit(&mut self, receiver: Owner) -> Result<(), SendError> {
        self.writer.flush();
        match self.receiver_history.next_exit(&mut self.unreported, receiver.first_unended()) {
            Some((_, reason)) => Err(SendError::Gone(reason.to_gone())),
            None => {
                self.known = receiver;
                Ok(())
            }
        }
    }
}
