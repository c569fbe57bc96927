//! The contents of one task's state file.
//!
//! A file holds the 8 bytes `EYESTATE`, the format's version (`u32`), the number of tasks that the
//! component had (`u32`), the state, and a CRC-32 of all that (`u32`). Numbers are little-endian.

use std::io::{self, Write};

use crate::limits;

const MAGIC: [u8; 8] = *b"EYESTATE";
const VERSION: u32 = 1;
const HEADER_BYTES: usize = 16;
const CHECKSUM_BYTES: usize = 4;

/// The size of a file that holds the largest state.
pub(super) const MAX_FILE_BYTES: usize = HEADER_BYTES + limits::STATE_BYTES + CHECKSUM_BYTES;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct StateFile<'a> {
    /// How many tasks the component had when this one saved.
    pub(crate) task_count: u32,
    pub(crate) state: &'a [u8],
}

/// Why a file cannot be read, in words that follow "it".
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum FormatError {
    #[error("is damaged")]
    Damaged,
    #[error("has format version {0}, and this release reads {VERSION}")]
    Version(u32),
}

impl<'a> StateFile<'a> {
    pub(crate) fn encode(&self, mut file: impl Write) -> io::Result<()> {
        let header = [&MAGIC[..], &VERSION.to_le_bytes(), &self.task_count.to_le_bytes()].concat();
        let mut checksum = crc32fast::Hasher::new();
        checksum.update(&header);
        checksum.update(self.state);
        file.write_all(&header)?;
        file.write_all(self.state)?;
        file.write_all(&checksum.finalize().to_le_bytes())
    }

    pub(crate) fn decode(bytes: &'a [u8]) -> Result<Self, FormatError> {
        let (body, checksum) = bytes.split_last_chunk().ok_or(FormatError::Damaged)?;
        if crc32fast::hash(body) != u32::from_le_bytes(*checksum) {
            return Err(FormatError::Damaged);
        }
        let rest = body.strip_prefix(&MAGIC).ok_or(FormatError::Damaged)?;
        let (version, rest) = split_u32(rest)?;
        if version != VERSION {
            return Err(FormatError::Version(version));
        }
        let (task_count, state) = split_u32(rest)?;
        Ok(Self { task_count, state })
    }

    /// Returns the task count and the start of the state from the start of a file, unchecked.
    pub(super) fn peek(start: &'a [u8]) -> Option<Self> {
        let (task_count, state) = split_u32(start.get(HEADER_BYTES - 4..)?).ok()?;
        Some(Self { task_count, state })
    }
}

fn split_u32(bytes: &[u8]) -> Result<(u32, &[u8]), FormatError> {
    let (number, rest) = bytes.split_first_chunk().ok_or(FormatError::Damaged)?;
    Ok((u32::from_le_bytes(*number), rest))
}
