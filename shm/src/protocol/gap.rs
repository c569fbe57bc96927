//! The messages that a lossy receiver has missed since it was cut off.

const STAMP_BITS: u32 = 4;
const COUNT_BITS: u32 = u64::BITS - 2 * STAMP_BITS;
const MAX_COUNT: u64 = (1 << COUNT_BITS) - 1;

/// The low bits of a number. It tells apart only numbers that are known to be close together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Stamp(u8);

impl Stamp {
    pub(crate) fn of(number: u64) -> Self {
        Self(number as u8 % (1 << STAMP_BITS))
    }
}

/// A count of missed messages. It is one word, so that its parts agree whenever the sender dies.
/// Both stamps are zero in layout 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Gap {
    pub(crate) messages: u64,
    /// The generation of the receiver that missed them.
    pub(crate) receiver: Stamp,
    /// The number of the latest message's entry when the last of them was missed.
    pub(crate) last_entry: Stamp,
}

impl Gap {
    pub(crate) fn from_word(word: u64) -> Self {
        Self {
            messages: word & MAX_COUNT,
            receiver: Stamp::of(word >> COUNT_BITS),
            last_entry: Stamp::of(word >> (COUNT_BITS + STAMP_BITS)),
        }
    }

    pub(super) fn to_word(self) -> u64 {
        let stamps = self.last_entry.0 << STAMP_BITS | self.receiver.0;
        u64::from(stamps) << COUNT_BITS | self.messages.min(MAX_COUNT)
    }

    /// Joins this gap to the one before it, unless another receiver missed that one.
    pub(super) fn after(self, earlier: Self) -> Self {
        let earlier_messages = if earlier.receiver == self.receiver { earlier.messages } else { 0 };
        Self { messages: self.messages + earlier_messages, ..self }
    }
}
