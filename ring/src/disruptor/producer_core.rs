//! A producer's fast path: it claims slots, and then publishes or cancels them.

#[cfg(feature = "futures")]
use std::task::{Context, Poll, ready};
use std::{marker::PhantomData, sync::Arc, time::Duration};

use crossbeam_utils::CachePadded;

use super::{
    Multi, Producers, ReserveError, available::SlotState, backoff, deadline::Deadline,
    gating::GatingSequences, sequencer::Sequencer, slots::Slots,
};
#[cfg(feature = "futures")]
use crate::doorbell::Registration;
use crate::{Gone, cooperate::cooperate};

/// What a `Producer` owns and a `Claim` borrows.
pub(super) struct ProducerParts<T, P: Producers> {
    pub(super) core: ProducerCore<P>,
    pub(super) slots: Slots<T>,
}

/// One producer's state.
///
/// Whatever the slow paths change is in a box, and they get the other fields by value. So this
/// struct's address never escapes, and a caller's loop can keep it in registers. The box is padded,
/// because its neighbour on the heap is likely to belong to another thread.
#[derive(Debug)]
pub(super) struct ProducerCore<P: Producers> {
    /// Where the last claim starts. With a single producer, the next claim starts here too.
    start: u64,
    /// With many producers, the length of a claim that is neither published nor cancelled yet. It
    /// is kept here and not in the guard, so that a forgotten guard holds the ring up only until
    /// this producer's next call.
    pending: usize,
    /// One lap past the position of the slowest stage at the last poll.
    limit: u64,
    sequencer: Arc<Sequencer>,
    gating: Box<CachePadded<GatingSequences>>,
    producers: PhantomData<P>,
}

impl<P: Producers> ProducerCore<P> {
    /// Makes the first producer, which the sequencer's status already counts.
    pub(super) fn new(sequencer: Arc<Sequencer>) -> Self {
        let start = sequencer.head.sequence.peek();
        let gating = Box::new(CachePadded::new(GatingSequences::new(&sequencer)));
        Self { start, pending: 0, limit: start, sequencer, gating, producers: PhantomData }
    }

    /// Returns where the last claim starts.
    #[inline]
    pub(super) fn start(&self) -> u64 {
        self.start
    }

    #[inline]
    pub(super) fn backlog(&self) -> usize {
        self.sequencer.backlog()
    }

    /// Waits until it has claimed `count` slots.
    #[inline]
    pub(super) fn claim(&mut self, count: usize, deadline: Deadline) -> Result<(), ReserveError> {
        loop {
            // This comes first, so that the head and the flags are the last that other producers left.
            let is_alone = !P::MULTI || self.sequencer.status.has_one_producer();
            if P::MULTI {
                self.cancel();
                self.start = self.sequencer.head.sequence.peek();
            }
            if !self.has_room(count) || !self.sequencer.status.flags().is_open() {
                self.limit =
                    self.gating.wait_for_room(&self.sequencer, self.start, count, deadline)?;
            } else if !P::MULTI {
                return Ok(());
            } else if is_alone {
                // This only claims the slots. Their flags publish them.
                self.sequencer.head.sequence.set_unordered(self.start.wrapping_add(count as u64));
                self.pending = count;
                return Ok(());
            } else if self.try_advance_head(count, deadline) {
                return Ok(());
            }
        }
    }

    /// Like `claim`, with a timeout. It reads the clock only if it has to wait.
    #[inline]
    pub(super) fn claim_timeout(
        &mut self,
        count: usize,
        timeout: Duration,
    ) -> Result<(), ReserveError> {
        match self.claim(count, Deadline::Now) {
            Err(ReserveError::Full) => self.claim(count, Deadline::after(timeout)),
            outcome => outcome,
        }
    }

    /// Like `claim`, from async code. It holds no claim across an `await`, so it is safe to cancel.
    pub(super) async fn claim_async(&mut self, count: usize) -> Result<(), ReserveError> {
        cooperate().await;
        loop {
            match self.claim(count, Deadline::Now) {
                Err(ReserveError::Full) => {}
                outcome => return outcome,
            }
            self.gating.wait_async(&self.sequencer, self.start, count).await;
        }
    }

    /// One step of `claim_async`, for a sink.
    #[cfg(feature = "futures")]
    pub(super) fn poll_claim(
        &mut self,
        cx: &mut Context<'_>,
        registration: &mut Option<Registration>,
        count: usize,
    ) -> Poll<Result<(), ReserveError>> {
        loop {
            match self.claim(count, Deadline::Now) {
                Err(ReserveError::Full) => {}
                outcome => return Poll::Ready(outcome),
            }
            ready!(self.gating.poll_wait(cx, registration, &self.sequencer, self.start, count));
        }
    }

    #[inline]
    fn has_room(&self, count: usize) -> bool {
        let room = self.limit.wrapping_sub(self.start);
        // Other producers may have moved the head past our limit, which makes `room` negative.
        count as u64 <= room && (!P::MULTI || room as i64 >= 0)
    }

    /// Claims slots against other producers. Returns false if the caller must try again.
    #[inline]
    fn try_advance_head(&mut self, count: usize, deadline: Deadline) -> bool {
        let Sequencer { head, status, .. } = &*self.sequencer;
        if !head.sequence.advance(self.start, self.start.wrapping_add(count as u64)) {
            backoff::pause(head.wait, deadline);
            return false;
        }
        self.pending = count;
        // If the ring has closed meanwhile, the claim may lie past its end.
        status.flags().is_open()
    }

    /// Publishes the first `count` slots of the last claim, and cancels the others.
    ///
    /// `start` equals `self.start`. The caller passes it because it has it in a register.
    #[inline]
    pub(super) fn publish(&mut self, start: u64, count: usize) {
        let sequencer = &*self.sequencer;
        let end = start.wrapping_add(count as u64);
        if P::MULTI {
            let unused = std::mem::take(&mut self.pending) - count;
            sequencer.available().set(start, count, SlotState::Published);
            sequencer.available().set(end, unused, SlotState::Cancelled);
            sequencer.head.ring_unfenced();
        } else {
            self.start = end;
            sequencer.head.move_to(end);
        }
    }

    /// Cancels the last claim if it is still pending. A single producer's claim changes nothing
    /// that others can see, so it needs no cancelling.
    #[inline]
    pub(super) fn cancel(&mut self) {
        if P::MULTI && self.pending != 0 {
            self.sequencer.cancel(self.start, std::mem::take(&mut self.pending));
        }
    }

    /// Closes the ring for every producer.
    #[inline]
    pub(super) fn close(self) {
        // This comes first, so that the stages learn of it if this thread is panicking.
        self.sequencer.status.record_exit(Gone::on_drop());
        self.sequencer.close();
    }
}

impl Clone for ProducerCore<Multi> {
    fn clone(&self) -> Self {
        self.sequencer.status.add_producer();
        Self { pending: 0, sequencer: self.sequencer.clone(), gating: self.gating.clone(), ..*self }
    }
}

impl<P: Producers> Drop for ProducerCore<P> {
    #[inline]
    fn drop(&mut self) {
        self.cancel();
        self.sequencer.status.record_exit(Gone::on_drop());
        let was_last = self.sequencer.status.remove_producer();
        if was_last {
            self.sequencer.close();
        }
    }
}
