//! The two cores that pinned workloads run on.

use std::{
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    thread,
};

use core_affinity::CoreId;

use crate::Result;

/// Returns the first two cores that this thread may use.
pub fn first_two() -> Result<[CoreId; 2]> {
    let cores = core_affinity::get_core_ids().unwrap_or_default();
    Ok(*cores.first_chunk().ok_or("the benchmark needs two cores")?)
}

/// Starts two closures together, each pinned to a core, and returns the result of the second.
pub fn run_on_both<T: Send>(
    first: impl FnOnce() -> Result + Send,
    second: impl FnOnce() -> Result<T> + Send,
) -> Result<T> {
    let [first_core, second_core] = first_two()?;
    // Relaxed: the count publishes nothing. The threads do not sleep while they wait for each
    // other, because the host is most likely to move a core that has gone idle.
    let arrived = AtomicUsize::new(0);
    let arrive_on = |core| {
        let pinned = core_affinity::set_for_current(core);
        arrived.fetch_add(1, Relaxed);
        while arrived.load(Relaxed) < 2 {
            thread::yield_now();
        }
        pinned
    };
    thread::scope(|scope| {
        let first = scope.spawn(|| (arrive_on(first_core), first()));
        let second = scope.spawn(|| (arrive_on(second_core), second()));
        let (first_pinned, first) = first.join().map_err(|_| "the first side panicked")?;
        let (second_pinned, second) = second.join().map_err(|_| "the second side panicked")?;
        if !(first_pinned && second_pinned) {
            return Err("could not pin a thread".into());
        }
        first.and(second)
    })
}
