//! Keeps tasks' state on disk, in a directory for each topology.
//!
//! A run without checkpoints saves one file for each task when it stops. Only the leading supervisor
//! touches those, so state follows its task to whichever host that task is placed on. In a run with
//! checkpoints, workers write and read the snapshots themselves, and the leader completes each set.

mod checkpoint;
mod checkpoint_store;
mod directory;
pub(crate) mod format;
mod inspect;
mod journal;
pub(crate) mod manifest;
pub(crate) mod names;
mod snapshot;
mod store;
mod writer;

pub(crate) use checkpoint::Checkpoint;
pub(crate) use checkpoint_store::CheckpointStore;
pub(crate) use directory::{check_shared, error_at, make_directories_with_mode, sync_directory};
pub use inspect::{StoredComponent, StoredState};
pub(crate) use names::{file_name, task_file};
pub(crate) use snapshot::{
    Block, MapHeader, ReadError, SnapshotReader, SnapshotWriter, TaskIndex, Trailer, is_snapshot,
};
pub(crate) use store::{Saved, Store, check_follower};
pub(crate) use writer::{BackgroundWriter, Job, JobStep};

use crate::{Result, limits};

/// Refuses what a task's `save` returned if it is past the limit.
pub(crate) fn check_size(state: Option<Vec<u8>>) -> Result<Option<Vec<u8>>> {
    let limit = limits::STATE_BYTES;
    let len = state.as_ref().map_or(0, Vec::len);
    if len > limit {
        return Err(format!("its state of {len} bytes is over the limit of {limit}").into());
    }
    Ok(state)
}
