//! Checks a record, and finds its messages in the lane or in the arena.

use std::ptr::NonNull;

use eyewall_ring::lane::Corrupt;

use crate::{
    protocol::Extent,
    record::{Format, Reference, first_word},
    segment::Arena,
};

/// The messages of one record.
#[derive(Clone, Copy)]
pub(super) struct Contents {
    /// The sequence number of the first message.
    pub(super) sequence: u64,
    /// One or more whole messages, which do not change until the record is released.
    pub(super) payload: NonNull<[u8]>,
    pub(super) is_in_arena: bool,
}

#[derive(Debug)]
pub(super) struct Decoder {
    pub(super) arena: Option<Arena>,
    /// The generation of this receiver.
    pub(super) receiver: u32,
    /// This is set whenever a reference is followed.
    pub(super) has_used_arena: bool,
}

impl Decoder {
    #[inline(always)]
    pub(super) fn decode(&mut self, record: &[u8], format: Format) -> Result<Contents, Corrupt> {
        let word = first_word(record)?;
        let is_in_arena = Reference::is_flagged(word);
        let payload = if is_in_arena {
            self.follow(record).ok_or(Corrupt::Record)?
        } else {
            record.get(format.prefix()..).ok_or(Corrupt::Record)?.into()
        };
        if !format.is_possible(payload.len()) {
            return Err(Corrupt::Record);
        }
        Ok(Contents { sequence: Reference::sequence_in(word), payload, is_in_arena })
    }

    /// Returns the address of `extent`, or `None` if it is not within the arena.
    pub(super) fn locate(&mut self, extent: Extent) -> Option<NonNull<[u8]>> {
        self.arena.as_mut()?.bytes(extent)
    }

    /// The sender keeps a payload only for the receiver that the reference names, so no other
    /// receiver may follow it.
    #[inline(never)]
    fn follow(&mut self, record: &[u8]) -> Option<NonNull<[u8]>> {
        let reference = Reference::parse(record).filter(|it| it.receiver == self.receiver)?;
        self.has_used_arena = true;
        self.locate(reference.payload())
    }
}
