//! How every loom model is run.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
};

/// Runs `body` in each interleaving that loom finds within so many `preemptions`.
pub fn model(preemptions: usize, body: impl Fn() + Send + Sync + 'static) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(preemptions);
    model.max_branches = 10_000;
    model.check(body);
}

/// Like [`model`], and gives in order each value that `body` ever returned.
///
/// A model that looks only once must show with this that it saw both sides of its race. Loom
/// remembers only the last access to an atomic, so it misses the race between one thread's load and
/// another's store if that one loads too just before. Have the storing thread start first.
pub fn outcomes<T: Ord + Send + 'static>(
    preemptions: usize,
    body: impl Fn() -> T + Send + Sync + 'static,
) -> Vec<T> {
    let seen = Arc::new(Mutex::new(BTreeSet::new()));
    let noted = seen.clone();
    model(preemptions, move || {
        let outcome = body();
        noted.lock().unwrap().insert(outcome);
    });
    Vec::from_iter(std::mem::take(&mut *seen.lock().unwrap()))
}
