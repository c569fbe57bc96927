//! A segment as one party sees it: the mapping, and the lock that proves the party alive.

pub(crate) mod backing;
mod layout;
mod lock;
pub(crate) mod named;
mod owner_guard;
pub(crate) mod socket;

use std::{
    ops::Deref,
    os::fd::{AsFd, BorrowedFd},
    ptr::NonNull,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
};

use eyewall_ring::Doorbell;
pub use layout::LaneSpec;
pub(crate) use layout::{Kind, Layout, Plan, Schema};
use memmap2::{Advice, MmapOptions, MmapRaw};
pub(crate) use owner_guard::OwnerGuard;

use self::{backing::Backing, lock::Lock};
use crate::{
    Error,
    error::During,
    fork::DropInOwner,
    protocol::{Owner, OwnerSlot, PartyId, SlotHistory},
};

/// How many ids a newcomer tries. One is taken only if the count has wrapped or is damaged.
const ID_ATTEMPTS: usize = 4096;

const _: () = assert!(size_of::<OwnerSlot>() as u64 == layout::SEAT);
const _: () = assert!(size_of::<SlotHistory>() as u64 == layout::JOURNAL);

/// One party's attachment to a segment.
///
/// The party's lock belongs to an open file description that only the mapping keeps open. So the
/// party counts as alive for exactly as long as it can touch the segment, and a forked child, which
/// does not inherit the mapping, cannot hide its parent's death.
#[derive(Debug)]
pub(crate) struct Segment {
    map: DropInOwner<MmapRaw>,
    /// Another description, which holds no party's lock and so can test them all.
    file: DropInOwner<Backing>,
    party: PartyId,
    pub(crate) layout: Layout,
}

impl Segment {
    /// Joins the segment in `file`, whose header gave `layout`, as a new party.
    pub(crate) fn join(file: Backing, layout: Layout) -> Result<Arc<Self>, Error> {
        let own = backing::reopen(&file)?;
        let len = layout.size.try_into().map_err(|_| Error::NoSpace { bytes: layout.size })?;
        let map = MmapOptions::new().len(len).map_raw(&own).during("map the segment")?;
        map.advise(Advice::DontFork).during("keep the segment from forked children")?;
        let (map, file) = (DropInOwner::new(map), DropInOwner::new(file));
        let mut segment = Self { map, file, party: PartyId::nth(0), layout };
        for _ in 0..ID_ATTEMPTS {
            // SAFETY: the count is an aligned word of the mapping that all reach atomically.
            let parties = unsafe { segment.at(layout::PARTIES).cast::<AtomicU32>().as_ref() };
            // Relaxed: the count only proposes an id, and the lock decides.
            segment.party = PartyId::nth(parties.fetch_add(1, Ordering::Relaxed));
            if lock::try_set(&own, segment.party.byte(), Lock::Exclusive)? {
                return Ok(Arc::new(segment));
            }
        }
        Err(Error::Corrupt("every party id that was tried is locked"))
    }

    pub(crate) fn has_name(&self) -> bool {
        self.file.path.is_some()
    }

    /// False only once the kernel confirms that `party` can no longer touch the segment.
    pub(crate) fn is_alive(&self, party: PartyId) -> bool {
        lock::is_held(&self.file, party.byte())
    }

    pub(crate) fn seat(&self, index: usize) -> &OwnerSlot {
        // SAFETY: the layout puts a seat there, and a seat is an atomic that any bits suit.
        unsafe { self.at(self.layout.seats.at(index)).cast().as_ref() }
    }

    /// Vacates a seat if its holder is dead, and gives its occupancy after that.
    pub(crate) fn evict_dead(&self, seat: usize) -> Owner {
        self.seat(seat).evict_dead(|party| self.is_alive(party))
    }

    /// A handle on a channel's seat that is quicker to reach it than its index is.
    pub(crate) fn map_slot(self: &Arc<Self>, index: usize) -> Mapped<OwnerSlot> {
        Mapped { value: self.seat(index).into(), _segment: self.clone() }
    }

    pub(crate) fn map_history(self: &Arc<Self>, seat: usize) -> Mapped<SlotHistory> {
        Mapped { value: self.at(self.layout.journals.at(seat)).cast(), _segment: self.clone() }
    }

    pub(crate) fn doorbells(&self) -> usize {
        self.layout.doorbells.count
    }

    /// A new handle on a doorbell. Only its clones share the tasks that are registered with it.
    pub(crate) fn doorbell(self: &Arc<Self>, index: usize) -> Doorbell {
        let word = self.at(self.layout.doorbells.at(index)).cast();
        // SAFETY: the layout keeps that aligned word for a doorbell, and `self` keeps it mapped.
        unsafe { Doorbell::from_raw(word, self.clone()) }
    }

    pub(crate) fn lane(&self, lane: usize) -> Result<LaneSpec, Error> {
        self.layout.lane(lane).map(|(_, spec)| spec)
    }

    fn at(&self, offset: u64) -> NonNull<u8> {
        assert!(offset < self.map.len() as u64);
        NonNull::new(self.map.as_mut_ptr().wrapping_add(offset as usize)).expect("it is mapped")
    }
}

impl AsFd for Segment {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

/// A seat or a journal, which keeps its segment mapped.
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
        // SAFETY: the layout puts a `T` there, aligned, and it is all atomics that any bits suit.
        unsafe { self.value.as_ref() }
    }
}
