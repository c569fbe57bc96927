//! Ties a child process, and its process group, to its parent.

use std::{
    io::{self, PipeReader, PipeWriter},
    os::{
        fd::AsRawFd,
        unix::process::{CommandExt, parent_id},
    },
    process::{self, Child, Command},
};

use nix::{errno::Errno, libc};

/// The `libc` crate lacks this command of `fcntl`.
const F_SETSIG: libc::c_int = 10;

/// Has the kernel kill the new process when the thread that spawns it ends. That holds from before
/// the program's first instruction, unless the program is set-user-ID or has file capabilities.
pub fn kill_with_parent(command: &mut Command) {
    let parent = process::id();
    let in_child = move || {
        // SAFETY: this option takes a signal's number, and no pointer.
        if unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong) } != 0 {
            return Err(io::Error::last_os_error());
        }
        // No signal is sent for a parent that died before the call above.
        if parent_id() != parent {
            // SAFETY: `_exit` has no preconditions, and runs none of the parent's exit handlers.
            unsafe { libc::_exit(1) };
        }
        Ok(())
    };
    // SAFETY: the closure only makes system calls. It neither allocates nor takes a lock.
    unsafe { command.pre_exec(in_child) };
}

/// Has the kernel kill a child's process group when this is dropped, or when this process dies in
/// any way.
///
/// It holds both ends of a pipe that is never used. Whichever end is closed first, the kernel tells
/// the owner of the other by a signal. Here that owner is the group, and the signal is SIGKILL. The
/// kernel refers to the group itself, so a later group with the same id is safe.
#[derive(Debug)]
pub struct GroupGuard {
    _pipe: (PipeReader, PipeWriter),
}

impl GroupGuard {
    /// `leader` must have a process group of its own, and must not have been waited for.
    ///
    /// # Errors
    ///
    /// If the pipe cannot be made or set up.
    pub fn new(leader: &Child) -> io::Result<Self> {
        let pipe = io::pipe()?;
        // A negative owner is a process group.
        let owner = -leader.id().cast_signed();
        let commands =
            [(libc::F_SETOWN, owner), (F_SETSIG, libc::SIGKILL), (libc::F_SETFL, libc::O_ASYNC)];
        for end in [pipe.0.as_raw_fd(), pipe.1.as_raw_fd()] {
            for (command, argument) in commands {
                // SAFETY: the descriptor is open, and each command takes a number and no pointer.
                Errno::result(unsafe { libc::fcntl(end, command, argument) })?;
            }
        }
        Ok(Self { _pipe: pipe })
    }
}
