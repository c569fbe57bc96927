//! Arbitrary bytes, read as a run of choices.

use crate::protocol::decoder::take;

/// Once it is used up, every choice is the first.
pub(super) struct Script<'a>(pub(super) &'a [u8]);

impl<'a> Script<'a> {
    pub(super) fn byte(&mut self) -> u8 {
        take(&mut self.0, 1).first().copied().unwrap_or(0)
    }

    pub(super) fn below(&mut self, bound: usize) -> usize {
        usize::from(self.byte()) % bound
    }

    pub(super) fn rarely(&mut self) -> bool {
        self.byte() >= 240
    }

    pub(super) fn bytes(&mut self, most: usize) -> &'a [u8] {
        let len = self.below(most + 1);
        take(&mut self.0, len)
    }

    /// Mostly `right`, sometimes close to it, and else anything.
    pub(super) fn near(&mut self, right: u64) -> u64 {
        match self.byte() {
            ..232 => right,
            232..240 => right.wrapping_add_signed((self.byte() as i8).into()),
            240..250 => right.wrapping_add_signed(8 * i64::from(self.byte() as i8)),
            250..253 => right ^ 1 << self.below(64),
            _ => u64::from_le_bytes(std::array::from_fn(|_| self.byte())),
        }
    }
}
