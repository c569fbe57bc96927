//! A stage's fast path: it acquires the slots that are available, and then releases them.

#[cfg(feature = "futures")]
use std::task::{Context, Poll, ready};
use std::{sync::Arc, time::Duration};

use crossbeam_utils::CachePadded;

use super::{
    RecvError, barrier::SequenceBarrier, cursor::Cursor, deadline::Deadline, sequencer::Sequencer,
};
#[cfg(feature = "futures")]
use crate::doorbell::Registration;
use crate::{Gone, cooperate::cooperate, sequence::lead};

/// One stage's state. Like a `ProducerCore`, it is laid out so that it can stay in registers.
#[derive(Debug)]
pub(crate) struct ConsumerCore {
    /// The position of the next slot.
    position: u64,
    /// The slots before this position are published, and every dependency has released them.
    end: u64,
    pub(super) cursor: Arc<Cursor>,
    barrier: Box<CachePadded<SequenceBarrier>>,
    role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    /// The consumer is part of the graph, and the ring breaks if it leaves.
    Stage,
    /// The consumer joined the running ring, and is free to leave.
    Reader,
}

impl ConsumerCore {
    /// `cursor` must be in the sequencer's registry.
    pub(super) fn new(
        sequencer: Arc<Sequencer>,
        cursor: Arc<Cursor>,
        dependencies: Box<[Arc<Cursor>]>,
        role: Role,
    ) -> Self {
        let position = cursor.sequence.peek();
        let barrier = Box::new(CachePadded::new(SequenceBarrier::new(sequencer, dependencies)));
        Self { position, end: position, cursor, barrier, role }
    }

    #[inline]
    pub(crate) fn position(&self) -> u64 {
        self.position
    }

    #[inline]
    pub(super) fn backlog(&self) -> usize {
        self.barrier.sequencer.backlog_from(self.position)
    }

    /// Returns the length of the next batch, which is not zero once `acquire` has succeeded.
    #[inline]
    pub(super) fn batch_len(&self) -> usize {
        (self.end.wrapping_sub(self.position) as usize).min(self.barrier.sequencer.max_batch)
    }

    /// Waits until at least one slot is available.
    #[inline]
    pub(crate) fn acquire(&mut self, deadline: Deadline) -> Result<(), RecvError> {
        if self.position != self.end {
            return Ok(());
        }
        // The slow path gets a copy, so that the address of `self` does not escape.
        let mut position = self.position;
        let available = self.barrier.wait_for(&self.cursor, &mut position, deadline);
        self.position = position;
        self.end = position.wrapping_add(available.unwrap_or(0) as u64);
        available.map(drop)
    }

    /// Like `acquire`, with a timeout. It reads the clock only if it has to wait.
    #[inline]
    pub(crate) fn acquire_timeout(&mut self, timeout: Duration) -> Result<(), RecvError> {
        match self.acquire(Deadline::Now) {
            Err(RecvError::Empty) => self.acquire(Deadline::after(timeout)),
            outcome => outcome,
        }
    }

    /// Like `acquire`, from async code. It holds nothing across an `await`, so it is safe to cancel.
    pub(crate) async fn acquire_async(&mut self) -> Result<(), RecvError> {
        cooperate().await;
        loop {
            match self.acquire(Deadline::Now) {
                Err(RecvError::Empty) => self.barrier.wait_async(self.position).await,
                outcome => return outcome,
            }
        }
    }

    /// One step of `acquire_async`, for a stream.
    #[cfg(feature = "futures")]
    pub(crate) fn poll_acquire(
        &mut self,
        cx: &mut Context<'_>,
        registration: &mut Option<Registration>,
    ) -> Poll<Result<(), RecvError>> {
        loop {
            match self.acquire(Deadline::Now) {
                Err(RecvError::Empty) => {
                    ready!(self.barrier.poll_wait(cx, registration, self.position))
                }
                outcome => return Poll::Ready(outcome),
            }
        }
    }

    /// Passes `count` of the available slots on to the next stages or the producers.
    #[inline]
    pub(crate) fn release(&mut self, count: usize) {
        let position = self.position.wrapping_add(count as u64);
        self.position = position;
        self.cursor.move_to(position);
    }

    /// Makes the next `acquire` poll the dependencies again.
    #[inline]
    pub(super) fn forget_available(&mut self) {
        self.end = self.position;
    }

    /// Tells the producers and the other stages that this one has left. It may be called twice.
    #[inline]
    pub(crate) fn leave(&self) {
        let sequencer = &self.barrier.sequencer;
        match self.role {
            Role::Reader => sequencer.registry.remove(&self.cursor),
            Role::Stage => {
                sequencer.status.remove_stage(Gone::on_drop());
                sequencer.ring_everyone();
            }
        }
        self.cursor.stop();
    }

    pub(crate) fn unread_cursor(&self) -> UnreadCursor {
        UnreadCursor { cursor: self.cursor.clone(), sequencer: self.barrier.sequencer.clone() }
    }
}

impl Drop for ConsumerCore {
    #[inline]
    fn drop(&mut self) {
        self.leave();
    }
}

/// A stage's cursor that outlives the stage, to find the events that the stage left unread.
#[derive(Debug)]
pub(crate) struct UnreadCursor {
    cursor: Arc<Cursor>,
    sequencer: Arc<Sequencer>,
}

impl UnreadCursor {
    /// Moves the cursor past the next published slot of a closed ring, and returns the position of
    /// that slot. The stage and the producers must have left.
    pub(crate) fn next_unread(&mut self) -> Option<u64> {
        let status = &self.sequencer.status;
        let start = self.cursor.sequence.peek();
        let end = status.end(status.flags())?;
        let mut unread = (0..lead(end, start)).map(|offset| start.wrapping_add_signed(offset));
        let position = unread.find(|&position| !self.sequencer.was_skipped(position))?;
        self.cursor.sequence.set_unordered(position.wrapping_add(1));
        Some(position)
    }
}
