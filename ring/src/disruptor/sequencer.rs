//! The sequencer: everything that a ring's producers and consumers share, except the slots.

use super::{
    available::{AvailableBuffer, SlotState},
    cursor::Cursor,
    registry::ConsumerRegistry,
    slots::SlotPrefetcher,
    status::Status,
};
use crate::sequence::lead;

#[derive(Debug)]
pub(super) struct Sequencer {
    /// With one producer, the end of the published slots. With many, the end of the claimed slots.
    pub(super) head: Cursor,
    /// Only a multi-producer ring has this, because its slots are published out of order.
    pub(super) available: Option<AvailableBuffer>,
    pub(super) status: Status,
    pub(super) registry: ConsumerRegistry,
    pub(super) prefetcher: SlotPrefetcher,
    pub(super) capacity: usize,
    pub(super) max_batch: usize,
}

impl Sequencer {
    #[inline]
    pub(super) fn available(&self) -> &AvailableBuffer {
        self.available.as_ref().expect("a multi-producer ring has an available buffer")
    }

    /// Makes the stages skip slots that one of many producers has claimed.
    #[cold]
    pub(super) fn cancel(&self, start: u64, count: usize) {
        self.available().set(start, count, SlotState::Cancelled);
        self.head.ring_unfenced();
    }

    /// Returns whether a slot before the head holds no event. The producers must have left.
    pub(super) fn was_skipped(&self, position: u64) -> bool {
        match &self.available {
            Some(available) => available.count(position, 1, SlotState::Published) == 0,
            None => false,
        }
    }

    /// Returns the number of slots between the slowest consumer and the head.
    pub(super) fn backlog(&self) -> usize {
        self.registry.max_by_position(|position| self.backlog_from(position))
    }

    /// Returns the number of slots between `position` and the head.
    pub(super) fn backlog_from(&self, position: u64) -> usize {
        // A claim that loses the race with a close moves the head past the end of the ring.
        let end = self.status.end(self.status.flags());
        let head = end.unwrap_or_else(|| self.head.sequence.peek());
        // The two positions were read at different moments, so either may be out of date.
        lead(head, position).clamp(0, self.capacity as i64) as usize
    }

    pub(super) fn close(&self) {
        self.status.close(&self.head.sequence);
        self.ring_everyone();
    }

    /// Wakes every waiter. Call it after a change of status.
    pub(super) fn ring_everyone(&self) {
        self.head.ring();
        for cursor in self.registry.cursors() {
            cursor.ring();
        }
    }
}
