//! A range of bytes in a broadcast's arena.

/// The bytes from `start` up to, but not including, `end`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Extent {
    pub(crate) start: u64,
    pub(crate) end: u64,
}

const LENGTH_BITS: u32 = 26;

impl Extent {
    /// The arena is allocated in multiples of this many bytes. A block is then never larger than
    /// the record that would hold the same message in a lane.
    pub(crate) const UNIT: u64 = if cfg!(eyewall_loom) { 64 } else { 16 };

    pub(crate) fn new(start: u64, len: u64) -> Self {
        Self { start, end: start.saturating_add(len) }
    }

    pub(crate) fn len(self) -> u64 {
        self.end - self.start
    }

    pub(crate) fn is_empty(self) -> bool {
        self.start == self.end
    }

    /// Packs the whole units that cover this extent into one word: the first unit's index in the
    /// high 38 bits, and the number of units in the low 26.
    pub(super) fn pack(self) -> u64 {
        let first = self.start / Self::UNIT;
        first << LENGTH_BITS | (self.end.div_ceil(Self::UNIT) - first)
    }

    pub(super) fn unpack(word: u64) -> Self {
        let units = word & ((1 << LENGTH_BITS) - 1);
        Self::new((word >> LENGTH_BITS) * Self::UNIT, units * Self::UNIT)
    }
}
