//! The lanes that come from one peer, and when each is acknowledged.
//!
//! An acknowledgement that the writer may be waiting for is sent at once, and the lane's reader is
//! watched so that its progress is seen. Any other is delayed, and until the delay ends the reader
//! can read without waking the engine.

use std::{
    collections::{BTreeMap, VecDeque},
    mem,
};

use eyewall_ring::{Gone, Interest, Look, lane::mirror::Feed};

use super::{
    inbound::Inbound,
    watcher::{WatchId, Watcher},
};
use crate::{
    ids::{Direction, LaneKey, Name},
    protocol::{
        batch::Batch,
        output::{Output, Outputs},
    },
};

/// A reader rings for room as it reads.
const READS: Interest = Interest::SPACE;
/// A reader rings for data only when it is dropped.
const DROP_ONLY: Interest = Interest::DATA;

#[derive(Debug)]
pub(in crate::protocol) struct InboundSet {
    peer: Name,
    entries: BTreeMap<u64, Entry>,
    /// The lanes that have a frame to send now.
    due: VecDeque<u64>,
    /// The lanes whose acknowledgement is delayed.
    delayed: Vec<u64>,
}

#[derive(Debug)]
struct Entry {
    lane: Inbound,
    watch: WatchId,
    interest: Interest,
    is_in_due: bool,
    is_in_delayed: bool,
}

impl InboundSet {
    pub(super) fn new(peer: Name) -> Self {
        Self { peer, entries: BTreeMap::new(), due: VecDeque::new(), delayed: Vec::new() }
    }

    pub(in crate::protocol) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Whether every reader has left.
    pub(super) fn have_left(&self) -> bool {
        self.entries.values().all(|entry| entry.lane.has_left())
    }

    pub(super) fn has_frames(&self) -> bool {
        !self.due.is_empty()
    }

    pub(in crate::protocol) fn has_delayed(&self) -> bool {
        !self.delayed.is_empty()
    }

    pub(in crate::protocol) fn open(&mut self, id: u64, feed: Feed, watcher: &mut Watcher) {
        let key = LaneKey { peer: self.peer.clone(), direction: Direction::In, lane: id };
        let entry = Entry {
            watch: watcher.insert(key, feed.doorbell(), DROP_ONLY),
            lane: Inbound::new(feed, id),
            interest: DROP_ONLY,
            is_in_due: false,
            is_in_delayed: false,
        };
        self.entries.insert(id, entry);
        self.schedule(id, watcher);
    }

    /// Looks at a lane's reader. If it returns true, call `schedule`.
    pub(in crate::protocol) fn observe(&mut self, id: u64, look: Look) -> bool {
        self.entries.get_mut(&id).is_some_and(|entry| entry.lane.observe(look))
    }

    /// Queues the lane's frame and chooses how to watch its reader, after the lane has changed.
    pub(in crate::protocol) fn schedule(&mut self, id: u64, watcher: &mut Watcher) {
        self.update(id, watcher, |_| {});
    }

    /// Changes a lane, if it is open, and then does what `schedule` says.
    pub(super) fn update<T>(
        &mut self,
        id: u64,
        watcher: &mut Watcher,
        change: impl FnOnce(&mut Inbound) -> T,
    ) -> Option<T> {
        let entry = self.entries.get_mut(&id)?;
        let result = change(&mut entry.lane);
        if entry.lane.is_due() {
            if !mem::replace(&mut entry.is_in_due, true) {
                self.due.push_back(id);
            }
        } else if entry.lane.has_news() && !mem::replace(&mut entry.is_in_delayed, true) {
            self.delayed.push(id);
        }
        let is_watched =
            entry.lane.is_awaited() || (entry.lane.has_unread() && !entry.is_in_delayed);
        let interest = if is_watched { READS } else { DROP_ONLY };
        if mem::replace(&mut entry.interest, interest) != interest {
            watcher.set_interest(entry.watch, interest);
        }
        Some(result)
    }

    /// Sends the delayed acknowledgements because their time has come.
    pub(in crate::protocol) fn end_delay(&mut self, watcher: &mut Watcher) {
        let mut delayed = mem::take(&mut self.delayed);
        for id in delayed.drain(..) {
            if let Some(entry) = self.entries.get_mut(&id) {
                entry.is_in_delayed = false;
            }
            self.update(id, watcher, |lane| lane.acknowledge(Look::Everything));
        }
        // Each lane with news is due now, so none was delayed again. This keeps the allocation.
        self.delayed = delayed;
    }

    /// Sends the delayed acknowledgements early, because the peer has asked for them.
    pub(super) fn acknowledge_delayed(&mut self, watcher: &mut Watcher) {
        for index in 0..self.delayed.len() {
            self.update(self.delayed[index], watcher, |lane| lane.acknowledge(Look::Batches));
        }
    }

    /// Tells the peer how far every reader has come, ahead of a goodbye.
    pub(in crate::protocol) fn acknowledge_all(&mut self, watcher: &mut Watcher) {
        for id in self.ids() {
            self.update(id, watcher, |lane| lane.acknowledge(Look::Everything));
        }
    }

    pub(super) fn fill(&mut self, batch: &mut Batch, watcher: &mut Watcher) {
        while let Some(id) = self.due.pop_front_if(|_| !batch.is_full()) {
            if let Some(entry) = self.entries.get_mut(&id) {
                entry.is_in_due = false;
            }
            self.update(id, watcher, |lane| lane.push_control(batch));
        }
    }

    pub(super) fn on_disconnect(&mut self, watcher: &mut Watcher) {
        for id in self.ids() {
            self.update(id, watcher, Inbound::on_disconnect);
        }
    }

    pub(super) fn on_restart(&mut self, watcher: &mut Watcher, outputs: &mut Outputs) {
        for id in self.ids() {
            if self.update(id, watcher, Inbound::on_restart) == Some(false) {
                self.remove(id, watcher, outputs);
            }
        }
    }

    /// Ends every lane, because the peer has left for good.
    pub(super) fn end(&mut self, why: Gone, watcher: &mut Watcher, outputs: &mut Outputs) {
        for id in self.ids() {
            if let Some(lane) = self.remove(id, watcher, outputs) {
                lane.close(why);
            }
        }
    }

    /// Forgets a lane whose reader has left, for a peer that is not there to be told.
    pub(in crate::protocol) fn remove_if_left(
        &mut self,
        id: u64,
        watcher: &mut Watcher,
        outputs: &mut Outputs,
    ) {
        if self.entries.get(&id).is_some_and(|entry| entry.lane.has_left()) {
            self.remove(id, watcher, outputs);
        }
    }

    pub(super) fn remove(
        &mut self,
        id: u64,
        watcher: &mut Watcher,
        outputs: &mut Outputs,
    ) -> Option<Inbound> {
        let entry = self.entries.remove(&id)?;
        if self.entries.is_empty() {
            self.due.clear();
            self.delayed.clear();
        }
        outputs.push(Output::Freed(watcher.remove(entry.watch)));
        Some(entry.lane)
    }

    fn ids(&self) -> Vec<u64> {
        self.entries.keys().copied().collect()
    }
}
