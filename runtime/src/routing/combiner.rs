//! The bounded table in which a sender folds the values of equal keys.

use std::{hash::BuildHasher, ops::Range};

use hashbrown::DefaultHashBuilder;

use super::key::{Key, KeyPart};
use crate::{
    Tuple, TupleError,
    record::{AlignedBuffer, Edge, short},
    tuple::Private,
};

const MAX_KEYS: usize = 16 << 10;
/// The limit for the encodings of all keys, and of all values that vary in size.
const MAX_BYTES: usize = 256 << 10;
const MAX_EDGES: usize = 4 << 10;
/// With fewer keys than this, sending the partial results costs too little to be worth a delay.
const FEW_KEYS: usize = 64;

const MIN_SLOTS: usize = 256;
/// Marks an empty slot. No entry has this index.
const NO_ENTRY: u16 = u16::MAX;
const _: () = assert!(MAX_KEYS < NO_ENTRY as usize);

/// Ends a chain of links.
const NO_LINK: u32 = u32::MAX;

/// Folds the tuples of one subscription, with their key and value types erased.
pub(crate) trait Combiner<T: Tuple + ?Sized> {
    /// Takes a tuple from the executor's task with this index. Returns true if it is now full.
    fn add(&mut self, task: usize, tuple: &T::View<'_>, edges: &[Edge])
    -> Result<bool, TupleError>;

    fn is_empty(&self) -> bool;

    /// Returns whether an idle sender should send the partial results at once.
    fn is_urgent(&self) -> bool;

    /// Hands over every partial result, and empties the table.
    fn drain(&mut self, send: &mut dyn FnMut(Partial<'_>, &T::View<'_>)) -> Result<(), TupleError>;
}

/// What goes with a partial result.
pub(crate) struct Partial<'a> {
    pub(crate) key: Key,
    /// The index of the task that emitted the tuples.
    pub(crate) task: usize,
    /// The edges of all the tuples that were folded.
    pub(crate) edges: &'a [Edge],
}

pub(super) struct Table<V, F> {
    /// The indexes of the entries, open-addressed with linear probing. The length is a power of two,
    /// and at most a quarter are in use, so most look-ups end at the first slot.
    slots: Vec<u16>,
    /// In the order in which they were made. Frequent keys come early, and so share cache lines.
    entries: Vec<Entry<V>>,
    hasher: DefaultHashBuilder,
    /// What a look-up rarely needs of each entry, kept apart so that more entries fit in the cache.
    details: Vec<Details>,
    /// The encodings of the entries' keys.
    keys: AlignedBuffer,
    /// The sizes of all values so far, if they vary. That bounds what a fold can have built of them.
    value_bytes: usize,
    /// A chain of edges for each entry that has tracked tuples.
    links: Vec<Link>,
    /// Holds the encoding of one key while it is looked up.
    scratch: AlignedBuffer,
    /// Holds the edges of one partial result while it is sent.
    edges: Vec<Edge>,
    fold: F,
}

struct Entry<V> {
    digest: Digest,
    value: V,
}

/// Identifies a task and a short key. For a long key it holds a hash, so the bytes must be compared.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Digest {
    ends: (u64, u64),
    /// The key's length, up to `LONG_KEY`, and above it the task's index.
    len_and_task: u32,
}

struct Details {
    slot: usize,
    key: Range<usize>,
    last_link: u32,
}

struct Link {
    edge: Edge,
    previous: u32,
}

impl Digest {
    const LONG_KEY: usize = short::MAX_LEN + 1;

    #[inline(always)]
    fn new(hasher: &DefaultHashBuilder, task: usize, key: &[u8]) -> Self {
        let ends =
            if key.len() < Self::LONG_KEY { short::ends(key) } else { (hasher.hash_one(key), 0) };
        Self { ends, len_and_task: (task << 8 | key.len().min(Self::LONG_KEY)) as u32 }
    }

    #[inline(always)]
    fn hash(self, hasher: &DefaultHashBuilder) -> usize {
        let (low, high) = self.ends;
        hasher.hash_one((low ^ u64::from(self.len_and_task) << 32, high)) as usize
    }

    fn task(self) -> usize {
        self.len_and_task as usize >> 8
    }
}

impl<V, F> Table<V, F> {
    pub(super) fn new(fold: F) -> Self {
        Self {
            slots: vec![NO_ENTRY; MIN_SLOTS],
            entries: Vec::new(),
            hasher: DefaultHashBuilder::default(),
            details: Vec::new(),
            keys: AlignedBuffer::default(),
            value_bytes: 0,
            links: Vec::new(),
            scratch: AlignedBuffer::default(),
            edges: Vec::new(),
            fold,
        }
    }

    /// Returns the first slot from the digest's own that is empty, or whose entry's index `is_match`.
    #[inline(always)]
    fn probe(&self, digest: Digest, is_match: impl Fn(usize) -> bool) -> usize {
        let mask = self.slots.len() - 1;
        let mut slot = digest.hash(&self.hasher) & mask;
        while self.slots[slot] != NO_ENTRY && !is_match(self.slots[slot].into()) {
            slot = (slot + 1) & mask;
        }
        slot
    }

    #[cold]
    fn grow(&mut self) {
        self.slots = vec![NO_ENTRY; 2 * self.slots.len()];
        for index in 0..self.entries.len() {
            let slot = self.probe(self.entries[index].digest, |_| false);
            self.slots[slot] = index as u16;
            self.details[index].slot = slot;
        }
    }

    /// Adds edges to an entry's chain, and returns whether the table is now full.
    #[inline(never)]
    fn link(&mut self, index: usize, edges: &[Edge]) -> bool {
        let last_link = &mut self.details[index].last_link;
        for &edge in edges {
            match self.links.get_mut(*last_link as usize) {
                Some(last) if last.edge.root == edge.root => last.edge.xor ^= edge.xor,
                _ => {
                    self.links.push(Link { edge, previous: *last_link });
                    *last_link = self.links.len() as u32 - 1;
                }
            }
        }
        self.details.len() >= MAX_KEYS
            || self.keys.size() + self.value_bytes >= MAX_BYTES
            || self.links.len() >= MAX_EDGES
    }
}

impl<V, F> Table<V, F>
where
    V: for<'a> Tuple<View<'a> = V> + Clone,
    F: Fn(&mut V, V),
{
    /// Does the work of `add` for any key and any edges.
    #[inline(never)]
    fn add_any<K: Tuple>(
        &mut self,
        task: usize,
        key: &K::View<'_>,
        value: &V,
        edges: &[Edge],
    ) -> Result<bool, TupleError> {
        let key = match K::__as_bytes(key, Private) {
            Some(bytes) => bytes,
            None => {
                self.scratch.clear();
                let range = self.scratch.grow(K::size(key));
                K::write(key, self.scratch.get_mut(range.clone()))?;
                self.scratch.get(range)
            }
        };
        if V::SIZE.is_none() {
            self.value_bytes += V::size(value);
        }
        let digest = Digest::new(&self.hasher, task, key);
        let slot = self.probe(digest, |index| {
            self.entries[index].digest == digest
                && (key.len() < Digest::LONG_KEY
                    || self.keys.get(self.details[index].key.clone()) == key)
        });
        let index = usize::from(self.slots[slot]).min(self.entries.len());
        if let Some(entry) = self.entries.get_mut(index) {
            (self.fold)(&mut entry.value, value.clone());
            if edges.is_empty() && V::SIZE.is_some() {
                return Ok(false);
            }
        } else {
            self.entries.push(Entry { digest, value: value.clone() });
            let range = self.keys.grow(key.len());
            self.keys.get_mut(range.clone()).copy_from_slice(key);
            self.details.push(Details { slot, key: range, last_link: NO_LINK });
            self.slots[slot] = index as u16;
            if 4 * self.entries.len() > self.slots.len() {
                self.grow();
            }
        }
        Ok(self.link(index, edges))
    }
}

impl<K, V, F> Combiner<(K, V)> for Table<V, F>
where
    K: Tuple,
    for<'a> K::View<'a>: KeyPart,
    V: for<'a> Tuple<View<'a> = V> + Clone,
    F: Fn(&mut V, V),
{
    fn add(
        &mut self,
        task: usize,
        (key, value): &<(K, V) as Tuple>::View<'_>,
        edges: &[Edge],
    ) -> Result<bool, TupleError> {
        // The usual case is an untracked tuple whose short key is in its own slot already.
        if edges.is_empty()
            && V::SIZE.is_some()
            && let Some(bytes) = K::__as_bytes(key, Private)
            && bytes.len() < Digest::LONG_KEY
        {
            let digest = Digest::new(&self.hasher, task, bytes);
            let slot = digest.hash(&self.hasher) & self.slots.len().wrapping_sub(1);
            if let Some(&index) = self.slots.get(slot)
                && let Some(entry) = self.entries.get_mut(usize::from(index))
                && entry.digest == digest
            {
                (self.fold)(&mut entry.value, value.clone());
                return Ok(false);
            }
        }
        self.add_any::<K>(task, key, value, edges)
    }

    fn is_empty(&self) -> bool {
        self.details.is_empty()
    }

    /// A spout at its pending limit emits no more until tracked tuples are acked.
    fn is_urgent(&self) -> bool {
        self.details.len() < FEW_KEYS || !self.links.is_empty()
    }

    fn drain(
        &mut self,
        send: &mut dyn FnMut(Partial<'_>, &<(K, V) as Tuple>::View<'_>),
    ) -> Result<(), TupleError> {
        // Entries are taken out one by one, so an error or a panic leaves the rest in the table.
        // The newest goes first, because no probe for an older entry passes its slot.
        while let Some((entry, details)) = self.entries.pop().zip(self.details.pop()) {
            self.slots[details.slot] = NO_ENTRY;
            self.edges.clear();
            let mut index = details.last_link;
            while let Some(link) = self.links.get(index as usize) {
                self.edges.push(link.edge);
                index = link.previous;
            }
            let key = K::read(self.keys.get(details.key))?;
            let partial =
                Partial { key: Key::of(&key), task: entry.digest.task(), edges: &self.edges };
            send(partial, &(key, entry.value));
        }
        self.keys.clear();
        self.links.clear();
        self.value_bytes = 0;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn partial_results_add_up_and_memory_stays_bounded() {
        let mut table = Table::new(|total: &mut u64, more| *total += more);
        let mut random = fastrand::Rng::with_seed(1);
        let mut expected = BTreeMap::<_, (u64, u64)>::new();
        let mut received = BTreeMap::<_, (u64, u64)>::new();
        for step in 1..=100_000 {
            let (task, key) = (random.usize(..2), random.u32(..30_000));
            let edge = Edge { root: random.u64(1..4), xor: random.u64(..) };
            let edges = if step > 80_000 { &[edge][..] } else { &[] };
            let (total, xor) = expected.entry((task, key)).or_default();
            *total += step;
            *xor ^= edges.first().map_or(0, |edge| edge.xor);

            let combiner: &mut dyn Combiner<(u32, u64)> = &mut table;
            if combiner.add(task, &(key, step), edges).unwrap() || step == 100_000 {
                let drained = combiner.drain(&mut |partial, &(key, value)| {
                    assert_eq!(partial.key, Key::of(key));
                    let (total, xor) = received.entry((partial.task, key)).or_default();
                    *total += value;
                    *xor ^= partial.edges.iter().fold(0, |xor, edge| xor ^ edge.xor);
                });
                drained.unwrap();
            }
            assert!(table.details.len() < MAX_KEYS && table.links.len() < MAX_EDGES);
            assert!(table.slots.len() <= 4 * MAX_KEYS);
        }
        assert!(received == expected);
    }

    #[test]
    fn keys_of_every_length_are_told_apart_by_each_byte() {
        let mut table = Table::new(|total: &mut u64, more| *total += more);
        let combiner: &mut dyn Combiner<(&'static [u8], u64)> = &mut table;
        let mut keys = Vec::new();
        for len in 0..40 {
            keys.push(vec![0; len]);
            keys.extend((0..len).map(|one| (0..len).map(|at| u8::from(at == one)).collect()));
        }
        for key in keys.iter().chain(&keys) {
            assert_eq!(combiner.add(0, &(key, 1), &[]), Ok(false));
        }
        let mut totals = BTreeMap::new();
        let drained = combiner.drain(&mut |_, &(key, total)| {
            assert_eq!(totals.insert(key.to_vec(), total), None);
        });
        assert_eq!(drained, Ok(()));
        assert!(totals == keys.into_iter().map(|key| (key, 2)).collect());
    }

    #[test]
    fn values_that_grow_fill_the_table_too() {
        let mut table = Table::new(|all: &mut String, more: String| *all += &more);
        let combiner: &mut dyn Combiner<(&'static str, String)> = &mut table;
        let tuple = ("one key", "x".repeat(1024));
        let added = (1..).find(|_| combiner.add(0, &tuple, &[]).unwrap());
        assert_eq!(added, Some(MAX_BYTES / 1024));
    }
}
