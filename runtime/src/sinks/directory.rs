//! The directory of a file sink, in which parts are made, published and recovered.

use std::{
    ffi::OsString,
    fs::{self, File, OpenOptions, TryLockError},
    io,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};

use crate::{Context, Result, config::keys, error::Unrecoverable, state};

/// How long to wait for the lock on a part. A worker that was killed holds it until it has gone.
const LOCK_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) struct PartDirectory {
    path: PathBuf,
    /// What the names of this component's parts begin with.
    prefix: String,
    /// This host's name, in a run with checkpoints over several hosts.
    host: Option<String>,
}

/// What a checkpoint holds of a part that is not yet published. Its names are a stored format.
#[derive(Serialize, Deserialize)]
pub(super) struct SyncedPart {
    pub(super) len: u64,
    directory: OsString,
    host: Option<String>,
}

impl PartDirectory {
    /// Makes the directory if need be.
    pub(super) fn open(path: &Path, task: &Context) -> Result<Self> {
        let absolute = std::path::absolute(path).map_err(cannot("make", path))?;
        state::make_directories_with_mode(&absolute, 0o777).map_err(cannot("make", path))?;
        let host: Option<String> = task.config().get(keys::HOST)?;
        let directory = Self {
            path: absolute,
            prefix: state::file_name(task.component()) + "-",
            host: host.filter(|_| task.is_exactly_once()),
        };
        if let Some(host) = &directory.host {
            let marker = directory.marker_path(host);
            File::create(&marker).map_err(cannot("create", &marker))?;
        }
        Ok(directory)
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    fn published_path(&self, number: u64) -> PathBuf {
        self.path.join(format!("{}{number}", self.prefix))
    }

    pub(super) fn hidden_path(&self, number: u64) -> PathBuf {
        self.path.join(self.hidden_name(number))
    }

    fn hidden_name(&self, number: u64) -> String {
        format!(".{}{number}", self.prefix)
    }

    /// Returns the path of the empty file by which a host shows that it writes into this directory.
    fn marker_path(&self, host: &str) -> PathBuf {
        self.path.join(format!(".{}on-{}", self.prefix, state::file_name(host)))
    }

    /// Returns whether a part has this number.
    pub(super) fn has(&self, number: u64) -> bool {
        self.published_path(number).exists() || self.hidden_path(number).exists()
    }

    /// Creates a hidden part, and locks it.
    pub(super) fn create(&self, number: u64) -> Result<File> {
        let path = self.hidden_path(number);
        let file = File::create_new(&path).map_err(cannot("create", &path))?;
        lock(&file).map_err(cannot("lock", &path))?;
        Ok(file)
    }

    pub(super) fn describe(&self, len: u64) -> SyncedPart {
        SyncedPart { len, directory: self.path.clone().into(), host: self.host.clone() }
    }

    /// Fails if someone has removed a hidden part. A recovery would take it for published.
    pub(super) fn check_is_there(&self, number: u64) -> Result {
        let path = self.hidden_path(number);
        if path.try_exists().map_err(cannot("find", &path))? {
            return Ok(());
        }
        let cause = format!("{} was removed before its lines were published", path.display());
        Err(Unrecoverable(cause.into()).into())
    }

    pub(super) fn publish(&self, number: u64) -> Result {
        self.check_is_there(number)?;
        let path = self.hidden_path(number);
        Ok(fs::rename(&path, self.published_path(number)).map_err(cannot("publish", &path))?)
    }

    pub(super) fn sync(&self) -> Result {
        Ok(state::sync_directory(&self.path).map_err(cannot("sync", &self.path))?)
    }

    /// Returns the numbers of the hidden parts, in ascending order.
    pub(super) fn hidden_parts(&self) -> Result<Vec<u64>> {
        let prefix = format!(".{}", self.prefix);
        let mut numbers = Vec::new();
        for entry in fs::read_dir(&self.path).map_err(cannot("list", &self.path))? {
            let name = entry.map_err(cannot("list", &self.path))?.file_name();
            let number = name.to_str().and_then(|name| name.strip_prefix(&prefix)?.parse().ok());
            numbers.extend(number.filter(|&number| name == *self.hidden_name(number)));
        }
        numbers.sort_unstable();
        Ok(numbers)
    }

    /// Fails if a checkpoint's part may still be hidden in some other directory. It would be taken
    /// for one that has been published.
    pub(super) fn check_is_not_elsewhere(&self, number: u64, part: &SyncedPart) -> Result {
        let original = Path::new(&part.directory).join(self.hidden_name(number));
        let is_other_host = |host: &&String| self.host.as_ref() != Some(host);
        let unseen_host =
            part.host.iter().filter(is_other_host).find(|host| !self.marker_path(host).exists());
        let here = self.path.display();
        let cause = match unseen_host {
            _ if self.has(number) => return Ok(()),
            Some(host) => format!(
                "was written on the host {host:?}, which does not share {here} with this one; \
                 copy the files there whose names begin with a dot"
            ),
            None if original.exists() => format!(
                "is not yet published, and the sink now writes into {here}; move it there, or go \
                 back to the earlier directory"
            ),
            None => return Ok(()),
        };
        Err(format!("the checkpoint's part {} {cause}", original.display()).into())
    }

    /// Publishes as much of a hidden part as the checkpoint holds, or removes it if that is nothing.
    pub(super) fn recover(&self, number: u64, synced: Option<&SyncedPart>) -> Result {
        let path = self.hidden_path(number);
        cut_back(&path, synced.map(|part| part.len)).map_err(cannot("recover", &path))?;
        if synced.is_some() { self.publish(number) } else { Ok(()) }
    }
}

/// Truncates a hidden part to the length that a checkpoint has for it, or removes it if there is none.
fn cut_back(path: &Path, len: Option<u64>) -> io::Result<()> {
    let file = OpenOptions::new().write(true).open(path)?;
    lock(&file)?;
    let Some(len) = len else { return fs::remove_file(path) };
    if file.metadata()?.len() < len {
        return Err(io::Error::other(format!("it has lost some of its {len} bytes")));
    }
    file.set_len(len)?;
    file.sync_data()
}

fn lock(file: &File) -> io::Result<()> {
    let deadline = Instant::now() + LOCK_TIMEOUT;
    while Instant::now() < deadline {
        match file.try_lock() {
            Ok(()) => return Ok(()),
            Err(TryLockError::WouldBlock) => thread::sleep(Duration::from_millis(5)),
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
    Err(io::Error::other("another run is writing it"))
}

pub(super) fn cannot(verb: &str, path: &Path) -> impl FnOnce(io::Error) -> String {
    move |error| format!("cannot {verb} {}: {error}", path.display())
}
