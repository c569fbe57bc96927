//! The format of a record: an 8-byte header, then the payload, padded to a multiple of 8.
//!
//! The header is a little-endian `u64`. Bits 0 to 29 hold the payload's length, bits 30 and 31 the
//! kind, and bits 32 to 63 the tag. No record wraps around the end of the lane.

/// The size of a header, and the alignment of every record.
pub(super) const HEADER: usize = 8;

const LEN_BITS: u32 = 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// A whole message.
    Message = 0,
    /// Fills the rest of a lap.
    Padding = 1,
    /// Opens a message that follows in fragments. The payload is its length, a little-endian `u64`.
    Large = 2,
    /// The next part of a large message.
    Fragment = 3,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Header(pub(super) u64);

impl Header {
    #[inline]
    pub(super) fn new(kind: Kind, len: usize, tag: u32) -> Self {
        debug_assert!(len < 1 << LEN_BITS);
        Self(len as u64 | (kind as u64) << LEN_BITS | u64::from(tag) << 32)
    }

    #[inline]
    pub(super) fn len(self) -> usize {
        self.0 as usize & ((1 << LEN_BITS) - 1)
    }

    /// The length if this is a whole message, and otherwise more than any lane has room for: one
    /// comparison then checks both kind and bounds.
    #[inline]
    pub(super) fn message_len(self) -> usize {
        self.0 as u32 as usize
    }

    pub(super) fn kind(self) -> Kind {
        match self.0 as u32 >> LEN_BITS {
            0 => Kind::Message,
            1 => Kind::Padding,
            2 => Kind::Large,
            _ => Kind::Fragment,
        }
    }

    #[inline]
    pub(super) fn tag(self) -> u32 {
        (self.0 >> 32) as u32
    }
}

/// The bytes that a record with `len` bytes of payload takes up.
#[inline]
pub(super) fn size(len: usize) -> usize {
    (len + 2 * HEADER - 1) & !(HEADER - 1)
}
