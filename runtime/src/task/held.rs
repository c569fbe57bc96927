//! An input that a bolt has kept. The methods that settle it are beside `Output`.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::{record::Edge, sync::TaskWaker};

/// The duty to ack an input, from [`Output::keep`](crate::Output::keep). Dropping it fails the input.
///
/// It holds none of the tuple's data. It may visit other threads, but must be settled through the
/// task that kept it. An untracked input has no spout to tell, so failing it only counts it.
///
/// In a run with checkpoints, a task must settle all that it keeps by the end of each
/// [flush](crate::Bolt::flush).
#[derive(Debug)]
#[must_use = "dropping a kept input fails it"]
pub struct Held {
    pub(super) edges: SmallVec<[Edge; 1]>,
    /// Where to report being dropped. This is `None` if the input is settled, or nobody would care.
    pub(super) task: Option<Arc<TaskWaker>>,
    /// This is false if there was no input left to keep.
    pub(super) holds_input: bool,
}

impl Held {
    pub(super) fn new(edges: SmallVec<[Edge; 1]>, task: Option<Arc<TaskWaker>>) -> Self {
        Self { task, edges, holds_input: true }
    }

    pub(super) fn empty() -> Self {
        Self { edges: SmallVec::new(), task: None, holds_input: false }
    }

    pub(super) fn roots(&self) -> impl Iterator<Item = u64> {
        self.edges.iter().map(|edge| edge.root)
    }

    /// Returns whether the input is part of a tree, so that a spout would be told of its failure.
    pub fn is_tracked(&self) -> bool {
        !self.edges.is_empty()
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        if let Some(task) = &self.task {
            task.report_dropped(self.roots());
        }
    }
}
