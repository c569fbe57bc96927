//! The receiving half of a lane.

use std::mem;

use eyewall_ring::{
    Gone, Look,
    lane::{Corrupt, mirror::Feed},
};

use crate::protocol::{
    batch::Batch,
    frame::{Frame, LanePosition, LeaveReason, Violation},
};

/// The two numbers that an acknowledgement carries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Progress {
    received: u64,
    limit: u64,
}

#[derive(Debug)]
enum State {
    Open(Feed),
    /// The reader has left and the lane's memory is freed. This stays until the writer has heard.
    Left {
        progress: Progress,
        why: LeaveReason,
    },
}

/// What an offer has led to.
#[derive(Debug)]
pub(super) enum Offered {
    Accepted,
    /// The reader has this other capacity.
    Mismatched(u64),
    /// The offer is from a later writer, so this lane's own writer has finished with it.
    Obsolete,
}

#[derive(Debug)]
pub(super) struct Inbound {
    state: State,
    lane: u64,
    /// The writer that this lane mirrors.
    stream: Option<u32>,
    /// Whether that writer has made its offer on the present connection.
    is_attached: bool,
    has_ended: bool,
    /// What the writer was last told.
    acknowledged: Progress,
    /// Whether an acknowledgement was sent since the last look at everything.
    acknowledged_lately: bool,
    /// Whether a frame is to be sent without delay.
    is_due: bool,
}

impl Inbound {
    pub(super) fn new(feed: Feed, lane: u64) -> Self {
        Self {
            state: State::Open(feed),
            lane,
            stream: None,
            is_attached: false,
            has_ended: false,
            acknowledged: Progress::default(),
            acknowledged_lately: false,
            is_due: true,
        }
    }

    pub(super) fn is_due(&self) -> bool {
        self.is_due
    }

    pub(super) fn has_left(&self) -> bool {
        matches!(self.state, State::Left { .. })
    }

    /// Whether an acknowledgement would tell the writer anything new.
    pub(super) fn has_news(&self) -> bool {
        self.is_attached && !self.has_left() && self.progress() != self.acknowledged
    }

    /// Whether the reader, when last seen, had messages to read.
    pub(super) fn has_unread(&self) -> bool {
        matches!(&self.state, State::Open(feed) if !feed.is_drained())
    }

    /// Whether the writer may be waiting for the reader, so that its progress must not be delayed.
    ///
    /// A record takes at most half of the lane, so a writer waits for room only once it has used half
    /// of its credit. This counts from a quarter, which keeps a stream flowing.
    pub(super) fn is_awaited(&self) -> bool {
        let State::Open(feed) = &self.state else { return false };
        let credit = self.acknowledged.limit.saturating_sub(feed.received());
        self.has_ended || (self.is_attached && credit <= feed.capacity() as u64 / 4 * 3)
    }

    /// Looks at the reader. Returns whether anything has changed, or another look is needed.
    pub(super) fn observe(&mut self, look: Look) -> bool {
        let State::Open(feed) = &mut self.state else { return false };
        let limit_before = feed.limit();
        let gone = feed.follow(look);
        let is_finished = self.has_ended && feed.is_drained();
        let limit = feed.limit();
        let quarter = feed.capacity() as u64 / 4;
        if let Some(why) = gone.or(is_finished.then_some(Gone::Closed)) {
            self.leave(LeaveReason::Gone(why));
            return true;
        }
        if self.is_attached && !self.is_due {
            let freed = limit - self.acknowledged.limit;
            if freed >= quarter {
                self.is_due = true;
                return true;
            }
            if freed > 0 && look == Look::Everything && self.is_awaited() {
                // While acknowledgements flow anyway, a small one waits for the next close look.
                self.is_due = !mem::take(&mut self.acknowledged_lately);
                return true;
            }
        }
        limit != limit_before
    }

    /// Looks at the reader, and makes an acknowledgement due if there is anything to tell.
    pub(super) fn acknowledge(&mut self, look: Look) {
        self.observe(look);
        self.is_due |= self.has_news();
    }

    /// Adds the frames that are due.
    pub(super) fn push_control(&mut self, batch: &mut Batch) {
        if !mem::take(&mut self.is_due) {
            return;
        }
        let Some(stream) = self.stream else {
            return batch.push(Frame::Want { lane: self.lane });
        };
        let progress = self.progress();
        let at = LanePosition { lane: self.lane, stream, position: progress.received };
        let ack = Frame::Ack { at, limit: progress.limit, ended: self.has_ended };
        match self.state {
            State::Open(_) if self.is_attached => batch.push(ack),
            State::Open(_) => return,
            State::Left { why, .. } => {
                // A last acknowledgement tells the writer exactly which messages were read. It goes
                // only with the first `Leave`, after which the writer may have forgotten the lane.
                let has_read_more = progress.limit != self.acknowledged.limit;
                if has_read_more && matches!(why, LeaveReason::Gone(_)) {
                    batch.push(ack);
                }
                batch.push(Frame::Leave { at, why });
            }
        }
        self.acknowledged = progress;
        self.acknowledged_lately = true;
    }

    pub(super) fn on_offer(
        &mut self,
        at: LanePosition,
        capacity: u64,
    ) -> Result<Offered, Violation> {
        let mut offered = Offered::Accepted;
        if self.stream != Some(at.stream) {
            if self.is_over() {
                return Ok(Offered::Obsolete);
            }
            match &mut self.state {
                State::Open(feed) => {
                    feed.restart(at.position).map_err(|_| Violation("an offer at no record"))?;
                    self.acknowledged = Progress::default();
                    let ours = feed.capacity() as u64;
                    if ours != capacity {
                        self.leave(LeaveReason::Mismatch(ours));
                        offered = Offered::Mismatched(ours);
                    }
                }
                // The reader left before this stream began, so it has read none of it.
                State::Left { progress, .. } => {
                    *progress = Progress::default();
                    self.acknowledged = Progress::default();
                }
            }
        }
        self.stream = Some(at.stream);
        self.is_attached = true;
        self.is_due = true;
        Ok(offered)
    }

    pub(super) fn on_data(&mut self, at: LanePosition, bytes: &[u8]) -> Result<(), Violation> {
        let has_ended = self.has_ended;
        match self.feed_at(at)? {
            Some(_) if has_ended => Err(Violation("data after the end of a lane")),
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
            self.has_ended = true;
            self.is_due = true;
            // A reader that has read everything already will not ring again.
            self.observe(Look::Everything);
        }
        Ok(())
    }

    /// Whether a `Forget` for `stream` is for this lane.
    pub(super) fn awaits_forget(&self, stream: u32) -> bool {
        self.stream == Some(stream) && self.has_left()
    }

    pub(super) fn on_disconnect(&mut self) {
        self.is_attached = false;
        self.is_due = self.has_left();
    }

    /// Makes the lane ready for the writer of a new process. Returns false if it is over instead.
    pub(super) fn on_restart(&mut self) -> bool {
        let is_over = self.is_over();
        self.stream = None;
        !is_over
    }

    pub(super) fn close(self, why: Gone) {
        if let State::Open(mut feed) = self.state {
            feed.close(why);
        }
    }

    fn progress(&self) -> Progress {
        match &self.state {
            State::Open(feed) => Progress { received: feed.received(), limit: feed.limit() },
            State::Left { progress, .. } => *progress,
        }
    }

    /// Whether the lane has had a writer, and one of its two ends has left.
    fn is_over(&self) -> bool {
        self.stream.is_some() && (self.has_ended || self.has_left())
    }

    /// The feed, which must stand `at` that position. It is `None` if the reader has left and the
    /// writer has not heard yet.
    fn feed_at(&mut self, at: LanePosition) -> Result<Option<&mut Feed>, Violation> {
        if !self.is_attached || self.stream != Some(at.stream) {
            return Err(Violation("a frame for a lane that it has not offered"));
        }
        match &mut self.state {
            State::Open(feed) if feed.received() == at.position => Ok(Some(feed)),
            State::Open(_) => Err(Violation("a frame out of order")),
            State::Left { .. } => Ok(None),
        }
    }

    fn leave(&mut self, why: LeaveReason) {
        if let State::Open(feed) = &mut self.state {
            // The reader's last position may lie within a batch.
            feed.follow(Look::Everything);
            self.state = State::Left { progress: self.progress(), why };
            self.is_due = true;
        }
    }
}
