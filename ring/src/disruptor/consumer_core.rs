//! A stage's hot path: taking the slots that are ready, then releasing them.

use std::{sync::Arc, time::Duration};

use crossbeam_utils::CachePadded;

use super::{
    RecvError,
    available::SlotState,
    barrier::SequenceBarrier,
    cursor::{Cursor, Deadline},
    sequencer::Sequencer,
};
use crate::{Gone, sequence::lead};

/// One stage's place in a ring. Like a `ProducerCore`, it is laid out to be kept in registers.
#[derive(Debug)]
pub(crate) struct ConsumerCore {
    /// The next slot.
    position: u64,
    /// The slots up to here are published and have passed every leader.
    end: u64,
    pub(super) cursor: Arc<Cursor>,
    leaders: Box<CachePadded<SequenceBarrier>>,
    role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    /// Part of the graph, which breaks without it.
    Stage,
    /// Joined the running ring, and is free to leave.
    Reader,
}

impl ConsumerCore {
    /// `cursor` must be on the sequencer's roster.
    pub(super) fn new(
        sequencer: Arc<Sequencer>,
        cursor: Arc<Cursor>,
        leaders: Box<[Arc<Cursor>]>,
        role: Role,
    ) -> Self {
        let (position, leaders) =
            (cursor.sequence.peek(), SequenceBarrier::new(sequencer, leaders));
        Self { position, end: position, cursor, leaders: Box::new(leaders.into()), role }
    }

    #[inline]
    pub(crate) fn position(&self) -> u64 {
        self.position
    }

    /// The slots from `position` on that make a batch. Not zero after a successful `find`.
    #[inline]
    pub(super) fn batch(&self) -> usize {
        (self.end.wrapping_sub(self.position) as usize).min(self.leaders.ring.max_batch)
    }

    #[inline]
    pub(crate) fn find(&mut self, patience: Deadline) -> Result<(), RecvError> {
        if self.position != self.end {
            return Ok(());
        }
        let mut position = self.position;
        let found = self.leaders.find(&self.cursor, &mut position, patience);
        self.position = position;
        self.end = position.wrapping_add(found.unwrap_or(0) as u64);
        found.map(drop)
    }

    /// Reads the clock only if it has to wait.
    #[inline]
    pub(crate) fn find_within(&mut self, timeout: Duration) -> Result<(), RecvError> {
        match self.find(Deadline::None) {
            Err(RecvError::Empty) => self.find(Deadline::within(timeout)),
            outcome => outcome,
        }
    }

    /// Nothing is taken across an `await`, so this is safe to cancel.
    pub(crate) async fn find_async(&mut self) -> Result<(), RecvError> {
        loop {
            match self.find(Deadline::None) {
                Err(RecvError::Empty) => self.leaders.wait_async(self.position).await,
                outcome => return outcome,
            }
        }
    }

    /// Hands `count` of the available slots on.
    #[inline]
    pub(crate) fn release(&mut self, count: usize) {
        let position = self.position.wrapping_add(count as u64);
        self.position = position;
        self.cursor.move_to(position);
    }

    /// Has the next `find` look afresh.
    #[inline]
    pub(super) fn forget_available(&mut self) {
        self.end = self.position;
    }

    /// Tells the others that this stage has left. Doing so again changes nothing.
    #[inline]
    pub(crate) fn leave(&self) {
        match self.role {
            Role::Reader => self.leaders.ring.roster.remove(&self.cursor),
            Role::Stage => {
                self.leaders.ring.status.remove_stage(Gone::on_drop());
                self.leaders.ring.ring_everyone();
            }
        }
        self.cursor.stop();
    }

    /// A way to learn, later, what this stage has left unread.
    pub(crate) fn trail(&self) -> UnreadCursor {
        UnreadCursor { cursor: self.cursor.clone(), sequencer: self.leaders.ring.clone() }
    }
}

impl Drop for ConsumerCore {
    #[inline]
    fn drop(&mut self) {
        self.leave();
    }
}

/// A stage's cursor, kept past the stage.
#[derive(Debug)]
pub(crate) struct UnreadCursor {
    cursor: Arc<Cursor>,
    sequencer: Arc<Sequencer>,
}

impl UnreadCursor {
    /// Moves the cursor past the next published slot of a closed ring, and gives its position.
    /// The stage and the producers must have gone.
    pub(crate) fn next_unread(&mut self) -> Option<u64> {
        let Sequencer { status, stamps, .. } = &*self.sequencer;
        let (start, end) = (self.cursor.sequence.peek(), status.end(status.flags())?);
        let published =
            |&at: &u64| stamps.as_ref().is_none_or(|s| s.run(at, 1, SlotState::Published) == 1);
        let position =
            (0..lead(end, start)).map(|n| start.wrapping_add_signed(n)).find(published)?;
        self.cursor.sequence.set(position.wrapping_add(1));
        Some(position)
    }
}
