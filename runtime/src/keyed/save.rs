//! Turns one task's state into the blocks of a snapshot.

use std::collections::VecDeque;

use super::registry::{ListStates, Progress, StateRegistry, Visitor};
use crate::{
    Result,
    error::Unrecoverable,
    progress::SavedTime,
    state::{Block, MapHeader, SnapshotWriter, TaskIndex, Trailer},
};

/// A snapshot that is under way. The task may be called between any two of its blocks.
pub(crate) struct TaskSnapshot {
    task: TaskIndex,
    /// What the task's `save` returned, until that has been handed out.
    saved: Option<Vec<u8>>,
    /// The keyed states that have not been begun.
    waiting: VecDeque<MapHeader>,
    /// The name of the keyed state whose entries come next.
    current: Option<String>,
    trailer: Trailer,
}

impl TaskSnapshot {
    /// Fixes the state as it is now. Returns `None` if the task has none. `was_split` says that the
    /// state was once shared out among another number of tasks.
    pub(crate) fn begin(
        task: TaskIndex,
        saved: Option<Vec<u8>>,
        was_split: bool,
        time: Option<SavedTime>,
        list: ListStates<'_>,
    ) -> Option<Self> {
        let mut waiting = VecDeque::new();
        list(&mut StateRegistry(Visitor::Save(&mut |name, map| {
            waiting.push_back(map.begin(name, task))
        })));
        let has_state = saved.is_some() || time.is_some() || !waiting.is_empty();
        let is_splittable = saved.as_ref().is_none_or(Vec::is_empty);
        let trailer = Trailer { is_splittable, was_split, time };
        has_state.then_some(Self { task, saved, waiting, current: None, trailer })
    }

    /// Notes that another number of tasks can share out what `save` returned.
    pub(crate) fn allow_split(&mut self) {
        self.trailer.is_splittable = true;
    }

    /// Returns the next block. The last is `Block::End`.
    pub(crate) fn next_block(&mut self, list: ListStates<'_>) -> Result<Block> {
        if let Some(saved) = self.saved.take() {
            return Ok(Block::Saved(saved));
        }
        if let Some(name) = self.current.take() {
            let entries = self.next_entries(&name, list);
            let explain = |cause| {
                Unrecoverable(format!("its keyed state {name:?} cannot be saved: {cause}").into())
            };
            if let Some(entries) = entries.map_err(explain)? {
                self.current = Some(name);
                return Ok(Block::Entries(entries));
            }
        }
        let Some(header) = self.waiting.pop_front() else { return Ok(Block::End(self.trailer)) };
        self.current = Some(header.name.clone());
        Ok(Block::Map(header))
    }

    fn next_entries(&mut self, wanted: &str, list: ListStates<'_>) -> Result<Option<Vec<u8>>> {
        let mut progress = None;
        list(&mut StateRegistry(Visitor::Save(&mut |_, map| {
            progress = progress.take().or_else(|| map.advance(wanted).transpose());
        })));
        let replaced = "it was replaced during a checkpoint; use `clear` or `drain` instead";
        match progress.ok_or(replaced)?? {
            Progress::Block(entries) => return Ok(Some(entries)),
            Progress::Done { has_foreign_keys: false } => {}
            // The task has been looking for entries that the split gave to another.
            Progress::Done { .. } if self.trailer.was_split => {
                return Err("it was split among another number of tasks, but its keys are not \
                            those of the bolt's fields grouping; go back to the earlier number"
                    .into());
            }
            Progress::Done { .. } => self.trailer.is_splittable = false,
        }
        Ok(None)
    }

    /// Encodes the whole snapshot at once, for a stop or a move without checkpoints.
    pub(crate) fn into_bytes(mut self, list: ListStates<'_>) -> Result<Vec<u8>> {
        let mut writer = SnapshotWriter::new(Vec::new(), self.task)?;
        loop {
            let block = self.next_block(list)?;
            writer.write(&block)?;
            if let Block::End(_) = block {
                return Ok(writer.finish().0);
            }
        }
    }
}
