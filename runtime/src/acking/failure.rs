//! The ways in which a tuple tree can fail.

use std::fmt;

/// Why a tracked message failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Failure {
    /// A bolt failed or dropped a tuple of its tree, or failed while it had one.
    Failed,
    /// Its tree was not complete within `topology.message.timeout.secs`.
    TimedOut,
    /// A worker died that its tree may have passed through.
    WorkerDied,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Failed => "a bolt failed it",
            Self::TimedOut => "it timed out",
            Self::WorkerDied => "a worker died",
        })
    }
}
