//! The counts of one task.

use super::{Cell, errors::RecentErrors, user::UserMetrics};
use crate::{protocol::TaskStats, status::Counts};

/// Aligned so that tasks on different threads share no cache line.
#[derive(Debug, Default)]
#[repr(align(128))]
pub(crate) struct TaskMetrics {
    pub(crate) executed: Cell,
    pub(crate) emitted: Cell,
    pub(crate) acked: Cell,
    pub(crate) failed: Cell,
    pub(crate) timed_out: Cell,
    pub(crate) pending: Cell,
    pub(crate) rebuilds: Cell,
    pub(crate) user: UserMetrics,
    pub(crate) errors: RecentErrors,
}

impl TaskMetrics {
    pub(crate) fn read(&self) -> TaskStats {
        let counts = Counts {
            executed: self.executed.get(),
            emitted: self.emitted.get(),
            acked: self.acked.get(),
            failed: self.failed.get(),
            timed_out: self.timed_out.get(),
            pending: self.pending.get(),
            rebuilds: self.rebuilds.get(),
        };
        TaskStats {
            counts,
            counters: self.user.counters(),
            gauges: self.user.gauges(),
            errors: self.errors.read(),
        }
    }
}
