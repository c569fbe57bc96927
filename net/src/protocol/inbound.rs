//! The receiving half of a lane.

use eyewall_ring::{
    Gone, Look,
    lane::{Corrupt, mirror::Feed},
};

use super::{
    batch::Batch,
    frame::{Frame, LanePosition, LeaveReason, Violation},
};

#[derive(Debug)]
enum State {
    Open(Feed),
    /// The lane's memory is let go. This much stays until the writer has heard.
    Left {
        received: u64,
        why: LeaveReason,
    },
}

/// What an offer has led to.
#[derive(Debug)]
pub(super) enum Offered {
    Taken,
    /// The reader has this other capacity.
    Mismatched(u64),
    /// It is from a later writer, so the one that this lane had has finished with it.
    Outlived,
}

#[derive(Debug)]
pub(super) struct Inbound {
    state: State,
    lane: u64,
    /// The writer that this lane mirrors.
    stream: Option<u32>,
    /// That writer has made its offer on the present connection.
    attached: bool,
    ended: bool,
    /// The received position and the limit, as the writer last heard them.
    told: (u64, u64),
    /// There is something to say that cannot wait for other frames.
    due: bool,
}

impl Inbound {
    pub(super) fn new(feed: Feed, lane: u64) -> Self {
        let state = State::Open(feed);
        Self { state, lane, stream: None, attached: false, ended: false, told: (0, 0), due: true }
    }

    /// Follows the reader, and says whether a frame is due. Small news waits unless we are `eager`.
    pub(super) fn observe(&mut self, look: Look, eager: bool) -> bool {
        if let State::Open(feed) = &mut self.state {
            let gone = feed.follow(look);
            if let Some(why) = gone.or((self.ended && feed.is_drained()).then_some(Gone::Closed)) {
                self.leave(LeaveReason::Gone(why));
            } else if self.attached {
                let freed = feed.limit() - self.told.1 >= feed.capacity() as u64 / 4;
                self.due |= freed || (eager && self.told != (feed.received(), feed.limit()));
            }
        }
        self.due
    }

    /// Adds what is due, and any other news, since a write is being made anyway.
    pub(super) fn push_control(&mut self, batch: &mut Batch) {
        let due = std::mem::take(&mut self.due);
        let at = |stream, position| LanePosition { lane: self.lane, stream, position };
        match (&self.state, self.stream) {
            (_, None) if due => batch.push(Frame::Want { lane: self.lane }),
            (&State::Left { received, why }, Some(stream)) if due => {
                batch.push(Frame::Leave { at: at(stream, received), why });
            }
            (State::Open(feed), Some(stream)) if self.attached => {
                let (received, limit) = (feed.received(), feed.limit());
                if due || self.told != (received, limit) {
                    batch.push(Frame::Ack { at: at(stream, received), limit, ended: self.ended });
                    self.told = (received, limit);
                }
            }
            _ => {}
        }
    }

    pub(super) fn on_offer(
        &mut self,
        at: LanePosition,
        capacity: u64,
    ) -> Result<Offered, Violation> {
        let mut offered = Offered::Taken;
        if self.stream != Some(at.stream) {
            if self.is_over() {
                return Ok(Offered::Outlived);
            }
            if let State::Open(feed) = &mut self.state {
                feed.restart(at.position).map_err(|_| Violation("an offer at no record"))?;
                self.told = (0, 0);
                let ours = feed.capacity() as u64;
                if ours != capacity {
                    self.leave(LeaveReason::Mismatch(ours));
                    offered = Offered::Mismatched(ours);
                }
            }
        }
        (self.stream, self.attached, self.due) = (Some(at.stream), true, true);
        Ok(offered)
    }

    pub(super) fn on_data(&mut self, at: LanePosition, bytes: &[u8]) -> Result<(), Violation> {
        let ended = self.ended;
        match self.feed_at(at)? {
            Some(_) if ended => Err(Violation("data after the end of a lane")),
            Some(feed) => feed.write(bytes).map_err(|corrupt| match corrupt {
                Corrupt::Record => Violation("a record of an impossible length"),
                _ => Violation("data beyond its credit"),
            }),
            None => Ok(()),
        }
    }

    pub(super) fn on_end(&mut self, at: LanePosition, why: Gone) -> Result<(), Violation> {
        if let Some(feed) = self.feed_at(at)? {
            if !feed.is_between_records() {
                return Err(Violation("the end of a lane within a record"));
            }
            feed.close(why);
            (self.ended, self.due) = (true, true);
        }
        Ok(())
    }

    /// Whether a `Forget` for `stream` is for this lane.
    pub(super) fn awaits_forget(&self, stream: u32) -> bool {
        self.stream == Some(stream) && matches!(self.state, State::Left { .. })
    }

    pub(super) fn on_disconnect(&mut self) {
        self.attached = false;
        self.due = matches!(self.state, State::Left { .. });
    }

    /// Makes ready for the writer of a new process. False if the lane is over instead.
    pub(super) fn on_restart(&mut self) -> bool {
        let over = self.is_over();
        self.stream = None;
        !over
    }

    pub(super) fn close(self, why: Gone) {
        if let State::Open(mut feed) = self.state {
            feed.close(why);
        }
    }

    /// Whether it has had a writer, and one of the two ends has left.
    fn is_over(&self) -> bool {
        self.stream.is_some() && (self.ended || matches!(self.state, State::Left { .. }))
    }

    /// The feed, which must stand `at`. `None` if the reader has left and the writer has yet to hear.
    fn feed_at(&mut self, at: LanePosition) -> Result<Option<&mut Feed>, Violation> {
        if !self.attached || self.stream != Some(at.stream) {
            return Err(Violation("a frame for a lane that it has not offered"));
        }
        match &mut self.state {
            State::Open(feed) if feed.received() == at.position => Ok(Some(feed)),
            State::Open(_) => Err(Violation("a frame out of order")),
            State::Left { .. } => Ok(None),
        }
    }

    fn leave(&mut self, why: LeaveReason) {
        if let State::Open(feed) = &self.state {
            self.state = State::Left { received: feed.received(), why };
            self.due = true;
        }
    }
}
