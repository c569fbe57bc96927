//! The ownership of one slot, and the lane ends that it entitles a party to.

use std::sync::Arc;

use eyewall_ring::lane::{self, Storage};

use super::mapping::Segment;
use crate::{Error, protocol::Owner};

/// A slot that this party holds. It is vacated when the last lane end that was opened through the
/// guard has been dropped.
#[derive(Debug)]
pub(crate) struct OwnerGuard {
    pub(crate) segment: Arc<Segment>,
    pub(crate) slot: usize,
    pub(crate) owner: Owner,
}

impl OwnerGuard {
    /// Claims `slot` if it is vacant or its holder is dead.
    pub(crate) fn claim(segment: &Arc<Segment>, slot: usize, lossy: bool) -> Option<Arc<Self>> {
        let is_alive = |party| segment.is_alive(party);
        let owner = segment.slot(slot).claim(segment.party, lossy, is_alive)?;
        Some(Arc::new(Self { segment: segment.clone(), slot, owner }))
    }

    /// Opens the writing end of `lane` where its last holder stopped.
    ///
    /// # Safety
    ///
    /// This slot must be the one that guards that end, and the guard may open it only once.
    pub(crate) unsafe fn writer(
        self: &Arc<Self>,
        lane: usize,
        builder: &lane::Builder,
    ) -> Result<lane::Writer, Error> {
        // SAFETY: every earlier holder of the slot has dropped its end or is dead.
        Ok(unsafe { builder.attach_writer(self.storage(lane)?) }?)
    }

    /// Opens the reading end of `lane` where its last holder stopped.
    ///
    /// # Safety
    ///
    /// As for [`writer`](Self::writer).
    pub(crate) unsafe fn reader(
        self: &Arc<Self>,
        lane: usize,
        builder: &lane::Builder,
    ) -> Result<lane::Reader, Error> {
        // SAFETY: every earlier holder of the slot has dropped its end or is dead.
        Ok(unsafe { builder.attach_reader(self.storage(lane)?) }?)
    }

    fn storage(self: &Arc<Self>, lane: usize) -> Result<Storage, Error> {
        let layout = &self.segment.layout;
        let (offset, spec) = layout.lane(lane)?;
        let control = self.segment.at(layout.controls.at(lane));
        let bytes = self.segment.at(offset);
        // SAFETY: the layout has checked that both are aligned, disjoint and within the mapping,
        // which `self` keeps alive. Other parties are trusted to reach them only through this lane.
        Ok(unsafe { Storage::from_raw(control, bytes, spec.capacity, self.clone()) }?)
    }
}

impl Drop for OwnerGuard {
    fn drop(&mut self) {
        if !self.segment.map.is_inherited() {
            self.segment.slot(self.slot).vacate(self.owner);
        }
    }
}
