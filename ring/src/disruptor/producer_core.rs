//! The producers' hot path: claiming slots, then publishing or cancelling them.

use std::{marker::PhantomData, sync::Arc, time::Duration};

use crossbeam_utils::CachePadded;

use super::{
    Multi, Producers, ReserveError, available::SlotState, backoff, cursor::Deadline,
    gating::GatingSequences, sequencer::Sequencer,
};
use crate::Gone;

/// One producer's place in a ring.
///
/// What the cold paths change is boxed, and they are given the rest by value. So this struct's
/// address never escapes, and a caller's loop can keep it in registers. The box is padded,
/// since its neighbour on the heap is likely to be another thread's.
#[derive(Debug)]
pub(super) struct ProducerCore<P: Producers> {
    /// Where the last claim starts. A single producer's next one starts here too.
    start: u64,
    /// With many producers, the size of the claim that is not settled yet. It is kept here and not
    /// in the guard, so that a guard that is forgotten holds the ring up only until our next move.
    open: usize,
    /// A lap past the slowest stage, when we last looked.
    limit: u64,
    sequencer: Arc<Sequencer>,
    gates: Box<CachePadded<GatingSequences>>,
    producers: PhantomData<P>,
}

impl<P: Producers> ProducerCore<P> {
    /// The first producer, which the sequencer's status has counted.
    pub(super) fn new(sequencer: Arc<Sequencer>) -> Self {
        let (start, gates) =
            (sequencer.head.sequence.peek(), Box::new(GatingSequences::new(&sequencer).into()));
        Self { start, open: 0, limit: start, sequencer, gates, producers: PhantomData }
    }

    /// Where the last claim starts.
    #[inline]
    pub(super) fn start(&self) -> u64 {
        self.start
    }

    #[inline]
    pub(super) fn claim(&mut self, count: usize, patience: Deadline) -> Result<(), ReserveError> {
        loop {
            if P::MULTI {
                self.cancel();
                self.start = self.sequencer.head.sequence.peek();
            }
            if !self.has_room(count) || !self.sequencer.status.flags().is_open() {
                self.limit = self.gates.find_room(&self.sequencer, self.start, count, patience)?;
            } else if !P::MULTI || self.race_for(count, patience) {
                return Ok(());
            }
        }
    }

    /// Reads the clock only if it has to wait.
    #[inline]
    pub(super) fn claim_within(
        &mut self,
        count: usize,
        timeout: Duration,
    ) -> Result<(), ReserveError> {
        match self.claim(count, Deadline::None) {
            Err(ReserveError::Full) => self.claim(count, Deadline::within(timeout)),
            outcome => outcome,
        }
    }

    /// Nothing is claimed across an `await`, so this is safe to cancel.
    pub(super) async fn claim_async(&mut self, count: usize) -> Result<(), ReserveError> {
        loop {
            match self.claim(count, Deadline::None) {
                Err(ReserveError::Full) => {}
                outcome => return outcome,
            }
            self.gates.wait_async(&self.sequencer, self.start, count).await;
        }
    }

    #[inline]
    fn has_room(&self, count: usize) -> bool {
        let room = self.limit.wrapping_sub(self.start);
        // Rivals may have taken the head past our limit.
        count as u64 <= room && (!P::MULTI || room as i64 >= 0)
    }

    #[inline]
    fn race_for(&mut self, count: usize, patience: Deadline) -> bool {
        let Sequencer { head, status, .. } = &*self.sequencer;
        if !head.sequence.advance(self.start, self.start.wrapping_add(count as u64)) {
            backoff::step_aside(head.wait, patience);
            return false;
        }
        self.open = count;
        // If the ring has closed meanwhile, the claim may lie past its end.
        status.flags().is_open()
    }

    /// Publishes the first `count` slots of the last claim, and gives up the others. The caller
    /// brings the claim's `start` in a register.
    #[inline]
    pub(super) fn publish(&mut self, start: u64, count: usize) {
        let (end, sequencer) = (start.wrapping_add(count as u64), &*self.sequencer);
        if P::MULTI {
            let rest = std::mem::take(&mut self.open) - count;
            sequencer.stamps().settle(start, count, SlotState::Published);
            sequencer.stamps().settle(end, rest, SlotState::Cancelled);
            sequencer.head.nudge();
        } else {
            self.start = end;
            sequencer.head.move_to(end);
        }
    }

    /// Gives up the last claim, if it is not settled. A single producer's has left no trace.
    #[inline]
    pub(super) fn cancel(&mut self) {
        if P::MULTI && self.open != 0 {
            self.sequencer.cancel(self.start, std::mem::take(&mut self.open));
        }
    }

    /// Closes the ring for every producer.
    #[inline]
    pub(super) fn close(self) {
        let sequencer = self.sequencer.clone();
        // First, so that the stages hear of a panic that is under way here.
        drop(self);
        sequencer.close();
    }
}

impl Clone for ProducerCore<Multi> {
    fn clone(&self) -> Self {
        self.sequencer.status.add_producer();
        Self { open: 0, sequencer: self.sequencer.clone(), gates: self.gates.clone(), ..*self }
    }
}

impl<P: Producers> Drop for ProducerCore<P> {
    #[inline]
    fn drop(&mut self) {
        self.cancel();
        if self.sequencer.status.remove_producer(Gone::on_drop()) {
            self.sequencer.close();
        }
    }
}
