//! Walks the unread records of a lane from outside, while its ends keep running.
//!
//! The walk reads the segment's file and writes nothing, so it needs neither a mapping nor an end.

use std::fs::File;

use super::layout::{Layout, read_bytes, read_value};
use crate::Error;

/// The offsets of two positions in a lane's control block.
const WRITTEN: u64 = 128;
const CONSUMED: u64 = 512;

const HEADER: usize = 8;
/// The bytes of each record's payload that are passed to the caller.
const HEAD: usize = 24;
const CHUNK: u64 = 64 << 10;

/// An unread record.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RawRecord {
    /// The lane's position just after the record.
    pub(crate) end: u64,
    pub(crate) tag: u32,
    /// The length of the payload.
    pub(crate) len: usize,
    /// The start of the payload. Bytes beyond `len` are zero.
    pub(crate) head: [u8; HEAD],
}

/// The result of a walk.
pub(crate) struct Unread<A> {
    /// What the caller made of the records.
    pub(crate) summary: A,
    /// The bytes of the lane that are in use, including headers and padding.
    pub(crate) bytes: u64,
    /// The lane's capacity.
    capacity: u64,
    /// The bytes from the writer's position to the end of its lap.
    rest_of_lap: u64,
}

impl<A> Unread<A> {
    /// Returns true if the writer could add a record whose payload has `len` bytes.
    pub(crate) fn has_room(&self, len: usize) -> bool {
        let size = (HEADER + len).next_multiple_of(HEADER) as u64;
        let padding = if self.rest_of_lap < size { self.rest_of_lap } else { 0 };
        self.bytes + padding + size <= self.capacity
    }
}

/// Passes each record that is written but not consumed to `visit`, oldest first.
///
/// If the reader overtakes the walk, the summary is reset and the walk continues from the reader's
/// new position. The result therefore never rests on bytes that were being overwritten.
pub(crate) fn scan<A: Default>(
    file: &File,
    layout: &Layout,
    lane: usize,
    visit: impl FnMut(&mut A, RawRecord),
) -> Result<Unread<A>, Error> {
    let control = layout.controls.at(lane);
    let written = read_value(file, control + WRITTEN)?;
    walk(file, layout, lane, written, || read_value(file, control + CONSUMED), visit)
}

/// Like [`scan`], for a caller that knows the writer's position and how to read the reader's.
pub(super) fn walk<A: Default>(
    file: &File,
    layout: &Layout,
    lane: usize,
    written: u64,
    read_consumed: impl Fn() -> Result<u64, Error>,
    mut visit: impl FnMut(&mut A, RawRecord),
) -> Result<Unread<A>, Error> {
    let (offset, spec) = layout.lane(lane)?;
    let capacity = spec.capacity as u64;
    // Returns the bytes from the reader's position up to `written`.
    let read_backlog = || {
        let consumed = read_consumed()?;
        let backlog = (written.wrapping_sub(consumed) as i64).max(0) as u64;
        if backlog > capacity || !(written | consumed).is_multiple_of(HEADER as u64) {
            return Err(Error::Corrupt("a lane's sequence is out of range"));
        }
        Ok(backlog)
    };

    let mut unread = Unread {
        summary: A::default(),
        bytes: read_backlog()?,
        capacity,
        rest_of_lap: capacity - written % capacity,
    };
    // The walk's position, as the distance that is left to `written`.
    let mut left = unread.bytes;
    let mut chunk = Vec::new();
    while left > 0 {
        let chunk_left = left;
        let start = written.wrapping_sub(left) % capacity;
        let rest_of_lap = left.min(capacity - start);
        chunk.resize(rest_of_lap.min(CHUNK) as usize, 0);
        read_bytes(file, &mut chunk, offset + start)?;
        let backlog = read_backlog()?;
        if backlog < left {
            unread.summary = A::default();
            unread.bytes = backlog;
            left = backlog;
        }
        while let Some(bytes) = chunk.get((chunk_left - left) as usize..)
            && let Some((header, payload)) = bytes.split_first_chunk::<HEADER>()
        {
            let header = u64::from_le_bytes(*header);
            let len = header as usize & ((1 << 30) - 1);
            let size = (HEADER + len).next_multiple_of(HEADER) as u64;
            if size > rest_of_lap - (chunk_left - left) {
                return Err(Error::Corrupt("a record has an impossible length"));
            }
            // The next chunk will start with a record whose head is cut off here.
            let Some(head) = payload.get(..len.min(HEAD)) else { break };
            left -= size;
            let is_message = header as u32 >> 30 == 0;
            if is_message {
                let end = written.wrapping_sub(left);
                let mut record =
                    RawRecord { end, tag: (header >> 32) as u32, len, head: [0; HEAD] };
                record.head[..head.len()].copy_from_slice(head);
                visit(&mut unread.summary, record);
            }
        }
    }
    Ok(unread)
}
