//! Segments that are found by path: how they are created, who may open them, and who removes them.
//!
//! Every party holds a shared lock on the file's first byte. Whoever gets that lock exclusively
//! knows that there is no party, keeps newcomers out, and alone may remove the file. This rule and
//! the magic number hold for every layout version.

use std::{
    fs::{self, File, Metadata, Permissions},
    io::ErrorKind,
    ops::Deref,
    os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown},
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use nix::{
    errno::Errno,
    fcntl::{AT_FDCWD, AtFlags},
    libc,
    unistd::{geteuid, linkat},
};

use super::{
    backing,
    header::MAGIC,
    layout::Layout,
    lock::{self, Lock},
};
use crate::{Error, error::During};

const DIRECTORY: &str = "/dev/shm";
const PREFIX: &str = "eyewall.";
const MAX_NAME: usize = 200;

/// The byte on which every party holds a shared lock.
const PRESENCE: u64 = 0;
/// The size of a file that its last party could empty but not remove.
const STUB: u64 = MAGIC.len() as u64;
/// How long a new party waits for a removal to finish.
const REMOVAL_TIMEOUT: Duration = Duration::from_secs(5);
/// How often a party that waits for a segment to be created looks for it.
const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// The open file of a segment. The last party to close a file that has a name removes it.
#[derive(Debug)]
pub(crate) struct SegmentFile {
    file: File,
    path: Option<PathBuf>,
}

impl SegmentFile {
    pub(crate) fn anonymous(file: File) -> Self {
        Self { file, path: None }
    }

    pub(super) fn has_name(&self) -> bool {
        self.path.is_some()
    }
}

impl Deref for SegmentFile {
    type Target = File;

    fn deref(&self) -> &File {
        &self.file
    }
}

impl Drop for SegmentFile {
    fn drop(&mut self) {
        if let Some(path) = &self.path {
            leave(&self.file, path);
        }
    }
}

/// The directory that holds the channels that have names.
pub(crate) fn directory() -> &'static Path {
    Path::new(DIRECTORY)
}

/// Returns the path of the channel called `name`.
pub(crate) fn path_of(name: &str) -> Result<PathBuf, Error> {
    let is_forbidden = |character: char| character == '/' || character.is_control();
    if name.is_empty() || name.len() > MAX_NAME || name.contains(is_forbidden) {
        return Err(Error::InvalidName(name.into()));
    }
    Ok(directory().join(format!("{PREFIX}{name}")))
}

/// The inverse of [`path_of`].
pub(crate) fn name_of(path: &Path) -> Option<&str> {
    path.strip_prefix(DIRECTORY).ok()?.to_str()?.strip_prefix(PREFIX)
}

/// Opens the segment at `path`. If there is none, or it is abandoned, creates it with `layout`.
pub(crate) fn open(path: &Path, group: Option<u32>, layout: &Layout) -> Result<SegmentFile, Error> {
    let path = &std::path::absolute(path).during(format_args!("resolve {path:?}"))?;
    let start = Instant::now();
    loop {
        let opened = match find(path, |metadata| check_access(path, metadata, group))? {
            Some(file) => enter(file, path, Some(layout))?,
            None => create(path, group, layout)?,
        };
        match opened {
            Some(file) => return Ok(file),
            None if start.elapsed() > REMOVAL_TIMEOUT => return Err(Error::Busy(path.into())),
            None => thread::sleep(Duration::from_millis(1)),
        }
    }
}

/// Opens the segment at `path` once it has a living party, waiting up to `timeout` for that.
pub(crate) fn open_existing(
    path: &Path,
    group: Option<u32>,
    timeout: Duration,
) -> Result<SegmentFile, Error> {
    let path = &std::path::absolute(path).during(format_args!("resolve {path:?}"))?;
    let start = Instant::now();
    loop {
        if let Some(file) = find(path, |metadata| check_access(path, metadata, group))?
            && is_in_use(&file)
            && let Some(file) = enter(file, path, None)?
        {
            return Ok(file);
        }
        match timeout.checked_sub(start.elapsed()) {
            Some(left) => thread::sleep(left.min(POLL_INTERVAL)),
            None => return Err(Error::NotFound(path.into())),
        }
    }
}

/// Opens the file at `path` if there is one, provided that it is a segment and passes `check`.
pub(crate) fn find(
    path: &Path,
    check: impl Fn(&Metadata) -> Result<(), Error>,
) -> Result<Option<File>, Error> {
    let check = |metadata: Metadata| match metadata.file_type() {
        kind if kind.is_symlink() => Err(Error::SymbolicLink(path.into())),
        kind if kind.is_file() => check(&metadata),
        _ => Err(Error::WrongMagic),
    };
    // Checking the path gives a clearer error and avoids opening a device. The open file is checked
    // again below, because the path may change in between.
    if let Ok(metadata) = fs::symlink_metadata(path) {
        check(metadata)?;
    }
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK | libc::O_NOCTTY;
    let file = match File::options().read(true).write(true).custom_flags(flags).open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        result => result.during(format_args!("open {path:?}"))?,
    };
    check(file.metadata().during(format_args!("examine {path:?}"))?)?;
    let mut magic = [0; MAGIC.len()];
    let is_segment = file.read_exact_at(&mut magic, 0).is_ok() && magic == MAGIC;
    if is_segment { Ok(Some(file)) } else { Err(Error::WrongMagic) }
}

/// Refuses a file that anyone but this user and the named group can write to, because whoever can
/// write to a segment is trusted.
fn check_access(path: &Path, metadata: &Metadata, group: Option<u32>) -> Result<(), Error> {
    let in_group = group == Some(metadata.gid());
    if metadata.uid() != geteuid().as_raw() && !in_group {
        return Err(Error::ForeignOwner { path: path.into(), owner: metadata.uid() });
    }
    let untrusted_writers = if in_group { 0o002 } else { 0o022 };
    if metadata.mode() & untrusted_writers != 0 {
        return Err(Error::Exposed { path: path.into(), mode: metadata.mode() & 0o7777 });
    }
    Ok(())
}

/// Creates the segment without a name, and links it to `path` once it is complete. Returns `None`
/// if another party got there first.
fn create(path: &Path, group: Option<u32>, layout: &Layout) -> Result<Option<SegmentFile>, Error> {
    let directory = path.parent().unwrap_or(path);
    let mut options = File::options();
    options.read(true).write(true).custom_flags(libc::O_TMPFILE).mode(0o600);
    let file = options.open(directory).during(format_args!("create a file in {directory:?}"))?;
    if let Some(group) = group {
        fchown(&file, None, Some(group)).during(format_args!("give {path:?} to group {group}"))?;
    }
    let mode = Permissions::from_mode(if group.is_some() { 0o660 } else { 0o600 });
    file.set_permissions(mode).during(format_args!("set the mode of {path:?}"))?;
    backing::fill(&file, layout)?;
    lock::try_set(&file, PRESENCE, Lock::Shared)?;
    match linkat(AT_FDCWD, &backing::path_of(&file), AT_FDCWD, path, AtFlags::AT_SYMLINK_FOLLOW) {
        Err(Errno::EEXIST) => return Ok(None),
        result => result.during(format_args!("create {path:?}"))?,
    }
    Ok(Some(SegmentFile { file, path: Some(path.into()) }))
}

/// Becomes one of the file's parties. Returns `None` if the file has been or is being removed. An
/// abandoned file that cannot be removed is reused for `layout`, if there is one.
fn enter(file: File, path: &Path, layout: Option<&Layout>) -> Result<Option<SegmentFile>, Error> {
    let file = SegmentFile { file, path: Some(path.into()) };
    match (reclaim(&file, path)?, layout) {
        (Reclaimed::Removed, _) | (Reclaimed::Emptied, None) => return Ok(None),
        (Reclaimed::Emptied, Some(layout)) => backing::fill(&file, layout)?,
        (Reclaimed::InUse, _) => {}
    }
    let entered = lock::try_set(&file, PRESENCE, Lock::Shared)?
        && file.metadata().is_ok_and(|ours| ours.len() > STUB && is_at(&ours, path));
    Ok(entered.then_some(file))
}

/// Stops being a party. Returns true if there was no other party, and the file is now gone.
pub(crate) fn leave(file: &File, path: &Path) -> bool {
    // Closing is not enough to unlock, because a child that is being started may share the
    // description.
    let unlock = || lock::try_set(file, PRESENCE, Lock::None);
    let reclaimed = unlock().and_then(|_| reclaim(file, path));
    let _ = unlock();
    matches!(reclaimed, Ok(Reclaimed::Removed))
}

/// Returns true if the file is all that is left of a segment whose last party could not remove it.
pub(crate) fn is_stub(file: &File) -> bool {
    file.metadata().is_ok_and(|metadata| metadata.len() <= STUB)
}

pub(crate) fn is_in_use(file: &File) -> bool {
    lock::is_held(file, PRESENCE)
}

enum Reclaimed {
    InUse,
    Removed,
    /// We may not remove the file, so we truncated it. This happens in a sticky directory such as
    /// `/dev/shm` when another user created the file.
    Emptied,
}

/// Removes the file if it has no party. In that case the caller is left with the exclusive lock.
fn reclaim(file: &File, path: &Path) -> Result<Reclaimed, Error> {
    if !lock::try_set(file, PRESENCE, Lock::Exclusive)? {
        return Ok(Reclaimed::InUse);
    }
    // The path may already lead to a newer segment.
    if !is_at(&file.metadata().during(format_args!("examine {path:?}"))?, path) {
        return Ok(Reclaimed::Removed);
    }
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            file.set_len(STUB).map(|()| Reclaimed::Emptied)
        }
        result => result.map(|()| Reclaimed::Removed),
    }
    .during(format_args!("remove the abandoned {path:?}"))
}

fn is_at(file: &Metadata, path: &Path) -> bool {
    let is_same = |named: Metadata| (named.dev(), named.ino()) == (file.dev(), file.ino());
    fs::symlink_metadata(path).is_ok_and(is_same)
}
