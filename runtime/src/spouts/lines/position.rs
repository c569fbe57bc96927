//! How far each file has been read, and the state that `Lines` saves.

use std::{collections::BTreeMap, fs::File, io, os::unix::fs::FileExt, time::SystemTime};

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::Result;

/// The first byte of the saved state. MessagePack with named fields follows, so the names of the
/// fields in this file are a stored format.
const VERSION: u8 = 1;
/// How many bytes a fingerprint covers at each end.
const SAMPLE_BYTES: usize = 1024;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct SavedState {
    /// Without this, compressed files are not looked at.
    pub(super) saved_at: Option<SystemTime>,
    /// `None` until the reading thread has looked at the files for the first time.
    pub(super) files: Option<Positions>,
    /// Lines that were emitted and failed, and have yet to be replayed.
    pub(super) unacked: Vec<UnackedLine>,
}

impl SavedState {
    pub(super) fn encode(&self) -> Result<Vec<u8>> {
        let mut bytes = vec![VERSION];
        rmp_serde::encode::write_named(&mut bytes, self)?;
        Ok(bytes)
    }

    pub(super) fn decode(bytes: &[u8]) -> Result<Self> {
        let state =
            bytes.strip_prefix(&[VERSION]).and_then(|rest| rmp_serde::from_slice(rest).ok());
        Ok(state.ok_or("it is not the state of `Lines`, or it is from a later release")?)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct UnackedLine {
    pub(super) file: String,
    pub(super) number: u64,
    /// Not valid UTF-8 if the line was set aside.
    pub(super) bytes: ByteBuf,
}

/// The position in each file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Positions {
    /// How many times the whole list of files has been read, for `Lines::repeat`.
    pub(super) passes: usize,
    /// By a number that rises in the order in which the files are read.
    pub(super) by_file: BTreeMap<u64, Position>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Position {
    pub(super) path: String,
    /// The device is left out, since its number can change when the machine restarts.
    pub(super) inode: u64,
    /// The file's size when it was last looked at.
    pub(super) size: u64,
    pub(super) fingerprint: Fingerprint,
    pub(super) cursor: Cursor,
}

/// A place between two lines of a file.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Cursor {
    /// Where to go on reading, in bytes.
    pub(super) offset: u64,
    /// The number of lines before `offset`.
    pub(super) lines_before: u64,
    /// The number of lines that were emitted. If the spout stopped inside a block, `offset` is that
    /// block's start and this is greater than `lines_before`. The difference is skipped.
    pub(super) lines_emitted: u64,
    /// Whether the line before `offset` was emitted without a line end.
    pub(super) is_mid_line: bool,
}

/// Recognises the bytes that have been seen in a file, by their start and their end.
///
/// An inode cannot do that. It stays the same when a file is truncated and written again, differs in
/// a copy, and is used again once a file is deleted.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Fingerprint {
    /// How many bytes have been seen. They include all that have been read.
    pub(super) len: u64,
    /// The first of those bytes.
    pub(super) head: ByteBuf,
    /// The number and the CRC-32 of the last of those bytes.
    tail_len: u16,
    tail_checksum: u32,
}

impl Fingerprint {
    /// Takes the fingerprint of the first `len` bytes of `file`. Returns `None` if it is shorter.
    pub(super) fn of(file: &File, len: u64) -> io::Result<Option<Self>> {
        let sample_len = len.min(SAMPLE_BYTES as u64) as usize;
        let head = read_exactly(file, 0, sample_len)?;
        let tail = read_exactly(file, len - sample_len as u64, sample_len)?;
        Ok(head.zip(tail).map(|(head, tail)| Self {
            len,
            head: head.into(),
            tail_len: sample_len as u16,
            tail_checksum: crc32fast::hash(&tail),
        }))
    }

    /// Adds bytes that have just been read.
    pub(super) fn extend(&mut self, bytes: &[u8]) {
        let room = SAMPLE_BYTES.saturating_sub(self.head.len());
        self.head.extend(bytes.iter().take(room));
        self.len += bytes.len() as u64;
        if let Some(tail) = bytes.rchunks(SAMPLE_BYTES).next() {
            self.tail_len = tail.len() as u16;
            self.tail_checksum = crc32fast::hash(tail);
        }
    }

    /// Whether `file` starts with the bytes that were read.
    pub(super) fn matches(&self, file: &File) -> io::Result<bool> {
        let Some(tail_offset) = self.len.checked_sub(self.tail_len.into()) else {
            return Ok(false);
        };
        let head = read_exactly(file, 0, self.head.len())?;
        let tail = read_exactly(file, tail_offset, self.tail_len.into())?;
        Ok(head.is_some_and(|head| head == *self.head)
            && tail.is_some_and(|tail| crc32fast::hash(&tail) == self.tail_checksum))
    }
}

/// Reads `len` bytes at `offset`. Returns `None` if the file ends first.
pub(super) fn read_exactly(file: &File, offset: u64, len: usize) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = vec![0; len];
    match file.read_exact_at(&mut bytes, offset) {
        Ok(()) => Ok(Some(bytes)),
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(None),
        Err(error) => Err(error),
    }
}
