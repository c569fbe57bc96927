//! Values under small keys, which are used again once they are free.

use std::ops::{Index, IndexMut};

pub(crate) struct Slab<T> {
    entries: Vec<Option<T>>,
    /// The keys of the entries that are `None`.
    vacant: Vec<usize>,
}

impl<T> Slab<T> {
    pub(crate) fn new() -> Self {
        Self { entries: Vec::new(), vacant: Vec::new() }
    }

    pub(crate) fn len(&self) -> usize {
        self.entries.len() - self.vacant.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The key that the next `insert` returns.
    pub(crate) fn vacant_key(&self) -> usize {
        self.vacant.last().copied().unwrap_or(self.entries.len())
    }

    pub(crate) fn insert(&mut self, value: T) -> usize {
        let key = self.vacant_key();
        match self.vacant.pop() {
            Some(_) => self.entries[key] = Some(value),
            None => self.entries.push(Some(value)),
        }
        key
    }

    /// Takes out the value under `key`. There must be one.
    pub(crate) fn remove(&mut self, key: usize) -> T {
        let value = self.entries[key].take().expect("the key is in use");
        self.vacant.push(key);
        value
    }

    #[inline]
    pub(crate) fn get(&self, key: usize) -> Option<&T> {
        self.entries.get(key)?.as_ref()
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = &T> {
        self.entries.iter().flatten()
    }
}

impl<T> Index<usize> for Slab<T> {
    type Output = T;

    #[inline]
    fn index(&self, key: usize) -> &T {
        self.get(key).expect("the key is in use")
    }
}

impl<T> IndexMut<usize> for Slab<T> {
    #[inline]
    fn index_mut(&mut self, key: usize) -> &mut T {
        self.entries[key].as_mut().expect("the key is in use")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_freed_key_is_used_again_and_the_others_keep_their_values() {
        let mut slab = Slab::new();
        assert_eq!(["a", "b", "c"].map(|value| slab.insert(value)), [0, 1, 2]);
        assert_eq!(slab.remove(1), "b");
        assert_eq!((slab.get(1), slab.len(), slab.vacant_key()), (None, 2, 1));
        assert_eq!(["d", "e"].map(|value| slab.insert(value)), [1, 3]);
        assert_eq!(Vec::from_iter(slab.values().copied()), ["a", "d", "c", "e"]);
    }
}
