//! Reads a regular file, and notices when what was read from it is no longer there.

use std::{
    fs::{File, Metadata},
    io,
    os::unix::fs::{FileExt, MetadataExt},
    sync::Arc,
};

use super::{
    block::{BlockSender, Origin},
    position::{Cursor, Fingerprint, Position},
    splitter::{Chunk, Splitter},
};
use crate::{BoxError, Result};

pub(super) const READ_BYTES: usize = 64 << 10;

/// What one read found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Found {
    Bytes,
    End,
    /// The file was truncated or overwritten. Nothing was taken from it.
    Rewritten,
}

pub(super) struct OpenFile {
    /// The file's key in `Positions::by_file`.
    pub(super) key: u64,
    pub(super) name: Arc<str>,
    /// Whether to leave out zeros at the file's start. They appear when a file is truncated under a
    /// writer that does not append, and so goes on at its old offset.
    pub(super) skips_leading_zeros: bool,
    file: File,
    /// The file's metadata when the fingerprint was last found to match.
    metadata: Metadata,
    fingerprint: Fingerprint,
    splitter: Splitter,
}

impl OpenFile {
    /// Starts at the beginning of `file`.
    pub(super) fn new(key: u64, name: Arc<str>, file: File, metadata: Metadata) -> Self {
        Self {
            key,
            name,
            skips_leading_zeros: false,
            file,
            metadata,
            fingerprint: Fingerprint::default(),
            splitter: Splitter::default(),
        }
    }

    /// Goes on at `cursor`. The caller has made sure that the file matches `fingerprint`.
    pub(super) fn seek(&mut self, cursor: Cursor, fingerprint: Fingerprint) -> Result {
        self.splitter = Splitter::resume(cursor, &fingerprint.head)
            .map_err(|error| cannot_read(&self.name, error))?;
        self.fingerprint = fingerprint;
        Ok(())
    }

    /// Takes a fingerprint of what the file holds, unless there is one. An empty fingerprint matches
    /// any contents, so without this a truncation before the end of the first read would not show.
    pub(super) fn ensure_fingerprint(&mut self) -> Result {
        if self.fingerprint.len == 0 {
            let whole = Fingerprint::of(&self.file, self.metadata.len());
            let whole = whole.map_err(|error| cannot_read(&self.name, error))?;
            self.fingerprint = whole.unwrap_or_default();
        }
        Ok(())
    }

    pub(super) fn file(&self) -> &File {
        &self.file
    }

    pub(super) fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    pub(super) fn position(&self) -> Position {
        Position {
            path: self.name.to_string(),
            inode: self.metadata.ino(),
            size: self.metadata.len(),
            fingerprint: self.fingerprint.clone(),
            cursor: self.splitter.cursor(),
        }
    }

    pub(super) fn next_offset(&self) -> u64 {
        self.splitter.next_offset()
    }

    pub(super) fn has_unfinished_line(&self) -> bool {
        self.splitter.has_unfinished_line()
    }

    /// Whether the file starts with the bytes that `fingerprint` was taken of.
    pub(super) fn matches(&self, fingerprint: &Fingerprint) -> Result<bool> {
        fingerprint.matches(&self.file).map_err(|error| cannot_read(&self.name, error))
    }

    /// Whether the file no longer holds what was read from it. If it does, this updates `metadata`.
    pub(super) fn is_rewritten(&mut self) -> Result<bool> {
        let now = self.file.metadata().map_err(|error| cannot_read(&self.name, error))?;
        let stamp = |metadata: &Metadata| (metadata.len(), metadata.mtime(), metadata.mtime_nsec());
        if stamp(&now) != stamp(&self.metadata) {
            if !self.matches(&self.fingerprint)? {
                return Ok(true);
            }
            self.metadata = now;
        }
        Ok(false)
    }

    /// Reads once, and sends the lines that this completes.
    pub(super) fn read(&mut self, buffer: &mut [u8], sender: &mut BlockSender) -> Result<Found> {
        let offset = self.splitter.next_offset();
        let len = retry_interrupted(|| self.file.read_at(buffer, offset))
            .map_err(|error| cannot_read(&self.name, error))?;
        // This comes after the read, so that new contents are never joined to a line of the old.
        if self.is_rewritten()? {
            return Ok(Found::Rewritten);
        }
        if len == 0 {
            return Ok(Found::End);
        }

        let mut bytes = &buffer[..len];
        // The fingerprint may already cover some of these bytes.
        let covered = self.fingerprint.len.saturating_sub(offset).min(len as u64) as usize;
        self.fingerprint.extend(&bytes[covered..]);
        if self.skips_leading_zeros {
            bytes = self.splitter.skip_leading_zeros(bytes);
        }
        let chunk = self.splitter.push(bytes);
        self.send(chunk, sender)?;
        sender.check_unfinished_line(&self.splitter, &self.name)?;
        Ok(Found::Bytes)
    }

    /// Sends the last line, if it has no line end.
    pub(super) fn finish(&mut self, sender: &mut BlockSender) -> Result {
        let chunk = self.splitter.finish();
        self.send(chunk, sender)
    }

    fn send(&self, chunk: io::Result<Option<Chunk>>, sender: &mut BlockSender) -> Result {
        let Some(chunk) = chunk.map_err(|error| cannot_read(&self.name, error))? else {
            return Ok(());
        };
        let position = sender.saves_position.then(|| (self.key, self.position()));
        sender.send_chunk(chunk, &Origin { name: self.name.clone(), position })
    }
}

pub(super) fn retry_interrupted(mut read: impl FnMut() -> io::Result<usize>) -> io::Result<usize> {
    loop {
        match read() {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}

pub(super) fn cannot_read(name: &str, error: io::Error) -> BoxError {
    format!("cannot read {name}: {error}").into()
}
