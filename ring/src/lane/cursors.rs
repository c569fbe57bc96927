//! The positions and state that one end of a lane shows to the other. Both ends use the same protocol.

use super::{Corrupt, record::HEADER};
use crate::{
    Gone, Look,
    sequence::Sequence,
    sync::{AtomicU32, Ordering},
};

/// One end's part of a lane's control block. All zeros is an open end at position 0.
#[derive(Debug, Default)]
#[repr(C)]
pub(super) struct Cursors {
    /// The end of the last finished batch: *published* for the writer, *released* for the reader.
    /// The other end polls it, so it changes seldom.
    batch: Sequence,
    /// The end of the last message: *written* or *consumed*. It changes all the time, so the other
    /// end reads it only as a last resort.
    message: Sequence,
    state: State,
}

#[derive(Debug, Default)]
#[repr(C, align(128))]
struct State(AtomicU32);

const OPEN: u32 = 0;
const CLOSED: u32 = 1;
const PANICKED: u32 = 2;
const DIED: u32 = 3;

impl Cursors {
    /// Reopens this end at the position where its last holder stopped.
    pub(super) fn resume(&self) -> Result<u64, Corrupt> {
        let position = self.message.get();
        if !position.is_multiple_of(HEADER as u64) {
            return Err(Corrupt::Sequence);
        }
        self.batch.set(position);
        // Relaxed: an open end promises nothing about the sequences.
        self.state.0.store(OPEN, Ordering::Relaxed);
        Ok(position)
    }

    /// Moves past one message. The caller tells the other end's doorbell.
    #[inline]
    pub(super) fn set_message_end(&self, position: u64) {
        self.message.set(position);
    }

    /// Finishes the batch whose last message ends at `position`. The caller rings the other end's
    /// doorbell.
    #[inline]
    pub(super) fn set_batch_end(&self, position: u64) {
        self.batch.set(position);
    }

    /// Moves to `position` and finishes the batch there. The caller rings the other end's doorbell.
    #[inline]
    pub(super) fn set_both_ends(&self, position: u64) {
        self.set_message_end(position);
        self.set_batch_end(position);
    }

    /// Reads this end's position from the other end, and checks that it lies from `seen`, which is
    /// the last one that was read, to `bound`.
    #[inline]
    pub(super) fn follow(&self, look: Look, seen: u64, bound: u64) -> Result<u64, Corrupt> {
        let position = self.position(look);
        let possible = position.wrapping_sub(seen) <= bound.wrapping_sub(seen);
        if possible && position.is_multiple_of(HEADER as u64) {
            Ok(position)
        } else if look == Look::Batches {
            // `seen` may come from a look at everything, and so lie past the last batch. If the
            // position is damaged instead, ignoring it is harmless.
            Ok(seen)
        } else {
            Err(Corrupt::Sequence)
        }
    }

    /// This end's position, unchecked.
    #[inline]
    pub(super) fn position(&self, look: Look) -> u64 {
        match look {
            Look::Batches => self.batch.get(),
            Look::Everything => self.message.get(),
        }
    }

    /// Records that this end has left. The caller rings the other end's doorbell.
    pub(super) fn leave(&self, why: Gone) {
        let state = match why {
            Gone::Closed => CLOSED,
            Gone::Panicked => PANICKED,
            Gone::Died => DIED,
        };
        // Release: pairs with `gone`, so whoever sees the end leave sees its last position.
        self.state.0.store(state, Ordering::Release);
    }

    /// Why this end has left, if it has.
    #[inline]
    pub(super) fn gone(&self) -> Result<Option<Gone>, Corrupt> {
        // Acquire: pairs with `leave`.
        match self.state.0.load(Ordering::Acquire) {
            OPEN => Ok(None),
            CLOSED => Ok(Some(Gone::Closed)),
            PANICKED => Ok(Some(Gone::Panicked)),
            DIED => Ok(Some(Gone::Died)),
            _ => Err(Corrupt::State),
        }
    }
}
