//! A broadcast sender's lanes, one to each receiver.
//!
//! One ring for all would save the copies, but could not let a lossy receiver borrow a message: the
//! sender would either wait for that borrow or write over it.

use eyewall_ring::{
    Doorbell, Look,
    lane::{self, Corrupt},
};

use super::{error::damage_in_writing, payload::Tag};
use crate::{
    Error,
    protocol::{OwnerSlot, SlotHistory},
    segment::Mapped,
};

#[derive(Debug)]
pub(super) struct BroadcastWriter {
    /// One for each outlet, and then a private one for writing messages that nobody takes.
    writers: Box<[lane::Writer]>,
    outlets: Box<[Subscriber]>,
    _spare: lane::Reader,
    generation: u32,
}

/// A receiver's seat, as its sender sees it.
#[derive(Debug)]
pub(super) struct Subscriber {
    seat: Mapped<OwnerSlot>,
    journal: Mapped<SlotHistory>,
    doorbell: Doorbell,
    share: Share,
}

/// What a receiver gets of the record that is being written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Share {
    Absent,
    Takes(Tag),
    Misses,
}

impl Subscriber {
    pub(super) fn new(
        seat: Mapped<OwnerSlot>,
        journal: Mapped<SlotHistory>,
        doorbell: Doorbell,
    ) -> Self {
        Self { seat, journal, doorbell, share: Share::Absent }
    }
}

impl BroadcastWriter {
    pub(super) fn new(
        lanes: Vec<(lane::Writer, Subscriber)>,
        generation: u32,
    ) -> Result<Self, Error> {
        let (mut writers, outlets): (Vec<_>, Vec<_>) = lanes.into_iter().unzip();
        let (spare, _spare) = lane::Builder::new(writers[0].capacity()).build()?;
        writers.push(spare);
        Ok(Self { writers: writers.into(), outlets: outlets.into(), _spare, generation })
    }

    /// Whether every receiver that must have a record of `len` bytes has room for it. If so, each
    /// one's share of it is settled.
    pub(super) fn ready(&mut self, len: usize, look: Look) -> Result<bool, Corrupt> {
        for (outlet, writer) in self.outlets.iter_mut().zip(&mut self.writers) {
            let receiver = outlet.seat.get();
            let takes = Share::Takes(Tag::new(self.generation, receiver.generation() as u8));
            let mut has_room = |look| writer.ready(len, look).map_err(damage_in_writing);
            outlet.share = if receiver.holder().is_none() {
                Share::Absent
            } else if receiver.is_lossy() {
                let keeps_up = !outlet.journal.is_cut_off() && has_room(Look::Everything)?;
                if keeps_up { takes } else { Share::Misses }
            } else if has_room(look)? {
                takes
            } else {
                self.flush();
                return Ok(false);
            };
        }
        Ok(true)
    }

    /// After `ready`: the lane to write the record in, its tag there, and where else it goes.
    pub(super) fn lend(&mut self) -> (&mut lane::Writer, Tag, Copies<'_>) {
        let taker = |(index, outlet): (usize, &Subscriber)| match outlet.share {
            Share::Takes(tag) => Some((index, tag)),
            _ => None,
        };
        let first = self.outlets.iter().enumerate().find_map(taker);
        let (index, tag) = first.unwrap_or((self.outlets.len(), Tag(0)));
        let (writer, later) = self.writers[index..].split_first_mut().expect("there is a spare");
        (writer, tag, Copies { outlets: &self.outlets, later })
    }

    pub(super) fn flush(&mut self) {
        self.writers.iter_mut().for_each(lane::Writer::flush);
    }

    /// Whether every receiver that may hold the sender back has released all its messages.
    pub(super) fn is_drained(&mut self) -> Result<bool, Corrupt> {
        self.flush();
        for (outlet, writer) in self.outlets.iter().zip(&mut self.writers) {
            let receiver = outlet.seat.get();
            if receiver.holder().is_some() && !receiver.is_lossy() && !writer.is_drained()? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// The rest of a broadcast, once its record has been written in one lane.
#[derive(Debug)]
pub(super) struct Copies<'a> {
    outlets: &'a [Subscriber],
    /// The writers after that lane's, which end with the spare.
    later: &'a mut [lane::Writer],
}

impl Copies<'_> {
    /// Gives each receiver its share of `record`, and says whether the original has a taker too.
    pub(super) fn deliver(self, record: &[u8], messages: u64, finish: fn(lane::Slot<'_>)) -> bool {
        for outlet in self.outlets.iter().filter(|outlet| outlet.share == Share::Misses) {
            if outlet.journal.miss(messages) {
                outlet.doorbell.ring();
            }
        }
        let Some((_spare, later)) = self.later.split_last_mut() else { return false };
        for (outlet, writer) in self.outlets.iter().rev().zip(later.iter_mut().rev()) {
            if let Share::Takes(tag) = outlet.share {
                let mut slot = writer.try_reserve(record.len()).expect("`ready` found room");
                slot.set_tag(tag.0);
                slot.copy_from_slice(record);
                finish(slot);
            }
        }
        true
    }
}
