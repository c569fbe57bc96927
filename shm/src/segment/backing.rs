//! Creating the file behind a segment, and reserving its space.

use std::{
    fs::File,
    os::fd::{AsRawFd, OwnedFd},
    path::{Path, PathBuf},
};

use nix::{
    errno::Errno,
    fcntl::{FallocateFlags, FcntlArg, SealFlag, fallocate, fcntl},
    sys::{
        memfd::{MFdFlags, memfd_create},
        resource::{Resource, getrlimit},
        statfs::{TMPFS_MAGIC, fstatfs},
        sysinfo::sysinfo,
    },
};

use super::{cgroup, layout::Layout};
use crate::{Error, error::During};

/// A smaller reservation is not worth reading the cgroup's files for. It is no more likely to
/// exceed the limit than an ordinary allocation is.
const CGROUP_CHECK_FROM: u64 = 256 << 10;

/// Creates a segment that has no name and can never shrink.
pub(crate) fn create_sealed(layout: &Layout) -> Result<File, Error> {
    let flags = MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING;
    let file = File::from(memfd_create("eyewall", flags).during("create a memfd")?);
    fill(&file, layout)?;
    let mut seals = SealFlag::F_SEAL_SHRINK | SealFlag::F_SEAL_SEAL;
    if layout.description.arena == 0 {
        seals |= SealFlag::F_SEAL_GROW;
    }
    fcntl(&file, FcntlArg::F_ADD_SEALS(seals)).during("seal the segment")?;
    Ok(file)
}

/// Accepts a descriptor only if nobody can truncate the file under our mapping.
pub(crate) fn check_sealed(descriptor: OwnedFd) -> Result<File, Error> {
    match fcntl(&descriptor, FcntlArg::F_GET_SEALS).map(SealFlag::from_bits_retain) {
        Ok(seals) if seals.contains(SealFlag::F_SEAL_SHRINK) => Ok(descriptor.into()),
        _ => Err(Error::Unsealed),
    }
}

/// Turns an empty file, or the stub of an abandoned segment, into a new segment.
pub(super) fn fill(file: &File, layout: &Layout) -> Result<(), Error> {
    reserve(file, 0, layout.size)?;
    layout.write(file)
}

/// Extends `file` from `start` to `bytes`, and allocates those pages now. Touching a page that the
/// file system cannot supply later would raise SIGBUS.
pub(super) fn reserve(file: &File, start: u64, bytes: u64) -> Result<(), Error> {
    let no_space = || Error::NoSpace { bytes };
    if !is_within_limits(file, start, bytes) {
        return Err(no_space());
    }
    let offset = start.try_into().map_err(|_| no_space())?;
    let len = (bytes - start).try_into().map_err(|_| no_space())?;
    loop {
        match fallocate(file, FallocateFlags::empty(), offset, len) {
            Err(Errno::EINTR) => {}
            Err(Errno::ENOSPC | Errno::ENOMEM | Errno::EDQUOT | Errno::EFBIG) => {
                return Err(no_space());
            }
            result => return result.during("reserve the segment's space"),
        }
    }
}

/// Checks the limits that the kernel enforces by killing the process instead of failing the call.
fn is_within_limits(file: &File, start: u64, bytes: u64) -> bool {
    let system = sysinfo().ok();
    let memory = system.map_or(u64::MAX, |system| system.ram_total() + system.swap_total());
    let file_size = getrlimit(Resource::RLIMIT_FSIZE).map_or(u64::MAX, |(soft, _)| soft as _);
    if bytes > memory.min(file_size) {
        return false;
    }
    // The pages of a file on disk can be evicted, so only a tmpfs is bound by the cgroup's limit.
    let added = bytes - start;
    let is_in_memory = || fstatfs(file).is_ok_and(|stats| stats.filesystem_type() == TMPFS_MAGIC);
    if added < CGROUP_CHECK_FROM || !is_in_memory() {
        return true;
    }
    let free_swap = system.map_or(0, |system| system.swap_free());
    cgroup::available_memory(Path::new("/proc/self"), free_swap).is_none_or(|room| added <= room)
}

/// Returns a path that leads to `file`, even if it has no name.
pub(super) fn path_of(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// Opens another file description of `file`, which shares no locks with the first.
pub(super) fn reopen(file: &File) -> Result<File, Error> {
    let reopened = File::options().read(true).write(true).open(path_of(file));
    reopened.during("open the segment again through /proc")
}
