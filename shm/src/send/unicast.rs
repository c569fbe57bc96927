//! A sender's lane to a channel's single receiver.

use eyewall_ring::{
    Look,
    lane::{self, Corrupt, SendError},
};

use super::error::{damage_in_writing, why};
use crate::{
    protocol::{Owner, OwnerSlot, SlotHistory},
    segment::Mapped,
};

#[derive(Debug)]
pub(super) struct UnicastWriter {
    pub(super) writer: lane::Writer,
    seat: Mapped<OwnerSlot>,
    journal: Mapped<SlotHistory>,
    /// An occupancy of the receiver's seat in which there is nothing left to report.
    known: Owner,
    /// The first receiver whose leaving has not been reported.
    receiver: u32,
}

impl UnicastWriter {
    /// `known` is the receiver's seat as the sender came.
    pub(super) fn new(
        writer: lane::Writer,
        seat: Mapped<OwnerSlot>,
        journal: Mapped<SlotHistory>,
        known: Owner,
    ) -> Self {
        Self { writer, seat, journal, known, receiver: known.first_unended() }
    }

    /// Whether a record of `len` bytes can be reserved now.
    #[inline(always)]
    pub(super) fn ready(&mut self, len: usize, look: Look) -> Result<bool, SendError> {
        let now = self.seat.get();
        if now != self.known {
            self.report(now)?;
        }
        Ok(self.has_room(len, look)?)
    }

    /// Whether `ready` would say anything but no. It reports nothing.
    pub(super) fn has_answer(&mut self, len: usize, look: Look) -> bool {
        self.seat.get().has_ended(self.receiver) || self.has_room(len, look).unwrap_or(true)
    }

    pub(super) fn is_drained(&mut self) -> Result<bool, SendError> {
        // The seat comes first: a receiver that reads everything and then leaves is no failure.
        let now = self.seat.get();
        Ok(self.writer.is_drained()? || self.report(now).map(|()| false)?)
    }

    #[inline(always)]
    fn has_room(&mut self, len: usize, look: Look) -> Result<bool, Corrupt> {
        self.writer.ready(len, look).map_err(damage_in_writing)
    }

    #[cold]
    fn report(&mut self, now: Owner) -> Result<(), SendError> {
        self.writer.flush();
        match self.journal.next_exit(&mut self.receiver, now.first_unended()) {
            Some((_, fate)) => Err(SendError::Gone(why(fate))),
            None => {
                self.known = now;
                Ok(())
            }
        }
    }
}
