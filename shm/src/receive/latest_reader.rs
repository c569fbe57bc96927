//! The receiver's side of a broadcast's latest message, and its count of the messages it skipped.

use std::ptr::NonNull;

use super::{cursor::BatchCursor, decoder::Decoder};
use crate::{
    protocol::{INLINE_LIMIT, LatestEntry, LatestMessage, Location},
    segment::Mapped,
};

/// Holds a copy of a small message, aligned for any message type.
#[derive(Debug)]
#[repr(C, align(128))]
struct Buffer([u8; INLINE_LIMIT]);

#[derive(Debug)]
pub(super) struct LatestReader {
    shared: Mapped<LatestMessage>,
    buffer: Box<Buffer>,
}

impl LatestReader {
    pub(super) fn new(shared: Mapped<LatestMessage>) -> Self {
        Self { shared, buffer: Box::new(Buffer([0; INLINE_LIMIT])) }
    }

    /// Copies or pins the latest message, if there is one and it `is_wanted`.
    pub(super) fn acquire(
        &mut self,
        cursor: &BatchCursor,
        is_wanted: impl Fn(&LatestEntry) -> bool,
    ) -> Option<LatestEntry> {
        let is_usable =
            |entry: &LatestEntry| entry.location != Location::Unavailable && is_wanted(entry);
        self.shared.read(&mut []).filter(is_usable)?;
        let entry = self.shared.read_and_pin(&mut self.buffer.0, &cursor.history).filter(is_usable);
        // An attempt may have pinned a message for a moment, and the sender may be waiting for that.
        if !entry.is_some_and(|entry| matches!(entry.location, Location::Arena(_))) {
            cursor.unpin();
        }
        entry
    }

    /// Returns the bytes of the entry that `acquire` has just returned.
    pub(super) fn bytes(
        &self,
        entry: &LatestEntry,
        decoder: &mut Decoder,
    ) -> Option<NonNull<[u8]>> {
        match entry.location {
            Location::Inline(len) => Some(self.buffer.0[..len].into()),
            Location::Arena(extent) => decoder.locate(extent),
            Location::Unavailable => None,
        }
    }
}

/// A place among a channel's messages.
#[derive(Clone, Copy, Debug)]
pub(super) struct Position {
    /// The generation of the sender.
    pub(super) sender: u32,
    pub(super) sequence: u64,
}

/// Works out how many messages a receiver has skipped.
///
/// Within one sender's messages, the sequence numbers give the answer. Across a change of sender,
/// it is the count of what was dropped from the lane or missed.
#[derive(Debug, Default)]
pub(super) struct SkipCounter {
    /// The first message that has been neither received nor reported as skipped.
    next: Option<Position>,
    counted: u64,
}

impl SkipCounter {
    /// Records that the receiver has been given the messages before `next`.
    #[inline(always)]
    pub(super) fn received_before(&mut self, next: Position) {
        self.next = Some(next);
    }

    /// Counts `messages` that were dropped from the lane, starting with `first`.
    pub(super) fn dropped(&mut self, first: Position, messages: u64) {
        if self.counted == 0 && self.next.is_none_or(|next| next.sender != first.sender) {
            self.next = Some(first);
        }
        self.missed(messages);
    }

    pub(super) fn missed(&mut self, messages: u64) {
        self.counted = self.counted.saturating_add(messages);
    }

    /// Returns true if the receiver has been given neither this message nor a later one.
    pub(super) fn is_new(&self, message: Position) -> bool {
        self.next.is_none_or(|next| match message.sender.wrapping_sub(next.sender) as i32 {
            0 => message.sequence >= next.sequence,
            later => later > 0,
        })
    }

    /// Returns the number of messages that were skipped to reach `message`, and starts a new count.
    /// `was_missed` says that the message itself is among those that were counted.
    pub(super) fn finish(&mut self, message: Position, was_missed: bool) -> u64 {
        let counted = std::mem::take(&mut self.counted).saturating_sub(was_missed.into());
        let after = Position { sequence: message.sequence.wrapping_add(1), ..message };
        match self.next.replace(after) {
            Some(next) if next.sender == message.sender => {
                message.sequence.saturating_sub(next.sequence)
            }
            _ => counted,
        }
    }
}
