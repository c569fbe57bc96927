//! One party's attachment to a segment, and typed access to the mapped memory.

use std::{
    fs::File,
    ops::{Deref, Range},
    os::fd::OwnedFd,
    ptr::NonNull,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
};

use eyewall_ring::Doorbell;
use memmap2::{Advice, MmapOptions, MmapRaw};

use super::{
    backing,
    header::Kind,
    layout::{self, Layout},
    named::SegmentFile,
    party::{self, LockHolder},
    scan::{RawRecord, walk},
};
use crate::{
    Error,
    error::During,
    fork::DropInOwner,
    protocol::{LatestMessage, Owner, OwnerSlot, PartyId, SlotHistory},
};

/// How many ids a new party tries. An id is taken only if the count has wrapped or is damaged.
const ID_ATTEMPTS: usize = 4096;
/// How much of a channel is faulted in when a party joins. Otherwise every page would cost both
/// ends a fault in the first lap, and each fault takes as long as several round trips.
const PREFAULT: u64 = 8 << 20;

/// One party's attachment to a segment.
#[derive(Debug)]
pub(crate) struct Segment {
    pub(super) map: DropInOwner<MmapRaw>,
    /// This comes after the mapping, so that it is dropped after it.
    _lock_holder: DropInOwner<Option<LockHolder>>,
    /// A description of the file that holds no party's lock, and so can test them all.
    pub(super) file: DropInOwner<SegmentFile>,
    pub(super) party: PartyId,
    pub(crate) layout: Layout,
}

impl Segment {
    /// Joins the segment in `file` as a new party. `layout` must have been read from that file.
    pub(crate) fn join(file: SegmentFile, layout: Layout) -> Result<Arc<Self>, Error> {
        let mapped = backing::reopen(&file)?;
        let bytes = layout.arena_offset() + layout.max_arena();
        let len = bytes.try_into().map_err(|_| Error::NoSpace { bytes })?;
        let map = MmapOptions::new().len(len).map_raw(&mapped).during("map the segment")?;
        map.advise(Advice::DontFork).during("keep the segment from forked children")?;
        let party = choose_id(&map, &mapped)?;
        let lock_holder = party::keep_locked(mapped, &file, party)?;
        let segment = Self {
            map: DropInOwner::new(map),
            _lock_holder: DropInOwner::new(lock_holder),
            file: DropInOwner::new(file),
            party,
            layout,
        };
        if segment.layout.kind() != Kind::Mesh {
            for part in segment.layout.reserved_parts() {
                segment.prefault(part.start..part.end.min(part.start + PREFAULT));
            }
        }
        Ok(Arc::new(segment))
    }

    /// Faults in a `part` of the file that is reserved.
    pub(super) fn prefault(&self, part: Range<u64>) {
        let len = (part.end - part.start) as usize;
        // This fails before Linux 5.14, and then the pages are faulted in as they are used.
        let _ = self.map.advise_range(Advice::PopulateRead, part.start as usize, len);
    }

    pub(crate) fn file(&self) -> &File {
        &self.file
    }

    /// Returns a descriptor through which another process can join an anonymous segment.
    pub(crate) fn descriptor(&self) -> Result<OwnedFd, Error> {
        if self.file.has_name() {
            return Err(Error::Unsealed);
        }
        Ok(self.file.try_clone().during("duplicate the channel's descriptor")?.into())
    }

    pub(super) fn is_alive(&self, party: PartyId) -> bool {
        party::is_alive(&self.file, party)
    }

    pub(crate) fn slot(&self, index: usize) -> &OwnerSlot {
        // SAFETY: the layout puts a slot there, and a slot is an atomic for which any bits are valid.
        unsafe { self.at(self.layout.slots.at(index)).cast().as_ref() }
    }

    /// Vacates a slot if its holder is dead, and returns the slot's value after that.
    pub(crate) fn evict_dead(&self, slot: usize) -> Owner {
        self.slot(slot).evict_dead(|party| self.is_alive(party))
    }

    /// Returns a pointer to a slot, for a hot path that cannot afford to look it up each time.
    pub(crate) fn map_slot(self: &Arc<Self>, index: usize) -> Mapped<OwnerSlot> {
        Mapped { value: self.slot(index).into(), _segment: self.clone() }
    }

    pub(crate) fn map_history(self: &Arc<Self>, slot: usize) -> Mapped<SlotHistory> {
        Mapped { value: self.at(self.layout.histories.at(slot)).cast(), _segment: self.clone() }
    }

    /// Returns `None` unless the segment is a broadcast of layout 2.
    pub(crate) fn map_latest(self: &Arc<Self>) -> Option<Mapped<LatestMessage>> {
        let region = self.layout.latest;
        (region.count != 0)
            .then(|| Mapped { value: self.at(region.at(0)).cast(), _segment: self.clone() })
    }

    /// Returns a new handle on a doorbell. Only clones of one handle share its registered tasks.
    pub(crate) fn doorbell(self: &Arc<Self>, index: usize) -> Doorbell {
        let word = self.at(self.layout.doorbells.at(index)).cast();
        // SAFETY: the layout keeps that aligned word for a doorbell, and `self` keeps it mapped.
        unsafe { Doorbell::from_raw(word, self.clone()) }
    }

    /// Returns the records of `lane` that `select` turns into a value, oldest first. The caller must
    /// be the lane's writer, so that the bytes at these `positions` do not change.
    pub(crate) fn records<T>(
        &self,
        lane: usize,
        positions: Range<u64>,
        select: impl Fn(RawRecord) -> Option<T>,
    ) -> Result<Vec<T>, Error> {
        let visit = |found: &mut Vec<T>, record| found.extend(select(record));
        Ok(walk(&self.file, &self.layout, lane, positions.end, || Ok(positions.start), visit)?
            .summary)
    }

    pub(super) fn at(&self, offset: u64) -> NonNull<u8> {
        assert!(offset < self.map.len() as u64);
        NonNull::new(self.map.as_mut_ptr().wrapping_add(offset as usize)).expect("it is mapped")
    }
}

/// Finds an unused party id, and locks it through `mapped`.
fn choose_id(map: &MmapRaw, mapped: &File) -> Result<PartyId, Error> {
    // SAFETY: every layout has this aligned word, and all parties access it atomically.
    let count =
        unsafe { AtomicU32::from_ptr(map.as_mut_ptr().add(layout::PARTIES as usize).cast()) };
    for _ in 0..ID_ATTEMPTS {
        // Relaxed: the count only proposes an id, and the lock decides.
        let party = PartyId::nth(count.fetch_add(1, Ordering::Relaxed));
        if party::try_lock(mapped, party)? {
            return Ok(party);
        }
    }
    Err(Error::Corrupt("every party id that was tried is locked"))
}

/// A reference to shared atomics, which keeps their segment mapped.
#[derive(Debug)]
pub(crate) struct Mapped<T> {
    value: NonNull<T>,
    _segment: Arc<Segment>,
}

// SAFETY: it is a shared reference and an `Arc`.
unsafe impl<T: Sync> Send for Mapped<T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Mapped<T> {}

impl<T> Deref for Mapped<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the layout puts an aligned `T` there, which consists of atomics for which any
        // bits are valid.
        unsafe { self.value.as_ref() }
    }
}
