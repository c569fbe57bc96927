//! Where named channels live, and how to find and remove what a crash has left there.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::{Error, error::During, segment::named};

const FOLDER: &str = "/dev/shm";
const PREFIX: &str = "eyewall.";
const MAX_NAME: usize = 200;

/// The path of the channel called `name`.
pub(crate) fn path_of(name: &str) -> Result<PathBuf, Error> {
    let is_forbidden = |character: char| character == '/' || character.is_control();
    if name.is_empty() || name.len() > MAX_NAME || name.contains(is_forbidden) {
        return Err(Error::InvalidName(name.into()));
    }
    Ok(Path::new(FOLDER).join(format!("{PREFIX}{name}")))
}

/// A channel's file, as [`list`] or [`list_in`] found it.
#[derive(Clone, Debug)]
pub struct Entry {
    path: PathBuf,
    bytes: u64,
    abandoned: bool,
}

/// Lists, by path, the channels with a name that this user can open.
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
    scan(Path::new(FOLDER), |path| name_of(path).is_some())
}

/// Lists, by path, the channels in `folder` that this user can open. It opens every file there.
///
/// # Errors
///
/// [`Error::Io`] if the folder cannot be read.
pub fn list_in(folder: impl AsRef<Path>) -> Result<Vec<Entry>, Error> {
    scan(folder.as_ref(), |_| true)
}

fn scan(folder: &Path, is_candidate: impl Fn(&Path) -> bool) -> Result<Vec<Entry>, Error> {
    let mut paths: Vec<_> = fs::read_dir(folder)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect())
        .during(format_args!("list {folder:?}"))?;
    paths.retain(|path| is_candidate(path));
    paths.sort();
    let examine = |path: PathBuf| {
        let file = named::find(&path, |_| Ok(())).ok()??;
        let bytes = file.metadata().ok()?.len();
        Some(Entry { path, bytes, abandoned: !named::is_in_use(&file) })
    };
    Ok(paths.into_iter().filter_map(examine).collect())
}

fn name_of(path: &Path) -> Option<&str> {
    path.strip_prefix(FOLDER).ok()?.to_str()?.strip_prefix(PREFIX)
}

impl Entry {
    /// The name that opens it, unless it can only be opened by path.
    pub fn name(&self) -> Option<&str> {
        name_of(&self.path)
    }

    /// Its path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The space that it takes up.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Whether it had no living party when it was listed.
    pub fn is_abandoned(&self) -> bool {
        self.abandoned
    }

    /// Removes the file if it has no living party now, and says whether it is gone.
    ///
    /// # Errors
    ///
    /// An error that names the fault if the path no longer leads to a segment that can be opened.
    pub fn remove(&self) -> Result<bool, Error> {
        let file = named::find(&self.path, |_| Ok(()))?;
        Ok(file.is_none_or(|file| named::leave(&file, &self.path)))
    }
}
