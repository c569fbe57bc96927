//! The gating sequences: a producer's slow path, which waits for the stages that it must not lap.

use std::sync::Arc;
#[cfg(feature = "futures")]
use std::task::{Context, Poll};

use super::{
    ReserveError,
    backoff::Backoff,
    cursor::{self, Cursor},
    deadline::Deadline,
    sequencer::Sequencer,
};
#[cfg(feature = "futures")]
use crate::doorbell::Registration;
use crate::sequence::lead;

/// One producer's copy of the registry's gating cursors.
#[derive(Clone, Debug)]
pub(super) struct GatingSequences {
    cursors: Vec<Arc<Cursor>>,
    /// The registry's version when the cursors were copied.
    version: u64,
    /// The index of the cursor that was furthest behind at the last poll.
    slowest: usize,
    backoff: Backoff,
}

impl GatingSequences {
    /// Makes an empty copy. The first poll refreshes it, because a ring starts only after a stage
    /// has been added, which changes the registry's version.
    pub(super) fn new(sequencer: &Sequencer) -> Self {
        let backoff = Backoff::new(sequencer.capacity, sequencer.head.wait);
        Self { cursors: Vec::new(), version: 0, slowest: 0, backoff }
    }

    /// Waits until there is room for `count` slots from `start`, and returns where the room ends.
    #[cold]
    pub(super) fn wait_for_room(
        &mut self,
        sequencer: &Sequencer,
        start: u64,
        count: usize,
        deadline: Deadline,
    ) -> Result<u64, ReserveError> {
        if count > sequencer.capacity {
            return Err(ReserveError::TooLarge { len: count, limit: sequencer.capacity });
        }
        self.backoff.before_poll(deadline);
        loop {
            let flags = sequencer.status.flags();
            if !flags.is_open() {
                return Err(ReserveError::Gone(flags.stages_gone()));
            }
            let limit = self.poll(sequencer).wrapping_add(sequencer.capacity as u64);
            let room = lead(limit, start);
            if room >= count as i64 {
                self.backoff.record_batch(room as usize);
                return Ok(limit);
            }
            if deadline == Deadline::Now {
                return Err(ReserveError::Full);
            }
            if self.backoff.try_yield(deadline) {
                continue;
            }
            if !self.slowest().wait_until(deadline, || self.may_retry(sequencer, start, count)) {
                return Err(ReserveError::TimedOut);
            }
        }
    }

    /// Waits until another try may succeed. Call it after `wait_for_room` has found the ring full.
    pub(super) async fn wait_async(&self, sequencer: &Sequencer, start: u64, count: usize) {
        self.slowest().wait_until_async(|| self.may_retry(sequencer, start, count)).await;
    }

    /// One step of `wait_async`.
    #[cfg(feature = "futures")]
    pub(super) fn poll_wait(
        &self,
        cx: &mut Context<'_>,
        registration: &mut Option<Registration>,
        sequencer: &Sequencer,
        start: u64,
        count: usize,
    ) -> Poll<()> {
        self.slowest().poll_until(cx, registration, || self.may_retry(sequencer, start, count))
    }

    /// Returns the position before which every stage has released every slot.
    fn poll(&mut self, sequencer: &Sequencer) -> u64 {
        loop {
            let slowest = cursor::slowest(&self.cursors);
            if sequencer.registry.is_current(self.version) {
                let (index, position) = slowest.expect("a ring has a stage");
                self.slowest = index;
                return position;
            }
            (self.version, self.cursors) = sequencer.registry.gating_cursors();
        }
    }

    fn slowest(&self) -> &Cursor {
        &self.cursors[self.slowest]
    }

    /// Returns whether the cursor that limited the last poll is no longer in the way.
    fn may_retry(&self, sequencer: &Sequencer, start: u64, count: usize) -> bool {
        // The retry polls again before it uses a slot.
        let limit = self.slowest().sequence.peek().wrapping_add(sequencer.capacity as u64);
        lead(limit, start) >= count as i64
            || self.slowest().has_stopped()
            || !sequencer.status.flags().is_open()
    }
}
