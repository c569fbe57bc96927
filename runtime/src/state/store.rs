//! Matches the saved files to the tasks of a run.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io::Read,
    path::{self, Path, PathBuf},
};

use serde_bytes::ByteBuf;

use super::{
    checkpoint,
    directory::{Directory, Listing, error_at, read_file},
    format::StateFile,
    journal::{self, FileSet},
    names::{MANIFEST, STATE, parse_checkpoint_dir, parse_stem, task_stem, topology_dir},
    snapshot::{SnapshotReader, TaskIndex, is_snapshot},
    task_file,
};
use crate::{
    RunError, TaskId,
    config::keys,
    plan::{Placement, Settings},
};

/// What each task's `save` returned.
pub(crate) type Saved = BTreeMap<TaskId, Option<ByteBuf>>;

/// The indexes of the tasks that have a state file, by component.
type SavedTasks = BTreeMap<String, BTreeSet<usize>>;

/// One topology's saved state, which one run has at a time.
pub(crate) struct Store {
    /// `topology.state.dir`, as an absolute path.
    root: PathBuf,
    topology: String,
    directory: Directory,
    /// The files that were there at the start, less those that the user said to discard.
    restorable: SavedTasks,
    /// The earlier task count of each component whose keyed state is split anew.
    split_from: BTreeMap<String, u32>,
    /// True while the directory has state files, restorable or not.
    has_files: bool,
}

impl Store {
    /// Opens the topology's directory, or returns `None` if the settings name none.
    ///
    /// Whatever would lose state at the stop is refused now: a directory that cannot be written or is
    /// in use, and saved state that no task would take. The saved set is not changed.
    pub(crate) fn open(
        settings: &Settings,
        topology: &str,
        placement: &Placement,
    ) -> Result<Option<Self>, RunError> {
        let Some(root) = &settings.state_dir else { return Ok(None) };
        // The program may change its working directory before the stop. An empty path is that directory.
        let root = path::absolute(root.join(".")).map_err(|error| error_at(root, error))?;
        let directory = Directory::lock(&topology_dir(&root, topology))?;
        journal::recover(directory.path())?;
        let mut restorable = saved_tasks(directory.path())?;
        let has_files = !restorable.is_empty();
        let last_checkpoint = checkpoint::list(directory.path())?.pop();
        if let Some(number) = last_checkpoint.filter(|_| settings.checkpoint_interval.is_none()) {
            let cause = format!(
                "it holds checkpoint {number}, which this run would ignore; set {} to exactly-once, \
                 or remove the directory to start afresh",
                keys::GUARANTEE
            );
            return Err(error_at(directory.path(), cause));
        }
        if !has_files && last_checkpoint.is_none() {
            check_for_misplaced_state(&root, directory.path(), placement)?;
        }

        let mut unclaimed = Vec::new();
        let mut split_from = BTreeMap::new();
        for (component, indexes) in restorable.clone() {
            let may_discard = settings.state_discard.contains(&component);
            let reason = match task_count(placement, &component) {
                None => "which this topology does not have".to_owned(),
                Some(count) => {
                    if let Some(old) = splittable(directory.path(), &component, &indexes, count)? {
                        split_from.insert(component, old);
                        continue;
                    }
                    // Otherwise `read` checks the count, and each file is read only once.
                    let must_look =
                        may_discard || indexes.iter().any(|&index| index >= count as usize);
                    if !must_look || fits(directory.path(), &component, &indexes, count)? {
                        continue;
                    }
                    format!(
                        "which was saved with another number of tasks than the {count} it has now"
                    )
                }
            };
            if may_discard {
                tracing::warn!("discarding the saved state of {component:?}, {reason}");
                restorable.remove(&component);
            } else {
                unclaimed.push((component, reason));
            }
        }
        if !unclaimed.is_empty() {
            return Err(error_at(directory.path(), explain_unclaimed(&unclaimed)));
        }
        let topology = topology.to_owned();
        Ok(Some(Self { root, topology, directory, restorable, split_from, has_files }))
    }

    /// Returns the topology's directory.
    pub(super) fn path(&self) -> &Path {
        self.directory.path()
    }

    pub(super) fn has_files(&self) -> bool {
        self.has_files
    }

    pub(super) fn renew_lock(&mut self) -> Result<(), RunError> {
        self.directory.renew_lock()
    }

    /// Returns what a task saved at the last stop, if anything.
    pub(crate) fn read(
        &self,
        placement: &Placement,
        task: TaskId,
    ) -> Result<Option<ByteBuf>, RunError> {
        let task = TaskPosition::of(placement, task);
        let Some(&count) = self.split_from.get(task.component) else { return self.read_own(&task) };
        // The task picks its keys from the snapshots of all the earlier tasks that had any of them.
        let own = TaskIndex { index: task.index as u32, count: task.count };
        let mut snapshots = ByteBuf::new();
        for index in (0..count).filter(|&index| own.overlaps(TaskIndex { index, count })) {
            let earlier = TaskPosition { component: task.component, index: index as usize, count };
            snapshots.extend(self.read_own(&earlier)?.unwrap_or_default());
        }
        Ok((!snapshots.is_empty()).then_some(snapshots))
    }

    fn read_own(&self, task: &TaskPosition<'_>) -> Result<Option<ByteBuf>, RunError> {
        if !self.restorable.get(task.component).is_some_and(|saved| saved.contains(&task.index)) {
            return Ok(None);
        }
        let path = task_file(&self.root, &self.topology, task.component, task.index);
        let bytes = read_file(&path)?;
        let file = StateFile::decode(&bytes).map_err(|error| {
            error_at(&path, format!("it {error}; remove its directory to start afresh"))
        })?;
        if file.task_count != task.count {
            let cause = format!(
                "it was saved by one of {} tasks, but there are {} now; to start without the \
                 component's state, set {} to [{:?}]",
                file.task_count,
                task.count,
                keys::STATE_DISCARD,
                task.component
            );
            return Err(error_at(&path, cause));
        }
        Ok(Some(file.state.to_vec().into()))
    }

    /// Replaces the whole saved set. After an error, or a crash, the old set is still whole.
    ///
    /// Every task must have an entry in `saved`, since a part of a set would restore wrong results.
    pub(crate) fn replace(&mut self, placement: &Placement, saved: &Saved) -> Result<(), RunError> {
        let mut files = FileSet::new();
        for task in placement.tasks() {
            let Some(state) = saved.get(&task) else {
                let cause = format!(
                    "{} was not saved, so the earlier state was kept",
                    placement.name_of(task)
                );
                return Err(error_at(self.directory.path(), cause));
            };
            if let Some(state) = state {
                let task = TaskPosition::of(placement, task);
                files.insert(task.stem(), StateFile { task_count: task.count, state });
            }
        }
        self.commit(&files)
    }

    /// Removes the whole saved set, so that the next run starts afresh.
    pub(crate) fn clear(&mut self) -> Result<(), RunError> {
        self.commit(&FileSet::new())
    }

    fn commit(&mut self, files: &FileSet<'_>) -> Result<(), RunError> {
        self.directory.renew_lock()?;
        journal::replace(self.directory.path(), files)?;
        self.has_files = !files.is_empty();
        Ok(())
    }
}

/// Refuses state that is on a host other than the leader, where no task would be given it. That
/// happens when the order of the hosts is changed.
///
/// The leader must be running. If the hosts share the directory, the leader then has its lock.
pub(crate) fn check_follower(settings: &Settings, topology: &str) -> Result<(), RunError> {
    let Some(root) = &settings.state_dir else { return Ok(()) };
    let path = topology_dir(root, topology);
    // A follower needs no access to the directory, so one that cannot be listed is no error.
    let saved = saved_tasks(&path).unwrap_or_default();
    let stranded = saved.keys().find(|component| !settings.state_discard.contains(component));
    if let Some(component) = stranded
        && let Ok(Some(_unused)) = Directory::try_lock(&path)
    {
        let hosts = &settings.hosts;
        let cause = format!(
            "the host {:?} has saved state of {component:?}, but only that of the first host, {:?}, \
             is restored; move the directory there, or remove it",
            hosts.list[hosts.own].name, hosts.list[0].name
        );
        return Err(error_at(&path, cause));
    }
    Ok(())
}

/// Which of its component's tasks a task is. Unlike a task's id, this survives changes to the graph.
struct TaskPosition<'a> {
    component: &'a str,
    index: usize,
    count: u32,
}

impl<'a> TaskPosition<'a> {
    fn of(placement: &'a Placement, task: TaskId) -> Self {
        let (component, tasks) = &placement.directory[placement.executor_of(task).component];
        Self { component, index: (task - tasks.start) as usize, count: tasks.end - tasks.start }
    }

    fn stem(&self) -> String {
        task_stem(self.component, self.index)
    }
}

pub(super) fn task_count(placement: &Placement, component: &str) -> Option<u32> {
    let (_, tasks) = placement.directory.iter().find(|(name, _)| &**name == component)?;
    Some(tasks.end - tasks.start)
}

/// Lists the state files in a directory. One whose name is no task's is an error, since whoever
/// renamed it expects it to be restored.
pub(super) fn saved_tasks(directory: &Path) -> Result<SavedTasks, RunError> {
    let mut saved = SavedTasks::new();
    for stem in Listing::of(directory)?.stems(STATE) {
        let Some((component, index)) = parse_stem(stem) else {
            let cause = format!(
                "no task would take it, as its name is not COMPONENT.INDEX{STATE}; rename it or move it away"
            );
            return Err(error_at(&directory.join(format!("{stem}{STATE}")), cause));
        };
        saved.entry(component).or_default().insert(index);
    }
    Ok(saved)
}

/// Whether a component's files were saved with `count` tasks. A damaged file is left to `read`.
fn fits(
    directory: &Path,
    component: &str,
    indexes: &BTreeSet<usize>,
    count: u32,
) -> Result<bool, RunError> {
    for &index in indexes {
        if index >= count as usize {
            return Ok(false);
        }
        let bytes = read_file(&directory.join(task_stem(component, index) + STATE))?;
        if StateFile::decode(&bytes).is_ok_and(|file| file.task_count != count) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Returns the task count that a component's files were saved with, if that is not `count` and they
/// hold nothing but keyed state that can be split.
fn splittable(
    directory: &Path,
    component: &str,
    indexes: &BTreeSet<usize>,
    count: u32,
) -> Result<Option<u32>, RunError> {
    let mut old_count = None;
    for &index in indexes {
        let path = directory.join(task_stem(component, index) + STATE);
        // The start of a file is enough to rule most out. Damage is left to `read`.
        let mut start = Vec::new();
        let read = File::open(&path).and_then(|file| file.take(64).read_to_end(&mut start));
        read.map_err(|error| error_at(&path, error))?;
        let start = StateFile::peek(&start);
        if !start.is_some_and(|file| file.task_count != count && is_snapshot(file.state)) {
            return Ok(None);
        }
        let bytes = read_file(&path)?;
        let Ok(file) = StateFile::decode(&bytes) else { return Ok(None) };
        let is_splittable = SnapshotReader::new(file.state)
            .is_ok_and(|mut reader| reader.skip_to_end().is_ok() && reader.summary().is_splittable);
        if !is_splittable {
            return Ok(None);
        }
        old_count = Some(file.task_count);
    }
    Ok(old_count)
}

pub(super) fn explain_unclaimed(unclaimed: &[(String, String)]) -> String {
    let states: Vec<_> =
        unclaimed.iter().map(|(component, reason)| format!("{component:?}, {reason}")).collect();
    let components: Vec<_> = unclaimed.iter().map(|(component, _)| component).collect();
    format!(
        "no task would take the saved state of {}; to start without it, set {} to {components:?}",
        states.join(", nor of "),
        keys::STATE_DISCARD
    )
}

/// Looks near a topology's empty directory for state that seems to be meant for it.
fn check_for_misplaced_state(
    root: &Path,
    own: &Path,
    placement: &Placement,
) -> Result<(), RunError> {
    let has_matching_state = |directory: &Path| {
        let saved = saved_tasks(directory).unwrap_or_default();
        !saved.is_empty()
            && saved.keys().all(|component| task_count(placement, component).is_some())
    };
    let is_checkpoint = root.file_name().and_then(|name| parse_checkpoint_dir(name.to_str()?));
    let holds_checkpoints = checkpoint::list(root).is_ok_and(|numbers| !numbers.is_empty());
    if holds_checkpoints || is_checkpoint.is_some() && root.join(MANIFEST).exists() {
        let cause = format!(
            "checkpoints are looked for in {}; set {} to the directory that has the topology's",
            own.display(),
            keys::STATE_DIR
        );
        return Err(error_at(root, cause));
    }
    if has_matching_state(root) {
        let cause = format!(
            "it holds state files, but they are looked for in {}; move them there, or set {} one level higher",
            own.display(),
            keys::STATE_DIR
        );
        return Err(error_at(root, cause));
    }
    // This is only a warning: several topologies of one shape may share the root under their own names.
    let mut siblings = fs::read_dir(root).into_iter().flatten().flatten().map(|entry| entry.path());
    if let Some(sibling) = siblings.find(|sibling| has_matching_state(sibling)) {
        tracing::warn!(
            "starting with no saved state; if this topology was renamed, its state is in {} and belongs in {}",
            sibling.display(),
            own.display()
        );
    }
    Ok(())
}
