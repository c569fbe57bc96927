//! How a bolt shows the runtime its keyed states, whose types are erased here.

use std::{fmt, hash::Hash, marker::PhantomData};

use serde::{Serialize, de::DeserializeOwned};

use super::{map::KeyedState, scan::Scan};
use crate::{
    Key, KeyPart, Result,
    state::{MapHeader, TaskIndex},
    tuple::short_name,
};

/// Calls one task's `keyed_state`.
pub(crate) type ListStates<'a> = &'a mut dyn FnMut(&mut StateRegistry<'_>);

/// Where a bolt lists its [keyed states](KeyedState) and [timers](crate::Timers), in
/// [`keyed_state`](crate::Bolt::keyed_state). One that is not listed is neither saved nor restored.
pub struct StateRegistry<'a>(pub(super) Visitor<'a>);

/// What the runtime does with each state, which it gets with its name.
pub(super) enum Visitor<'a> {
    Save(&'a mut dyn FnMut(&str, &mut dyn Save)),
    Restore(&'a mut dyn FnMut(&str, &mut dyn Restore)),
}

impl StateRegistry<'_> {
    /// Has `state` saved and restored under this name, which no other state of the bolt may have.
    pub fn add<K, V>(&mut self, name: &str, state: &mut KeyedState<K, V>)
    where
        K: Hash + Eq + KeyPart + Serialize + DeserializeOwned,
        V: Serialize + DeserializeOwned,
    {
        match &mut self.0 {
            Visitor::Save(visit) => visit(name, state),
            Visitor::Restore(visit) => {
                let convert = |_: &K, value: V| Ok(value);
                visit(name, &mut Target { state, convert, migrates: false, old: PhantomData });
            }
        }
    }

    /// Restores what an earlier version of the program saved under `old_name` into `state`, and
    /// converts each value on the way. To change a state's type, give it a new name and add this.
    /// An error from `convert` refuses the start.
    ///
    /// ```
    /// # use eyewall_runtime::*;
    /// # struct Visits(KeyedState<String, (u64, f64)>);
    /// # impl Bolt for Visits {
    /// #     type In = str;
    /// #     type Out = ();
    /// #     fn execute(&mut self, _: &str, _: &mut Output<()>) -> Result { Ok(()) }
    /// fn keyed_state(&mut self, states: &mut StateRegistry) {
    ///     states.add("visits and revenue", &mut self.0);
    ///     states.migrate("visits", &mut self.0, |_, visits: u64| Ok((visits, 0.0)));
    /// }
    /// # }
    /// ```
    pub fn migrate<K, V, Old>(
        &mut self,
        old_name: &str,
        state: &mut KeyedState<K, V>,
        convert: impl FnMut(&K, Old) -> Result<V>,
    ) where
        K: Hash + Eq + KeyPart + Serialize + DeserializeOwned,
        V: Serialize,
        Old: DeserializeOwned,
    {
        if let Visitor::Restore(visit) = &mut self.0 {
            visit(old_name, &mut Target { state, convert, migrates: true, old: PhantomData });
        }
    }
}

impl fmt::Debug for StateRegistry<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StateRegistry").finish_non_exhaustive()
    }
}

/// Returns whether a task has any keyed state. Fails if it gives one name twice.
pub(crate) fn has_keyed_state(list: ListStates<'_>) -> Result<bool> {
    let mut names = Vec::new();
    list(&mut StateRegistry(Visitor::Restore(&mut |name, _| names.push(name.to_owned()))));
    names.sort_unstable();
    match names.windows(2).find(|pair| pair[0] == pair[1]) {
        Some(pair) => Err(format!("two of its keyed states are named {:?}", pair[0]).into()),
        None => Ok(!names.is_empty()),
    }
}

/// A map this small is encoded at once, which takes less time than a burst.
const SMALL_MAP: usize = 4096;
/// This many entries are restored together, so that their cache misses overlap.
const RESTORE_BATCH: usize = 32;

pub(super) enum Progress {
    Block(Vec<u8>),
    Done { has_foreign_keys: bool },
}

pub(super) trait Save {
    /// Begins a snapshot of the map as it is now.
    fn begin(&mut self, name: &str, task: TaskIndex) -> MapHeader;

    /// Goes on with the snapshot. Returns `None` unless this map began it under that name.
    fn advance(&mut self, name: &str) -> Result<Option<Progress>>;
}

impl<K: Hash + KeyPart + Serialize, V: Serialize> Save for KeyedState<K, V> {
    fn begin(&mut self, name: &str, task: TaskIndex) -> MapHeader {
        self.scan = Some(Box::new(Scan::new(name, &self.shards, task)));
        if self.len() <= SMALL_MAP {
            self.complete_scan();
        }
        header::<K, V>(name)
    }

    fn advance(&mut self, name: &str) -> Result<Option<Progress>> {
        let Some(scan) = self.scan.as_mut().filter(|scan| scan.name == name) else {
            return Ok(None);
        };
        if let Some(block) = scan.next_block(&self.shards)? {
            return Ok(Some(Progress::Block(block)));
        }
        let has_foreign_keys = scan.has_foreign_keys || *self.has_missed_foreign_key.get_mut();
        self.scan = None;
        Ok(Some(Progress::Done { has_foreign_keys }))
    }
}

fn header<K, V>(name: &str) -> MapHeader {
    MapHeader { name: name.to_owned(), key_type: short_name::<K>(), value_type: short_name::<V>() }
}

pub(super) trait Restore {
    /// Returns what the header of the stored map must be, or `None` if any types that decode will do.
    fn expected(&self, name: &str) -> Option<MapHeader>;

    fn clear(&mut self);

    /// Takes a block of entries. With an `owner`, it takes only the keys of that task.
    fn restore(&mut self, block: &[u8], owner: Option<TaskIndex>) -> Result;

    /// Says that the map is the share of `owner` in one that was split.
    fn set_owner(&mut self, owner: TaskIndex);
}

/// A map, and the way from the stored values to its own.
struct Target<'a, K, V, Old, F> {
    state: &'a mut KeyedState<K, V>,
    convert: F,
    migrates: bool,
    old: PhantomData<Old>,
}

impl<K, V, Old, F> Restore for Target<'_, K, V, Old, F>
where
    K: Hash + Eq + KeyPart + Serialize + DeserializeOwned,
    V: Serialize,
    Old: DeserializeOwned,
    F: FnMut(&K, Old) -> Result<V>,
{
    fn expected(&self, name: &str) -> Option<MapHeader> {
        // A program has to rename its old type to keep it beside the new one.
        (!self.migrates).then(|| header::<K, V>(name))
    }

    fn clear(&mut self) {
        self.state.clear();
    }

    fn restore(&mut self, block: &[u8], owner: Option<TaskIndex>) -> Result {
        if !self.migrates {
            check_for_dropped_fields::<K, Old>(block)?;
        }
        let mut entries = rmp_serde::Deserializer::new(block);
        let mut batch = Vec::with_capacity(RESTORE_BATCH);
        while !entries.get_ref().is_empty() {
            while batch.len() < RESTORE_BATCH && !entries.get_ref().is_empty() {
                let key = K::deserialize(&mut entries)?;
                let value = Old::deserialize(&mut entries)?;
                if owner.is_none_or(|task| task.owns(Key::of(&key))) {
                    let value = (self.convert)(&key, value)?;
                    batch.push((key, value));
                }
            }
            for (key, _) in &batch {
                self.state.warm_place_of(key);
            }
            for (key, value) in batch.drain(..) {
                if !self.state.insert_restored(key, value) {
                    return Err("two of the stored keys are equal".into());
                }
            }
        }
        Ok(())
    }

    fn set_owner(&mut self, owner: TaskIndex) {
        self.state.owner = Some(owner);
    }
}

/// Fails if the first value in a block has a field that its type has no longer.
fn check_for_dropped_fields<K: DeserializeOwned, V: DeserializeOwned>(block: &[u8]) -> Result {
    let mut entries = rmp_serde::Deserializer::new(block);
    K::deserialize(&mut entries)?;
    let mut dropped = None;
    let _: V = serde_ignored::deserialize(&mut entries, |field| dropped = Some(field.to_string()))?;
    dropped.map_or(Ok(()), |field| Err(format!("the field `{field}` would be dropped").into()))
}
