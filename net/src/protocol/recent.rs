//! A bounded memory of peers that have left.

use std::collections::BTreeMap;

use crate::{MAX_PEERS, ids::Name};

const CAPACITY: usize = 2 * MAX_PEERS;

/// A map that forgets its oldest entry when it is full.
#[derive(Debug)]
pub(super) struct Recent<T> {
    entries: BTreeMap<Name, Entry<T>>,
    by_age: BTreeMap<u64, Name>,
    insertions: u64,
}

#[derive(Debug)]
struct Entry<T> {
    value: T,
    insertion: u64,
}

impl<T> Recent<T> {
    pub(super) fn new() -> Self {
        Self { entries: BTreeMap::new(), by_age: BTreeMap::new(), insertions: 0 }
    }

    pub(super) fn get(&self, name: &str) -> Option<&T> {
        self.entries.get(name).map(|entry| &entry.value)
    }

    pub(super) fn insert(&mut self, name: Name, value: T) {
        self.remove(&name);
        if self.entries.len() == CAPACITY
            && let Some((_, oldest)) = self.by_age.pop_first()
        {
            self.entries.remove(&oldest);
        }
        self.insertions += 1;
        self.by_age.insert(self.insertions, name.clone());
        self.entries.insert(name, Entry { value, insertion: self.insertions });
    }

    pub(super) fn remove(&mut self, name: &str) {
        if let Some(entry) = self.entries.remove(name) {
            self.by_age.remove(&entry.insertion);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_entry_that_was_inserted_longest_ago_is_forgotten() {
        let mut recent = Recent::new();
        for number in (0..CAPACITY).chain([0, CAPACITY]) {
            recent.insert(number.to_string().into(), number);
        }
        assert_eq!([recent.get("0"), recent.get("1"), recent.get("2")], [Some(&0), None, Some(&2)]);
        assert_eq!((recent.entries.len(), recent.by_age.len()), (CAPACITY, CAPACITY));
    }
}
