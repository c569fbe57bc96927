//! The peers of one end, as the watcher last saw them.

use std::{ops::Range, sync::Arc};

use eyewall_ring::Doorbell;

use crate::{protocol::Owner, segment::Segment};

pub(crate) struct Watched {
    segment: Arc<Segment>,
    /// The index of each peer's slot, and the slot's value at the last check.
    peers: Vec<(usize, Owner)>,
    doorbell: Doorbell,
}

impl Watched {
    /// Starts to watch the slots in `peers`, and evicts those holders that are already dead.
    pub(crate) fn new(segment: &Arc<Segment>, peers: Range<usize>, doorbell: Doorbell) -> Self {
        let peers = peers.map(|slot| (slot, segment.evict_dead(slot))).collect();
        Self { segment: segment.clone(), peers, doorbell }
    }

    /// Evicts dead peers, and wakes the end if any slot has changed. That includes changes made by
    /// another party, because it may have died before it rang the doorbell.
    pub(crate) fn check(&mut self) {
        let mut changed = false;
        for (slot, seen) in &mut self.peers {
            let now = self.segment.evict_dead(*slot);
            changed |= now != *seen;
            *seen = now;
        }
        if changed {
            self.doorbell.ring_regardless();
        }
    }
}
