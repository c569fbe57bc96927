//! Keyed state in which each key can be due at some time. Timers and windows are both made of it.

use std::{collections::BTreeMap, hash::Hash};

use serde::{Serialize, de::DeserializeOwned};

use super::clock::Clock;
use crate::{AsKey, Context, KeyPart, KeyedState, KeyedStates, Timestamp, graph::Domain};

pub(crate) trait StateKey:
    Clone + Hash + Eq + KeyPart + Serialize + DeserializeOwned
{
}

impl<K: Clone + Hash + Eq + KeyPart + Serialize + DeserializeOwned> StateKey for K {}

pub(crate) trait StateValue:
    Default + Serialize + DeserializeOwned + Send + 'static
{
}

impl<V: Default + Serialize + DeserializeOwned + Send + 'static> StateValue for V {}

pub(crate) struct Schedule<K, V> {
    /// Each value, after the time at which it is due. Only this is saved.
    entries: KeyedState<K, (Option<Timestamp>, V)>,
    /// The keys by the time at which they are due. A key whose entry has another time is passed
    /// over. This is built when it is first needed, which is after the entries are restored.
    queue: Option<BTreeMap<Timestamp, Vec<K>>>,
    clock: Clock,
}

/// What becomes of an entry that was due.
pub(crate) enum Then {
    DueAt(Timestamp),
    Keep,
    Remove,
}

impl<K: StateKey, V: StateValue> Schedule<K, V> {
    pub(crate) fn new(task: &Context, domain: Domain) -> Self {
        Self { entries: KeyedState::new(), queue: None, clock: Clock::new(task, domain) }
    }

    pub(crate) fn add_to(&mut self, states: &mut KeyedStates, name: &str) {
        states.add(name, &mut self.entries);
    }

    #[inline]
    pub(crate) fn now(&mut self) -> Timestamp {
        self.clock.now()
    }

    /// Changes a key's value, which starts as the default. `change` may return a time by which the
    /// key must be due. A key that is due earlier stays so, and therefore costs the queue nothing.
    #[inline(always)]
    pub(crate) fn update<E>(
        &mut self,
        key: impl AsKey<K> + Clone,
        change: impl FnOnce(&mut V) -> Result<Option<Timestamp>, E>,
    ) -> Result<(), E> {
        let (due, value) = self.entries.get_or_default(key.clone());
        if let Some(time) = change(value)?
            && due.is_none_or(|due| time < due)
        {
            *due = Some(time);
            self.enqueue(time, AsKey::into_key(key));
            self.clock.call_by(time);
        }
        Ok(())
    }

    pub(crate) fn get_mut(&mut self, key: impl AsKey<K>) -> Option<&mut V> {
        self.entries.get_mut(key).map(|(_, value)| value)
    }

    pub(crate) fn remove(&mut self, key: impl AsKey<K>) {
        self.entries.remove(key);
    }

    pub(crate) fn drain(&mut self) -> impl Iterator<Item = (K, V)> {
        self.queue = None;
        self.entries.drain().map(|(key, (_, value))| (key, value))
    }

    /// Calls `visit` for the first key that is due by `now`, with the time at which it was due.
    /// Returns false if there is no such key.
    #[inline]
    pub(crate) fn visit_next<E>(
        &mut self,
        now: Timestamp,
        visit: impl FnOnce(&K, Timestamp, &mut V) -> Result<Then, E>,
    ) -> Result<bool, E> {
        while let Some((time, key)) = self.dequeue(now) {
            let Some((due, value)) = self.entries.get_mut(&key) else { continue };
            if *due != Some(time) {
                continue;
            }
            match visit(&key, time, value)? {
                Then::DueAt(next) => {
                    *due = Some(next);
                    self.enqueue(next, key);
                }
                Then::Keep => *due = None,
                Then::Remove => self.remove(&key),
            }
            return Ok(true);
        }
        Ok(false)
    }

    fn enqueue(&mut self, time: Timestamp, key: K) {
        if let Some(queue) = &mut self.queue {
            queue.entry(time).or_default().push(key);
        }
    }

    fn dequeue(&mut self, now: Timestamp) -> Option<(Timestamp, K)> {
        let queue = self.queue.get_or_insert_with(|| {
            let mut queue = BTreeMap::<_, Vec<K>>::new();
            for (key, (due, _)) in self.entries.iter() {
                if let Some(due) = due {
                    queue.entry(*due).or_default().push(key.clone());
                }
            }
            queue
        });
        let mut first = queue.first_entry()?;
        let time = *first.key();
        if time > now {
            self.clock.call_by(time);
            return None;
        }
        let key = first.get_mut().pop().expect("a time is removed with its last key");
        if first.get().is_empty() {
            first.remove();
        }
        Some((time, key))
    }
}
