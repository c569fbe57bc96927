//! The sender's side of a broadcast's latest message.

use crate::{
    protocol::{Extent, INLINE_LIMIT, LatestMessage, Location},
    segment::Mapped,
    sync::{Ordering, compiler_fence},
};

#[derive(Debug)]
pub(super) struct LatestWriter {
    shared: Mapped<LatestMessage>,
    /// This sender's generation.
    sender: u32,
    /// The part of the arena that the latest message occupies. It is empty if the message is inline.
    extent: Extent,
}

impl LatestWriter {
    /// Takes over from the previous sender, whose last message stays available.
    pub(super) fn new(shared: Mapped<LatestMessage>, sender: u32) -> Self {
        let extent = match shared.read(&mut []).map(|entry| entry.location) {
            Some(Location::Arena(extent)) => extent,
            _ => Extent::default(),
        };
        Self { shared, sender, extent }
    }

    pub(super) fn extent(&self) -> Extent {
        self.extent
    }

    /// The number of the newest entry.
    pub(super) fn entry(&self) -> u64 {
        self.shared.last_written()
    }

    /// Makes `message` the latest. `place` is where it lies in the arena, if receivers may pin it.
    #[inline]
    pub(super) fn set(&mut self, sequence: u64, message: &[u8], place: Option<Extent>) {
        self.extent = Extent::default();
        if message.len() <= INLINE_LIMIT {
            self.shared.write_inline(self.sender, sequence, message);
        } else if let Some(extent) = place {
            self.extent = extent;
            self.shared.write_extent(self.sender, sequence, extent);
        } else {
            self.shared.write_unavailable(self.sender, sequence);
        }
        // SeqCst: the caller reads the receivers' slots next. If it misses a new receiver, that one
        // must see this message. A new receiver confirms its first sleep on its doorbell, which
        // waits for our store to land, so only the compiler has to be kept from reordering.
        compiler_fence(Ordering::SeqCst);
    }

    /// Stops offering the latest message, so that its space can be reused.
    pub(super) fn withdraw(&mut self) {
        self.extent = Extent::default();
        if let Some(entry) = self.shared.read(&mut []) {
            self.shared.write_unavailable(entry.sender, entry.sequence);
        }
    }

    pub(super) fn before_reading_pins(&self) {
        self.shared.before_reading_pins();
    }
}
