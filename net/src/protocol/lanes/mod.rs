//! The lanes that an endpoint has with one peer. They outlast its connections.

mod inbound;
mod inbound_set;
mod outbound;
mod outbound_set;
mod watcher;

use eyewall_ring::Gone;

pub(crate) use self::outbound::Goal;
use self::{
    inbound::Offered, inbound_set::InboundSet, outbound::Outbound, outbound_set::OutboundSet,
};
pub(super) use self::{outbound::FlushTarget, watcher::Watcher};
use super::{
    batch::Batch,
    decoder::Piece,
    frame::{Frame, LanePosition, LeaveReason, Violation},
    output::Outputs,
};
use crate::{Event, InDoubt, MAX_LANES, counters::AtomicCounters, ids::Name};

const NOT_OPEN: Violation = Violation("a frame for a lane that is not open");

#[derive(Debug)]
pub(super) struct PeerLanes {
    peer: Name,
    pub(super) outbound: OutboundSet,
    pub(super) inbound: InboundSet,
    /// The `Leave` frames that have not been answered yet.
    forgets: Vec<LanePosition>,
    /// Whether the peer has dropped one of its ends in a panic.
    pub(super) has_panicked: bool,
}

impl PeerLanes {
    pub(super) fn new(peer: &Name) -> Self {
        Self {
            peer: peer.clone(),
            outbound: OutboundSet::new(peer.clone()),
            inbound: InboundSet::new(peer.clone()),
            forgets: Vec::new(),
            has_panicked: false,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.outbound.is_empty() && self.inbound.is_empty()
    }

    /// Whether every lane has ended, although the peer may not have confirmed that yet.
    pub(super) fn have_ended(&self) -> bool {
        self.outbound.unfinished().is_none() && self.inbound.have_left()
    }

    /// Whether there is anything to send, if no more than `window` bytes may be in flight.
    pub(super) fn has_frames(&self, window: usize) -> bool {
        !self.forgets.is_empty() || self.inbound.has_frames() || self.outbound.has_frames(window)
    }

    /// Adds frames to `batch` until it is full or none is due.
    pub(super) fn fill(
        &mut self,
        batch: &mut Batch,
        window: usize,
        watcher: &mut Watcher,
        counters: &AtomicCounters,
    ) {
        // These go first, so that the offer of a new lane cannot overtake the end of the lane that
        // had its id.
        while let Some(at) = self.forgets.pop_if(|_| !batch.is_full()) {
            batch.push(Frame::Forget { at });
        }
        self.inbound.fill(batch, watcher);
        self.outbound.fill_with_control(batch);
        self.outbound.fill_with_data(batch, window, counters);
    }

    pub(super) fn handle(
        &mut self,
        piece: &Piece<'_>,
        watcher: &mut Watcher,
        outputs: &mut Outputs,
    ) -> Result<(), Violation> {
        match piece.frame {
            Frame::Data { at, urgent, .. } => {
                let position = at.position.wrapping_add(piece.offset as u64);
                let at = LanePosition { position, ..at };
                let written =
                    self.inbound.update(at.lane, watcher, |lane| lane.on_data(at, piece.payload));
                written.ok_or(NOT_OPEN)??;
                outputs.counters.bytes_received.add(piece.payload.len());
                if urgent && piece.is_last() {
                    self.inbound.acknowledge_delayed(watcher);
                }
            }
            Frame::Ack { at, limit, ended } => {
                self.outbound.get(at).ok_or(NOT_OPEN)?;
                let acknowledged =
                    self.outbound.update(at.lane, |lane| lane.on_ack(at.position, limit, ended));
                acknowledged.ok_or(NOT_OPEN)??;
            }
            Frame::Want { lane } => _ = self.outbound.update(lane, Outbound::on_want),
            Frame::Offer { at, capacity } => self.on_offer(at, capacity, watcher, outputs)?,
            Frame::End { at, why } => {
                self.has_panicked |= why == Gone::Panicked;
                let ended = self.inbound.update(at.lane, watcher, |lane| lane.on_end(at, why));
                ended.ok_or(NOT_OPEN)??;
            }
            Frame::Leave { at, why } => self.on_leave(at, why, watcher, outputs)?,
            Frame::Forget { at } => {
                let is_awaited =
                    self.inbound.update(at.lane, watcher, |lane| lane.awaits_forget(at.stream));
                if is_awaited == Some(true) {
                    self.inbound.remove(at.lane, watcher, outputs);
                }
            }
            _ => return Err(Violation("a frame of the handshake after its end")),
        }
        Ok(())
    }

    fn on_offer(
        &mut self,
        at: LanePosition,
        capacity: u64,
        watcher: &mut Watcher,
        outputs: &mut Outputs,
    ) -> Result<(), Violation> {
        let offered = self.inbound.update(at.lane, watcher, |lane| lane.on_offer(at, capacity));
        match offered.transpose()? {
            Some(Offered::Mismatched(ours)) => {
                self.report_mismatch(at.lane, ours, capacity, outputs)
            }
            Some(Offered::Obsolete) => _ = self.inbound.remove(at.lane, watcher, outputs),
            // If the reader is opened later, it asks for the offer again.
            Some(Offered::Accepted) | None => {}
        }
        Ok(())
    }

    fn on_leave(
        &mut self,
        at: LanePosition,
        why: LeaveReason,
        watcher: &mut Watcher,
        outputs: &mut Outputs,
    ) -> Result<(), Violation> {
        // A reader sends `Leave` when it leaves, and again if an offer crosses that.
        if self.forgets.len() == 2 * MAX_LANES {
            return Err(Violation("the ends of more lanes than there can be"));
        }
        self.forgets.push(LanePosition { position: 0, ..at });
        let Some(lane) = self.outbound.get(at) else { return Ok(()) };
        let why = match why {
            LeaveReason::Gone(why) => why,
            LeaveReason::Mismatch(theirs) => {
                self.report_mismatch(at.lane, lane.capacity(), theirs, outputs);
                Gone::Died
            }
        };
        self.has_panicked |= why == Gone::Panicked;
        self.outbound.remove(at.lane, at.position, why, watcher, outputs);
        Ok(())
    }

    pub(super) fn on_disconnect(&mut self, watcher: &mut Watcher) {
        self.outbound.on_disconnect();
        self.inbound.on_disconnect(watcher);
        self.forgets.clear();
    }

    /// Turns every lane to the peer's new process, and returns the messages that are in doubt.
    pub(super) fn on_restart(
        &mut self,
        watcher: &mut Watcher,
        outputs: &mut Outputs,
    ) -> Vec<InDoubt> {
        self.inbound.on_restart(watcher, outputs);
        self.outbound.on_restart()
    }

    /// Ends every lane, because the peer has left for good.
    pub(super) fn end(&mut self, why: Gone, watcher: &mut Watcher, outputs: &mut Outputs) {
        self.outbound.end(why, watcher, outputs);
        self.inbound.end(why, watcher, outputs);
    }

    fn report_mismatch(&self, lane: u64, ours: u64, theirs: u64, outputs: &mut Outputs) {
        outputs.report(Event::Mismatched { peer: self.peer.to_string(), lane, ours, theirs });
    }
}
