//! What a publisher knows of one subscriber, and how it writes to it.

use eyewall_ring::{Look, lane::Writer};

use super::format::{
    MAX_PREFIXES, MAX_TOPIC, MISSED, SKIP_WHEN_FULL, SUBSCRIBE, UNSUBSCRIBE, WhenFull,
};
use crate::session::SessionId;

/// What a skipping subscriber's lane must have free, beside twice a publication's length for the
/// publication and its padding. It covers the headers, a count of missed publications ahead of this
/// one, and a last count for when the publisher closes.
pub(super) const RESERVE: usize = 96;

#[derive(Debug)]
pub(super) struct Subscription {
    pub(super) session: SessionId,
    when_full: WhenFull,
    prefixes: Vec<Box<[u8]>>,
    /// The publications that were left out since the subscriber was last told.
    missed: u64,
}

impl Subscription {
    pub(super) fn new(session: SessionId) -> Self {
        Self { session, when_full: WhenFull::Wait, prefixes: Vec::new(), missed: 0 }
    }

    /// Applies a message of the subscriber's. Returns false if it is not allowed.
    pub(super) fn apply(&mut self, tag: u32, prefix: &[u8]) -> bool {
        match tag {
            SKIP_WHEN_FULL => self.when_full = WhenFull::Skip,
            SUBSCRIBE | UNSUBSCRIBE if prefix.len() <= MAX_TOPIC => {
                self.prefixes.retain(|known| **known != *prefix);
                if tag == SUBSCRIBE {
                    self.prefixes.push(prefix.into());
                }
            }
            _ => return false,
        }
        self.prefixes.len() <= MAX_PREFIXES
    }

    #[inline]
    pub(super) fn matches(&self, topic: &[u8]) -> bool {
        self.prefixes.iter().any(|prefix| topic.starts_with(prefix))
    }

    /// Whether the publisher has to wait before it can publish `len` bytes under `topic`.
    #[inline]
    pub(super) fn blocks(&self, writer: &mut Writer, topic: &[u8], len: usize) -> bool {
        self.when_full == WhenFull::Wait
            && writer.ready(len, Look::Everything) == Ok(false)
            && self.matches(topic)
    }

    /// Writes a publication, or counts it as missed. It must not [block](Self::blocks).
    #[inline]
    pub(super) fn deliver(&mut self, writer: &mut Writer, topic: &[u8], body: &[u8]) {
        let len = body.len() + topic.len();
        if self.when_full == WhenFull::Skip {
            if writer.backlog() + 2 * len + RESERVE > writer.capacity() {
                self.missed += 1;
                return;
            }
            self.report_missed(writer);
        }
        // There is room, so this fails only if the subscriber has left.
        if let Ok(mut slot) = writer.try_reserve(len) {
            slot[..body.len()].copy_from_slice(body);
            slot[body.len()..].copy_from_slice(topic);
            slot.set_tag(topic.len() as u32);
            slot.publish();
        }
    }

    /// Tells the subscriber what it has missed, once it has caught up with half of its lane.
    #[inline]
    pub(super) fn report_missed_if_caught_up(&mut self, writer: &mut Writer) {
        if self.missed != 0 && writer.backlog() <= writer.capacity() / 2 {
            self.report_missed(writer);
        }
    }

    /// Tells the subscriber what it has missed. `RESERVE` keeps room for this.
    #[inline]
    pub(super) fn report_missed(&mut self, writer: &mut Writer) {
        if self.missed != 0
            && let Ok(mut slot) = writer.try_reserve(size_of::<u64>())
        {
            slot.copy_from_slice(&std::mem::take(&mut self.missed).to_le_bytes());
            slot.set_tag(MISSED);
            slot.publish();
        }
    }
}
