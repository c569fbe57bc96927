//! Keeps tasks' state on disk between a stop and the next start.
//!
//! Each topology has a directory with one file for each task that saved something. Only the leading
//! supervisor touches it, so state follows its task to whichever host that task is placed on.

mod directory;
pub(crate) mod format;
mod journal;
pub(crate) mod names;
mod store;

pub(crate) use names::task_file;
pub(crate) use store::{Saved, Store, check_follower};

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
