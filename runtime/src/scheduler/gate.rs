//! Holds the executors that have passed a checkpoint's marker until all on their thread have.
//!
//! What an executor emits behind its marker is not read until the reader has the marker from all its
//! lanes. If such an emit had to wait for room, it could keep the thread from stepping an executor
//! whose marker that reader is waiting for.

use std::{
    cell::{Cell, RefCell},
    sync::Arc,
};

use crate::sync::Interrupts;

#[derive(Default)]
pub(crate) struct Gate {
    members: RefCell<Vec<Arc<Interrupts>>>,
    arrived: Cell<usize>,
    /// The last checkpoint that every member has passed.
    opened_for: Cell<u64>,
}

impl Gate {
    /// Adds an executor. All must have joined before the first arrives.
    pub(crate) fn join(&self, interrupts: Arc<Interrupts>) {
        self.members.borrow_mut().push(interrupts);
    }

    /// Notes that one more executor's markers are all in their lanes.
    pub(crate) fn arrive(&self, checkpoint: u64) {
        let members = self.members.borrow();
        self.arrived.set((self.arrived.get() + 1) % members.len());
        if self.arrived.get() == 0 {
            self.opened_for.set(checkpoint);
            for member in &*members {
                member.request_yield();
            }
        }
    }

    pub(crate) fn is_open_for(&self, checkpoint: u64) -> bool {
        self.opened_for.get() >= checkpoint
    }
}
