//! Finds the files that glob patterns name, and those that rotation has made of them.

use std::{
    collections::BTreeMap,
    fs::{self, Metadata},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

use glob::{GlobError, MatchOptions, Pattern};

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

    /// Returns whether it matches the file's name, or the name that the file was rotated from.
    fn covers_name(&self, path: &Path) -> bool {
        self.matches(path) || original_of(path).is_some_and(|original| self.matches(&original))
    }

    fn list_neighbours(&self) -> Result<Vec<PathBuf>> {
        let has_gone = |error: &GlobError| error.error().kind() == io::ErrorKind::NotFound;
        let paths =
            glob::glob(&self.neighbours)?.filter(|path| !path.as_ref().is_err_and(has_gone));
        Ok(paths.collect::<Result<_, _>>()?)
    }
}

/// The patterns of a component, as one of its tasks sees them.
pub(super) struct Patterns {
    pub(super) own: Vec<FilePattern>,
    pub(super) of_other_tasks: Vec<FilePattern>,
}

impl Patterns {
    /// Lists the regular files to follow. Links can give one file several entries.
    pub(super) fn list(&self) -> Result<BTreeMap<FileId, Vec<Entry>>> {
        let mut files = BTreeMap::<_, Vec<_>>::new();
        for pattern in &self.own {
            for path in pattern.list_neighbours()? {
                if !pattern.covers_name(&path) || uncompressed_rotation(&path).is_some() {
                    continue;
                }
                let Some(file) = regular_file(&path)? else { continue };
                if self.is_for_another_task(&path) {
                    let cause = "matches the patterns of two tasks, which would both read it";
                    return Err(format!("{} {cause}", path.display()).into());
                }
                let is_named = pattern.matches(&path);
                files.entry(id_of(&file)).or_default().push(Entry { path, is_named });
            }
        }
        Ok(files)
    }

    pub(super) fn is_for_another_task(&self, path: &Path) -> bool {
        let covers = |pattern: &FilePattern| {
            let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
            let neighbours = pattern.neighbours.as_str();
            // A listing leaves out the `./` at the start of a pattern.
            let is_neighbour = Pattern::new(neighbours.trim_start_matches("./")).is_ok_and(|it| {
                it.matches_path_with(path.strip_prefix(".").unwrap_or(path), options)
            });
            is_neighbour && pattern.covers_name(path)
        };
        self.of_other_tasks.iter().any(covers)
    }

    /// Returns a rotated file that was last written after `time`, and is only there compressed.
    /// Compressors give their output the time of their input.
    pub(super) fn find_compressed_since(&self, time: SystemTime) -> Result<Option<PathBuf>> {
        for pattern in &self.own {
            for path in pattern.list_neighbours()? {
                if let Some(plain) = uncompressed_rotation(&path)
                    && pattern.covers_name(&plain)
                    && !plain.exists()
                    && let Some(file) = regular_file(&path)?
                    && file.modified()? > time
                {
                    return Ok(Some(path));
                }
            }
        }
        Ok(None)
    }
}

/// Returns `None` if the path has gone, or is something else.
fn regular_file(path: &Path) -> Result<Option<Metadata>> {
    match fs::metadata(path) {
        Ok(file) => Ok(Some(file).filter(Metadata::is_file)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(cannot_read(&path.to_string_lossy(), error)),
    }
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

/// If `path` is a rotated file that has been compressed, returns the path that it had before.
fn uncompressed_rotation(path: &Path) -> Option<PathBuf> {
    path.extension().filter(|&extension| COMPRESSED.iter().any(|it| extension == *it))?;
    Some(path.with_extension("")).filter(|plain| original_of(plain).is_some())
}
