//! Finds the files that glob patterns name, and those that rotation has made of them.

use std::{
    collections::BTreeMap,
    fs::{self, Metadata},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use glob::{MatchOptions, Pattern};

use super::file::cannot_read;
use crate::Result;

/// The extensions that a rotated file gets when it is compressed.
const COMPRESSED: [&str; 6] = ["bz2", "gz", "lz4", "xz", "zip", "zst"];

/// A file's device and inode.
pub(super) type FileId = (u64, u64);

pub(super) fn id_of(metadata: &Metadata) -> FileId {
    (metadata.dev(), metadata.ino())
}

pub(super) struct FilePattern {
    /// A glob for every file in the directories that the pattern names.
    neighbours: String,
    name: Pattern,
}

/// One name of a file that is to be followed.
pub(super) struct Entry {
    pub(super) path: PathBuf,
    /// Whether a pattern names it. If not, it is only a rotated form of a name that one does.
    pub(super) is_named: bool,
}

impl FilePattern {
    pub(super) fn new(pattern: &Path) -> Result<Self> {
        let refuse = |cause: &str| format!("cannot follow {}: {cause}", pattern.display());
        let text = pattern.to_str().ok_or_else(|| refuse("a pattern must be UTF-8"))?;
        Pattern::new(text).map_err(|error| refuse(error.msg))?;
        let (directory, name) = text.split_at(text.rfind('/').map_or(0, |slash| slash + 1));
        if name.is_empty() || name == "**" || pattern.is_dir() {
            return Err(refuse("name the files in the directory, as in `logs/*.log`").into());
        }
        if fs::metadata(pattern).is_ok_and(|file| !file.is_file()) {
            return Err(refuse("it is not a regular file").into());
        }
        let name = Pattern::new(name).map_err(|error| refuse(error.msg))?;
        Ok(Self { neighbours: format!("{directory}*"), name })
    }

    fn matches(&self, path: &Path) -> bool {
        // As in a shell, a wildcard does not match the dot of a hidden file.
        let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        self.name.matches_with(&name, options)
    }
}

/// Lists the regular files to follow. Links can give one file several entries.
pub(super) fn list(patterns: &[FilePattern]) -> Result<BTreeMap<FileId, Vec<Entry>>> {
    let mut files = BTreeMap::<_, Vec<_>>::new();
    for pattern in patterns {
        for path in glob::glob(&pattern.neighbours)? {
            let path = match path {
                Ok(path) => path,
                Err(error) if error.error().kind() == io::ErrorKind::NotFound => continue,
                Err(error) => return Err(error.into()),
            };
            let is_named = pattern.matches(&path);
            let is_rotated = original_of(&path).is_some_and(|original| pattern.matches(&original));
            if !(is_named || is_rotated) || is_compressed_rotation(&path) {
                continue;
            }
            match fs::metadata(&path) {
                Ok(file) if file.is_file() => {
                    files.entry(id_of(&file)).or_default().push(Entry { path, is_named })
                }
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    return Err(cannot_read(&path.to_string_lossy(), error));
                }
                _ => {}
            }
        }
    }
    Ok(files)
}

/// If `path` has a rotation's suffix, as `app.log.1`, `app.log-20260131` and `app.log.2026-01-31` do,
/// returns the path without it.
pub(super) fn original_of(path: &Path) -> Option<PathBuf> {
    let name = path.file_name()?.to_str()?;
    let is_stamp = |suffix: &str| {
        suffix.starts_with(|c: char| c.is_ascii_digit())
            && suffix.chars().all(|c| c.is_ascii_digit() || "-_".contains(c))
    };
    let after_dot = name.rsplit_once('.').filter(|(_, suffix)| is_stamp(suffix));
    // A short number after a dash more likely tells instances apart, as in `worker-1`.
    let after_dash = || {
        let mut splits =
            name.match_indices('-').map(|(dash, _)| (&name[..dash], &name[dash + 1..]));
        splits.find(|(_, suffix)| suffix.len() >= 6 && is_stamp(suffix))
    };
    let (original, _) = after_dot.or_else(after_dash)?;
    (!original.is_empty()).then(|| path.with_file_name(original))
}

fn is_compressed_rotation(path: &Path) -> bool {
    let is_compressed =
        path.extension().is_some_and(|extension| COMPRESSED.iter().any(|it| extension == *it));
    is_compressed && original_of(&path.with_extension("")).is_some()
}
