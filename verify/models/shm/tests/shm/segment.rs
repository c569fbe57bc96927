//! A segment on the heap, whose parties are threads.

#[path = "../../../../../shm/src/segment/header.rs"]
mod header;

use std::{
    cell::UnsafeCell,
    ops::Range,
    ptr::NonNull,
    sync::{Arc, Mutex},
};

use eyewall_ring::{
    Doorbell, Look,
    lane::{self, Storage},
};
use loom::sync::atomic::{AtomicBool, Ordering};

pub(crate) use self::header::{Kind, Schema};
use crate::{
    Error,
    protocol::{Extent, LatestMessage, Owner, OwnerSlot, PartyId, SlotHistory},
};

pub(crate) const HUB: usize = 0;
/// The arena's initial size, which is two blocks.
const ARENA: u64 = 2 * Extent::UNIT;

pub(crate) type Mapped<T> = Arc<T>;

#[derive(Clone, Debug)]
pub(crate) struct Layout {
    kind: Kind,
    capacity: usize,
    lanes: Vec<Storage>,
    slots: Vec<(Arc<OwnerSlot>, Arc<SlotHistory>, Doorbell)>,
}

impl Layout {
    pub(crate) fn kind(&self) -> Kind {
        self.kind
    }

    pub(crate) fn capacity(&self) -> usize {
        self.capacity
    }

    pub(crate) fn spokes(&self) -> usize {
        self.slots.len() - 1
    }
}

/// Loom does not track these bytes. A model sees an overwrite by reading a message twice.
#[derive(Debug)]
#[repr(align(128))]
struct ArenaBytes(UnsafeCell<[u8; 1024]>);

// SAFETY: loom runs one thread at a time.
unsafe impl Sync for ArenaBytes {}

#[derive(Clone, Debug)]
pub(crate) struct Arena {
    bytes: Arc<ArenaBytes>,
    size: Arc<Mutex<u64>>,
    max_size: u64,
}

impl Arena {
    pub(crate) fn size(&self) -> u64 {
        *self.size.lock().unwrap()
    }

    pub(crate) fn bytes(&mut self, extent: Extent) -> Option<NonNull<[u8]>> {
        assert!(extent.end <= self.size());
        let start = self.bytes.0.get().cast::<u8>().wrapping_add(extent.start as usize);
        Some(NonNull::slice_from_raw_parts(NonNull::new(start)?, extent.len() as usize))
    }

    pub(crate) fn grow_to(&mut self, size: u64) -> Result<(), Error> {
        if size > self.max_size {
            return Err(Error::NoSpace { bytes: size });
        }
        let mut current = self.size.lock().unwrap();
        *current = size.max(*current);
        Ok(())
    }
}

/// A lane on the heap has all its memory, so there is never one of these.
#[derive(Debug)]
pub(crate) enum SparseLane {}

impl SparseLane {
    pub(crate) fn covers(&self, _: &lane::Writer, _: usize) -> bool {
        match *self {}
    }

    pub(crate) fn count_large(&mut self, _: u64) {
        match *self {}
    }

    pub(crate) fn extend(
        &mut self,
        _: &mut lane::Writer,
        _: usize,
        _: Look,
    ) -> Result<bool, lane::SendError> {
        match *self {}
    }
}

pub(crate) struct RawRecord {
    pub(crate) end: u64,
    pub(crate) head: [u8; 24],
}

/// One party's view. There are two parties, and only the mortal one can die.
#[derive(Clone, Debug)]
pub(crate) struct Segment {
    pub(crate) layout: Layout,
    latest: Option<Arc<LatestMessage>>,
    arena: Option<Arena>,
    party: PartyId,
    died: Arc<AtomicBool>,
}

impl Segment {
    pub(crate) fn new(kind: Kind, spokes: usize, capacity: usize) -> Self {
        let slots = (0..=spokes).map(|_| Default::default()).collect();
        let lanes = if kind == Kind::RequestReply { 2 * spokes } else { spokes };
        let lanes = (0..lanes).map(|_| Storage::new(capacity).unwrap()).collect();
        let layout = Layout { kind, capacity, lanes, slots };
        Self { layout, latest: None, arena: None, party: PartyId::nth(0), died: Arc::default() }
    }

    pub(crate) fn with_latest(self) -> Self {
        Self { latest: Some(Arc::default()), ..self }
    }

    pub(crate) fn with_arena(mut self, max_size: u64) -> Self {
        let bytes = Arc::new(ArenaBytes(UnsafeCell::new([0; _])));
        assert!(max_size <= size_of::<ArenaBytes>() as u64);
        self.arena = Some(Arena { bytes, size: Arc::new(Mutex::new(ARENA)), max_size });
        self.layout.capacity = ARENA as usize;
        self
    }

    pub(crate) fn arena(&self) -> Option<Arena> {
        self.arena.clone()
    }

    pub(crate) fn sparse_lane(&self, _lane: usize, _: &lane::Writer) -> Option<SparseLane> {
        None
    }

    pub(crate) fn map_latest(&self) -> Option<Mapped<LatestMessage>> {
        self.latest.clone()
    }

    /// No model has a sender that takes over unread references. Tests with real segments do.
    pub(crate) fn records<T>(
        &self,
        _lane: usize,
        positions: Range<u64>,
        _select: impl Fn(RawRecord) -> Option<T>,
    ) -> Result<Vec<T>, Error> {
        assert!(positions.is_empty());
        Ok(Vec::new())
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

    pub(crate) fn slot(&self, index: usize) -> &OwnerSlot {
        &self.layout.slots[index].0
    }

    pub(crate) fn evict_dead(&self, slot: usize) -> Owner {
        self.slot(slot).evict_dead(|party| self.is_alive(party))
    }

    pub(crate) fn map_slot(&self, index: usize) -> Mapped<OwnerSlot> {
        self.layout.slots[index].0.clone()
    }

    pub(crate) fn map_history(&self, slot: usize) -> Mapped<SlotHistory> {
        self.layout.slots[slot].1.clone()
    }

    pub(crate) fn doorbell(&self, index: usize) -> Doorbell {
        self.layout.slots[index].2.clone()
    }
}

#[derive(Debug)]
pub(crate) struct OwnerGuard {
    pub(crate) segment: Arc<Segment>,
    pub(crate) slot: usize,
    pub(crate) owner: Owner,
}

impl OwnerGuard {
    pub(crate) fn claim(segment: &Arc<Segment>, slot: usize, lossy: bool) -> Option<Arc<Self>> {
        let is_alive = |party| segment.is_alive(party);
        let owner = segment.slot(slot).claim(segment.party, lossy, is_alive)?;
        Some(Arc::new(Self { segment: segment.clone(), slot, owner }))
    }

    pub(crate) unsafe fn writer(
        &self,
        lane: usize,
        builder: &lane::Builder,
    ) -> Result<lane::Writer, Error> {
        // SAFETY: the slot says that there is no other writer, and loom checks that.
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
        self.segment.slot(self.slot).vacate(self.owner);
    }
}
