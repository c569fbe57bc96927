//! How far a receiver has come within a record, and what it does when it lets a message go.

use eyewall_ring::{Doorbell, lane};

use crate::{
    protocol::{Extent, SlotHistory},
    record::{Format, first_word},
    segment::Mapped,
    sync::{Ordering, compiler_fence},
};

/// The receiver's place within its lane's next record, which matters when a batch is read singly.
#[derive(Debug)]
pub(super) struct BatchCursor {
    /// The number of the record's messages that have been released.
    pub(super) released: usize,
    /// The history that goes with the lane. It holds a copy of the place, for a successor.
    pub(super) history: Mapped<SlotHistory>,
    /// The sender's doorbell, if the channel has an arena.
    arena_doorbell: Option<Doorbell>,
}

impl BatchCursor {
    pub(super) fn new(history: Mapped<SlotHistory>, arena_doorbell: Option<Doorbell>) -> Self {
        Self { released: 0, history, arena_doorbell }
    }

    /// Continues from a predecessor's mark, if that lies within the lane's `next` record.
    pub(super) fn restore(&mut self, next: Option<lane::Message<'_>>, format: Format) {
        if let Some(record) = next {
            if let Ok(first) = first_word(&record) {
                let messages = format.messages(record.len().saturating_sub(format.prefix()));
                let mark = self.history.batch_mark();
                self.released = SlotHistory::released(mark, record.tag(), first, messages) as usize;
            }
            record.keep();
        }
        if self.released == 0 {
            self.history.clear_batch_mark();
        }
    }

    /// Releases the message with this `sequence`, and leaves the rest of its record in the lane.
    pub(super) fn release_one(&mut self, record: lane::Message<'_>, sequence: u64) {
        self.released += 1;
        self.history.set_batch_mark(record.tag(), sequence.wrapping_add(1));
        record.keep();
    }

    /// Releases all that is left of `record`.
    pub(super) fn release_rest(&mut self, record: lane::Message<'_>) {
        drop(record);
        if self.released != 0 {
            // Release: after a death between the two stores, a successor must find that the record
            // is gone, and not that the mark is.
            compiler_fence(Ordering::Release);
            self.released = 0;
            self.history.clear_batch_mark();
        }
    }

    /// Lets the sender reuse the part of the arena that this receiver had pinned.
    pub(super) fn unpin(&self) {
        self.history.set_pin(Extent::default());
        self.announce_arena_space();
    }

    /// Wakes a sender that is waiting for space in the arena. The lane alone would let it finish its
    /// nap, because a reference takes up too little of the lane to end a batch.
    pub(super) fn announce_arena_space(&self) {
        if let Some(doorbell) = &self.arena_doorbell {
            doorbell.ring();
        }
    }
}
