//! All that the parties of a ring share, but for the slots.

use super::{
    available::{AvailableBuffer, SlotState},
    cursor::Cursor,
    registry::ConsumerRegistry,
    status::Status,
};

#[derive(Debug)]
pub(super) struct Sequencer {
    /// With one producer, the end of what is published. With many, the end of what is claimed.
    pub(super) head: Cursor,
    /// Present with many producers, who publish out of order.
    pub(super) stamps: Option<AvailableBuffer>,
    pub(super) status: Status,
    pub(super) roster: ConsumerRegistry,
    pub(super) capacity: usize,
    pub(super) max_batch: usize,
}

impl Sequencer {
    #[inline]
    pub(super) fn stamps(&self) -> &AvailableBuffer {
        self.stamps.as_ref().expect("a ring with many producers has stamps")
    }

    /// Has the stages pass over slots that one of many producers has claimed.
    #[cold]
    pub(super) fn cancel(&self, start: u64, count: usize) {
        self.stamps().settle(start, count, SlotState::Cancelled);
        self.head.nudge();
    }

    pub(super) fn close(&self) {
        self.status.close(&self.head.sequence);
        self.ring_everyone();
    }

    /// Follows a change of status.
    pub(super) fn ring_everyone(&self) {
        self.head.ring();
        self.roster.cursors().iter().for_each(|cursor| cursor.ring());
    }
}
