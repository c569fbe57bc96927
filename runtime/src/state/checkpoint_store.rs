//! The leader's side of checkpoints: it finds the last one, completes new ones and removes old ones.
//!
//! Workers write their snapshots into a pending directory. The leader adds the manifest and renames
//! that directory, so a checkpoint is whole or absent.

use std::{
    fs,
    io::{self, Write},
    path::Path,
    time::{Duration, SystemTime},
};

use super::{
    checkpoint::{self, Checkpoint},
    directory::{Directory, create_private, error_at, make_directories, sync_directory},
    manifest,
    names::{MANIFEST, checkpoint_dir, parse_pending_dir, pending_dir, topology_dir},
    store::{Store, explain_unclaimed, saved_tasks, task_count},
};
use crate::{
    RunError,
    plan::{Placement, Settings},
    protocol::{CheckpointSetup, Manifest},
};

/// How many complete checkpoints stay, so that there is one to go back to.
const KEPT: usize = 2;

pub(crate) struct CheckpointStore {
    token: u64,
    /// The last complete checkpoint, less the components that the user said to discard.
    last: Option<Checkpoint>,
}

impl CheckpointStore {
    /// Finds the last checkpoint in the directory of `store`. Fails if that is damaged, or has state
    /// that no task would take. `token` must be random.
    pub(crate) fn open(
        store: &mut Store,
        settings: &Settings,
        placement: &Placement,
        token: u64,
    ) -> Result<Self, RunError> {
        let Some(&number) = checkpoint::list(store.path())?.last() else {
            return Ok(Self { token, last: None });
        };
        let mut last = Checkpoint::open(store.path(), number)?;
        if store.has_files() && !last.manifest.replaces_state_files {
            let cause = format!(
                "it holds both checkpoint {number} and the state files of a run without \
                 checkpoints; move away whichever is the older"
            );
            return Err(error_at(store.path(), cause));
        }
        drop_unclaimed(&mut last, settings, placement)?;
        // An earlier leader may have died before it made the checkpoint's name durable.
        sync_directory(store.path()).map_err(|error| error_at(store.path(), error))?;
        Ok(Self { token, last: Some(last) })
    }

    pub(crate) fn setup(&self, store: &Store) -> CheckpointSetup {
        let restore = self.last.as_ref().map(|last| last.manifest.clone());
        CheckpointSetup { directory: store.path().into(), token: self.token, restore }
    }

    /// Returns how long ago the last checkpoint was completed.
    pub(crate) fn age(&self) -> Duration {
        let completed_at = self.last.as_ref().map_or(0, |last| last.manifest.completed_at_ms);
        Duration::from_millis(now_ms().saturating_sub(completed_at))
    }

    /// Completes a checkpoint whose snapshots have all been synced. After an error the last good
    /// one is still the last.
    pub(crate) fn commit(
        &mut self,
        store: &mut Store,
        mut manifest: Manifest,
    ) -> Result<(), RunError> {
        store.renew_lock()?;
        manifest.completed_at_ms = now_ms();
        manifest.replaces_state_files = store.has_files();
        let pending = store.path().join(pending_dir(self.token, manifest.number));
        let checkpoint = Checkpoint::new(store.path(), manifest);
        write_manifest(&checkpoint, &pending).map_err(|error| error_at(&pending, error))?;

        let path = checkpoint.path();
        fs::rename(&pending, &path).map_err(|error| error_at(&path, error))?;
        if let Err(error) = sync_directory(store.path()) {
            // If this fails too, a later run finds a checkpoint that is whole, and syncs it.
            let _ = fs::rename(&path, &pending);
            return Err(error_at(store.path(), format!("cannot sync it: {error}")));
        }
        self.last = Some(checkpoint);
        Ok(())
    }

    /// Removes all that no run can need: old checkpoints, the state files that a checkpoint has
    /// replaced, and unfinished checkpoints other than this leader's above `number`.
    pub(crate) fn clean_up(&self, store: &mut Store, number: u64) {
        if let Err(error) = self.try_clean_up(store, number) {
            tracing::warn!("old state could not be removed: {error}");
        }
    }

    fn try_clean_up(&self, store: &mut Store, number: u64) -> Result<(), RunError> {
        store.renew_lock()?;
        if self.last.is_some() && store.has_files() {
            store.clear()?;
        }
        let directory = store.path();
        let numbers = checkpoint::list(directory)?;
        let remove = || {
            // The rename comes first, so that a crash cannot leave half of a checkpoint.
            for &old in &numbers[..numbers.len().saturating_sub(KEPT)] {
                let pending = directory.join(pending_dir(self.token, old));
                fs::rename(directory.join(checkpoint_dir(old)), pending)?;
            }
            for entry in fs::read_dir(directory)? {
                let entry = entry?;
                let pending = entry.file_name().to_str().and_then(parse_pending_dir);
                if pending.is_some_and(|(token, own)| token != self.token || own <= number) {
                    fs::remove_dir_all(entry.path())?;
                }
            }
            io::Result::Ok(())
        };
        remove().map_err(|error| error_at(directory, error))
    }

    /// Copies the last checkpoint, so that a run with `root` as its state directory starts from it.
    pub(crate) fn copy(&self, topology: &str, root: &Path) -> Result<(), RunError> {
        let target = topology_dir(root, topology);
        let last = self.last.as_ref().ok_or_else(|| error_at(&target, "there is no checkpoint"))?;
        let _lock = Directory::lock(&target)?;
        if !checkpoint::list(&target)?.is_empty() || !saved_tasks(&target)?.is_empty() {
            return Err(error_at(&target, "it holds state already; choose another directory"));
        }
        let pending = target.join(pending_dir(self.token, last.manifest.number));
        let copy = || {
            make_directories(&pending)?;
            last.copy_files_to(&pending)?;
            fs::rename(&pending, target.join(checkpoint_dir(last.manifest.number)))?;
            sync_directory(&target)
        };
        copy().map_err(|error| {
            let _ = fs::remove_dir_all(&pending);
            error_at(&target, error)
        })?;
        Checkpoint::open(&target, last.manifest.number)?.verify()
    }
}

fn now_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_millis() as u64)
}

fn write_manifest(checkpoint: &Checkpoint, pending: &Path) -> io::Result<()> {
    make_directories(pending)?;
    for (component, file) in checkpoint.files() {
        let found = fs::metadata(pending.join(file.path.file_name().unwrap_or_default()));
        if !found.is_ok_and(|found| found.len() == file.bytes()) {
            return Err(io::Error::other(format!(
                "what a task of {component:?} has written is not here; all hosts must share this \
                 directory"
            )));
        }
    }
    let mut file = create_private(&pending.join(MANIFEST))?;
    file.write_all(&manifest::encode(&checkpoint.manifest)?)?;
    file.sync_all()?;
    sync_directory(pending)
}

/// Refuses state that no task would take, unless the user has said to discard it.
fn drop_unclaimed(
    checkpoint: &mut Checkpoint,
    settings: &Settings,
    placement: &Placement,
) -> Result<(), RunError> {
    let mut unclaimed = Vec::new();
    checkpoint.manifest.components.retain(|name, saved| {
        let reason = match task_count(placement, name) {
            None => "which this topology does not have".to_owned(),
            Some(count) if count == saved.task_count => return true,
            Some(_) if saved.files.values().all(|file| file.is_splittable) => return true,
            Some(count) => format!(
                "which was saved by {} tasks and cannot be split among {count}, as it is not all \
                 keyed state with the keys of a fields grouping (it is kept if you go back to {0})",
                saved.task_count
            ),
        };
        if settings.state_discard.contains(name) {
            tracing::warn!("discarding the saved state of {name:?}, {reason}");
        } else {
            unclaimed.push((name.clone(), reason));
        }
        false
    });
    if unclaimed.is_empty() {
        Ok(())
    } else {
        Err(error_at(&checkpoint.path(), explain_unclaimed(&unclaimed)))
    }
}
