//! The consumers of a ring, and which of them gate the producers.

use std::sync::Arc;

use super::cursor::Cursor;
use crate::{
    asymmetric_fence::{AsymmetricFence, Scope},
    sync::{AtomicU64, Mutex, Ordering, fence, lock},
};

#[derive(Debug)]
pub(super) struct ConsumerRegistry {
    entries: Mutex<Vec<Entry>>,
    /// Counts the changes to the entries. It changes only under their lock, which publishes them.
    version: AtomicU64,
    /// Orders a reader's joining against the producers' polls.
    fence: AsymmetricFence,
}

#[derive(Debug)]
struct Entry {
    cursor: Arc<Cursor>,
    /// No stage of the graph follows this consumer. Producers wait only for such consumers, because
    /// every other one is at least as far on.
    is_gating: bool,
}

impl ConsumerRegistry {
    pub(super) fn new() -> Self {
        Self {
            entries: Mutex::new(Vec::new()),
            version: AtomicU64::new(0),
            fence: AsymmetricFence::new(Scope::Process),
        }
    }

    fn update<R>(&self, change: impl FnOnce(&mut Vec<Entry>) -> R) -> R {
        let mut entries = lock(&self.entries);
        // Relaxed: see `version`.
        self.version.fetch_add(1, Ordering::Relaxed);
        change(&mut entries)
    }

    /// Adds a stage to a ring that has not started. It gates in place of its dependencies.
    pub(super) fn add_stage(&self, cursor: Arc<Cursor>, dependencies: &[Arc<Cursor>]) {
        self.update(|entries| {
            for entry in entries.iter_mut() {
                if dependencies.iter().any(|dependency| Arc::ptr_eq(dependency, &entry.cursor)) {
                    entry.is_gating = false;
                }
            }
            entries.push(Entry { cursor, is_gating: true });
        });
    }

    /// Adds a reader to a running ring, at the position of `dependency`. Returns false if the
    /// system refuses the heavy fence.
    ///
    /// A producer that misses the new version read its gating cursors before the heavy fence.
    /// None of them was ahead of `dependency`, so the producer will not go a lap past the position
    /// that is read after the fence. The fence also shows the reader every flag of the available
    /// buffer that those cursors had passed.
    pub(super) fn add_reader(&self, cursor: &Arc<Cursor>, dependency: &Cursor) -> bool {
        self.update(|entries| {
            // SeqCst: with `heavy`, pairs with `light` in `is_current`.
            fence(Ordering::SeqCst);
            let fenced = self.fence.heavy();
            if fenced {
                // The lock shows the position to the producers, and the reader polls `dependency`
                // before it uses a slot.
                cursor.sequence.set_unordered(dependency.sequence.peek());
                entries.push(Entry { cursor: cursor.clone(), is_gating: true });
            }
            fenced
        })
    }

    pub(super) fn remove(&self, cursor: &Cursor) {
        self.update(|entries| entries.retain(|entry| !std::ptr::eq(&*entry.cursor, cursor)));
    }

    pub(super) fn cursors(&self) -> Vec<Arc<Cursor>> {
        lock(&self.entries).iter().map(|entry| entry.cursor.clone()).collect()
    }

    /// Returns the largest `measure` of any consumer's position, or zero if there is no consumer.
    pub(super) fn max_by_position(&self, measure: impl Fn(u64) -> usize) -> usize {
        let entries = lock(&self.entries);
        entries.iter().map(|entry| measure(entry.cursor.sequence.peek())).max().unwrap_or(0)
    }

    /// Returns the current version and its gating cursors.
    #[cold]
    pub(super) fn gating_cursors(&self) -> (u64, Vec<Arc<Cursor>>) {
        let entries = lock(&self.entries);
        let gating = entries.iter().filter(|entry| entry.is_gating);
        // Relaxed: see `version`.
        (self.version.load(Ordering::Relaxed), gating.map(|entry| entry.cursor.clone()).collect())
    }

    /// Returns whether the caller may rely on the positions that it has just read from the gating
    /// cursors of `version`.
    pub(super) fn is_current(&self, version: u64) -> bool {
        self.fence.light();
        // Relaxed: see `version` and `add_reader`.
        self.version.load(Ordering::Relaxed) == version
    }
}
