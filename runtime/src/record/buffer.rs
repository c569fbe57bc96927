//! A buffer for messages that are built outside a lane.

use std::ops::Range;

use zerocopy::IntoBytes;

/// The capacity that a buffer keeps when it is cleared, in 8-byte words.
const RETAINED_WORDS: usize = 1 << 17;

/// Growable bytes that are aligned to 8, as the messages in a lane are.
#[derive(Debug, Default)]
pub(crate) struct AlignedBuffer(Vec<u64>);

impl AlignedBuffer {
    /// Appends `len` bytes on an 8-byte boundary, and returns their range.
    pub(crate) fn grow(&mut self, len: usize) -> Range<usize> {
        let start = self.size();
        self.0.resize(self.0.len() + len.div_ceil(8), 0);
        start..start + len
    }

    #[inline]
    pub(crate) fn get(&self, range: Range<usize>) -> &[u8] {
        &self.0.as_bytes()[range]
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, range: Range<usize>) -> &mut [u8] {
        &mut self.0.as_mut_bytes()[range]
    }

    /// Returns the number of bytes in use, padding included.
    #[inline]
    pub(crate) fn size(&self) -> usize {
        self.0.as_bytes().len()
    }

    /// Empties the buffer, and frees the memory that an unusually large message took.
    pub(crate) fn clear(&mut self) {
        self.0.clear();
        self.0.shrink_to(RETAINED_WORDS);
    }
}
