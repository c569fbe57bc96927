//! Finds the records in a stream of bytes, checks them and counts the messages.

use crate::lane::{
    Corrupt, Storage,
    record::{self, HEADER, Header, Kind},
};

/// A position between two records, and what lies before it.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Walk {
    /// Where the next record starts.
    pub(super) position: u64,
    /// The messages that have begun before `position`.
    pub(super) messages: u64,
    /// The bytes that the last of them still lacks, if it is a large one.
    pub(super) missing: u64,
}

impl Walk {
    /// Passes each record that starts before `until` and is whole by `end`. `orphan` is called
    /// for each fragment that belongs to no message.
    ///
    /// # Safety
    ///
    /// The protocol must give the caller the bytes from `position` to `end` to read.
    #[inline]
    pub(super) unsafe fn advance(
        &mut self,
        storage: &Storage,
        until: u64,
        end: u64,
        mut orphan: impl FnMut(u64, Header),
    ) -> Result<(), Corrupt> {
        while self.position < until && self.position + HEADER as u64 <= end {
            // SAFETY: `position` is aligned, and the header ends by `end`.
            let header = unsafe { storage.header(self.position) };
            let size = record::size(header.len());
            if size > storage.rest_of_lap(self.position) {
                return Err(Corrupt::Record);
            }
            if self.position + size as u64 > end {
                break;
            }
            match header.kind() {
                Kind::Message => {
                    // SAFETY: the caller may read up to `end`, and this record is whole.
                    unsafe { self.pass_run(storage, header, until, end) };
                    continue;
                }
                Kind::Padding => {}
                Kind::Large if header.len() == size_of::<u64>() => {
                    // SAFETY: the payload is one aligned word, and the record ends by `end`.
                    let Header(len) = unsafe { storage.header(self.position + HEADER as u64) };
                    self.begin_message(len);
                }
                Kind::Large => return Err(Corrupt::Record),
                Kind::Fragment if self.missing == 0 => orphan(self.position, header),
                Kind::Fragment => {
                    let missing = self.missing.checked_sub(header.len() as u64);
                    self.missing = missing.ok_or(Corrupt::Record)?;
                }
            }
            self.position += size as u64;
        }
        Ok(())
    }

    /// Passes the whole message at `position`, which has this `header`, and those after it in the lap
    /// that have the same length. Their places do not depend on their headers, so the processor can
    /// read many at once.
    ///
    /// # Safety
    ///
    /// As for `advance`.
    #[inline]
    unsafe fn pass_run(&mut self, storage: &Storage, header: Header, until: u64, end: u64) {
        let size = record::size(header.len()) as u64;
        let end = end.min(self.position + storage.rest_of_lap(self.position) as u64);
        let until = until.min(end - size + 1);
        let mut position = self.position + size;
        let mut messages = 1;
        // SAFETY: `position` is aligned, and a record of `size` bytes there ends by `end`.
        while position < until && unsafe { storage.header(position) }.message_len() == header.len()
        {
            position += size;
            messages += 1;
        }
        self.position = position;
        self.messages += messages;
        self.missing = 0;
    }

    #[inline]
    fn begin_message(&mut self, missing: u64) {
        self.messages += 1;
        self.missing = missing;
    }
}
