//! A large message being put together from its fragments.

use std::{fmt, slice};

use crate::lane::Corrupt;

pub(super) struct Assembly {
    pub(super) tag: u32,
    /// Words, so that the message is as well aligned as one in the lane.
    words: Vec<u64>,
    filled: usize,
    len: usize,
}

impl Assembly {
    /// Allocates nothing yet: memory follows the bytes that arrive, not the length that was claimed.
    pub(super) fn new(tag: u32, len: usize) -> Self {
        Self { tag, words: Vec::new(), filled: 0, len }
    }

    pub(super) fn push(&mut self, fragment: &[u8]) -> Result<(), Corrupt> {
        if fragment.len() > self.len - self.filled {
            return Err(Corrupt::Record);
        }
        let filled = self.filled + fragment.len();
        let words = filled.div_ceil(8);
        if words > self.words.capacity() {
            self.words.reserve_exact((2 * words).min(self.len.div_ceil(8)) - self.words.len());
        }
        self.words.resize(words, 0);
        // SAFETY: the words span at least `filled` bytes, and any bytes make valid words.
        let bytes = unsafe { slice::from_raw_parts_mut(self.words.as_mut_ptr().cast(), filled) };
        bytes[self.filled..].copy_from_slice(fragment);
        self.filled = filled;
        Ok(())
    }

    pub(super) fn is_whole(&self) -> bool {
        self.filled == self.len
    }

    pub(super) fn bytes(&self) -> &[u8] {
        // SAFETY: the words are initialised and span at least `filled` bytes.
        unsafe { slice::from_raw_parts(self.words.as_ptr().cast(), self.filled) }
    }
}

impl fmt::Debug for Assembly {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Assembly")
            .field("filled", &self.filled)
            .field("len", &self.len)
            .finish_non_exhaustive()
    }
}
