//! Runs models of the shipped ends, on a kernel that grants `membarrier`.
//!
//! The ends inline much, and without optimisation their frames outgrow the stack that loom gives a
//! thread. So every thread of such a model is started here, with a larger one.

use loom::thread::{Builder, JoinHandle};
use loom_ring::with_membarrier;

/// Loom counts this in words.
const STACK: usize = 0x3000;

pub fn spawn<T: Send + 'static>(run: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    Builder::new().stack_size(STACK).spawn(run).unwrap()
}

pub fn model(preemptions: usize, body: impl Fn() + Copy + Send + Sync + 'static) {
    outcomes(preemptions, body);
}

/// Returns in order each value that `body` ever returned.
pub fn outcomes<T: Ord + Send + 'static>(
    preemptions: usize,
    body: impl Fn() -> T + Copy + Send + Sync + 'static,
) -> Vec<T> {
    with_membarrier(|| loom_rig::outcomes(preemptions, move || spawn(body).join().unwrap()))
}
