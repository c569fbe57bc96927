//! Locks on single bytes of a file, which the kernel drops when their holder dies.
//!
//! These are open file description locks. Closing another descriptor of the file leaves them alone,
//! two parties in one process exclude each other, and no pid is involved.

use std::{fs::File, ops::Range};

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

/// Sets the lock that `file` has on `byte`. Returns false if another description is in the way.
pub(super) fn try_set(file: &File, byte: u64, lock: Lock) -> Result<bool, Error> {
    let result = request(byte..byte + 1, lock)
        .and_then(|request| fcntl(file, FcntlArg::F_OFD_SETLK(&request)));
    match result {
        Err(Errno::EAGAIN | Errno::EACCES) => Ok(false),
        result => result.map(|_| true).during("lock the segment"),
    }
}

/// Returns false only if the kernel confirms that no other description has a lock on `byte`.
pub(super) fn is_held(file: &File, byte: u64) -> bool {
    find(file, byte..byte + 1) != Ok(None)
}

/// Returns any one of the locks that other descriptions have within `bytes`.
pub(super) fn find(file: &File, bytes: Range<u64>) -> nix::Result<Option<Range<u64>>> {
    let mut request = request(bytes, Lock::Exclusive)?;
    fcntl(file, FcntlArg::F_OFD_GETLK(&mut request))?;
    if request.l_type == libc::F_UNLCK as libc::c_short {
        return Ok(None);
    }
    let start = request.l_start as u64;
    // A length of zero means that the lock has no end.
    let end = if request.l_len == 0 { u64::MAX } else { start + request.l_len as u64 };
    Ok(Some(start..end))
}

fn request(bytes: Range<u64>, lock: Lock) -> nix::Result<libc::flock> {
    let offset = |offset: u64| libc::off_t::try_from(offset).map_err(|_| Errno::EOVERFLOW);
    Ok(libc::flock {
        l_type: lock as libc::c_short,
        l_whence: libc::SEEK_SET as libc::c_short,
        l_start: offset(bytes.start)?,
        l_len: offset(bytes.end - bytes.start)?,
        l_pid: 0,
    })
}
