//! The description of a checkpoint, which passes between the store, the coordinator and the workers.

use std::{collections::BTreeMap, ffi::OsString, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{ids::TaskId, plan::Placement};

/// Lists the files of one complete checkpoint. It is also stored, so the names of its fields are a
/// format that later releases must read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub(crate) number: u64,
    /// When it was completed, in milliseconds since 1970.
    pub(crate) completed_at_ms: u64,
    /// True if every bolt had had its last call, because the input had ended.
    pub(crate) input_has_ended: bool,
    /// True if it replaces state files of version 1, which may not have been removed yet.
    pub(crate) replaces_state_files: bool,
    /// Only the components that had any state.
    pub(crate) components: BTreeMap<String, ComponentFiles>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ComponentFiles {
    pub(crate) task_count: u32,
    /// By the index of the task in its component.
    pub(crate) files: BTreeMap<u32, FileSummary>,
}

/// What is known of a task's snapshot without reading it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct FileSummary {
    pub(crate) bytes: u64,
    pub(crate) checksum: u32,
    /// True if it can be shared out among another number of tasks.
    pub(crate) is_splittable: bool,
}

/// The snapshots that some tasks have written for one checkpoint.
pub(crate) type TaskFiles = BTreeMap<TaskId, FileSummary>;

impl Manifest {
    pub(crate) fn new(number: u64, placement: &Placement, files: &TaskFiles) -> Self {
        let mut components = BTreeMap::<_, ComponentFiles>::new();
        for (&task, &file) in files {
            let (name, tasks) = &placement.directory[placement.executor_of(task).component];
            let component = components.entry(name.to_string()).or_default();
            component.task_count = tasks.end - tasks.start;
            component.files.insert(task - tasks.start, file);
        }
        Self { number, components, ..Self::default() }
    }

    /// Returns the size of all its snapshots.
    pub(crate) fn bytes(&self) -> u64 {
        let files = self.components.values().flat_map(|component| component.files.values());
        files.fold(0, |sum, file| sum.saturating_add(file.bytes))
    }
}

/// Tells a worker where checkpoints are, and which one its tasks start from.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct CheckpointSetup {
    /// The topology's state directory, as an absolute path.
    pub(crate) directory: OsString,
    /// A random number in the names of unfinished checkpoints. It keeps a worker of an earlier
    /// leader from writing into them.
    pub(crate) token: u64,
    pub(crate) restore: Option<Manifest>,
}

/// What a run's leaders know of its checkpoints.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct CheckpointsRecord {
    pub(crate) last: Option<CompleteCheckpoint>,
    pub(crate) completed: u64,
    pub(crate) failed: u64,
    /// Why the latest attempt failed, if it did.
    pub(crate) failure: Option<String>,
    pub(crate) recoveries: u64,
    pub(crate) recovery_cause: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct CompleteCheckpoint {
    pub(crate) number: u64,
    pub(crate) bytes: u64,
    /// This is `None` for a checkpoint that was found in the store.
    pub(crate) duration: Option<Duration>,
    /// The run's uptime when it learned of the checkpoint, and how old that was then.
    pub(crate) known_at: Duration,
    pub(crate) age_then: Duration,
}
