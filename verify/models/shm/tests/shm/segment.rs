//! A segment on the heap, whose parties are threads.

use std::sync::Arc;

use eyewall_ring::{
    Doorbell,
    lane::{self, Storage},
};
use loom::sync::atomic::{AtomicBool, Ordering};
use zerocopy::FromBytes;

use crate::{
    Error,
    protocol::{Owner, OwnerSlot, PartyId, SlotHistory},
};

pub(crate) type Mapped<T> = Arc<T>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    ManyToOne,
    OneToMany,
}

#[derive(FromBytes)]
pub(crate) struct Schema {
    pub(crate) size: u32,
    pub(crate) align: u32,
    pub(crate) name: [u8; 208],
}

#[derive(Clone, Debug)]
pub(crate) struct Layout {
    pub(crate) kind: Kind,
    lanes: Vec<Storage>,
    seats: Vec<(Arc<OwnerSlot>, Arc<SlotHistory>, Doorbell)>,
}

impl Layout {
    pub(crate) fn lanes(&self) -> usize {
        self.lanes.len()
    }
}

/// One party's view. There are two, and only the mortal one can die.
#[derive(Clone, Debug)]
pub(crate) struct Segment {
    pub(crate) layout: Layout,
    party: PartyId,
    died: Arc<AtomicBool>,
}

impl Segment {
    pub(crate) fn new(kind: Kind, lanes: usize, capacity: usize) -> Self {
        let seats = (0..=lanes).map(|_| Default::default()).collect();
        let lanes = (0..lanes).map(|_| Storage::new(capacity).unwrap()).collect();
        Self { layout: Layout { kind, lanes, seats }, party: PartyId::nth(0), died: Arc::default() }
    }

    pub(crate) fn mortal(&self) -> Self {
        Self { party: PartyId::nth(1), ..self.clone() }
    }

    pub(crate) fn die(&self) {
        // Release, and Acquire below: the kernel drops a lock only after all that its process did.
        self.died.store(true, Ordering::Release);
    }

    fn is_alive(&self, party: PartyId) -> bool {
        party == PartyId::nth(0) || !self.died.load(Ordering::Acquire)
    }

    pub(crate) fn seat(&self, index: usize) -> &OwnerSlot {
        &self.layout.seats[index].0
    }

    pub(crate) fn evict_dead(&self, seat: usize) -> Owner {
        self.seat(seat).evict_dead(|party| self.is_alive(party))
    }

    pub(crate) fn map_slot(&self, index: usize) -> Mapped<OwnerSlot> {
        self.layout.seats[index].0.clone()
    }

    pub(crate) fn map_history(&self, seat: usize) -> Mapped<SlotHistory> {
        self.layout.seats[seat].1.clone()
    }

    pub(crate) fn doorbell(&self, index: usize) -> Doorbell {
        self.layout.seats[index].2.clone()
    }
}

#[derive(Debug)]
pub(crate) struct OwnerGuard {
    pub(crate) segment: Arc<Segment>,
    pub(crate) seat: usize,
    pub(crate) occupancy: Owner,
}

impl OwnerGuard {
    pub(crate) fn claim(segment: &Arc<Segment>, seat: usize, lossy: bool) -> Option<Arc<Self>> {
        let is_alive = |party| segment.is_alive(party);
        let occupancy = segment.seat(seat).claim(segment.party, lossy, is_alive)?;
        Some(Arc::new(Self { segment: segment.clone(), seat, occupancy }))
    }

    pub(crate) unsafe fn writer(
        &self,
        lane: usize,
        builder: &lane::Builder,
    ) -> Result<lane::Writer, Error> {
        // SAFETY: the seat says that there is no other writer, and loom checks that.
        Ok(unsafe { builder.attach_writer(self.segment.layout.lanes[lane].clone()) }?)
    }

    pub(crate) unsafe fn reader(
        &self,
        lane: usize,
        builder: &lane::Builder,
    ) -> Result<lane::Reader, Error> {
        // SAFETY: likewise.
        Ok(unsafe { builder.attach_reader(self.segment.layout.lanes[lane].clone()) }?)
    }
}

impl Drop for OwnerGuard {
    fn drop(&mut self) {
        self.segment.seat(self.seat).vacate(self.occupancy);
    }
}
