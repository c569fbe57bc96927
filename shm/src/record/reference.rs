//! The record that stands in a lane for a payload in the arena.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::format::Format;
use crate::protocol::Extent;

/// The bit of a record's first word that marks it as a reference.
const FLAG: u64 = 1 << 63;

#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Reference {
    flagged_sequence: u64,
    offset: u64,
    len: u32,
    /// The whole generation of the receiver for which the sender keeps the payload. The record's
    /// tag has only its low byte, which is not enough to rest memory safety on.
    pub(crate) receiver: u32,
}

impl Reference {
    pub(crate) fn new(sequence: u64, payload: Extent, receiver: u32) -> Self {
        let len = payload.len() as u32;
        Self { flagged_sequence: sequence | FLAG, offset: payload.start, len, receiver }
    }

    /// Returns true if a record that starts with this word is a reference.
    #[inline(always)]
    pub(crate) fn is_flagged(first_word: u64) -> bool {
        first_word & FLAG != 0
    }

    /// Returns the sequence number in the first word of a record of either kind.
    pub(crate) fn sequence_in(first_word: u64) -> u64 {
        first_word & !FLAG
    }

    /// Returns `None` if `record` is not a reference.
    pub(crate) fn parse(record: &[u8]) -> Option<Self> {
        let (reference, _padding) = Self::read_from_prefix(record).ok()?;
        Self::is_flagged(reference.flagged_sequence).then_some(reference)
    }

    /// The length of a reference's record, which is padded to keep the next record aligned.
    pub(crate) fn record_len(format: Format) -> usize {
        size_of::<Self>().max(format.prefix())
    }

    pub(crate) fn payload(self) -> Extent {
        Extent::new(self.offset, self.len.into())
    }
}
