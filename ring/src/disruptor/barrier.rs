//! The sequence barrier: a stage's slow path, which waits for the stages or producers before it.

use std::sync::Arc;
#[cfg(feature = "futures")]
use std::task::{Context, Poll};

use super::{
    RecvError,
    available::SlotState,
    backoff::Backoff,
    cursor::{self, Cursor},
    deadline::Deadline,
    sequencer::Sequencer,
};
#[cfg(feature = "futures")]
use crate::doorbell::Registration;
use crate::{Wait, sequence::lead, sync::spin_loop};

/// How many times `spin_for_reply` polls before the usual wait, which also notices a close.
const REPLY_SPINS: u32 = if cfg!(eyewall_loom) { 1 } else { 128 };

#[derive(Debug)]
pub(super) struct SequenceBarrier {
    pub(super) sequencer: Arc<Sequencer>,
    /// The cursors of the stages that this one follows. If there are none, it follows the producers.
    dependencies: Box<[Arc<Cursor>]>,
    /// The index of the dependency that was furthest behind at the last poll.
    slowest: usize,
    /// The ring spins, and one cursor alone says what is available to this stage.
    spins_on_one_cursor: bool,
    /// The last wait ended with a single event, as it does with requests and replies.
    found_one: bool,
    backoff: Backoff,
}

impl SequenceBarrier {
    pub(super) fn new(sequencer: Arc<Sequencer>, dependencies: Box<[Arc<Cursor>]>) -> Self {
        let backoff = Backoff::new(sequencer.capacity, sequencer.head.wait);
        let has_one_cursor = sequencer.available.is_none() && dependencies.len() <= 1;
        let spins_on_one_cursor = has_one_cursor && sequencer.head.wait == Wait::Spin;
        Self { sequencer, dependencies, slowest: 0, spins_on_one_cursor, found_one: false, backoff }
    }

    /// Waits until a slot is available to the stage at `position`, and returns how many are.
    ///
    /// It first moves `position`, and the stage's `own` cursor, past any cancelled slots.
    #[cold]
    pub(super) fn wait_for(
        &mut self,
        own: &Cursor,
        position: &mut u64,
        deadline: Deadline,
    ) -> Result<usize, RecvError> {
        self.backoff.before_poll(deadline);
        let expects_reply = self.spins_on_one_cursor && self.found_one;
        if expects_reply
            && deadline == Deadline::Never
            && let Some(available) = self.spin_for_reply(*position)
        {
            self.record_batch(available);
            return Ok(available);
        }
        loop {
            let available = self.poll(own, position);
            if available != 0 {
                self.record_batch(available);
                return Ok(available);
            }
            if let Some(error) = self.end_of_stream(*position) {
                if matches!(error, RecvError::Broken(_)) {
                    // The stages that follow this one need not wait until it is dropped.
                    own.stop();
                }
                return Err(error);
            }
            if deadline == Deadline::Now {
                return Err(RecvError::Empty);
            }
            if self.backoff.try_yield(deadline) {
                continue;
            }
            if !self.slowest().wait_until(deadline, || self.may_retry(*position)) {
                return Err(RecvError::TimedOut);
            }
        }
    }

    /// Waits until another try may succeed. Call it after `wait_for` has found the ring empty.
    pub(super) async fn wait_async(&self, position: u64) {
        self.slowest().wait_until_async(|| self.may_retry(position)).await;
    }

    /// One step of `wait_async`.
    #[cfg(feature = "futures")]
    pub(super) fn poll_wait(
        &self,
        cx: &mut Context<'_>,
        registration: &mut Option<Registration>,
        position: u64,
    ) -> Poll<()> {
        self.slowest().poll_until(cx, registration, || self.may_retry(position))
    }

    /// Polls the one cursor for a moment, and returns how many slots are available if any are.
    ///
    /// This loop is much shorter than the usual wait, and it fetches the event's cache line together
    /// with the cursor's and not after it.
    #[inline]
    fn spin_for_reply(&self, position: u64) -> Option<usize> {
        let sequence = &self.slowest().sequence;
        for _ in 0..REPLY_SPINS {
            self.sequencer.prefetcher.for_reading(position);
            let available = sequence.get().wrapping_sub(position) as usize;
            if available != 0 {
                return Some(available);
            }
            spin_loop();
        }
        None
    }

    #[inline]
    fn record_batch(&mut self, slots: usize) {
        self.found_one = slots == 1;
        self.backoff.record_batch(slots);
    }

    /// Skips cancelled slots, and returns how many slots are available from `position` on.
    #[inline]
    fn poll(&mut self, own: &Cursor, position: &mut u64) -> usize {
        let Sequencer { head, available, capacity, max_batch, .. } = &*self.sequencer;
        let limit = match (cursor::slowest(&self.dependencies), available) {
            (Some((index, limit)), _) => {
                self.slowest = index;
                limit
            }
            (None, None) => head.sequence.get(),
            // The head of a multi-producer ring is contended, so only the flags are read.
            (None, Some(_)) => position.wrapping_add(*capacity as u64),
        };
        loop {
            let ahead = limit.wrapping_sub(*position) as usize;
            let Some(available) = available else { return ahead };
            let published = available.count(*position, ahead.min(*max_batch), SlotState::Published);
            if published != 0 {
                return published;
            }
            let cancelled = available.count(*position, ahead, SlotState::Cancelled);
            if cancelled == 0 {
                return 0;
            }
            *position = position.wrapping_add(cancelled as u64);
            own.move_to(*position);
        }
    }

    /// Returns the cursor that limited the last poll.
    #[inline]
    fn slowest(&self) -> &Cursor {
        self.dependencies.get(self.slowest).map_or(&self.sequencer.head, |cursor| cursor)
    }

    #[inline]
    fn may_retry(&self, position: u64) -> bool {
        let moved = match &self.sequencer.available {
            Some(available) if self.dependencies.is_empty() => available.is_set(position),
            _ => self.slowest().sequence.peek() != position,
        };
        moved || self.end_of_stream(position).is_some()
    }

    /// Returns the reason if no event will ever come at `position`.
    #[inline]
    fn end_of_stream(&self, position: u64) -> Option<RecvError> {
        // The dependency is read before the flags, so that the flags say why it stopped.
        let dependency = self.slowest();
        let dependency_ended = dependency.has_stopped() && dependency.sequence.peek() == position;
        let Sequencer { status, head, .. } = &*self.sequencer;
        let flags = status.flags();
        let drained = match status.end(flags) {
            Some(end) => lead(position, end) >= 0,
            None => flags.is_broken() && head.sequence.peek() == position,
        };
        if drained && !flags.is_broken() {
            Some(RecvError::Gone(flags.producers_gone()))
        } else if drained || dependency_ended {
            Some(RecvError::Broken(flags.stages_gone()))
        } else {
            None
        }
    }
}
