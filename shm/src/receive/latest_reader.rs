//! The receiver's side of a broadcast's latest message.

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

    /// Copies or pins the latest message, if there is one and `judge` has a use for it.
    pub(super) fn acquire<T>(
        &mut self,
        cursor: &BatchCursor,
        judge: impl Fn(&LatestEntry) -> Option<T>,
    ) -> Option<(LatestEntry, T)> {
        let judge = |entry: LatestEntry| match entry.location {
            Location::Unavailable => None,
            _ => judge(&entry).map(|verdict| (entry, verdict)),
        };
        self.shared.read(&mut []).and_then(judge)?;
        let found = self.shared.read_and_pin(&mut self.buffer.0, &cursor.history).and_then(judge);
        // An attempt may have pinned a message for a moment, and the sender may be waiting for that.
        if !matches!(found, Some((LatestEntry { location: Location::Arena(_), .. }, _))) {
            cursor.unpin();
        }
        found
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
