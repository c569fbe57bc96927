//! The peers of one end, as the watcher last saw them.

use std::{ops::Range, sync::Arc};

use eyewall_ring::Doorbell;

use crate::{protocol::Owner, segment::Segment};

pub(super) struct Watched {
    segment: Arc<Segment>,
    peers: Vec<(usize, Owner)>,
    doorbell: Doorbell,
}

impl Watched {
    /// Evicts those of `peers` that are dead already.
    pub(super) fn new(segment: &Arc<Segment>, peers: Range<usize>, doorbell: Doorbell) -> Self {
        let peers = peers.map(|seat| (seat, segment.evict_dead(seat))).collect();
        Self { segment: segment.clone(), peers, doorbell }
    }

    /// Any change wakes the end, whoever made it: that party may have died before it rang.
    pub(super) fn check(&mut self) {
        let mut changed = false;
        for (seat, seen) in &mut self.peers {
            let now = self.segment.evict_dead(*seat);
            changed |= std::mem::replace(seen, now) != now;
        }
        if changed {
            self.doorbell.ring_regardless();
        }
    }
}
