//! The lanes that go to one peer, and the order in which they send.

use std::{
    collections::{BTreeMap, VecDeque},
    io::IoSlice,
    mem,
};

use eyewall_ring::{Gone, Interest, Look, lane::mirror::Tap};

use super::{
    outbound::{FlushTarget, Goal, Leftovers, Outbound},
    watcher::{WatchId, Watcher},
};
use crate::{
    BATCH, Event, InDoubt,
    counters::AtomicCounters,
    ids::{Direction, LaneKey, Name},
    protocol::{
        batch::Batch,
        frame::LanePosition,
        output::{Output, Outputs},
    },
};

#[derive(Debug)]
pub(in crate::protocol) struct OutboundSet {
    peer: Name,
    entries: BTreeMap<u64, Entry>,
    /// The lanes that have an offer or an end to send.
    with_control: VecDeque<u64>,
    /// The lanes that have data and credit, in the order of their turns.
    with_data: VecDeque<u64>,
    /// The bytes of all lanes that are sent and not yet acknowledged.
    in_flight: usize,
    /// The bytes that were sent since the last urgent frame.
    sent_since_urgent: usize,
    /// The first lane since the last flush whose messages may not have arrived.
    pub(in crate::protocol) undelivered: Option<u64>,
    /// The first messages since the last drain that may not have been read.
    pub(in crate::protocol) unread: Option<InDoubt>,
}

#[derive(Debug)]
struct Entry {
    lane: Outbound,
    watch: WatchId,
    is_in_with_control: bool,
    is_in_with_data: bool,
}

impl OutboundSet {
    pub(super) fn new(peer: Name) -> Self {
        Self {
            peer,
            entries: BTreeMap::new(),
            with_control: VecDeque::new(),
            with_data: VecDeque::new(),
            in_flight: 0,
            sent_since_urgent: 0,
            undelivered: None,
            unread: None,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub(super) fn has_frames(&self, window: usize) -> bool {
        !self.with_control.is_empty() || (!self.with_data.is_empty() && self.in_flight < window)
    }

    /// Whether the next flush or drain has an error to report.
    pub(in crate::protocol) fn has_loss(&self) -> bool {
        self.undelivered.is_some() || self.unread.is_some()
    }

    /// A lane whose end the peer has not received.
    pub(in crate::protocol) fn unfinished(&self) -> Option<u64> {
        self.entries.iter().find(|(_, entry)| !entry.lane.is_finished()).map(|(id, _)| *id)
    }

    /// The lane that a frame is about, unless the frame is about an earlier lane with its id.
    pub(super) fn get(&self, at: LanePosition) -> Option<&Outbound> {
        let lane = &self.entries.get(&at.lane)?.lane;
        (lane.stream() == at.stream).then_some(lane)
    }

    pub(in crate::protocol) fn open(
        &mut self,
        id: u64,
        stream: u32,
        tap: Tap,
        watcher: &mut Watcher,
    ) {
        let key = LaneKey { peer: self.peer.clone(), direction: Direction::Out, lane: id };
        let entry = Entry {
            watch: watcher.insert(key, tap.doorbell(), Interest::DATA),
            lane: Outbound::new(tap, id, stream),
            is_in_with_control: false,
            is_in_with_data: false,
        };
        self.entries.insert(id, entry);
        self.update(id, |_| {});
    }

    /// Looks at a lane's writer, and returns whether anything has changed.
    pub(in crate::protocol) fn observe(&mut self, id: u64, look: Look) -> bool {
        self.update(id, |lane| lane.observe(look)) == Some(true)
    }

    /// Changes a lane, if it is open, and queues it for whatever it then has to send.
    pub(super) fn update<T>(
        &mut self,
        id: u64,
        change: impl FnOnce(&mut Outbound) -> T,
    ) -> Option<T> {
        let entry = self.entries.get_mut(&id)?;
        self.in_flight -= entry.lane.in_flight();
        let result = change(&mut entry.lane);
        self.in_flight += entry.lane.in_flight();
        if entry.lane.has_control() && !mem::replace(&mut entry.is_in_with_control, true) {
            self.with_control.push_back(id);
        }
        if entry.lane.has_data() && !mem::replace(&mut entry.is_in_with_data, true) {
            self.with_data.push_back(id);
        }
        Some(result)
    }

    pub(in crate::protocol) fn flush_targets(&mut self, goal: Goal) -> Vec<FlushTarget> {
        let ids = self.ids().into_iter();
        ids.filter_map(|id| self.update(id, |lane| lane.flush_target(goal))).collect()
    }

    pub(in crate::protocol) fn has_reached(&self, target: &mut FlushTarget, goal: Goal) -> bool {
        self.entries.get(&target.lane()).is_none_or(|entry| entry.lane.has_reached(target, goal))
    }

    /// Ends every lane at what is committed now.
    pub(in crate::protocol) fn finish_all(&mut self) {
        for id in self.ids() {
            self.update(id, Outbound::finish);
        }
    }

    pub(super) fn fill_with_control(&mut self, batch: &mut Batch) {
        while let Some(id) = self.with_control.pop_front_if(|_| !batch.is_full()) {
            if let Some(entry) = self.entries.get_mut(&id) {
                entry.is_in_with_control = false;
            }
            self.update(id, |lane| lane.push_control(batch));
        }
    }

    /// Gives the lanes one frame each in turn, so that a long message delays no other lane for long.
    /// The bytes in flight stay within `window`.
    pub(super) fn fill_with_data(
        &mut self,
        batch: &mut Batch,
        window: usize,
        counters: &AtomicCounters,
    ) {
        let in_flight_before = self.in_flight;
        while self.in_flight < window && !batch.is_full() {
            let Some(id) = self.with_data.pop_front() else { break };
            let Some(entry) = self.entries.get_mut(&id) else { continue };
            entry.is_in_with_data = false;
            if !entry.lane.has_data() {
                continue;
            }
            let most = BATCH.min(window - self.in_flight);
            // An urgent frame asks for acknowledgements each time that half of the window is used.
            let urgent_from = (window / 2).saturating_sub(self.sent_since_urgent);
            let len = self.update(id, |lane| lane.push_data(batch, most, urgent_from)).unwrap_or(0);
            self.sent_since_urgent =
                if len >= urgent_from { 0 } else { self.sent_since_urgent + len };
        }
        if self.in_flight > in_flight_before {
            counters.bytes_sent.add(self.in_flight - in_flight_before);
            counters.peak_in_flight.raise_to(self.in_flight);
            if self.in_flight == window {
                counters.transfer_stalls.add(1);
            }
        }
    }

    /// Passes all bytes of `batch` to `sink`, including the payloads that stayed in their lanes.
    pub(in crate::protocol) fn with_slices(
        &self,
        batch: &Batch,
        sink: impl FnOnce(&[IoSlice<'_>]),
    ) {
        batch.with_slices(|at, len| self.entries[&at.lane].lane.bytes(at.position, len), sink);
    }

    pub(super) fn on_disconnect(&mut self) {
        self.sent_since_urgent = 0;
        for id in self.ids() {
            self.update(id, Outbound::on_disconnect);
        }
    }

    /// Turns every lane to the peer's new process, and returns the messages that are in doubt.
    pub(super) fn on_restart(&mut self) -> Vec<InDoubt> {
        let mut in_doubt = Vec::new();
        for id in self.ids() {
            let leftovers = self.update(id, Outbound::on_restart);
            if let Some(leftovers) = leftovers.filter(|leftovers| !leftovers.unread.is_empty()) {
                self.record_loss(id, &leftovers);
                in_doubt.push(InDoubt { lane: id, messages: leftovers.unread });
            }
        }
        in_doubt
    }

    /// Ends every lane, because the peer has left for good.
    pub(super) fn end(&mut self, why: Gone, watcher: &mut Watcher, outputs: &mut Outputs) {
        for id in self.ids() {
            self.remove(id, 0, why, watcher, outputs);
        }
    }

    /// Ends a lane whose reader has left, having `received` all before that position.
    pub(in crate::protocol) fn remove(
        &mut self,
        id: u64,
        received: u64,
        why: Gone,
        watcher: &mut Watcher,
        outputs: &mut Outputs,
    ) {
        let Some(entry) = self.entries.remove(&id) else { return };
        self.in_flight -= entry.lane.in_flight();
        if self.entries.is_empty() {
            self.with_control.clear();
            self.with_data.clear();
        }
        let leftovers = entry.lane.on_leave(received, why);
        self.record_loss(id, &leftovers);
        if !leftovers.unread.is_empty() {
            let peer = self.peer.to_string();
            outputs.report(Event::Unread { peer, lane: id, messages: leftovers.unread });
        }
        outputs.push(Output::Freed(watcher.remove(entry.watch)));
    }

    fn record_loss(&mut self, id: u64, leftovers: &Leftovers) {
        if !leftovers.were_received {
            self.undelivered.get_or_insert(id);
        }
        if !leftovers.unread.is_empty() {
            self.unread.get_or_insert(InDoubt { lane: id, messages: leftovers.unread.clone() });
        }
    }

    fn ids(&self) -> Vec<u64> {
        self.entries.keys().copied().collect()
    }
}
