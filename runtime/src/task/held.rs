//! An input that a bolt has kept.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::{
    Output, Tuple,
    executor::{Edge, Notice, Signal},
};

/// The duty to ack an input, from [`Output::keep`]. Dropping it fails the input.
///
/// It holds none of the tuple's data. It may visit other threads, but must be settled through the
/// task that kept it. For an untracked input it does nothing.
#[derive(Debug)]
#[must_use = "dropping a kept input fails it"]
pub struct Held {
    edges: SmallVec<[Edge; 1]>,
    /// Where to report being dropped. `None` for an untracked input.
    task: Option<Arc<Signal>>,
}

impl Held {
    pub(crate) fn new(edges: SmallVec<[Edge; 1]>, task: &Arc<Signal>) -> Self {
        Self { task: (!edges.is_empty()).then(|| task.clone()), edges }
    }

    pub(crate) fn edges(&self) -> &[Edge] {
        &self.edges
    }

    /// Whether the input is part of a tree, so that a spout would hear of its failure.
    pub fn is_tracked(&self) -> bool {
        !self.edges.is_empty()
    }

    /// Acks the input. Emit what is to be anchored to it first.
    pub fn ack<T: Tuple + ?Sized>(mut self, out: &mut Output<T>) {
        out.emitter().ack_kept(&self.edges);
        self.task = None;
    }

    /// Fails the input, and with it every tree that it belongs to.
    pub fn fail<T: Tuple + ?Sized>(mut self, out: &mut Output<T>) {
        self.notify(Notice::Fail, out);
        self.task = None;
    }

    /// Starts the time-out of its trees anew.
    pub fn reset_timeout<T: Tuple + ?Sized>(&self, out: &mut Output<T>) {
        self.notify(Notice::Extend, out);
    }

    fn notify<T: Tuple + ?Sized>(&self, notice: Notice, out: &mut Output<T>) {
        self.edges.iter().for_each(|edge| out.emitter().notify(notice, edge.root));
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        if let Some(task) = &self.task {
            task.abandon(&self.edges);
        }
    }
}
