//! Decides where to start in a file that is not being followed yet.
//!
//! A file that is renamed needs nothing from here, because it stays open. What is left are *orphans*:
//! positions whose file was truncated, or that were saved by an earlier run. Each orphan goes to the
//! file that now holds the bytes that were read. A file that no orphan claims is new.

use std::{
    cmp::Reverse,
    fs::File,
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

use super::{
    file::{OpenFile, cannot_read},
    patterns::{Entry, original_of},
    position::{Cursor, Fingerprint, Position, read_exactly},
};
use crate::{Result, config::encoding::Encoding};

/// A file that is listed and not followed yet.
pub(super) struct Candidate {
    pub(super) file: OpenFile,
    pub(super) is_named: bool,
    /// Whether it is a rotated file that only repeats the start of its original. It is then a copy
    /// whose original has not been truncated yet, and reading it would emit lines twice.
    pub(super) is_pending_copy: bool,
    /// The path that it was rotated from, going by its name.
    original: Option<PathBuf>,
    /// The fingerprint of all that it holds.
    whole: Fingerprint,
}

impl Candidate {
    /// Returns `None` if the file has gone or shrunk meanwhile. The next scan will look again.
    pub(super) fn open(entry: &Entry) -> Result<Option<Self>> {
        let name = entry.path.to_string_lossy();
        let open = || {
            let Some(file) = open_if_present(&entry.path)? else { return Ok(None) };
            let metadata = file.metadata()?;
            let Some(whole) = Fingerprint::of(&file, metadata.len())? else { return Ok(None) };
            let original = original_of(&entry.path);
            let is_pending_copy = match &original {
                Some(path) if path.is_file() => match open_if_present(path)? {
                    Some(original) => whole.matches(&original)?,
                    None => false,
                },
                _ => false,
            };
            let mut file = OpenFile::new(0, name.as_ref().into(), file, metadata);
            file.skips_leading_zeros = true;
            Ok(Some(Self { file, is_named: entry.is_named, is_pending_copy, original, whole }))
        };
        open().map_err(|error| cannot_read(&name, error))
    }

    /// Sorts older files first. Among files of the same age, `app.log.2` is older than `app.log.1`.
    pub(super) fn age(&self) -> impl Ord + use<> {
        let modified = self.file.metadata().modified().unwrap_or(SystemTime::UNIX_EPOCH);
        let suffix = self.file.name.rsplit('.').next().filter(|_| self.original.is_some());
        let generation = suffix.and_then(|suffix| suffix.parse::<u16>().ok());
        (modified, self.original.is_none(), Reverse(generation), self.file.name.clone())
    }

    /// Leaves out all that the file holds now.
    pub(super) fn skip_to_end(&mut self) -> Result {
        let cursor = Cursor { offset: self.whole.len, ..Cursor::default() };
        self.file.seek(cursor, self.whole.clone())
    }

    /// Goes on where `orphan` left off, if this file is the orphan's in the given way.
    fn try_adopt(&mut self, orphan: &Position, how: Kinship) -> Result<bool> {
        let Position { fingerprint, cursor, .. } = orphan;
        let is_kin = match how {
            Kinship::SameInode => self.file.metadata().ino() == orphan.inode,
            Kinship::SamePath => *self.file.name == orphan.path,
            Kinship::Copy => true,
            Kinship::ShorterCopy => return self.try_adopt_as_shorter_copy(orphan),
        };
        // An empty file needs no heir, and its fingerprint would match any file that reuses its inode.
        if !is_kin || fingerprint.len == 0 || !self.file.matches(fingerprint)? {
            return Ok(false);
        }
        self.file.seek(*cursor, fingerprint.clone())?;
        Ok(true)
    }

    fn try_adopt_as_shorter_copy(&mut self, orphan: &Position) -> Result<bool> {
        let is_shorter_copy = self.original.as_deref() == Some(Path::new(&orphan.path))
            && (1..orphan.fingerprint.len).contains(&self.whole.len)
            && orphan.fingerprint.head.starts_with(&self.whole.head);
        if !is_shorter_copy {
            return Ok(false);
        }
        if orphan.cursor.offset < self.whole.len {
            self.file.seek(orphan.cursor, self.whole.clone())?;
        } else {
            self.skip_to_end()?;
        }
        Ok(true)
    }

    /// Whether `old` has been deleted after some of it was read, and this file starts with all of it.
    pub(super) fn replaces(&self, old: &OpenFile) -> Result<bool> {
        let check = || {
            let metadata = old.file().metadata()?;
            match Fingerprint::of(old.file(), metadata.len())? {
                Some(whole) if metadata.nlink() == 0 && old.next_offset() > 0 => {
                    whole.matches(self.file.file())
                }
                _ => Ok(false),
            }
        };
        check().map_err(|error| cannot_read(&self.file.name, error))
    }

    /// Whether there is something left to read, and it stops in the middle of a line.
    pub(super) fn ends_mid_line(&self) -> Result<bool> {
        let check = || {
            let newline = Encoding::detect(&self.whole.head)?.0.newline();
            let offset = self.whole.len.saturating_sub(newline.len() as u64);
            let end = read_exactly(self.file.file(), offset, newline.len())?;
            Ok(self.file.next_offset() < self.whole.len && end.as_deref() != Some(newline))
        };
        check().map_err(|error| cannot_read(&self.file.name, error))
    }
}

/// The ways in which a file can be an orphan's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kinship {
    /// It is the same file, perhaps renamed.
    SameInode,
    /// It has the same name and contents, as after a restore from a backup.
    SamePath,
    /// It has the same contents under another name.
    Copy,
    /// It is a copy, but more was written to the original and seen before that was truncated.
    ShorterCopy,
}

impl Kinship {
    const SUREST_FIRST: [Self; 4] =
        [Self::SameInode, Self::SamePath, Self::Copy, Self::ShorterCopy];
}

/// The file that takes over from an orphan, and the way in which it is the orphan's.
pub(super) type Heir = (Candidate, Kinship);

/// Takes the heir of each orphan out of `candidates`, if there is one.
pub(super) fn find_heirs<'a>(
    orphans: impl Iterator<Item = &'a Position> + Clone,
    candidates: &mut Vec<Candidate>,
) -> Result<Vec<Option<Heir>>> {
    let mut heirs: Vec<Option<Heir>> = orphans.clone().map(|_| None).collect();
    for how in Kinship::SUREST_FIRST {
        for (orphan, heir) in orphans.clone().zip(&mut heirs).filter(|(_, heir)| heir.is_none()) {
            for index in 0..candidates.len() {
                if candidates[index].try_adopt(orphan, how)? {
                    *heir = Some((candidates.remove(index), how));
                    break;
                }
            }
        }
    }
    Ok(heirs)
}

fn open_if_present(path: &Path) -> io::Result<Option<File>> {
    match File::open(path) {
        Ok(file) => Ok(Some(file)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}
