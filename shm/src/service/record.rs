//! The records that carry requests and replies.
//!
//! Both start with the id of their call, and hold one message. A request's tag is the generation of
//! the server that it is for. A reply's tag says whether the server answered.

use eyewall_ring::lane::{self, Corrupt};

use crate::{
    end::{End, damage_in_writing},
    record::{Format, Payload},
};

pub(super) const ANSWERED: u32 = 0;
pub(super) const UNANSWERED: u32 = 1;

/// The id of a call: its client's generation in the high half, and a count in the low half.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct CallId(pub(super) u64);

impl CallId {
    pub(super) fn new(client: u32, count: u32) -> Self {
        Self(u64::from(client) << 32 | u64::from(count))
    }

    pub(super) fn client(self) -> u32 {
        (self.0 >> 32) as u32
    }

    pub(super) fn next(self) -> Self {
        Self::new(self.client(), (self.0 as u32).wrapping_add(1))
    }
}

/// The index of the lane that carries the replies between `end` and the slot `peer`.
pub(super) fn reply_lane(end: &End, peer: usize) -> usize {
    end.segment().layout.spokes() + end.lane_to(peer)
}

/// The longest message of this format, in bytes.
pub(super) fn max_bytes(end: &End, format: Format) -> usize {
    format.max_len(end.segment().layout.capacity()) * format.item
}

/// Publishes a record whose message of `len` bytes `fill` writes. The lane must have room for it.
#[inline]
pub(super) fn publish(
    writer: &mut lane::Writer,
    format: Format,
    tag: u32,
    call: CallId,
    len: usize,
    fill: impl FnOnce(&mut [u8]),
) -> Result<(), Corrupt> {
    let mut record = writer.try_reserve(format.prefix() + len).map_err(damage_in_writing)?;
    record.set_tag(tag);
    record[..8].copy_from_slice(&call.0.to_ne_bytes());
    fill(&mut record[format.prefix()..]);
    record.publish();
    Ok(())
}

/// Returns the message in `record`, if it holds exactly one of type `T`.
#[inline]
pub(super) fn message<T: Payload + ?Sized>(record: &[u8]) -> Result<&T, Corrupt> {
    let bytes = record.get(T::FORMAT.prefix()..).ok_or(Corrupt::Record)?;
    T::ref_from_bytes(bytes).map_err(|_| Corrupt::Record)
}
