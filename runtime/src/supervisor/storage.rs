//! Reads and writes saved state on a thread of its own, so that a slow disk delays no command.

use std::{
    path::Path,
    sync::mpsc::{Sender, channel},
    thread::JoinHandle,
};

use super::{inbox::Inbox, threads};
use crate::{
    RunError,
    coordinator::{Event, Loaded, StoreCommand, TaskStates},
    ids::TaskId,
    plan::{Placement, Settings},
    state::{CheckpointStore, Saved, Store},
};

/// Dropping it waits for the command that is under way, and unlocks the directory.
pub(super) struct Storage {
    /// The coordinator bounds this queue: it sends one command for each new worker and each client
    /// that waits for a copy, one for the checkpoint that is under way, and a last one.
    commands: Option<Sender<StoreCommand>>,
    thread: Option<JoinHandle<()>>,
}

impl Storage {
    /// Returns `None` if no state directory is configured. `token` must be random.
    pub(super) fn open(
        settings: &Settings,
        topology: &str,
        placement: &Placement,
        token: u64,
        inbox: &Inbox,
    ) -> Result<Option<Self>, RunError> {
        let Some(mut store) = Store::open(settings, topology, placement)? else { return Ok(None) };
        let open = |_| CheckpointStore::open(&mut store, settings, placement, token);
        let checkpoints = settings.checkpoint_interval.map(open).transpose()?;
        let mut disk = Disk { topology: topology.to_owned(), store, checkpoints };
        let inbox = inbox.clone();
        let (commands, queue) = channel();
        let thread = threads::spawn("eyewall-storage", move || {
            for command in queue {
                if !disk.execute(command, &inbox) {
                    break;
                }
            }
        })?;
        Ok(Some(Self { commands: Some(commands), thread: Some(thread) }))
    }

    /// The result comes back through the inbox.
    pub(super) fn submit(&self, command: StoreCommand) {
        if let Some(commands) = &self.commands {
            commands.send(command).expect("the storage thread runs until the end");
        }
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        self.commands = None;
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

/// What the storage thread owns.
struct Disk {
    topology: String,
    store: Store,
    checkpoints: Option<CheckpointStore>,
}

impl Disk {
    /// Returns false if the run has ended.
    fn execute(&mut self, command: StoreCommand, inbox: &Inbox) -> bool {
        let store = &mut self.store;
        match (command, &mut self.checkpoints) {
            (StoreCommand::Load { worker, placement, tasks }, _) => {
                inbox.post(Event::StateLoaded(worker, self.load(&placement, &tasks)))
            }
            (StoreCommand::Replace { placement, saved, unchanged }, _) => {
                inbox.post(Event::StateStored(replace(store, &placement, saved, &unchanged)))
            }
            (StoreCommand::Clear, _) => inbox.post(Event::StateStored(store.clear())),
            (StoreCommand::Commit(manifest), Some(checkpoints)) => {
                let number = manifest.number;
                let is_live =
                    inbox.post(Event::CheckpointCommitted(checkpoints.commit(store, manifest)));
                checkpoints.clean_up(store, number);
                is_live
            }
            (StoreCommand::Discard { checkpoint }, Some(checkpoints)) => {
                checkpoints.clean_up(store, checkpoint);
                true
            }
            (StoreCommand::Copy { to }, Some(checkpoints)) => inbox
                .post(Event::CheckpointCopied(checkpoints.copy(&self.topology, Path::new(&to)))),
            (_, None) => unreachable!("only a run with checkpoints has commands for them"),
        }
    }

    fn load(&mut self, placement: &Placement, tasks: &[TaskId]) -> Result<Loaded, RunError> {
        let mut loaded = Loaded::default();
        if let Some(checkpoints) = &self.checkpoints {
            // No checkpoint is under way while a worker starts.
            checkpoints.clean_up(&mut self.store, u64::MAX);
            loaded.checkpoints = Some(checkpoints.setup(&self.store));
            loaded.age = checkpoints.age();
        }
        if loaded.checkpoints.as_ref().is_none_or(|setup| setup.restore.is_none()) {
            loaded.states = read_states(&self.store, placement, tasks)?;
        }
        Ok(loaded)
    }
}

fn read_states(
    store: &Store,
    placement: &Placement,
    tasks: &[TaskId],
) -> Result<TaskStates, RunError> {
    let mut states = TaskStates::new();
    for &task in tasks {
        if let Some(state) = store.read(placement, task)? {
            states.insert(task, state);
        }
    }
    Ok(states)
}

fn replace(
    store: &mut Store,
    placement: &Placement,
    mut saved: Saved,
    unchanged: &[TaskId],
) -> Result<(), RunError> {
    for &task in unchanged {
        saved.insert(task, store.read(placement, task)?);
    }
    store.replace(placement, &saved)
}
