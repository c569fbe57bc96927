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
                Kind::Message => self.begin_message(0),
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

    #[inline]
    fn begin_message(&mut self, missing: u64) {
        self.messages += 1;
        self.missing = missing;
    }
}
