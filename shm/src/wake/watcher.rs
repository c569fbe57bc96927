//! The thread that asks the kernel whether peers live, one for all the ends of a process.
//!
//! No call waits for one of several locks to be dropped, so it polls. It runs only while the
//! process has an end.

use std::{
    io,
    ops::Range,
    process,
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
    thread::{self, JoinHandle},
    time::Duration,
};

use eyewall_ring::Doorbell;
use nix::sys::signal::SigSet;

use super::watched::Watched;
use crate::{Error, error::During, segment::Segment};

const PERIOD: Duration = Duration::from_millis(20);

/// One process's watcher. A forked child has its parent's list and not its thread, which may have
/// held the lock just then, so the child leaves all that alone and adds a home of its own.
struct PerProcess {
    process: u32,
    /// `None` while there is no thread.
    watcher: Mutex<Option<Watcher>>,
    after_fork: OnceLock<Box<PerProcess>>,
}

#[derive(Default)]
struct Watcher {
    next_id: u64,
    ends: Vec<(u64, Watched)>,
}

/// While this lives, dead peers of an end are evicted and the end is woken.
#[derive(Debug)]
pub(super) struct Watch(u64);

impl Watch {
    pub(super) fn start(
        segment: &Arc<Segment>,
        peers: Range<usize>,
        doorbell: Doorbell,
    ) -> Result<Self, Error> {
        let watched = Watched::new(segment, peers, doorbell);
        let mut watcher = lock();
        if watcher.is_none() {
            spawn("eyewall-watcher", run).during("start the thread that watches for deaths")?;
        }
        let watcher = watcher.get_or_insert_default();
        watcher.next_id += 1;
        let id = watcher.next_id;
        watcher.ends.push((id, watched));
        Ok(Self(id))
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        if let Some(watcher) = &mut *lock() {
            watcher.ends.retain(|(id, _)| *id != self.0);
        }
    }
}

fn lock() -> MutexGuard<'static, Option<Watcher>> {
    static FIRST: OnceLock<Box<PerProcess>> = OnceLock::new();
    let (mut next, process) = (&FIRST, process::id());
    let new =
        || Box::new(PerProcess { process, watcher: Mutex::new(None), after_fork: OnceLock::new() });
    loop {
        let home = next.get_or_init(new);
        if home.process == process {
            return home.watcher.lock().unwrap_or_else(PoisonError::into_inner);
        }
        next = &home.after_fork;
    }
}

fn run() {
    loop {
        thread::sleep(PERIOD);
        let mut watcher = lock();
        watcher.take_if(|watcher| watcher.ends.is_empty());
        let Some(watcher) = &mut *watcher else { return };
        watcher.ends.iter_mut().for_each(|(_, watched)| watched.check());
    }
}

/// Starts a thread of this library, which takes none of the program's signals.
pub(super) fn spawn(name: &str, run: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    let ours = SigSet::all().thread_swap_mask(nix::sys::signal::SigmaskHow::SIG_BLOCK)?;
    let thread = thread::Builder::new().name(name.into()).spawn(run);
    ours.thread_set_mask()?;
    thread
}

#[cfg(test)]
mod tests {
    use nix::{
        libc,
        sys::wait::{WaitStatus, waitpid},
        unistd::{ForkResult, alarm, fork},
    };

    #[test]
    fn a_child_that_is_forked_in_mid_check_can_start_watching() {
        let _checking = super::lock();
        // SAFETY: the child only allocates, which the C library keeps possible, locks and exits.
        let ForkResult::Parent { child } = unsafe { fork() }.unwrap() else {
            alarm::set(10);
            let inherited = super::lock().is_some();
            // SAFETY: `_exit` runs nothing of the parent's.
            unsafe { libc::_exit(inherited.into()) }
        };
        assert_eq!(waitpid(child, None), Ok(WaitStatus::Exited(child, 0)));
    }
}
