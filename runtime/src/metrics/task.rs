//! The counts of one task.

use super::{Cell, errors::RecentErrors, time::TaskTime, user::UserMetrics};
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
    pub(crate) late: Cell,
    pub(crate) time: TaskTime,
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
            late: self.late.get(),
        };
        TaskStats {
            counts,
            progress: self.time.shown(),
            counters: self.user.counters(),
            gauges: self.user.gauges(),
            errors: self.errors.read(),
        }
    }
}
