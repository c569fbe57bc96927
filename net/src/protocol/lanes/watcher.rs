//! Finds the lanes that the application has used, without looking at the idle ones.

use eyewall_ring::{Doorbell, Interest, Look, ReadySet};

use crate::{ids::LaneKey, slab::Slab};

/// A lane's place in the [`Watcher`].
#[derive(Clone, Copy, Debug)]
pub(super) struct WatchId(usize);

/// All lanes of an endpoint, each of which has a doorbell of its own.
pub(in crate::protocol) struct Watcher {
    set: ReadySet,
    keys: Slab<LaneKey>,
    /// The lanes that the last poll found changed, and that have not been taken yet.
    changed: Vec<usize>,
}

impl Watcher {
    pub(in crate::protocol) fn new() -> Self {
        Self { set: ReadySet::new(Doorbell::new()), keys: Slab::new(), changed: Vec::new() }
    }

    pub(in crate::protocol) fn doorbell(&self) -> &Doorbell {
        self.set.doorbell()
    }

    /// Calls `has_changed` for each lane that may have been used.
    pub(in crate::protocol) fn poll(
        &mut self,
        look: Look,
        mut has_changed: impl FnMut(&LaneKey, Look) -> bool,
    ) {
        let changed = self.set.poll(look, |index, look| has_changed(&self.keys[index], look));
        self.changed.extend(changed.iter().rev());
    }

    /// The next lane for which `has_changed` returned true.
    pub(in crate::protocol) fn next_changed(&mut self) -> Option<LaneKey> {
        self.changed.pop().map(|index| self.keys[index].clone())
    }

    pub(super) fn insert(
        &mut self,
        key: LaneKey,
        doorbell: &Doorbell,
        interest: Interest,
    ) -> WatchId {
        let index = self.keys.insert(key);
        self.set.insert(index, doorbell, interest);
        WatchId(index)
    }

    pub(super) fn set_interest(&mut self, id: WatchId, interest: Interest) {
        self.set.set_interest(id.0, interest);
    }

    pub(super) fn remove(&mut self, id: WatchId) -> LaneKey {
        self.set.remove(id.0);
        let key = self.keys.remove(id.0);
        if self.keys.is_empty() {
            // The tables have grown with the most lanes that were ever open at once.
            self.set = ReadySet::new(self.doorbell().clone());
            self.keys = Slab::new();
        }
        key
    }
}
