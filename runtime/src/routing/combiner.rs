//! The bounded table in which a sender folds the values of equal keys.

use std::hash::{BuildHasher, Hasher};

use hashbrown::{DefaultHashBuilder, HashTable};

use super::key::{Key, KeyPart};
use crate::{
    Tuple, TupleError,
    record::{AlignedBuffer, Edge},
};

const MAX_KEYS: usize = 16 << 10;
/// The limit for the encodings of all keys, and of all values that vary in size.
const MAX_BYTES: usize = 256 << 10;
const MAX_EDGES: usize = 4 << 10;
/// With fewer keys than this, sending the partial results costs too little to be worth a delay.
const FEW_KEYS: usize = 64;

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
    entries: HashTable<Entry<V>>,
    hasher: DefaultHashBuilder,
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
    key_start: u32,
    key_len: u32,
    task: u32,
    last_link: u32,
    value: V,
}

struct Link {
    edge: Edge,
    previous: u32,
}

impl<V> Entry<V> {
    #[inline(always)]
    fn key<'a>(&self, keys: &'a AlignedBuffer) -> &'a [u8] {
        let start = self.key_start as usize;
        keys.get(start..start + self.key_len as usize)
    }

    #[inline(never)]
    fn link(&mut self, edges: &[Edge], links: &mut Vec<Link>) {
        for &edge in edges {
            match links.get_mut(self.last_link as usize) {
                Some(last) if last.edge.root == edge.root => last.edge.xor ^= edge.xor,
                _ => {
                    links.push(Link { edge, previous: self.last_link });
                    self.last_link = links.len() as u32 - 1;
                }
            }
        }
    }
}

impl<V, F> Table<V, F> {
    pub(super) fn new(fold: F) -> Self {
        Self {
            entries: HashTable::new(),
            hasher: DefaultHashBuilder::default(),
            keys: AlignedBuffer::default(),
            value_bytes: 0,
            links: Vec::new(),
            scratch: AlignedBuffer::default(),
            edges: Vec::new(),
            fold,
        }
    }

    fn is_full(&self) -> bool {
        self.entries.len() >= MAX_KEYS
            || self.keys.size() + self.value_bytes >= MAX_BYTES
            || self.links.len() >= MAX_EDGES
    }
}

#[inline(always)]
fn hash(hasher: &DefaultHashBuilder, task: u32, key: &[u8]) -> u64 {
    let mut hasher = hasher.build_hasher();
    hasher.write(key);
    hasher.finish().wrapping_add(task.into())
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
        let key = match K::__as_bytes(key) {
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
        let task = task as u32;
        let key_hash = hash(&self.hasher, task, key);
        let is_match = |entry: &Entry<V>| entry.task == task && entry.key(&self.keys) == key;
        if let Some(entry) = self.entries.find_mut(key_hash, is_match) {
            (self.fold)(&mut entry.value, value.clone());
            if edges.is_empty() && V::SIZE.is_some() {
                return Ok(false);
            }
            entry.link(edges, &mut self.links);
        } else {
            let range = self.keys.grow(key.len());
            self.keys.get_mut(range.clone()).copy_from_slice(key);
            let mut entry = Entry {
                key_start: range.start as u32,
                key_len: key.len() as u32,
                task,
                last_link: NO_LINK,
                value: value.clone(),
            };
            entry.link(edges, &mut self.links);
            let rehash = |entry: &Entry<V>| hash(&self.hasher, entry.task, entry.key(&self.keys));
            self.entries.insert_unique(key_hash, entry, rehash);
        }
        Ok(self.is_full())
    }

    fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// A spout at its pending limit emits no more until tracked tuples are acked.
    fn is_urgent(&self) -> bool {
        self.entries.len() < FEW_KEYS || !self.links.is_empty()
    }

    fn drain(
        &mut self,
        send: &mut dyn FnMut(Partial<'_>, &<(K, V) as Tuple>::View<'_>),
    ) -> Result<(), TupleError> {
        // Entries are taken out one by one, so an error or a panic leaves the rest in the table.
        for entry in self.entries.extract_if(|_| true) {
            self.edges.clear();
            let mut index = entry.last_link;
            while let Some(link) = self.links.get(index as usize) {
                self.edges.push(link.edge);
                index = link.previous;
            }
            let key = K::read(entry.key(&self.keys))?;
            let partial =
                Partial { key: Key::of(&key), task: entry.task as usize, edges: &self.edges };
            send(partial, &(key, entry.value));
        }
        self.entries.clear();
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
            assert!(table.entries.len() < MAX_KEYS && table.links.len() < MAX_EDGES);
        }
        assert!(received == expected);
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
