//! The map itself.

use std::{
    fmt,
    hash::{BuildHasher, Hash},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use hashbrown::{DefaultHashBuilder, HashTable};
use serde::Serialize;

use super::{key::AsKey, scan::Scan};
use crate::{Key, KeyPart, state::TaskIndex};

/// A map of this many entries is cut into shards before it grows again. Growing then takes a short
/// time and little spare memory, however large the map is.
const LARGEST_UNSHARDED: usize = 1 << 15;
const SHARDS: usize = 256;
/// A table of this many buckets is never shrunk.
const SMALL_TABLE: usize = 16;

/// A hash map that the runtime saves and restores, and splits anew when a run starts with another
/// number of tasks. A bolt keeps it in a field, and lists it in
/// [`keyed_state`](crate::Bolt::keyed_state).
///
/// ```
/// use eyewall_runtime::*;
///
/// #[derive(Default)]
/// struct Count(KeyedState<String, u64>);
///
/// impl Bolt for Count {
///     type In = str;
///     type Out = ();
///
///     fn execute(&mut self, word: &str, _: &mut Output<()>) -> Result {
///         *self.0.get_or_default(word) += 1;
///         Ok(())
///     }
///
///     fn keyed_state(&mut self, states: &mut StateRegistry) {
///         states.add("counts", &mut self.0);
///     }
/// }
/// ```
///
/// To be split, its keys must be those of the bolt's [fields grouping](crate::Grouping::fields).
/// Keys and values are stored through serde, as MessagePack. So are the names of their types: after
/// one is renamed the start is refused, unless the bolt [migrates](crate::StateRegistry::migrate) it.
///
/// A checkpoint is written while the bolt goes on. So change a value only through a `&mut` from this
/// map, and use [`clear`](Self::clear) or [`drain`](Self::drain) rather than replace the map.
pub struct KeyedState<K, V> {
    /// There is one, or there are `SHARDS`.
    pub(super) shards: Vec<HashTable<(K, V)>>,
    hasher: DefaultHashBuilder,
    /// The snapshot that is under way.
    pub(super) scan: Option<Box<Scan>>,
    /// The task that has this map, if the map is its share of one that was split.
    pub(super) owner: Option<TaskIndex>,
    /// True once a key was looked for whose entry the split would have given to another task. It is
    /// atomic only so that `get` can set it, and is read through `&mut self`.
    pub(super) has_missed_foreign_key: AtomicBool,
}

/// Where an entry is.
#[derive(Clone, Copy)]
struct Place {
    shard: usize,
    bucket: usize,
}

impl<K, V> Default for KeyedState<K, V> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K, V> KeyedState<K, V> {
    /// Returns an empty map.
    pub fn new() -> Self {
        Self {
            shards: vec![HashTable::new()],
            hasher: DefaultHashBuilder::default(),
            scan: None,
            owner: None,
            has_missed_foreign_key: AtomicBool::new(false),
        }
    }

    /// Returns the number of entries.
    pub fn len(&self) -> usize {
        self.shards.iter().map(HashTable::len).sum()
    }

    /// Returns whether there are no entries.
    pub fn is_empty(&self) -> bool {
        self.shards.iter().all(HashTable::is_empty)
    }

    /// Returns the entries, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.shards.iter().flatten().map(|(key, value)| (key, value))
    }

    /// Returns the value of a key.
    #[inline]
    pub fn get(&self, key: impl AsKey<K>) -> Option<&V> {
        let hash = self.hasher.hash_one(&key);
        let entry =
            self.shards[self.shard_of(&key)].find(hash, |(other, _)| AsKey::matches(&key, other));
        if entry.is_none() {
            self.note_miss(&key);
        }
        entry.map(|(_, value)| value)
    }

    #[inline]
    fn note_miss(&self, key: &impl KeyPart) {
        if self.owner.is_some_and(|owner| !owner.owns(Key::of(key))) {
            // Relaxed: it publishes nothing, and is read only after this borrow has ended.
            self.has_missed_foreign_key.store(true, Relaxed);
        }
    }

    /// Returns whether a key has a value.
    #[inline]
    pub fn contains_key(&self, key: impl AsKey<K>) -> bool {
        self.get(key).is_some()
    }

    /// A key has the same shard in every run, so a restore fills one shard at a time, in the cache.
    #[inline]
    fn shard_of(&self, key: &impl KeyPart) -> usize {
        if self.shards.len() == 1 { 0 } else { Key::of(key).bits() as usize % SHARDS }
    }

    #[inline]
    fn value_at(&mut self, Place { shard, bucket }: Place) -> &mut V {
        &mut self.shards[shard].get_bucket_mut(bucket).expect("the entry was just found").1
    }
}

impl<K: Hash + KeyPart + Serialize, V: Serialize> KeyedState<K, V> {
    /// Returns the value of a key, to be changed.
    #[inline]
    pub fn get_mut(&mut self, key: impl AsKey<K>) -> Option<&mut V> {
        let place = self.find_to_change(self.hasher.hash_one(&key), &key)?;
        Some(self.value_at(place))
    }

    /// Returns the value of a key, after inserting the default if it has none.
    #[inline(always)]
    pub fn get_or_default(&mut self, key: impl AsKey<K>) -> &mut V
    where
        V: Default,
    {
        self.get_or_insert_with(key, V::default)
    }

    /// Returns the value of a key, after inserting the result of `make` if it has none.
    #[inline(always)]
    pub fn get_or_insert_with(&mut self, key: impl AsKey<K>, make: impl FnOnce() -> V) -> &mut V {
        let hash = self.hasher.hash_one(&key);
        match self.find_to_change(hash, &key) {
            Some(place) => self.value_at(place),
            None => self.insert_new(hash, AsKey::into_key(key), make()),
        }
    }

    /// Sets the value of a key, and returns the one that it had.
    pub fn insert(&mut self, key: impl AsKey<K>, value: V) -> Option<V> {
        let hash = self.hasher.hash_one(&key);
        match self.find_to_change(hash, &key) {
            Some(place) => Some(std::mem::replace(self.value_at(place), value)),
            None => {
                self.insert_new(hash, AsKey::into_key(key), value);
                None
            }
        }
    }

    /// Removes a key, and returns its value.
    pub fn remove(&mut self, key: impl AsKey<K>) -> Option<V> {
        let Place { shard, bucket } = self.find_to_change(self.hasher.hash_one(&key), &key)?;
        let ((_, value), _) = self.shards[shard].get_bucket_entry(bucket).ok()?.remove();
        let table = &self.shards[shard];
        // Entries must stay in their buckets while a snapshot is under way.
        if table.num_buckets() > SMALL_TABLE.max(8 * table.len()) && self.scan.is_none() {
            self.shrink(shard);
        }
        Some(value)
    }

    /// Gives back the memory of a burst of keys. A sparse table would also miss the cache more often.
    #[cold]
    fn shrink(&mut self, shard: usize) {
        let table = &mut self.shards[shard];
        table.shrink_to(2 * table.len(), |(key, _)| self.hasher.hash_one(key));
    }

    /// Shows `keep` every entry, which it may change, and removes those for which it returns false.
    pub fn retain(&mut self, mut keep: impl FnMut(&K, &mut V) -> bool) {
        self.complete_scan();
        for shard in &mut self.shards {
            shard.retain(|(key, value)| keep(key, value));
        }
    }

    /// Removes all entries and returns them, in no particular order.
    pub fn drain(&mut self) -> impl Iterator<Item = (K, V)> + use<K, V> {
        self.complete_scan();
        std::mem::replace(&mut self.shards, vec![HashTable::new()]).into_iter().flatten()
    }

    /// Removes all entries.
    pub fn clear(&mut self) {
        drop(self.drain());
    }

    /// Finds an entry, and lets a snapshot save it before it changes.
    #[inline(always)]
    fn find_to_change(&mut self, hash: u64, key: &impl AsKey<K>) -> Option<Place> {
        let shard = self.shard_of(key);
        let found =
            self.shards[shard].find_bucket_index(hash, |(other, _)| AsKey::matches(key, other));
        let Some(bucket) = found else {
            self.note_miss(key);
            return None;
        };
        if self.scan.is_some() {
            self.save_before_change(Place { shard, bucket });
        }
        Some(Place { shard, bucket })
    }

    #[cold]
    fn save_before_change(&mut self, Place { shard, bucket }: Place) {
        if let Some(scan) = &mut self.scan {
            scan.save_bucket(&self.shards, shard, bucket);
        }
    }

    /// Loads the place of a key into the cache. Several such loads in a row overlap.
    pub(super) fn warm_place_of(&self, key: &K) {
        let table = &self.shards[self.shard_of(key)];
        std::hint::black_box(table.iter_hash_buckets(self.hasher.hash_one(key)).next());
    }

    /// Inserts an entry of a snapshot. Returns false if the key has a value already.
    pub(super) fn insert_restored(&mut self, key: K, value: V) -> bool
    where
        K: Eq,
    {
        let hash = self.hasher.hash_one(&key);
        let shard = &self.shards[self.shard_of(&key)];
        let is_new = shard.find(hash, |(other, _)| *other == key).is_none();
        if is_new {
            self.insert_new(hash, key, value);
        }
        is_new
    }

    #[inline(never)]
    fn insert_new(&mut self, hash: u64, key: K, value: V) -> &mut V {
        let table = &self.shards[self.shard_of(&key)];
        // A table moves its entries only when it inserts with no spare capacity.
        if table.len() == table.capacity() {
            self.prepare_to_grow(self.shard_of(&key));
        }
        let shard = self.shard_of(&key);
        let rehash = |(key, _): &(K, V)| self.hasher.hash_one(key);
        let entry = self.shards[shard].insert_unique(hash, (key, value), rehash);
        if let Some(scan) = &mut self.scan {
            scan.claim(shard, entry.bucket_index());
        }
        &mut entry.into_mut().1
    }

    #[cold]
    fn prepare_to_grow(&mut self, shard: usize) {
        if let Some(scan) = &mut self.scan {
            scan.save_shard(&self.shards, shard);
        }
        if let [only] = &mut self.shards[..]
            && only.len() >= LARGEST_UNSHARDED
        {
            let entries = std::mem::take(only);
            self.shards.resize_with(SHARDS, HashTable::new);
            for (key, value) in entries {
                self.insert_new(self.hasher.hash_one(&key), key, value);
            }
        }
    }

    /// Encodes all that a snapshot still needs, after which the map may change in any way.
    pub(super) fn complete_scan(&mut self) {
        if let Some(scan) = &mut self.scan {
            for shard in 0..self.shards.len() {
                scan.save_shard(&self.shards, shard);
            }
        }
    }
}

impl<K: fmt::Debug, V: fmt::Debug> fmt::Debug for KeyedState<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}
