//! The lanes that an endpoint has with one peer. They outlast its connections.

use std::{collections::BTreeMap, io::IoSlice};

use eyewall_ring::{
    Gone, Look,
    lane::mirror::{Feed, Tap},
};

use super::{
    Direction, LaneKey, Name, Output, Outputs,
    batch::Batch,
    decoder::Piece,
    frame::{Frame, LanePosition, LeaveReason, Violation},
    inbound::{Inbound, Offered},
    outbound::Outbound,
};
use crate::{BATCH, Event, InDoubt, MAX_LANES, counters::AtomicCounters};

#[derive(Debug)]
pub(super) struct PeerLanes {
    peer: Name,
    outbound: BTreeMap<u64, Outbound>,
    inbound: BTreeMap<u64, Inbound>,
    /// The `Leave` frames that have yet to be answered.
    forgets: Vec<LanePosition>,
    /// The lane whose turn it is to send.
    turn: u64,
    /// The bytes that were sent since the last urgent frame.
    unasked: usize,
    /// The peer has sent an urgent frame.
    asked: bool,
    /// A batch has been filled since the last close look.
    spoke: bool,
    /// A lane that has lost messages since the application was last told.
    pub(super) undelivered: Option<u64>,
}

/// What a look at the lanes has found.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Work {
    control: bool,
    data: bool,
    in_flight: usize,
}

impl Work {
    pub(super) fn is_due(self, window: usize) -> bool {
        self.control || (self.data && self.in_flight < window)
    }
}

impl PeerLanes {
    pub(super) fn new(peer: Name) -> Self {
        Self {
            peer,
            outbound: BTreeMap::new(),
            inbound: BTreeMap::new(),
            forgets: Vec::new(),
            turn: 0,
            unasked: 0,
            asked: false,
            spoke: false,
            undelivered: None,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.outbound.is_empty() && self.inbound.is_empty()
    }

    pub(super) fn open_writer(&mut self, lane: u64, stream: u32, tap: Tap) {
        self.outbound.insert(lane, Outbound::new(tap, lane, stream));
    }

    pub(super) fn open_reader(&mut self, lane: u64, feed: Feed) {
        self.inbound.insert(lane, Inbound::new(feed, lane));
    }

    pub(super) fn outbound(&mut self) -> impl Iterator<Item = &mut Outbound> {
        self.outbound.values_mut()
    }

    pub(super) fn unfinished(&self) -> Option<u64> {
        self.outbound.iter().find(|(_, lane)| !lane.is_finished()).map(|(id, _)| *id)
    }

    pub(super) fn has_delivered(&self, mark: LanePosition) -> bool {
        self.outbound.get(&mark.lane).is_none_or(|lane| lane.has_delivered(mark))
    }

    /// Follows the users of all lanes.
    pub(super) fn observe(&mut self, look: Look) -> Work {
        // While frames go out anyway, small news rides on them.
        let quiet = look == Look::Everything && !std::mem::take(&mut self.spoke);
        let eager = std::mem::take(&mut self.asked) || quiet;
        let mut work = Work { control: !self.forgets.is_empty(), ..Work::default() };
        for lane in self.inbound.values_mut() {
            work.control |= lane.observe(look, eager);
        }
        for lane in self.outbound.values_mut() {
            lane.observe(look);
            work.control |= lane.has_control();
            work.data |= lane.has_data();
            work.in_flight += lane.in_flight();
        }
        work
    }

    /// Fills `batch` with what `work` found, keeping the bytes in flight within `window`.
    pub(super) fn fill(
        &mut self,
        batch: &mut Batch,
        work: Work,
        window: usize,
        counters: &AtomicCounters,
    ) {
        // These come first: a later lane's offer must not overtake the last word on an earlier one.
        while let Some(at) = self.forgets.pop_if(|_| !batch.is_full()) {
            batch.push(Frame::Forget { at });
        }
        for lane in self.inbound.values_mut() {
            if !batch.is_full() {
                lane.push_control(batch);
            }
        }
        if work.control {
            for lane in self.outbound.values_mut() {
                if !batch.is_full() {
                    lane.push_control(batch);
                }
            }
        }
        let room = window.saturating_sub(work.in_flight);
        let sent = if work.data { self.fill_with_data(batch, room, window) } else { 0 };
        self.spoke |= !batch.is_empty();
        if sent > 0 {
            counters.bytes_sent.add(sent);
            counters.peak_in_flight.raise_to(work.in_flight + sent);
            counters.transfer_stalls.add(usize::from(sent == room));
        }
    }

    /// Gives the lanes a frame each in turn, so that a long message delays no other lane for long.
    fn fill_with_data(&mut self, batch: &mut Batch, room: usize, window: usize) -> usize {
        let mut sent = 0;
        while sent < room && !batch.is_full() {
            let next = match self.outbound.range_mut(self.turn..).find(|(_, lane)| lane.has_data())
            {
                None => self.outbound.range_mut(..self.turn).find(|(_, lane)| lane.has_data()),
                next => next,
            };
            let Some((id, lane)) = next else { break };
            self.turn = id.wrapping_add(1);
            sent += lane.push_data(batch, BATCH.min(room - sent), |len| {
                self.unasked += len;
                let urgent = self.unasked >= window / 2;
                self.unasked *= usize::from(!urgent);
                urgent
            });
        }
        sent
    }

    pub(super) fn lend(&self, batch: &Batch, sink: impl FnOnce(&[IoSlice<'_>])) {
        batch.lend(|at, len| self.outbound[&at.lane].bytes(at.position, len), sink);
    }

    pub(super) fn handle(
        &mut self,
        piece: &Piece<'_>,
        outputs: &mut Outputs,
    ) -> Result<(), Violation> {
        const UNKNOWN: Violation = Violation("a frame for a lane that is not open");
        match piece.frame {
            Frame::Data { at, urgent, .. } => {
                let at =
                    LanePosition { position: at.position.wrapping_add(piece.offset as u64), ..at };
                self.inbound.get_mut(&at.lane).ok_or(UNKNOWN)?.on_data(at, piece.payload)?;
                self.asked |= urgent && piece.is_last();
                outputs.counters.bytes_received.add(piece.payload.len());
            }
            Frame::Ack { at, limit, ended } => {
                let lane = self.outbound.get_mut(&at.lane).filter(|it| it.stream() == at.stream);
                lane.ok_or(UNKNOWN)?.on_ack(at.position, limit, ended)?;
            }
            Frame::Want { lane } => self.outbound.get_mut(&lane).map_or((), Outbound::on_want),
            Frame::Offer { at, capacity } => {
                let offered = self.inbound.get_mut(&at.lane).map(|it| it.on_offer(at, capacity));
                match offered.transpose()? {
                    Some(Offered::Mismatched(ours)) => {
                        self.mismatch(at.lane, ours, capacity, outputs)
                    }
                    Some(Offered::Outlived) => self.remove_inbound(at.lane, outputs),
                    // A reader that is opened later asks for the offer again.
                    Some(Offered::Taken) | None => {}
                }
            }
            Frame::End { at, why } => {
                self.inbound.get_mut(&at.lane).ok_or(UNKNOWN)?.on_end(at, why)?
            }
            Frame::Leave { at, why } => self.on_leave(at, why, outputs)?,
            Frame::Forget { at } => {
                if self.inbound.get(&at.lane).is_some_and(|lane| lane.awaits_forget(at.stream)) {
                    self.remove_inbound(at.lane, outputs);
                }
            }
            Frame::Heartbeat => {}
            _ => return Err(Violation("a frame of the handshake after its end")),
        }
        Ok(())
    }

    fn on_leave(
        &mut self,
        at: LanePosition,
        why: LeaveReason,
        outputs: &mut Outputs,
    ) -> Result<(), Violation> {
        // Each lane is answered twice at most: when it is left, and when an offer crosses that.
        if self.forgets.len() == 2 * MAX_LANES {
            return Err(Violation("the ends of more lanes than there can be"));
        }
        self.forgets.push(LanePosition { position: 0, ..at });
        let Some(lane) = self.outbound.get(&at.lane).filter(|it| it.stream() == at.stream) else {
            return Ok(());
        };
        let why = match why {
            LeaveReason::Gone(why) => why,
            LeaveReason::Mismatch(theirs) => {
                self.mismatch(at.lane, lane.capacity(), theirs, outputs);
                Gone::Died
            }
        };
        self.remove_outbound(at.lane, at.position, why, outputs);
        Ok(())
    }

    pub(super) fn on_disconnect(&mut self) {
        self.outbound.values_mut().for_each(Outbound::on_disconnect);
        self.inbound.values_mut().for_each(Inbound::on_disconnect);
        self.forgets.clear();
        self.unasked = 0;
    }

    /// Turns every lane to the peer's new process, and says what is in doubt.
    pub(super) fn on_restart(&mut self, outputs: &mut Outputs) -> Vec<InDoubt> {
        let over = self.inbound.iter_mut().filter_map(|(id, it)| (!it.on_restart()).then_some(*id));
        for lane in over.collect::<Vec<_>>() {
            self.remove_inbound(lane, outputs);
        }
        let mut in_doubt = Vec::new();
        for (&lane, outbound) in &mut self.outbound {
            let (messages, confirmed) = outbound.on_restart();
            if !messages.is_empty() {
                in_doubt.push(InDoubt { lane, messages });
                self.undelivered = self.undelivered.or((!confirmed).then_some(lane));
            }
        }
        in_doubt
    }

    /// Ends every lane, because the peer has left for good.
    pub(super) fn end(&mut self, why: Gone, outputs: &mut Outputs) {
        while let Some(&lane) = self.outbound.keys().next() {
            self.remove_outbound(lane, 0, why, outputs);
        }
        while let Some((lane, inbound)) = self.inbound.pop_first() {
            inbound.close(why);
            self.free(Direction::In, lane, outputs);
        }
    }

    fn remove_outbound(&mut self, lane: u64, received: u64, why: Gone, outputs: &mut Outputs) {
        if self.outbound.remove(&lane).is_some_and(|it| !it.on_leave(received, why)) {
            self.undelivered.get_or_insert(lane);
        }
        self.free(Direction::Out, lane, outputs);
    }

    fn remove_inbound(&mut self, lane: u64, outputs: &mut Outputs) {
        self.inbound.remove(&lane);
        self.free(Direction::In, lane, outputs);
    }

    fn free(&self, direction: Direction, lane: u64, outputs: &mut Outputs) {
        outputs.push(Output::Freed(LaneKey { peer: self.peer.clone(), direction, lane }));
    }

    fn mismatch(&self, lane: u64, ours: u64, theirs: u64, outputs: &mut Outputs) {
        outputs.report(Event::Mismatched { peer: self.peer.to_string(), lane, ours, theirs });
    }
}
