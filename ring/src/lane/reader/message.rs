//! A message that is being read.

use std::{fmt, ops::Deref, ptr::NonNull};

use super::Reader;
use crate::lane::shadow::Reading;

/// A message, borrowed from the lane. Dropping it gives its bytes back to the writer.
pub struct Message<'a> {
    pub(super) reader: &'a mut Reader,
    pub(super) bytes: NonNull<[u8]>,
    pub(super) tag: u32,
    /// The size of the record to consume.
    pub(super) size: usize,
    pub(super) reading: Reading,
}

// SAFETY: a message is a `&mut Reader` and a `&[u8]`.
unsafe impl Send for Message<'_> {}
// SAFETY: as above.
unsafe impl Sync for Message<'_> {}

impl Message<'_> {
    /// The tag that the writer gave it.
    #[inline]
    pub fn tag(&self) -> u32 {
        self.tag
    }

    /// Ends the borrow but leaves the message in the lane, to be received again.
    #[inline]
    pub fn keep(mut self) {
        self.reading.end();
        std::mem::forget(self);
    }
}

impl Deref for Message<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: the bytes are a checked record, which the writer leaves alone until `drop`
        // consumes it, or the assembly of the reader that we borrow exclusively.
        unsafe { self.bytes.as_ref() }
    }
}

impl AsRef<[u8]> for Message<'_> {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Drop for Message<'_> {
    #[inline]
    fn drop(&mut self) {
        self.reading.end();
        self.reader.finish_message(self.size);
    }
}

impl fmt::Debug for Message<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Message")
            .field("tag", &self.tag)
            .field("len", &self.len())
            .finish_non_exhaustive()
    }
}
