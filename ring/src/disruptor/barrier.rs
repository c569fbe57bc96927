//! A stage's cold path, the sequence barrier: following those that come before it.

use std::sync::Arc;

use super::{
    RecvError,
    available::SlotState,
    backoff::Backoff,
    cursor::{self, Cursor, Deadline},
    sequencer::Sequencer,
};
use crate::sequence::lead;

#[derive(Debug)]
pub(super) struct SequenceBarrier {
    pub(super) ring: Arc<Sequencer>,
    /// The stages to follow. With none, it is the producers.
    cursors: Box<[Arc<Cursor>]>,
    /// The one that was furthest behind at the last look.
    slowest: usize,
    pace: Backoff,
}

impl SequenceBarrier {
    pub(super) fn new(ring: Arc<Sequencer>, cursors: Box<[Arc<Cursor>]>) -> Self {
        Self { pace: Backoff::new(ring.capacity, ring.head.wait), ring, cursors, slowest: 0 }
    }

    /// How many slots are ready for the stage that is at `position`: at least one. That position,
    /// and the stage's `own` cursor, first move past any that were cancelled.
    #[cold]
    pub(super) fn find(
        &mut self,
        own: &Cursor,
        position: &mut u64,
        patience: Deadline,
    ) -> Result<usize, RecvError> {
        self.pace.hang_back(patience);
        loop {
            let found = self.look(own, position);
            if found != 0 {
                self.pace.found(found);
                return Ok(found);
            }
            if let Some(error) = self.ending(*position) {
                if matches!(error, RecvError::Broken(_)) {
                    // Those behind this stage need not wait until it is dropped.
                    own.stop();
                }
                return Err(error);
            }
            let Deadline::Until(deadline) = patience else { return Err(RecvError::Empty) };
            if !self.pace.yield_to_leader(patience)
                && !self.slowest().wait_until(deadline, || self.may_retry(*position))
            {
                return Err(RecvError::TimedOut);
            }
        }
    }

    /// Follows a `find` that found the ring empty.
    pub(super) async fn wait_async(&self, position: u64) {
        self.slowest().wait_until_async(|| self.may_retry(position)).await;
    }

    #[inline]
    fn look(&mut self, own: &Cursor, position: &mut u64) -> usize {
        let Sequencer { head, stamps, capacity, max_batch, .. } = &*self.ring;
        let limit = match (cursor::slowest(&self.cursors), stamps) {
            (Some((index, limit)), _) => {
                self.slowest = index;
                limit
            }
            (None, None) => head.sequence.get(),
            (None, Some(_)) => position.wrapping_add(*capacity as u64),
        };
        loop {
            let ahead = limit.wrapping_sub(*position) as usize;
            let Some(stamps) = stamps else { return ahead };
            let published = stamps.run(*position, ahead.min(*max_batch), SlotState::Published);
            if published != 0 {
                return published;
            }
            match stamps.run(*position, ahead, SlotState::Cancelled) {
                0 => return 0,
                cancelled => *position = position.wrapping_add(cancelled as u64),
            }
            own.move_to(*position);
        }
    }

    /// Whoever held the last look back.
    #[inline]
    fn slowest(&self) -> &Cursor {
        self.cursors.get(self.slowest).map_or(&self.ring.head, |cursor| cursor)
    }

    #[inline]
    fn may_retry(&self, position: u64) -> bool {
        let moved = match &self.ring.stamps {
            Some(stamps) if self.cursors.is_empty() => stamps.is_settled(position),
            _ => self.slowest().sequence.peek() != position,
        };
        moved || self.ending(position).is_some()
    }

    /// Why nothing more will come, if that is so.
    #[inline]
    fn ending(&self, position: u64) -> Option<RecvError> {
        // The leader comes first: the flags that are read after it then say why it stopped.
        let stranded = self.slowest().has_stopped() && self.slowest().sequence.peek() == position;
        let Sequencer { status, head, .. } = &*self.ring;
        let flags = status.flags();
        let drained = match status.end(flags) {
            Some(end) => lead(position, end) >= 0,
            None => flags.is_broken() && head.sequence.peek() == position,
        };
        if drained && !flags.is_broken() {
            Some(RecvError::Gone(flags.producers()))
        } else {
            (drained || stranded).then(|| RecvError::Broken(flags.stages()))
        }
    }
}
