//! The calls that spouts and bolts have in common, and how a task's state is saved and restored.

use std::path::Path;

use super::{
    call::{CallError, catch_call, describe, panic_message},
    context::WorkerContext,
};
use crate::{
    Bolt, Context, Result, RunError, Spout, StateRegistry, Timestamp,
    error::Unrecoverable,
    keyed::{RestoreError, Restorer, TaskSnapshot, has_keyed_state},
    output::EmitError,
    state::{self, Checkpoint, SnapshotReader, TaskIndex},
};

type Open<I> = Box<dyn Fn(&Context) -> Result<I> + Send + Sync>;

/// `I` is the spout or the bolt.
pub(super) struct Lifecycle<I> {
    pub(super) open: Open<I>,
    pub(super) save: fn(&I) -> Result<Option<Vec<u8>>>,
    restore: fn(&mut I, &[u8]) -> Result,
    can_rescale: fn(&I) -> bool,
    pub(super) keyed_state: fn(&mut I, &mut StateRegistry<'_>),
    pub(super) prepare_checkpoint: fn(&mut I, u64) -> Result,
    pub(super) commit_checkpoint: fn(&mut I, u64) -> Result,
    recover: fn(&mut I, u64) -> Result,
    pub(super) close: fn(&mut I) -> Result,
}

impl<B: Bolt> Lifecycle<B> {
    pub(super) fn of_bolt(open: Open<B>) -> Self {
        Self {
            open,
            save: B::save,
            restore: B::restore,
            can_rescale: |_| false,
            keyed_state: B::keyed_state,
            prepare_checkpoint: B::prepare_checkpoint,
            commit_checkpoint: B::commit_checkpoint,
            recover: B::recover,
            close: B::close,
        }
    }
}

impl<S: Spout> Lifecycle<S> {
    pub(super) fn of_spout(open: Open<S>) -> Self {
        Self {
            open,
            save: S::save,
            restore: S::restore,
            can_rescale: S::can_rescale,
            keyed_state: |_, _| {},
            prepare_checkpoint: S::prepare_checkpoint,
            commit_checkpoint: S::commit_checkpoint,
            recover: S::recover,
            close: S::close,
        }
    }
}

/// What a new instance was given.
#[derive(Default)]
pub(super) struct Restored {
    /// What its `restore` is called with, in turn.
    saved: Vec<Vec<u8>>,
    /// True if its keyed state has been shared out among another number of tasks, now or before.
    pub(super) was_split: bool,
}

pub(super) fn index_of(task: &Context) -> TaskIndex {
    TaskIndex { index: task.task_index() as u32, count: task.task_count() as u32 }
}

fn assigns_timestamps(task: &Context) -> bool {
    task.graph.components[task.component].time.disorder.is_some()
}

impl<I> Lifecycle<I> {
    fn has_keyed_state(&self, instance: &mut I) -> Result<bool> {
        has_keyed_state(&mut |states| (self.keyed_state)(instance, states))
    }

    fn can_rescale(&self, instance: &I, task: &Context) -> bool {
        task.is_exactly_once() && (self.can_rescale)(instance)
    }

    /// Fixes the task's state as it is now. Returns `None` if it has none.
    pub(super) fn begin_snapshot(
        &self,
        instance: &mut I,
        task: &Context,
        was_split: bool,
    ) -> Result<Option<TaskSnapshot>> {
        let saved = state::check_size((self.save)(instance)?)?;
        if saved.is_none()
            && task.is_exactly_once()
            && task.graph.components[task.component].is_spout
        {
            return Err(Unrecoverable("its `save` has returned no position".into()).into());
        }
        // Time alone must not make a task look saved, if it may have other state.
        let is_whole = saved.is_some() || task.graph.components[task.component].replaceable;
        let saves_time = match assigns_timestamps(task) {
            true => is_whole || self.has_keyed_state(instance)?,
            false => task.watermark() > Timestamp::MIN && self.has_keyed_state(instance)?,
        };
        let time = saves_time.then(|| task.metrics.time.save());
        let list = &mut |states: &mut StateRegistry<'_>| (self.keyed_state)(instance, states);
        let mut snapshot = TaskSnapshot::begin(index_of(task), saved, was_split, time, list);
        if let Some(snapshot) = &mut snapshot
            && self.can_rescale(instance, task)
        {
            snapshot.allow_split();
        }
        Ok(snapshot)
    }

    /// Returns all of the task's state, for a stop or a move in a run without checkpoints.
    pub(super) fn save_whole(
        &self,
        instance: &mut I,
        task: &Context,
        was_split: bool,
    ) -> Result<Option<Vec<u8>>> {
        if !self.has_keyed_state(instance)? && !assigns_timestamps(task) {
            return state::check_size((self.save)(instance)?);
        }
        let snapshot = self.begin_snapshot(instance, task, was_split)?;
        let list = &mut |states: &mut StateRegistry<'_>| (self.keyed_state)(instance, states);
        state::check_size(snapshot.map(|snapshot| snapshot.into_bytes(list)).transpose()?)
    }

    /// Gives a new instance its task's state, if there is any. In a run with checkpoints, it also
    /// refuses a task that they could not bring back.
    pub(super) fn restore(
        &self,
        instance: &mut I,
        task: &Context,
        worker: &WorkerContext,
    ) -> Result<Restored, CallError> {
        let is_keyed = catch_call(|| self.has_keyed_state(instance))?;
        let imported = worker.states_to_restore.lock().remove(&task.id);
        let checkpoint = worker.checkpoints.as_ref().and_then(|it| it.restore.as_ref());
        let origin = || describe_origin(task, worker, checkpoint);

        let read = || {
            Ok(match (imported, checkpoint) {
                (Some(bytes), _)
                    if (is_keyed || assigns_timestamps(task)) && state::is_snapshot(&bytes) =>
                {
                    self.read_snapshots(instance, task, worker, |restorer| {
                        read_imported(restorer, &bytes, task, worker)
                    })
                }
                (None, Some(checkpoint)) => {
                    let can_rescale = self.can_rescale(instance, task);
                    self.read_snapshots(instance, task, worker, |restorer| {
                        restorer.can_rescale = can_rescale;
                        read_checkpoint(restorer, checkpoint, task)
                    })
                }
                (saved, _) => Ok(Restored { saved: Vec::from_iter(saved), was_split: false }),
            })
        };
        let mut restored = catch_call(read)?.map_err(CallError::Fatal)?;
        let saved = std::mem::take(&mut restored.saved);
        for saved in &saved {
            catch_call(|| (self.restore)(instance, saved))
                .map_err(|error| explain_restore_error(error, &origin()))?;
        }

        if worker.checkpoints.is_some() {
            if !is_keyed && saved.is_empty() {
                self.check_recoverable(instance, task, worker)?;
            }
            let number = checkpoint.map_or(0, |checkpoint| checkpoint.manifest.number);
            catch_call(|| (self.recover)(instance, number))?;
        }
        Ok(restored)
    }

    fn read_snapshots(
        &self,
        instance: &mut I,
        task: &Context,
        worker: &WorkerContext,
        read: impl FnOnce(&mut Restorer<'_>) -> Result<(), RunError>,
    ) -> Result<Restored, RunError> {
        let may_discard = worker.settings.state_discard.iter().any(|name| name == task.component());
        let list = &mut |states: &mut StateRegistry<'_>| (self.keyed_state)(instance, states);
        let mut restorer = Restorer::new(task.component(), index_of(task), may_discard, list);
        read(&mut restorer)?;
        restorer.finish();
        if let Some(time) = restorer.time {
            task.metrics.time.restore(time);
        }
        Ok(Restored { saved: restorer.saved, was_split: restorer.was_split })
    }

    fn check_recoverable(
        &self,
        instance: &I,
        task: &Context,
        worker: &WorkerContext,
    ) -> Result<(), CallError> {
        let component = &worker.graph.components[task.component];
        let needs_no_state = component.replaceable && !component.is_spout;
        if needs_no_state || catch_call(|| (self.save)(instance))?.is_some() {
            return Ok(());
        }
        let cause = if component.is_spout {
            "is a spout that cannot be rewound, since its `save` returns no position"
        } else {
            "may have state that it does not save; keep that in a `KeyedState` or implement `save`, \
             or declare the bolt `replaceable` if it has none"
        };
        let task = worker.placement.name_of(task.id);
        Err(CallError::Fatal(RunError::NotExactlyOnce { task, cause: cause.to_owned() }))
    }
}

fn read_checkpoint(
    restorer: &mut Restorer<'_>,
    checkpoint: &Checkpoint,
    task: &Context,
) -> Result<(), RunError> {
    for file in checkpoint.files_for(task.component(), index_of(task), restorer.can_rescale) {
        file.read(|reader| restorer.read(reader)).map_err(|error| match error {
            RestoreError::Unreadable(error) => checkpoint.explain(&file.path, &error),
            RestoreError::Refused(cause) => state::error_at(&file.path, cause),
        })?;
    }
    Ok(())
}

/// Reads the snapshots that came from the supervisor, which lie one behind the other.
fn read_imported(
    restorer: &mut Restorer<'_>,
    mut bytes: &[u8],
    task: &Context,
    worker: &WorkerContext,
) -> Result<(), RunError> {
    let root = worker.settings.state_dir.as_deref().unwrap_or(Path::new(""));
    while !bytes.is_empty() {
        let mut index = task.task_index();
        let read =
            SnapshotReader::new(&mut bytes).map_err(RestoreError::from).and_then(|mut it| {
                index = it.task().index as usize;
                restorer.read(&mut it)
            });
        let file = state::task_file(root, &worker.graph.name, task.component(), index);
        read.map_err(|error| state::error_at(&file, error))?;
    }
    Ok(())
}

fn describe_origin(task: &Context, worker: &WorkerContext, from: Option<&Checkpoint>) -> String {
    let is_from_stop = worker.placement.version == 0 || worker.checkpoints.is_some();
    match (from, &worker.settings.state_dir) {
        (Some(checkpoint), _) => format!("from {}", checkpoint.path().display()),
        (None, Some(root)) if is_from_stop => {
            let name = &worker.graph.name;
            let file = state::task_file(root, name, task.component(), task.task_index());
            format!("from {}", file.display())
        }
        (None, _) => "after a rebalance".to_owned(),
    }
}

fn explain_restore_error(error: CallError, origin: &str) -> CallError {
    let explain = |cause| format!("while restoring its state {origin}: {cause}");
    match error {
        CallError::Failed(EmitError::Task(error)) => {
            let mut explained = explain(describe(&*error)).into();
            if error.is::<Unrecoverable>() {
                explained = Unrecoverable(explained).into();
            }
            CallError::Failed(EmitError::Task(explained))
        }
        CallError::Panicked(panic) => {
            CallError::Panicked(Box::new(explain(panic_message(&*panic))))
        }
        other => other,
    }
}
