//! The thread that asks the kernel whether peers are alive. One serves all the ends of a process.
//!
//! No system call waits for one of several locks to be dropped, so the thread polls. It runs only
//! while the process has an end.

use std::{ops::Range, sync::Arc, thread, time::Duration};

use eyewall_ring::Doorbell;

use super::{threads, watched::Watched};
use crate::{Error, error::During, fork::PerProcess, segment::Segment};

const PERIOD: Duration = Duration::from_millis(20);

/// This is `None` while the thread is not running.
static WATCHER: PerProcess<Option<Watcher>> = PerProcess::new();

#[derive(Default)]
struct Watcher {
    next_id: u64,
    ends: Vec<(u64, Watched)>,
}

/// While this exists, the watcher evicts an end's dead peers and wakes the end.
#[derive(Debug)]
pub(crate) struct Watch {
    id: u64,
}

impl Watch {
    pub(crate) fn start(
        segment: &Arc<Segment>,
        peers: Range<usize>,
        doorbell: Doorbell,
    ) -> Result<Self, Error> {
        let watched = Watched::new(segment, peers, doorbell);
        let mut watcher = WATCHER.lock();
        if watcher.is_none() {
            threads::spawn("eyewall-watcher", run)
                .during("start the thread that watches for deaths")?;
        }
        let watcher = watcher.get_or_insert_default();
        watcher.next_id += 1;
        let id = watcher.next_id;
        watcher.ends.push((id, watched));
        Ok(Self { id })
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        if let Some(watcher) = &mut *WATCHER.lock() {
            watcher.ends.retain(|(id, _)| *id != self.id);
        }
    }
}

fn run() {
    loop {
        thread::sleep(PERIOD);
        let mut guard = WATCHER.lock();
        match &mut *guard {
            Some(watcher) if !watcher.ends.is_empty() => {
                for (_, watched) in &mut watcher.ends {
                    watched.check();
                }
            }
            _ => {
                *guard = None;
                return;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use nix::{
        libc,
        sys::wait::{WaitStatus, waitpid},
        unistd::{ForkResult, alarm, fork},
    };

    use super::WATCHER;

    #[test]
    fn a_child_that_is_forked_in_mid_check_can_start_watching() {
        let _checking = WATCHER.lock();
        // SAFETY: the child only allocates, which the C library keeps possible, locks and exits.
        let ForkResult::Parent { child } = unsafe { fork() }.unwrap() else {
            alarm::set(10);
            let inherited = WATCHER.lock().is_some();
            // SAFETY: `_exit` runs nothing of the parent's.
            unsafe { libc::_exit(inherited.into()) }
        };
        assert_eq!(waitpid(child, None), Ok(WaitStatus::Exited(child, 0)));
    }
}
