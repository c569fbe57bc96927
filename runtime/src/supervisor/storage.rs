//! Reads and writes saved state on a thread of its own, so that a slow disk delays no command.

use std::{
    sync::mpsc::{Sender, channel},
    thread::JoinHandle,
};

use super::{inbox::Inbox, threads};
use crate::{
    RunError,
    coordinator::{Event, StoreCommand, TaskStates},
    ids::TaskId,
    plan::{Placement, Settings},
    state::{Saved, Store},
};

/// Dropping it waits for the command that is under way, and unlocks the directory.
pub(super) struct Storage {
    /// The coordinator bounds this queue: it sends one command for each new worker, and a last one.
    commands: Option<Sender<StoreCommand>>,
    thread: Option<JoinHandle<()>>,
}

impl Storage {
    /// Returns `None` if no state directory is configured.
    pub(super) fn open(
        settings: &Settings,
        topology: &str,
        placement: &Placement,
        inbox: &Inbox,
    ) -> Result<Option<Self>, RunError> {
        let Some(mut store) = Store::open(settings, topology, placement)? else { return Ok(None) };
        let inbox = inbox.clone();
        let (commands, queue) = channel();
        let thread = threads::spawn("eyewall-storage", move || {
            for command in queue {
                let event = match command {
                    StoreCommand::Load { worker, placement, tasks } => {
                        Event::StateLoaded(worker, load(&store, &placement, &tasks))
                    }
                    StoreCommand::Replace { placement, saved, unchanged } => {
                        Event::StateStored(replace(&mut store, &placement, saved, &unchanged))
                    }
                    StoreCommand::Clear => Event::StateStored(store.clear()),
                };
                if !inbox.post(event) {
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

fn load(store: &Store, placement: &Placement, tasks: &[TaskId]) -> Result<TaskStates, RunError> {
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
