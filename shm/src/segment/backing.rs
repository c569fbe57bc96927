//! Creating the file behind a segment, and reserving its space.

use std::{
    fs::File,
    ops::Range,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::fs::MetadataExt,
    },
    path::{Path, PathBuf},
};

use nix::{
    errno::Errno,
    fcntl::{FallocateFlags, FcntlArg, SealFlag, fallocate, fcntl},
    sys::{
        memfd::{MFdFlags, memfd_create},
        resource::{Resource, getrlimit},
        signal::{SigSet, SigmaskHow},
        statfs::{TMPFS_MAGIC, fstatfs},
        sysinfo::sysinfo,
    },
};

use super::{cgroup, layout::Layout};
use crate::{Error, error::During};

/// A smaller reservation is not worth reading the cgroup's files for. It is no more likely to
/// exceed the limit than an ordinary allocation is.
pub(super) const CGROUP_CHECK_FROM: u64 = 256 << 10;

/// Creates a segment that has no name and can never shrink.
pub(crate) fn create_sealed(layout: &Layout) -> Result<File, Error> {
    let flags = MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING;
    let file = File::from(memfd_create("eyewall", flags).during("create a memfd")?);
    fill(&file, layout)?;
    let mut seals = SealFlag::F_SEAL_SHRINK | SealFlag::F_SEAL_SEAL;
    if !layout.has_arena() {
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
    reserve(file, &layout.reserved_parts())?;
    layout.write(file)
}

/// Allocates these `parts` of `file` now, and extends it to the end of the last. Touching a page
/// that the file system cannot supply later would raise SIGBUS.
pub(super) fn reserve(file: &File, parts: &[Range<u64>]) -> Result<(), Error> {
    let added: u64 = parts.iter().map(|part| part.end - part.start).sum();
    let size = parts.last().map_or(0, |part| part.end);
    let bytes = reserved_bytes(file).saturating_add(added).min(size);
    // The kernel enforces both of these limits by killing the process.
    let max_size = getrlimit(Resource::RLIMIT_FSIZE).map_or(u64::MAX, |(soft, _)| soft as _);
    if size > max_size {
        return Err(Error::NoSpace { bytes: size });
    }
    if !has_memory_for(file, added) {
        return Err(Error::NoSpace { bytes });
    }
    match parts.iter().try_for_each(|part| allocate(file, part.clone())) {
        Err(Errno::ENOSPC | Errno::ENOMEM | Errno::EDQUOT | Errno::EFBIG) => {
            Err(Error::NoSpace { bytes })
        }
        result => result.during("reserve the segment's space"),
    }
}

/// Allocates the pages of `part`, with no check of any limit.
pub(super) fn allocate(file: &File, part: Range<u64>) -> nix::Result<()> {
    change_allocation(file, FallocateFlags::empty(), part)
}

/// Gives back the pages of `part`, which nobody may be using.
pub(super) fn release(file: &File, part: Range<u64>) {
    let punch = FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE;
    // A file system that cannot do this just keeps the pages.
    let _ = change_allocation(file, punch, part);
}

fn change_allocation(file: &File, mode: FallocateFlags, part: Range<u64>) -> nix::Result<()> {
    let offset = part.start.try_into().map_err(|_| Errno::EFBIG)?;
    let len = (part.end - part.start).try_into().map_err(|_| Errno::EFBIG)?;
    retry_if_interrupted(|| fallocate(file, mode, offset, len))
}

/// Makes `call`, and repeats it with signals blocked for as long as it is interrupted.
///
/// On older kernels, any signal makes a tmpfs undo the allocation that is in progress. With a
/// frequent signal, such as a profiler's, a plain retry of a large allocation would never finish.
fn retry_if_interrupted(mut call: impl FnMut() -> nix::Result<()>) -> nix::Result<()> {
    let mut result = call();
    if result == Err(Errno::EINTR) {
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        while result == Err(Errno::EINTR) {
            result = call();
        }
        mask.thread_set_mask()?;
    }
    result
}

/// The space that the file system has allocated for `file`.
pub(crate) fn reserved_bytes(file: &File) -> u64 {
    file.metadata().map_or(0, |metadata| metadata.blocks().saturating_mul(512))
}

/// Returns false if `added` more bytes of `file` would exceed the memory of the host or the cgroup.
pub(super) fn has_memory_for(file: &File, added: u64) -> bool {
    let system = sysinfo().ok();
    let memory = system.map_or(u64::MAX, |system| system.ram_total() + system.swap_total());
    if reserved_bytes(file).saturating_add(added) > memory {
        return false;
    }
    // The pages of a file on disk can be evicted, so only a tmpfs is bound by the cgroup's limit.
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

#[cfg(test)]
mod tests {
    use nix::sys::signal::Signal;

    use super::*;

    fn profiler_is_blocked() -> bool {
        SigSet::thread_get_mask().unwrap().contains(Signal::SIGPROF)
    }

    #[test]
    fn an_interrupted_call_is_repeated_with_signals_blocked_and_the_mask_is_restored() {
        for outcome in [Ok(()), Err(Errno::ENOSPC)] {
            let mut blocked = Vec::new();
            let result = retry_if_interrupted(|| {
                blocked.push(profiler_is_blocked());
                if blocked.len() < 3 { Err(Errno::EINTR) } else { outcome }
            });
            assert_eq!(result, outcome);
            assert_eq!(blocked, [false, true, true]);
            assert!(!profiler_is_blocked());
        }
    }
}
