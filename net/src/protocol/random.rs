//! Unpredictable numbers from one seed, so that a simulation can repeat them.

use std::fmt;

use hmac_sha256::HMAC;

pub(super) struct Random {
    seed: [u8; 32],
    drawn: u64,
}

impl Random {
    pub(super) fn new(seed: [u8; 32]) -> Self {
        Self { seed, drawn: 0 }
    }

    pub(super) fn bytes<const N: usize>(&mut self) -> [u8; N] {
        self.drawn += 1;
        let bytes = HMAC::mac(self.drawn.to_le_bytes(), self.seed);
        std::array::from_fn(|index| bytes[index])
    }

    pub(super) fn number(&mut self) -> u64 {
        u64::from_le_bytes(self.bytes())
    }
}

impl fmt::Debug for Random {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Random").finish_non_exhaustive()
    }
}
