//! Listing the channels in a directory, and removing those that a crash has left there.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::status::{ChannelStatus, inspect_path};
use crate::{Error, error::During, segment::named};

/// A channel's file, as [`list`] or [`list_in`] found it.
#[derive(Clone, Debug)]
pub struct Entry {
    path: PathBuf,
    bytes: u64,
    abandoned: bool,
}

/// Lists the named channels that this user can open, sorted by path.
///
/// ```
/// for entry in eyewall_shm::list()? {
///     println!("{:?}: {} bytes, abandoned: {}", entry.name(), entry.bytes(), entry.is_abandoned());
/// }
/// # Ok::<(), eyewall_shm::Error>(())
/// ```
///
/// # Errors
///
/// [`Error::Io`] if `/dev/shm` cannot be read.
pub fn list() -> Result<Vec<Entry>, Error> {
    scan(named::directory(), |path| named::name_of(path).is_some())
}

/// Lists the channels in `directory` that this user can open, sorted by path. To find them it opens
/// every file there.
///
/// # Errors
///
/// [`Error::Io`] if the directory cannot be read.
pub fn list_in(directory: impl AsRef<Path>) -> Result<Vec<Entry>, Error> {
    scan(directory.as_ref(), |_| true)
}

fn scan(directory: &Path, is_candidate: impl Fn(&Path) -> bool) -> Result<Vec<Entry>, Error> {
    let mut paths: Vec<_> = fs::read_dir(directory)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect())
        .during(format_args!("list {directory:?}"))?;
    paths.retain(|path| is_candidate(path));
    paths.sort();
    let examine = |path: PathBuf| {
        let file = named::find(&path, |_| Ok(())).ok()??;
        let bytes = file.metadata().ok()?.len();
        Some(Entry { path, bytes, abandoned: !named::is_in_use(&file) })
    };
    Ok(paths.into_iter().filter_map(examine).collect())
}

impl Entry {
    /// Returns the channel's name, or `None` if it can only be opened by path.
    pub fn name(&self) -> Option<&str> {
        named::name_of(&self.path)
    }

    /// Returns the path of the channel's file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Returns the size of the channel's file.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Returns true if the channel had no living party when it was listed.
    pub fn is_abandoned(&self) -> bool {
        self.abandoned
    }

    /// Looks inside the channel, as [`inspect_path`] does.
    ///
    /// # Errors
    ///
    /// Those of [`inspect_path`].
    pub fn inspect(&self) -> Result<ChannelStatus, Error> {
        inspect_path(&self.path)
    }

    /// Removes the file if it has no living party now. Returns true if the file is gone.
    ///
    /// # Errors
    ///
    /// An error that names the fault if the path no longer leads to a segment that can be opened.
    pub fn remove(&self) -> Result<bool, Error> {
        let file = named::find(&self.path, |_| Ok(()))?;
        Ok(file.is_none_or(|file| named::leave(&file, &self.path)))
    }
}
