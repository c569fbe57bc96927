//! The counters that every task has.

use serde::{Deserialize, Serialize};

/// What a task has done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Counts {
    /// Tuples that a bolt has taken.
    pub executed: u64,
    /// Tuples emitted, each counted once however many tasks it went to.
    pub emitted: u64,
    /// A spout's messages that were acked.
    pub acked: u64,
    /// A spout's messages that failed, or the inputs that a bolt has failed.
    pub failed: u64,
    /// How many of a spout's failures were time-outs.
    pub timed_out: u64,
    /// A spout's messages that are neither acked nor failed yet.
    pub pending: u64,
    /// How often the task was rebuilt.
    pub rebuilds: u64,
    /// Tuples that it has sent to a stream of late tuples.
    #[serde(default)]
    pub late: u64,
}

impl std::ops::Add for Counts {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            executed: self.executed + other.executed,
            emitted: self.emitted + other.emitted,
            acked: self.acked + other.acked,
            failed: self.failed + other.failed,
            timed_out: self.timed_out + other.timed_out,
            pending: self.pending + other.pending,
            rebuilds: self.rebuilds + other.rebuilds,
            late: self.late + other.late,
        }
    }
}
