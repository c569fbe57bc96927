//! One topology's state directory, and the lock that gives it to one run at a time.

use std::{
    collections::BTreeSet,
    fmt::Display,
    fs::{self, DirBuilder, File, OpenOptions, TryLockError},
    io::{self, Read},
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use super::format::MAX_FILE_BYTES;
use crate::RunError;

const LOCK: &str = "lock";

/// A directory that this process has locked. Dropping it unlocks it.
pub(super) struct Directory {
    path: PathBuf,
    lock: File,
}

impl Directory {
    /// Locks the directory, after making it if need be.
    pub(super) fn lock(path: &Path) -> Result<Self, RunError> {
        Self::try_lock(path)?.ok_or_else(|| error_at(path, "another run is using it"))
    }

    /// Like `lock`, but returns `None` if another run has the lock.
    pub(super) fn try_lock(path: &Path) -> Result<Option<Self>, RunError> {
        let failed = |error| error_at(path, error);
        make_directories(path).map_err(failed)?;
        let lock = create_private(&path.join(LOCK)).map_err(failed)?;
        match lock.try_lock() {
            Ok(()) => Ok(Some(Self { path: path.to_owned(), lock })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(failed(error)),
        }
    }

    /// Takes the lock again if its file was deleted, since another run could then have started.
    pub(super) fn renew_lock(&mut self) -> Result<(), RunError> {
        let identity = |file: fs::Metadata| (file.dev(), file.ino());
        let held = self.lock.metadata().map_err(|error| error_at(&self.path, error))?;
        if fs::metadata(self.path.join(LOCK)).map(identity).ok() != Some(identity(held)) {
            *self = Self::lock(&self.path)?;
        }
        Ok(())
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Directory {
    fn drop(&mut self) {
        // Closing is not enough while another thread's child is between its fork and its exec.
        let _ = self.lock.unlock();
    }
}

/// Makes the missing directories of `path`, and syncs their entries so that they outlast a power cut.
pub(crate) fn make_directories_with_mode(path: &Path, mode: u32) -> io::Result<()> {
    let missing: Vec<_> = path.ancestors().take_while(|ancestor| !ancestor.exists()).collect();
    DirBuilder::new().recursive(true).mode(mode).create(path)?;
    for parent in missing.into_iter().filter_map(Path::parent) {
        match sync_directory(parent) {
            // A directory may allow new entries and yet not be readable, which a sync needs.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {}
            synced => synced?,
        }
    }
    Ok(())
}

/// Makes the missing directories of `path`, for their owner alone.
pub(super) fn make_directories(path: &Path) -> io::Result<()> {
    make_directories_with_mode(path, 0o700)
}

/// Fails if this host cannot see the directory that the leader has locked.
pub(crate) fn check_shared(path: &Path) -> Result<(), RunError> {
    fs::metadata(path.join(LOCK)).map(drop).map_err(|error| {
        let rule = "for checkpoints, all hosts must have the same directory under this path";
        error_at(path, format!("a worker cannot see it ({error}); {rule}"))
    })
}

pub(crate) fn sync_directory(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// Creates or empties a file that only its owner can read.
pub(super) fn create_private(path: &Path) -> io::Result<File> {
    OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(path)
}

/// Reads a state file. One that is past the limit is cut short, and so is found damaged.
pub(super) fn read_file(path: &Path) -> Result<Vec<u8>, RunError> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES as u64).read_to_end(&mut bytes))
        .map_err(|error| error_at(path, error))?;
    Ok(bytes)
}

/// The names of the files in a directory, at one moment.
pub(super) struct Listing(BTreeSet<String>);

impl Listing {
    pub(super) fn of(path: &Path) -> Result<Self, RunError> {
        let list = || {
            let mut names = BTreeSet::new();
            for entry in fs::read_dir(path)? {
                let entry = entry?;
                if !entry.file_type()?.is_dir() {
                    names.insert(entry.file_name().to_string_lossy().into_owned());
                }
            }
            io::Result::Ok(Self(names))
        };
        list().map_err(|error| error_at(path, error))
    }

    pub(super) fn contains(&self, name: &str) -> bool {
        self.0.contains(name)
    }

    /// Returns the names that end in `extension`, without it. Hidden files, such as those that
    /// editors and other systems leave beside a file, are left out.
    pub(super) fn stems(&self, extension: &str) -> impl Iterator<Item = &str> {
        let visible = self.0.iter().filter(|name| !name.starts_with('.'));
        visible.filter_map(move |name| name.strip_suffix(extension))
    }
}

pub(crate) fn error_at(path: &Path, cause: impl Display) -> RunError {
    RunError::State { path: path.display().to_string(), cause: cause.to_string() }
}
