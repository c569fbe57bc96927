//! The producers' cold path: following the stages that they must not lap.

use std::sync::Arc;

use super::{
    ReserveError,
    backoff::Backoff,
    cursor::{self, Cursor, Deadline},
    sequencer::Sequencer,
};
use crate::sequence::lead;

/// One producer's copy of the roster's gates.
#[derive(Clone, Debug)]
pub(super) struct GatingSequences {
    cursors: Vec<Arc<Cursor>>,
    /// The roster's version when it was copied.
    version: u64,
    /// The gate that was furthest behind at the last look.
    slowest: usize,
    pace: Backoff,
}

impl GatingSequences {
    /// Empty and out of date, since a ring starts only once a stage has changed its roster.
    pub(super) fn new(ring: &Sequencer) -> Self {
        let pace = Backoff::new(ring.capacity, ring.head.wait);
        Self { cursors: Vec::new(), version: 0, slowest: 0, pace }
    }

    /// A limit that leaves room for `count` slots from `start`.
    #[cold]
    pub(super) fn find_room(
        &mut self,
        ring: &Sequencer,
        start: u64,
        count: usize,
        patience: Deadline,
    ) -> Result<u64, ReserveError> {
        if count > ring.capacity {
            return Err(ReserveError::TooLarge { len: count, limit: ring.capacity });
        }
        self.pace.hang_back(patience);
        loop {
            let flags = ring.status.flags();
            if !flags.is_open() {
                return Err(ReserveError::Gone(flags.stages()));
            }
            let limit = self.look(ring).wrapping_add(ring.capacity as u64);
            let room = lead(limit, start);
            if room >= count as i64 {
                self.pace.found(room as usize);
                return Ok(limit);
            }
            let Deadline::Until(deadline) = patience else { return Err(ReserveError::Full) };
            if !self.pace.yield_to_leader(patience)
                && !self.slowest().wait_until(deadline, || self.may_retry(ring, start, count))
            {
                return Err(ReserveError::TimedOut);
            }
        }
    }

    /// Follows a `find_room` that found the ring full.
    pub(super) async fn wait_async(&self, ring: &Sequencer, start: u64, count: usize) {
        self.slowest().wait_until_async(|| self.may_retry(ring, start, count)).await;
    }

    /// The position before which every stage has finished.
    fn look(&mut self, ring: &Sequencer) -> u64 {
        loop {
            let slowest = cursor::slowest(&self.cursors);
            if ring.roster.is_still(self.version) {
                let (index, position) = slowest.expect("a ring has a stage");
                self.slowest = index;
                return position;
            }
            (self.version, self.cursors) = ring.roster.gates();
        }
    }

    fn slowest(&self) -> &Cursor {
        &self.cursors[self.slowest]
    }

    /// Whether the gate that held the last look back is out of the way.
    fn may_retry(&self, ring: &Sequencer, start: u64, count: usize) -> bool {
        let limit = self.slowest().sequence.get().wrapping_add(ring.capacity as u64);
        lead(limit, start) >= count as i64
            || self.slowest().has_stopped()
            || !ring.status.flags().is_open()
    }
}
