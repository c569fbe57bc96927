//! The sending half of a lane. Its ring is also what it sends again from after a break.

use std::ops::Range;

use eyewall_ring::{Gone, Look, lane::mirror::Tap};

use super::{
    batch::Batch,
    frame::{Frame, LanePosition, Violation},
};

/// How far a lane has come on the present connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    OfferDue,
    Offered,
    Flowing,
    EndSent,
}

/// Its positions keep this order: released, `received`, `sent`, `furthest`, written.
#[derive(Debug)]
pub(super) struct Outbound {
    tap: Tap,
    lane: u64,
    stream: u32,
    stage: Stage,
    received: u64,
    sent: u64,
    /// The most that was sent on any connection.
    furthest: u64,
    /// The far reader has room up to here.
    limit: u64,
    /// Why nothing is written after `written`.
    end: Option<Gone>,
    end_received: bool,
}

impl Outbound {
    pub(super) fn new(tap: Tap, lane: u64, stream: u32) -> Self {
        Self {
            tap,
            lane,
            stream,
            stage: Stage::OfferDue,
            received: 0,
            sent: 0,
            furthest: 0,
            limit: 0,
            end: None,
            end_received: false,
        }
    }

    pub(super) fn stream(&self) -> u32 {
        self.stream
    }

    pub(super) fn capacity(&self) -> u64 {
        self.tap.capacity() as u64
    }

    pub(super) fn bytes(&self, position: u64, len: usize) -> &[u8] {
        self.tap.bytes(position, len)
    }

    pub(super) fn in_flight(&self) -> usize {
        (self.sent - self.received) as usize
    }

    pub(super) fn observe(&mut self, look: Look) {
        if self.end.is_none() {
            self.end = self.tap.follow(look);
        }
    }

    /// The end of what is committed now.
    pub(super) fn mark(&mut self) -> LanePosition {
        self.observe(Look::Everything);
        self.at(self.tap.written())
    }

    /// Whether the peer has all before a mark, or the mark is of an earlier lane.
    pub(super) fn has_delivered(&self, mark: LanePosition) -> bool {
        mark.stream != self.stream || self.received >= mark.position
    }

    /// Ends the lane at what is committed now, and turns its writer away.
    pub(super) fn finish(&mut self) {
        self.tap.close(Gone::Closed);
        self.observe(Look::Everything);
        self.end.get_or_insert(Gone::Closed);
    }

    pub(super) fn is_finished(&self) -> bool {
        self.end_received
    }

    pub(super) fn has_control(&self) -> bool {
        self.stage == Stage::OfferDue || self.due_end().is_some()
    }

    pub(super) fn has_data(&self) -> bool {
        self.stage == Stage::Flowing && self.sent < self.tap.written().min(self.limit)
    }

    fn due_end(&self) -> Option<Gone> {
        self.end.filter(|_| self.stage == Stage::Flowing && self.sent == self.tap.written())
    }

    pub(super) fn push_control(&mut self, batch: &mut Batch) {
        if self.stage == Stage::OfferDue {
            batch
                .push(Frame::Offer { at: self.at(self.tap.released()), capacity: self.capacity() });
            self.stage = Stage::Offered;
        } else if let Some(why) = self.due_end() {
            batch.push(Frame::End { at: self.at(self.sent), why });
            self.stage = Stage::EndSent;
        }
    }

    /// Adds a frame of at most `most` bytes, and says how many. The lane must have data.
    pub(super) fn push_data(
        &mut self,
        batch: &mut Batch,
        most: usize,
        urgent: impl FnOnce(usize) -> bool,
    ) -> usize {
        let bytes = self.tap.bytes(self.sent, most.min((self.limit - self.sent) as usize));
        batch.push_data(self.at(self.sent), bytes, urgent(bytes.len()));
        self.sent += bytes.len() as u64;
        self.furthest = self.furthest.max(self.sent);
        bytes.len()
    }

    pub(super) fn on_want(&mut self) {
        if self.stage == Stage::Offered {
            self.stage = Stage::OfferDue;
        }
    }

    pub(super) fn on_ack(
        &mut self,
        received: u64,
        limit: u64,
        ended: bool,
    ) -> Result<(), Violation> {
        let resuming = matches!(self.stage, Stage::OfferDue | Stage::Offered);
        let possible = match resuming {
            true => self.tap.released()..=self.furthest,
            false => self.received..=self.sent,
        };
        if !possible.contains(&received) || (ended && self.end.is_none()) {
            return Err(Violation("an acknowledgement of what was never sent"));
        }
        let released = limit.saturating_sub(self.capacity());
        let least = if resuming { received } else { self.limit };
        if limit < least || released > received || self.tap.release(released).is_err() {
            return Err(Violation("an impossible grant of credit"));
        }
        (self.received, self.limit) = (received, limit);
        self.end_received |= ended;
        if resuming {
            (self.sent, self.stage) = (received, Stage::Flowing);
        }
        Ok(())
    }

    /// Tells the writer that the reader has left, and says whether it had `received` everything.
    pub(super) fn on_leave(mut self, received: u64, why: Gone) -> bool {
        self.tap.close(why);
        self.mark().position <= received.max(self.received)
    }

    pub(super) fn on_disconnect(&mut self) {
        (self.sent, self.stage) = (self.received, Stage::OfferDue);
    }

    /// Passes over all that the peer's last process was sent. Returns the messages in doubt, and
    /// whether it had confirmed receiving the whole of each.
    pub(super) fn on_restart(&mut self) -> (Range<u64>, bool) {
        let in_doubt = self.tap.skip(self.furthest);
        let start = self.tap.released();
        let confirmed = self.received == start && self.tap.is_between_messages();
        (self.received, self.sent, self.furthest) = (start, start, start);
        (in_doubt, confirmed)
    }

    fn at(&self, position: u64) -> LanePosition {
        LanePosition { lane: self.lane, stream: self.stream, position }
    }
}
