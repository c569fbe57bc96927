//! Ties a child process to its parent.

use std::{
    io,
    os::unix::process::{CommandExt, parent_id},
    process::{self, Command},
};

use nix::libc;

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
