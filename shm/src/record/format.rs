//! The sizes and offsets of a message type within a record.

use eyewall_ring::lane::Corrupt;

use crate::{Error, segment::Schema};

pub(super) const MAX_ALIGN: usize = 128;

/// The size of the header that the lane puts before each record.
pub(super) const LANE_HEADER: usize = 8;

/// How the messages of one type lie in a record. It is a constant wherever the type is known.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    /// A typed record holds any number of messages. Any other holds one message of any length.
    pub(crate) typed: bool,
    /// The size of an item, which is a typed message or else one byte.
    pub(crate) item: usize,
    pub(crate) align: usize,
}

impl Format {
    pub(super) const BYTES: Self = Self { typed: false, item: 1, align: 1 };

    /// Returns the format that `schema` describes, unless no message type could have it.
    pub(crate) fn of(schema: &Schema) -> Result<Self, Error> {
        let item = schema.size as usize;
        let align = schema.align as usize;
        match item {
            0 => Ok(Self::BYTES),
            _ if align.is_power_of_two() && align <= MAX_ALIGN => {
                Ok(Self { typed: true, item, align })
            }
            _ => Err(Error::Corrupt("its message type has an impossible alignment")),
        }
    }

    /// The bytes before a record's first item. Together with the lane's header they are a multiple
    /// of the alignment. So is a whole record, which keeps the next one aligned too.
    #[inline(always)]
    pub(crate) const fn prefix(self) -> usize {
        if self.align > 16 { self.align - LANE_HEADER } else { 8 }
    }

    /// The most items that one record can hold in a channel of this capacity.
    pub(crate) fn max_len(self, capacity: usize) -> usize {
        (capacity / 2).saturating_sub(LANE_HEADER + self.prefix()) / self.item
    }

    /// The smallest capacity that can carry one item.
    pub(crate) fn min_capacity(self) -> usize {
        (2 * (LANE_HEADER + self.prefix() + self.item)).next_power_of_two()
    }

    /// The number of messages in a payload of `bytes`.
    #[inline(always)]
    pub(crate) fn messages(self, bytes: usize) -> u64 {
        if self.typed { (bytes / self.item) as u64 } else { 1 }
    }

    /// The offset of the last message in a payload of `bytes`, which must hold at least one.
    #[inline(always)]
    pub(crate) fn last_message(self, bytes: usize) -> usize {
        if self.typed { bytes - self.item } else { 0 }
    }

    /// Returns true if a sender could have written a payload of `bytes`.
    #[inline(always)]
    pub(crate) fn is_possible(self, bytes: usize) -> bool {
        !self.typed || (bytes != 0 && bytes.is_multiple_of(self.item))
    }

    /// Returns true if the items of `record` are aligned, as they are unless the lane is damaged.
    #[inline(always)]
    pub(crate) fn is_aligned(self, record: &[u8]) -> bool {
        (record.as_ptr().addr() + self.prefix()).is_multiple_of(self.align)
    }
}

/// Reads the word that every record starts with.
#[inline(always)]
pub(crate) fn first_word(record: &[u8]) -> Result<u64, Corrupt> {
    Ok(u64::from_ne_bytes(*record.first_chunk().ok_or(Corrupt::Record)?))
}
