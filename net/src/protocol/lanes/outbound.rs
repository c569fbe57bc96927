//! The sending half of a lane. Its ring also holds what is sent again after a break.

use std::ops::Range;

use eyewall_ring::{Gone, Look, lane::mirror::Tap};

use crate::protocol::{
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

/// What a flush waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Goal {
    Received,
    Read,
    SessionEnded,
}

/// What was committed to one lane when a flush began.
#[derive(Debug)]
pub(in crate::protocol) struct FlushTarget {
    end: LanePosition,
    /// How many messages had been begun, if the goal is that they are read.
    messages: u64,
    /// The released position at which the messages were last counted, which takes a walk over them.
    counted_at: Option<u64>,
}

impl FlushTarget {
    pub(in crate::protocol) fn lane(&self) -> u64 {
        self.end.lane
    }
}

/// The messages that a reader, or its process, left behind.
pub(super) struct Leftovers {
    /// The numbers of the messages that are not known to have been read.
    pub(super) unread: Range<u64>,
    /// Whether the far side had confirmed receiving the whole of each.
    pub(super) were_received: bool,
}

/// The positions keep this order: released, `received`, `sent`, `furthest`, written.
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
    /// A flush waits for this position, so an acknowledgement is requested once it has been sent.
    flush_at: Option<u64>,
    /// Why the writer has left, if it has.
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
            flush_at: None,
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

    /// Looks at the writer, and returns whether it has written more or has left.
    pub(super) fn observe(&mut self, look: Look) -> bool {
        if self.end.is_some() {
            return false;
        }
        let written_before = self.tap.written();
        self.end = self.tap.follow(look);
        self.end.is_some() || self.tap.written() != written_before
    }

    /// Begins a flush of what is committed now.
    pub(super) fn flush_target(&mut self, goal: Goal) -> FlushTarget {
        self.observe(Look::Everything);
        let written = self.tap.written();
        let mut messages = 0;
        match goal {
            Goal::Received | Goal::SessionEnded => {
                self.flush_at = (self.received < written).then_some(written)
            }
            Goal::Read => messages = self.tap.unreleased_messages().end,
        }
        FlushTarget { end: self.at(written), messages, counted_at: None }
    }

    /// Whether the flush is over for this lane. It is also over for an earlier lane with this id.
    pub(super) fn has_reached(&self, target: &mut FlushTarget, goal: Goal) -> bool {
        let released = self.tap.released();
        match goal {
            _ if target.end.stream != self.stream => true,
            Goal::Received | Goal::SessionEnded => self.received >= target.end.position,
            Goal::Read if released >= target.end.position => true,
            Goal::Read if target.end.position - released > self.capacity() / 2 => false,
            // What is left may be only padding, which a reader does not pass until it reads again.
            Goal::Read => {
                let has_moved = target.counted_at.replace(released) != Some(released);
                has_moved && self.tap.unreleased_messages().start >= target.messages
            }
        }
    }

    /// Ends the lane at what is committed now, and fails the writer's later sends.
    pub(super) fn finish(&mut self) {
        self.tap.close(Gone::Closed);
        self.observe(Look::Everything);
        self.end.get_or_insert(Gone::Closed);
    }

    /// Whether the peer has received the whole lane and its end.
    pub(super) fn is_finished(&self) -> bool {
        self.end_received
    }

    pub(super) fn has_control(&self) -> bool {
        self.stage == Stage::OfferDue || self.due_end().is_some() || self.is_ack_request_due()
    }

    pub(super) fn has_data(&self) -> bool {
        self.stage == Stage::Flowing && self.sent < self.tap.written().min(self.limit)
    }

    fn due_end(&self) -> Option<Gone> {
        self.end.filter(|_| self.stage == Stage::Flowing && self.sent == self.tap.written())
    }

    fn is_ack_request_due(&self) -> bool {
        self.stage == Stage::Flowing && self.flush_at.is_some_and(|position| position <= self.sent)
    }

    pub(super) fn push_control(&mut self, batch: &mut Batch) {
        let offer = Frame::Offer { at: self.at(self.tap.released()), capacity: self.capacity() };
        if self.stage == Stage::OfferDue {
            batch.push(offer);
            self.stage = Stage::Offered;
        } else if let Some(why) = self.due_end() {
            batch.push(Frame::End { at: self.at(self.sent), why });
            self.stage = Stage::EndSent;
        } else if self.is_ack_request_due() {
            // A reader answers every offer at once.
            batch.push(offer);
            self.flush_at = None;
        }
    }

    /// Adds a frame of at most `most` bytes, and returns its length. The lane must have data. The
    /// frame is marked urgent if it has `urgent_from` bytes or more.
    pub(super) fn push_data(
        &mut self,
        batch: &mut Batch,
        most: usize,
        urgent_from: usize,
    ) -> usize {
        let bytes = self.tap.bytes(self.sent, most.min((self.limit - self.sent) as usize));
        batch.push_data(self.at(self.sent), bytes, bytes.len() >= urgent_from);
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
        let is_resuming = matches!(self.stage, Stage::OfferDue | Stage::Offered);
        let possible = if is_resuming {
            self.tap.released()..=self.furthest
        } else {
            self.received..=self.sent
        };
        if !possible.contains(&received) || (ended && self.end.is_none()) {
            return Err(Violation("an acknowledgement of what was never sent"));
        }
        let released = limit.saturating_sub(self.capacity());
        let least_limit = if is_resuming { received } else { self.limit };
        if limit < least_limit || released > received || self.tap.release(released).is_err() {
            return Err(Violation("an impossible grant of credit"));
        }
        self.received = received;
        self.limit = limit;
        self.end_received |= ended;
        if is_resuming {
            self.sent = received;
            self.stage = Stage::Flowing;
        }
        Ok(())
    }

    /// Tells the writer that the reader has left, having `received` all before that position.
    pub(super) fn on_leave(mut self, received: u64, why: Gone) -> Leftovers {
        self.tap.close(why);
        self.observe(Look::Everything);
        Leftovers {
            unread: self.tap.unreleased_messages(),
            were_received: self.tap.written() <= received.max(self.received),
        }
    }

    pub(super) fn on_disconnect(&mut self) {
        self.sent = self.received;
        self.stage = Stage::OfferDue;
    }

    /// Skips all that was sent to the peer's last process.
    pub(super) fn on_restart(&mut self) -> Leftovers {
        let unread = self.tap.skip(self.furthest);
        let start = self.tap.released();
        let were_received = self.received == start && self.tap.is_between_messages();
        self.received = start;
        self.sent = start;
        self.furthest = start;
        Leftovers { unread, were_received }
    }

    fn at(&self, position: u64) -> LanePosition {
        LanePosition { lane: self.lane, stream: self.stream, position }
    }
}
