//! Puts the blocks of snapshots back into a task's keyed states.

use std::io::Read;

use super::registry::{ListStates, Restore, StateRegistry, Visitor};
use crate::{
    config::keys,
    progress::SavedTime,
    state::{Block, MapHeader, ReadError, SnapshotReader, TaskIndex},
};

#[derive(Debug, thiserror::Error)]
pub(crate) enum RestoreError {
    #[error("it {0}")]
    Unreadable(#[from] ReadError),
    /// The snapshot is whole, but the task cannot take it.
    #[error("{0}")]
    Refused(String),
}

/// Restores one task, from its own snapshot or from those of the tasks that had its keys.
pub(crate) struct Restorer<'a> {
    component: &'a str,
    task: TaskIndex,
    /// True if the user has allowed dropping state of this component that nothing takes.
    may_discard: bool,
    list: ListStates<'a>,
    /// The names of the maps that have been restored so far.
    seen: Vec<String>,
    /// True if the task is a spout that picks its share from what other tasks have saved.
    pub(crate) can_rescale: bool,
    /// What is to be passed to the task's `restore`, in turn.
    pub(crate) saved: Vec<Vec<u8>>,
    /// True if the state has been shared out among another number of tasks, now or before.
    pub(crate) was_split: bool,
    pub(crate) time: Option<SavedTime>,
}

impl<'a> Restorer<'a> {
    pub(crate) fn new(
        component: &'a str,
        task: TaskIndex,
        may_discard: bool,
        list: ListStates<'a>,
    ) -> Self {
        Self {
            component,
            task,
            may_discard,
            list,
            seen: Vec::new(),
            can_rescale: false,
            saved: Vec::new(),
            was_split: false,
            time: None,
        }
    }

    /// Takes all blocks of one snapshot.
    pub(crate) fn read(
        &mut self,
        reader: &mut SnapshotReader<impl Read>,
    ) -> Result<(), RestoreError> {
        let is_split = reader.task().count != self.task.count;
        let mut current = None;
        loop {
            match reader.read()? {
                Block::Saved(saved) if !is_split || self.can_rescale => self.saved.push(saved),
                Block::Saved(saved) if saved.is_empty() => {}
                Block::Saved(_) => return Err(self.refuse_split()),
                Block::Map(header) => current = self.begin_map(&header)?.then_some(header),
                Block::Entries(entries) => {
                    if let Some(header) = &current {
                        self.restore_entries(header, &entries, is_split)?;
                    }
                }
                Block::End(trailer) if is_split && !trailer.is_splittable => {
                    return Err(self.refuse_split());
                }
                Block::End(trailer) => {
                    self.was_split |= is_split || trailer.was_split;
                    self.time = self.time.into_iter().chain(trailer.time).reduce(SavedTime::merge);
                    return Ok(());
                }
            }
        }
    }

    /// Call this after the last snapshot.
    pub(crate) fn finish(&mut self) {
        let task = self.task;
        if self.was_split {
            (self.list)(&mut StateRegistry(Visitor::Restore(&mut |_, map| map.set_owner(task))));
        }
    }

    fn refuse_split(&self) -> RestoreError {
        RestoreError::Refused(format!(
            "the state of {:?} cannot be split among another number of tasks",
            self.component
        ))
    }

    /// Calls `visit` with the state that takes the map of this name, if there is one.
    fn visit<R>(&mut self, wanted: &str, visit: impl Fn(&mut dyn Restore) -> R) -> Option<R> {
        let mut result = None;
        (self.list)(&mut StateRegistry(Visitor::Restore(&mut |name, map| {
            if name == wanted {
                result = Some(visit(map));
            }
        })));
        result
    }

    /// Returns false if the map is to be discarded.
    fn begin_map(&mut self, stored: &MapHeader) -> Result<bool, RestoreError> {
        let name = &stored.name;
        let component = self.component;
        match self.visit(name, |map| map.expected(name)) {
            Some(Some(expected)) if expected != *stored => {
                let MapHeader { key_type, value_type, .. } = expected;
                let cause = format!("it is a KeyedState<{key_type}, {value_type}> now");
                return Err(self.explain_changed_type(stored, &cause));
            }
            Some(_) => {}
            None if self.may_discard => {
                tracing::warn!("discarding the keyed state {name:?} of {component:?}");
                return Ok(false);
            }
            None => {
                return Err(RestoreError::Refused(format!(
                    "{component:?} no longer lists the keyed state {name:?}, a {}; undo that \
                     change, take the state over with `StateRegistry::migrate` if the bolt is your \
                     own, or drop it by setting {} to [{component:?}]",
                    type_of(stored),
                    keys::STATE_DISCARD
                )));
            }
        }
        // What the bolt put into the map when it was opened gives way to what was stored.
        if !self.seen.contains(name) {
            self.seen.push(name.clone());
            self.visit(name, |map| {
                if map.expected(name).is_some() {
                    map.clear();
                }
            });
        }
        Ok(true)
    }

    fn restore_entries(
        &mut self,
        stored: &MapHeader,
        entries: &[u8],
        is_split: bool,
    ) -> Result<(), RestoreError> {
        let owner = is_split.then_some(self.task);
        let result = self.visit(&stored.name, |map| map.restore(entries, owner));
        let result = result.unwrap_or_else(|| Err("`keyed_state` no longer lists it".into()));
        result.map_err(|error| {
            let (name, component) = (&stored.name, self.component);
            match self.visit(name, |map| map.expected(name)) {
                Some(None) => RestoreError::Refused(format!(
                    "the migration of the keyed state {name:?} of {component:?}, a {}, has failed: \
                     {error}",
                    type_of(stored)
                )),
                _ => self.explain_changed_type(stored, &error.to_string()),
            }
        })
    }

    fn explain_changed_type(&self, stored: &MapHeader, cause: &str) -> RestoreError {
        RestoreError::Refused(format!(
            "the keyed state {:?} of {:?} was saved as a {} and cannot be restored ({cause}); go \
             back to that type, or if the bolt is your own, give the state a new name and convert it \
             with `StateRegistry::migrate`",
            stored.name,
            self.component,
            type_of(stored)
        ))
    }
}

fn type_of(header: &MapHeader) -> String {
    format!("KeyedState<{}, {}>", header.key_type, header.value_type)
}
