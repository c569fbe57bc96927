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

    /// Returns the position of the latest message, whether or not it can be read.
    pub(super) fn position(&self) -> Option<Position> {
        let LatestEntry { sender, sequence, .. } = self.shared.read(&mut [])?;
        Some(Position { sender, sequence })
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

impl Position {
    fn plus(self, messages: u64) -> Self {
        Self { sequence: self.sequence.wrapping_add(messages), ..self }
    }
}

/// Works out how many messages a receiver has skipped or missed, so that each message is received,
/// counted as skipped, or reported as missed, and only one of these.
///
/// Within one sender's messages, the sequence numbers give the answer. Across a change of sender,
/// it is the count of what was dropped from the lane or missed.
#[derive(Debug, Default)]
pub(super) struct SkipCounter {
    /// The first message that has been neither received nor reported.
    next: Option<Position>,
    /// The message that the lane's next record or gap starts with, if that is known. It is before
    /// `next` if the receiver took the latest message before the sender had counted it as missed.
    next_in_lane: Option<Position>,
    counted: u64,
    /// The values of `next` and `counted` before the last call of `report`.
    before_report: (Option<Position>, u64),
}

impl SkipCounter {
    /// Records that the receiver has been given the messages before `next`.
    #[inline(always)]
    pub(super) fn received_before(&mut self, next: Position) {
        self.next = Some(next);
        self.next_in_lane = Some(next);
    }

    /// Records that `messages` were dropped from the lane, starting with `first`, and that they have
    /// been accounted for already.
    pub(super) fn passed(&mut self, first: Position, messages: u64) {
        self.next_in_lane = Some(first.plus(messages));
    }

    /// Records that the lane goes on with another sender, some of whose messages may be missed.
    pub(super) fn change_sender(&mut self) {
        self.next_in_lane = None;
    }

    /// Counts `messages` that were dropped from the lane, starting with `first`.
    pub(super) fn dropped(&mut self, first: Position, messages: u64) {
        if self.counted == 0 && self.next.is_none_or(|next| next.sender != first.sender) {
            self.next = Some(first);
        }
        self.next_in_lane = Some(first);
        self.missed(messages);
    }

    pub(super) fn missed(&mut self, messages: u64) {
        self.counted = self.counted.saturating_add(messages);
        self.next_in_lane = self.next_in_lane.map(|first| first.plus(messages));
    }

    /// Returns the number of messages up to the end of a gap that the receiver has not heard of, and
    /// starts a new count. `latest` is the message that was the latest just before the gap ended.
    pub(super) fn report(&mut self, latest: Option<Position>) -> u64 {
        self.before_report = (self.next, self.counted);
        let mut missed = std::mem::take(&mut self.counted);
        let mut counted_sender = None;
        if let (Some(next), Some(end)) = (self.next, self.next_in_lane)
            && next.sender == end.sender
        {
            missed = end.sequence.saturating_sub(next.sequence);
            self.next = Some(next.plus(missed));
            counted_sender = Some(next.sender);
        }
        // The count does not say where a gap ends among the messages of another sender.
        if let Some(latest) = latest
            && counted_sender != Some(latest.sender)
            && self.is_new(latest)
        {
            self.next = Some(latest.plus(1));
        }
        missed
    }

    /// Undoes the last call of `report`, whose result has not reached the user.
    pub(super) fn withdraw_report(&mut self) {
        (self.next, self.counted) = self.before_report;
    }

    /// Returns true if the receiver has heard of neither this message nor a later one.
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
        match self.next.replace(message.plus(1)) {
            Some(next) if next.sender == message.sender => {
                message.sequence.saturating_sub(next.sequence)
            }
            _ => counted,
        }
    }
}
