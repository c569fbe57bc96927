//! Lists and verifies what a state directory holds, without changing it.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use super::{
    checkpoint::{self, Checkpoint},
    directory::{error_at, read_file},
    format::StateFile,
    names::{STATE, checkpoint_dir, task_stem},
    store::saved_tasks,
};
use crate::RunError;

/// A checkpoint, or the state that a run without checkpoints saved when it stopped.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StoredState {
    /// The directory that holds its files.
    pub path: PathBuf,
    /// Its number, if it is a checkpoint.
    pub checkpoint: Option<u64>,
    /// When it was saved, unless damage hides that.
    pub saved_at: Option<SystemTime>,
    /// Whether the run had come to the end of its input.
    pub input_has_ended: bool,
    /// The components that have state in it, by name.
    pub components: BTreeMap<String, StoredComponent>,
    /// Why a run could not start from it, if one of its files is missing or damaged.
    pub damage: Option<RunError>,
}

/// One component's share of a [`StoredState`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct StoredComponent {
    /// How many tasks it had.
    pub tasks: usize,
    /// The size of their files.
    pub bytes: u64,
}

impl StoredState {
    /// Lists what is stored in `directory`, which is a `topology.state.dir` or one topology's
    /// directory in it, and checks every byte against its checksum. A topology may be running.
    ///
    /// # Errors
    ///
    /// If a directory cannot be listed.
    pub fn list(directory: impl AsRef<Path>) -> Result<Vec<Self>, RunError> {
        let root = directory.as_ref();
        let entries = fs::read_dir(root).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let entries = entries.map_err(|error| error_at(root, error))?;
        let mut children: Vec<_> = entries.iter().map(fs::DirEntry::path).collect();
        children.retain(|child| child.is_dir());
        children.sort();

        let mut found = Self::list_topology(root)?;
        if found.is_empty() {
            for child in children {
                found.extend(Self::list_topology(&child)?);
            }
        }
        Ok(found)
    }

    fn list_topology(directory: &Path) -> Result<Vec<Self>, RunError> {
        let mut found = Vec::from_iter(Self::from_state_files(directory)?);
        for number in checkpoint::list(directory)? {
            let state = Self::from_checkpoint(directory, number);
            // A running topology may have removed it meanwhile, which is no damage.
            if state.damage.is_none() || state.path.exists() {
                found.push(state);
            }
        }
        Ok(found)
    }

    fn empty(path: PathBuf, checkpoint: Option<u64>) -> Self {
        let components = BTreeMap::new();
        Self { path, checkpoint, saved_at: None, input_has_ended: false, components, damage: None }
    }

    fn from_checkpoint(directory: &Path, number: u64) -> Self {
        let mut state = Self::empty(directory.join(checkpoint_dir(number)), Some(number));
        let checkpoint = match Checkpoint::open(directory, number) {
            Ok(checkpoint) => checkpoint,
            Err(error) => return Self { damage: Some(error), ..state },
        };
        state.damage = checkpoint.verify().err();
        let manifest = checkpoint.manifest;
        let since_1970 = Duration::from_millis(manifest.completed_at_ms);
        state.saved_at = SystemTime::UNIX_EPOCH.checked_add(since_1970);
        state.input_has_ended = manifest.input_has_ended;
        for (name, saved) in manifest.components {
            let bytes = saved.files.values().fold(0, |sum, file| file.bytes.saturating_add(sum));
            let tasks = saved.task_count as usize;
            state.components.insert(name, StoredComponent { tasks, bytes });
        }
        state
    }

    fn from_state_files(directory: &Path) -> Result<Option<Self>, RunError> {
        let mut state = Self::empty(directory.to_owned(), None);
        for (name, indexes) in saved_tasks(directory)? {
            let mut component = StoredComponent::default();
            for index in indexes {
                let path = directory.join(task_stem(&name, index) + STATE);
                let modified = fs::metadata(&path).and_then(|file| file.modified());
                state.saved_at = state.saved_at.max(modified.ok());
                let verified = read_file(&path).and_then(|bytes| {
                    component.bytes += bytes.len() as u64;
                    let file = StateFile::decode(&bytes);
                    let file = file.map_err(|error| error_at(&path, format!("it {error}")))?;
                    component.tasks = file.task_count as usize;
                    Ok(())
                });
                state.damage = state.damage.or(verified.err());
            }
            state.components.insert(name, component);
        }
        Ok((!state.components.is_empty()).then_some(state))
    }
}
