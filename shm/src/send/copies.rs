//! Copying a broadcast's small record from the lane that it was written in to all other places.

use eyewall_ring::lane;

use super::{
    latest::LatestWriter,
    subscriber::{Delivery, Subscriber},
};
use crate::record::Format;

#[derive(Debug)]
pub(super) struct Copies<'a> {
    pub(super) subscribers: &'a [Subscriber],
    /// The writers after the one that holds the original. The last is the scratch lane's, so this
    /// is empty if the original is in the scratch lane.
    pub(super) later_writers: &'a mut [lane::Writer],
    pub(super) latest: Option<&'a mut LatestWriter>,
}

impl Copies<'_> {
    /// Copies `record`, whose first message has this `sequence`, to the other receivers. Returns
    /// false if the original is in the scratch lane, and so must not be committed.
    #[inline]
    pub(super) fn deliver(
        mut self,
        record: &[u8],
        format: Format,
        sequence: u64,
        finish: impl Fn(lane::Slot<'_>),
    ) -> bool {
        let payload = &record[format.prefix()..];
        let messages = format.messages(payload.len());
        // The latest message comes first, so that a receiver that hears of a miss can find it.
        if let Some(latest) = &mut self.latest {
            let last = &payload[format.last_message(payload.len())..];
            latest.set(sequence + messages - 1, last, None);
        }
        for subscriber in self.subscribers {
            subscriber.notify(messages, self.latest.as_deref());
        }
        let Some((_scratch, writers)) = self.later_writers.split_last_mut() else { return false };
        for (subscriber, writer) in self.subscribers.iter().rev().zip(writers.iter_mut().rev()) {
            if let Delivery::Receives(tag) = subscriber.delivery {
                let mut copy = writer.try_reserve(record.len()).expect("`ready` found room");
                copy.set_tag(tag.0);
                copy.copy_from_slice(record);
                finish(copy);
            }
        }
        true
    }
}
