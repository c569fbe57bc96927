//! The checkpoints of a run.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::seconds;

/// The checkpoints of a run with `topology.guarantee: exactly-once`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CheckpointStatus {
    /// The last complete checkpoint, which a recovery would go back to.
    pub last: Option<LastCheckpoint>,
    /// How many this run has completed.
    pub completed: u64,
    /// How many could not be stored.
    pub failed: u64,
    /// Why the latest attempt could not be stored, if it could not.
    pub failure: Option<String>,
    /// How often all tasks have gone back to a checkpoint after a failure.
    pub recoveries: u64,
    /// The failure that the last of those followed.
    pub recovery_cause: Option<String>,
}

/// The last complete checkpoint.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LastCheckpoint {
    /// Its number. Numbers rise from run to run, and may have gaps.
    pub number: u64,
    /// How long ago it was completed.
    #[serde(rename = "age_secs", with = "seconds")]
    pub age: Duration,
    /// The size of its tasks' state on disk.
    pub bytes: u64,
    /// How long it took, unless an earlier run took it.
    #[serde(rename = "duration_secs", with = "seconds::optional")]
    pub duration: Option<Duration>,
}
