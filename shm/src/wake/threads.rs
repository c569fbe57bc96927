//! Starting the crate's background threads.

use std::{io, thread};

use nix::sys::signal::{SigSet, SigmaskHow};

/// Starts a detached thread that blocks all signals, so that it takes none of the program's.
pub(super) fn spawn(name: &str, run: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let original_mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let thread = thread::Builder::new().name(name.into()).spawn(run);
    original_mask.thread_set_mask()?;
    thread.map(drop)
}
