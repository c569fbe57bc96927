//! Segments that are found by path: how they appear, who may open them, and how they go.
//!
//! Every party holds a shared lock on the file's first byte. Whoever gets that lock exclusively
//! knows that there is no party, keeps newcomers out, and alone may remove the file. This rule and
//! the magic number hold for every layout version.

use std::{
    fs::{self, File, Metadata, Permissions},
    io::ErrorKind,
    os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown},
    path::Path,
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
    Plan,
    backing::{self, Backing},
    layout::MAGIC,
    lock::{self, Lock},
};
use crate::{Error, error::During};

const PRESENCE: u32 = 0;
/// The size of a file that its last party could empty but not remove.
const STUB: u64 = MAGIC.len() as u64;
/// How long a newcomer waits for a removal to finish.
const PATIENCE: Duration = Duration::from_secs(5);

/// Opens the segment at `path`, making it from `plan` if there is none or it is abandoned.
pub(crate) fn open(path: &Path, group: Option<u32>, plan: &Plan) -> Result<Backing, Error> {
    let path = &std::path::absolute(path).during(format_args!("resolve {path:?}"))?;
    let deadline = Instant::now() + PATIENCE;
    loop {
        let opened = match find(path, |metadata| check_access(path, metadata, group))? {
            Some(file) => enter(file, path, plan)?,
            None => create(path, group, plan)?,
        };
        match opened {
            Some(backing) => return Ok(backing),
            None if Instant::now() > deadline => return Err(Error::Busy(path.into())),
            None => thread::sleep(Duration::from_millis(1)),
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
    // The first check gives the clearer error and opens no device. Only the second has no race.
    fs::symlink_metadata(path).map_or(Ok(()), check)?;
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK | libc::O_NOCTTY;
    let file = match File::options().read(true).write(true).custom_flags(flags).open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        result => result.during(format_args!("open {path:?}"))?,
    };
    check(file.metadata().during(format_args!("examine {path:?}"))?)?;
    let mut magic = [0; MAGIC.len()];
    let is_segment = file.read_exact_at(&mut magic, 0).is_ok() && magic == MAGIC;
    is_segment.then_some(Some(file)).ok_or(Error::WrongMagic)
}

/// Whoever can write to a segment is trusted, so that must be only this user and the named group.
fn check_access(path: &Path, metadata: &Metadata, group: Option<u32>) -> Result<(), Error> {
    let in_group = group == Some(metadata.gid());
    if metadata.uid() != geteuid().as_raw() && !in_group {
        return Err(Error::ForeignOwner { path: path.into(), owner: metadata.uid() });
    }
    if metadata.mode() & if in_group { 0o002 } else { 0o022 } != 0 {
        return Err(Error::Exposed { path: path.into(), mode: metadata.mode() & 0o7777 });
    }
    Ok(())
}

/// Makes the segment with no name, and links it in only once it is whole. `None` if another came
/// first.
fn create(path: &Path, group: Option<u32>, plan: &Plan) -> Result<Option<Backing>, Error> {
    let folder = path.parent().unwrap_or(path);
    let mut options = File::options();
    options.read(true).write(true).custom_flags(libc::O_TMPFILE).mode(0o600);
    let file = options.open(folder).during(format_args!("create a file in {folder:?}"))?;
    if let Some(group) = group {
        fchown(&file, None, Some(group)).during(format_args!("give {path:?} to group {group}"))?;
    }
    let mode = Permissions::from_mode(if group.is_some() { 0o660 } else { 0o600 });
    file.set_permissions(mode).during(format_args!("set the mode of {path:?}"))?;
    backing::fill(&file, plan)?;
    lock::try_set(&file, PRESENCE, Lock::Shared)?;
    match linkat(AT_FDCWD, &backing::path_of(&file), AT_FDCWD, path, AtFlags::AT_SYMLINK_FOLLOW) {
        Err(Errno::EEXIST) => return Ok(None),
        result => result.during(format_args!("create {path:?}"))?,
    }
    Ok(Some(Backing { file, path: Some(path.into()) }))
}

/// Becomes one of the file's parties. `None` if it has gone or is going.
fn enter(file: File, path: &Path, plan: &Plan) -> Result<Option<Backing>, Error> {
    let file = Backing { file, path: Some(path.into()) };
    match reclaim(&file, path)? {
        Reclaimed::Removed => return Ok(None),
        Reclaimed::Emptied => backing::fill(&file, plan)?,
        Reclaimed::InUse => {}
    }
    let entered = lock::try_set(&file, PRESENCE, Lock::Shared)?
        && file.metadata().is_ok_and(|ours| ours.len() > STUB && is_at(&ours, path));
    Ok(entered.then_some(file))
}

/// Stops being a party, and says whether the file is gone because there was no other.
pub(crate) fn leave(file: &File, path: &Path) -> bool {
    // Unlocking by hand, as a child that is being started may still share the description.
    let unlock = || lock::try_set(file, PRESENCE, Lock::None);
    let reclaimed = unlock().and_then(|_| reclaim(file, path));
    let _ = unlock();
    matches!(reclaimed, Ok(Reclaimed::Removed))
}

pub(crate) fn is_in_use(file: &File) -> bool {
    lock::is_held(file, PRESENCE)
}

enum Reclaimed {
    InUse,
    Removed,
    /// The folder does not let us remove it, as `/dev/shm` does not if another user made it.
    Emptied,
}

/// Removes the file if it has no party, and then holds its lock.
fn reclaim(file: &File, path: &Path) -> Result<Reclaimed, Error> {
    if !lock::try_set(file, PRESENCE, Lock::Exclusive)? {
        return Ok(Reclaimed::InUse);
    }
    // The name may by now be a successor's.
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
