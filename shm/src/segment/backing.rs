//! The file behind a segment.

use std::{
    fs::File,
    ops::Deref,
    os::fd::{AsRawFd, OwnedFd},
    path::PathBuf,
};

use nix::{
    errno::Errno,
    fcntl::{FallocateFlags, FcntlArg, SealFlag, fallocate, fcntl},
    sys::{
        memfd::{MFdFlags, memfd_create},
        resource::{Resource, getrlimit},
        sysinfo::sysinfo,
    },
};

use super::{Plan, named};
use crate::{Error, error::During};

/// The open file of a segment. The last party to close one that has a name removes it.
#[derive(Debug)]
pub(crate) struct Backing {
    pub(super) file: File,
    pub(super) path: Option<PathBuf>,
}

impl Deref for Backing {
    type Target = File;

    fn deref(&self) -> &File {
        &self.file
    }
}

impl Drop for Backing {
    fn drop(&mut self) {
        if let Some(path) = &self.path {
            named::leave(&self.file, path);
        }
    }
}

/// Makes a segment that has no name and can never change its size.
pub(crate) fn create_sealed(plan: &Plan) -> Result<Backing, Error> {
    let flags = MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING;
    let file = File::from(memfd_create("eyewall", flags).during("create a memfd")?);
    fill(&file, plan)?;
    let seals = SealFlag::F_SEAL_SHRINK | SealFlag::F_SEAL_GROW | SealFlag::F_SEAL_SEAL;
    fcntl(&file, FcntlArg::F_ADD_SEALS(seals)).during("seal the segment")?;
    Ok(Backing { file, path: None })
}

/// Accepts a descriptor only if nobody can cut the file short under our mapping.
pub(crate) fn check_sealed(descriptor: OwnedFd) -> Result<Backing, Error> {
    let seals = fcntl(&descriptor, FcntlArg::F_GET_SEALS).map(SealFlag::from_bits_retain);
    let sealed = seals.is_ok_and(|seals| seals.contains(SealFlag::F_SEAL_SHRINK));
    sealed.then(|| Backing { file: descriptor.into(), path: None }).ok_or(Error::Unsealed)
}

/// Turns a file that is empty, or nearly so, into a segment. All its pages are reserved now, since one that is found
/// missing later is a SIGBUS.
pub(super) fn fill(file: &File, plan: &Plan) -> Result<(), Error> {
    let bytes = plan.size();
    // Past these two limits the kernel answers with a fatal signal, not with an error.
    let memory = sysinfo().map_or(u64::MAX, |system| system.ram_total() + system.swap_total());
    let allowed = getrlimit(Resource::RLIMIT_FSIZE).map_or(u64::MAX, |(soft, _)| soft as _);
    let len = bytes.try_into().ok().filter(|_| bytes <= memory.min(allowed));
    let len = len.ok_or(Error::NoSpace { bytes })?;
    loop {
        match fallocate(file, FallocateFlags::empty(), 0, len) {
            Err(Errno::EINTR) => {}
            Err(Errno::ENOSPC | Errno::ENOMEM | Errno::EDQUOT | Errno::EFBIG) => {
                return Err(Error::NoSpace { bytes });
            }
            result => break result.during("reserve the segment's space")?,
        }
    }
    plan.write(file)
}

/// A path to `file`, even if it has no name.
pub(super) fn path_of(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// Another open file description of `file`, which shares no locks with it.
pub(super) fn reopen(file: &File) -> Result<File, Error> {
    let reopened = File::options().read(true).write(true).open(path_of(file));
    reopened.during("open the segment again through /proc")
}
