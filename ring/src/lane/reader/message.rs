//! A message that is being read.

use std::{fmt, ops::Deref, ptr::NonNull};

use super::{Next, Reader};
use crate::{
    lane::{AHEAD, LONG, record, shadow::Reading},
    prefetch,
};

/// A message, borrowed from the lane. Dropping it gives its bytes back to the writer.
pub struct Message<'a> {
    reader: &'a mut Reader,
    bytes: NonNull<[u8]>,
    tag: u32,
    /// The size of the record to consume.
    size: usize,
    reading: Reading,
}

// SAFETY: a message is a `&mut Reader` and a `&[u8]`.
unsafe impl Send for Message<'_> {}
// SAFETY: as above.
unsafe impl Sync for Message<'_> {}

impl Reader {
    #[inline(always)]
    pub(super) fn lend(&mut self, next: Next) -> Message<'_> {
        match next {
            Next::InPlace(header) => {
                if header.len() >= LONG && self.window >= AHEAD + 128 {
                    let place = self.storage.at(self.tail).as_ptr();
                    prefetch::for_reading::<AHEAD>(place);
                    prefetch::for_reading::<{ AHEAD + 64 }>(place);
                }
                let (bytes, reading) = self.payload(header);
                let size = record::size(header.len());
                Message { reader: self, bytes, tag: header.tag(), size, reading }
            }
            Next::Assembled => {
                let assembly = self.assembly.as_ref().expect("a last fragment has an assembly");
                let bytes = NonNull::from(assembly.bytes());
                let tag = assembly.tag;
                let size = self.last_fragment;
                // The message borrows none of the lane's bytes.
                let reading = self.storage.shadow.read(0, 0);
                Message { reader: self, bytes, tag, size, reading }
            }
        }
    }
}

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
