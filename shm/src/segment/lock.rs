//! Locks on single bytes of a file, which the kernel drops when their holder dies.
//!
//! They belong to an open file description, not to a process: closing another descriptor of the
//! file leaves them alone, two parties in one process exclude each other, and no pid is involved.

use std::fs::File;

use nix::{
    errno::Errno,
    fcntl::{FcntlArg, fcntl},
    libc,
};

use crate::{Error, error::During};

#[derive(Clone, Copy)]
pub(super) enum Lock {
    None = libc::F_UNLCK as isize,
    Shared = libc::F_RDLCK as isize,
    Exclusive = libc::F_WRLCK as isize,
}

/// Sets the lock that `file` has on `byte`, unless another description is in the way.
pub(super) fn try_set(file: &File, byte: u32, lock: Lock) -> Result<bool, Error> {
    match fcntl(file, FcntlArg::F_OFD_SETLK(&request(byte, lock))) {
        Err(Errno::EAGAIN | Errno::EACCES) => Ok(false),
        result => result.map(|_| true).during("lock the segment"),
    }
}

/// Whether another description has a lock on `byte`. Only the kernel's word counts as no.
pub(super) fn is_held(file: &File, byte: u32) -> bool {
    let mut request = request(byte, Lock::Exclusive);
    fcntl(file, FcntlArg::F_OFD_GETLK(&mut request)).is_err()
        || request.l_type != libc::F_UNLCK as libc::c_short
}

fn request(byte: u32, lock: Lock) -> libc::flock {
    libc::flock {
        l_type: lock as libc::c_short,
        l_whence: libc::SEEK_SET as libc::c_short,
        l_start: byte as libc::off_t,
        l_len: 1,
        l_pid: 0,
    }
}
