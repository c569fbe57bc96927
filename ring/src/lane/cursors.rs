//! How far one end of a lane has come. The protocol is the same in both directions.

use super::{Corrupt, record::HEADER};
use crate::{
    Doorbell, Gone, Interest, Look,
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
    /// Opens this end where its last holder stopped.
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

    /// Moves past one message, and wakes the other end only if it sleeps for good.
    #[inline]
    pub(super) fn set_message_end(&self, position: u64, other: &Doorbell, offers: Interest) {
        self.message.set(position);
        other.ring_unfenced(offers, Look::Everything);
    }

    /// Moves past one message that is a batch by itself, without a fence.
    #[inline]
    pub(super) fn set_both_ends(&self, position: u64, other: &Doorbell, offers: Interest) {
        self.message.set(position);
        self.batch.set(position);
        other.ring_unfenced(offers, Look::Batches);
    }

    /// Finishes the batch that `step` has brought to `position`.
    pub(super) fn set_batch_end(&self, position: u64, other: &Doorbell, offers: Interest) {
        self.batch.set(position);
        other.ring_for(offers);
    }

    /// Follows this end from the other: its position now, given that it was `seen` before and
    /// cannot have passed `bound`.
    #[inline]
    pub(super) fn follow(&self, look: Look, seen: u64, bound: u64) -> Result<u64, Corrupt> {
        let position = self.position(look);
        let possible = position.wrapping_sub(seen) <= bound.wrapping_sub(seen);
        if possible && position.is_multiple_of(HEADER as u64) {
            Ok(position)
        } else if look == Look::Batches {
            // A close look may have taken us past the last batch. If this is damage instead, no
            // harm is done, and the next close look finds the true position.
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

    /// Says that this end has left. The caller rings the other end's doorbell.
    pub(super) fn leave(&self, why: Gone) {
        let state = match why {
            Gone::Closed => CLOSED,
            Gone::Panicked => PANICKED,
            Gone::Died => DIED,
        };
        // Release: pairs with `gone`, so whoever sees the end leave sees its last position.
        self.state.0.store(state, Ordering::Release);
    }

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
