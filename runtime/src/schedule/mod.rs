//! Keyed state in which each key can be due at some time. Timers and windows are both made of it.
//!
//! It uses only the public API.

mod clock;

use std::{collections::BTreeMap, hash::Hash};

use serde::{Serialize, de::DeserializeOwned};

use self::clock::Clock;
use eyewall_runtime::{AsKey, Context, KeyPart, KeyedState, StateRegistry, TimeDomain, Timestamp};

/// A queue of this many keys is never rebuilt for the stale ones among them.
const SMALL_QUEUE: usize = 1024;
/// This many keys that are due are looked up in one go, so that their cache misses overlap.
const LOOK_AHEAD: usize = 16;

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
    /// How many keys the queue holds, and how many it may hold before its stale ones are counted.
    queued: usize,
    queue_limit: usize,
    clock: Clock,
}

/// What becomes of an entry that was due.
pub(crate) enum Then {
    DueAt(Timestamp),
    Keep,
    Remove,
}

impl<K: StateKey, V: StateValue> Schedule<K, V> {
    pub(crate) fn new(task: &Context, domain: TimeDomain) -> Self {
        Self {
            entries: KeyedState::new(),
            queue: None,
            queued: 0,
            queue_limit: SMALL_QUEUE,
            clock: Clock::new(task, domain),
        }
    }

    pub(crate) fn add_to(&mut self, states: &mut StateRegistry, name: &str) {
        states.add(name, &mut self.entries);
    }

    #[inline]
    pub(crate) fn now(&self) -> Timestamp {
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
            self.clock.wake_by(time);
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
        let Some(queue) = &mut self.queue else { return };
        queue.entry(time).or_default().push(key);
        self.queued += 1;
        if self.queued > self.queue_limit {
            self.drop_queue_if_stale();
        }
    }

    /// Keeps the queue in proportion to the entries, however often their times change.
    #[cold]
    fn drop_queue_if_stale(&mut self) {
        let entries = self.entries.len();
        if self.queued > 2 * entries {
            self.queue = None;
        }
        self.queue_limit = SMALL_QUEUE.max(3 * entries);
    }

    fn dequeue(&mut self, now: Timestamp) -> Option<(Timestamp, K)> {
        let queue = self.queue.get_or_insert_with(|| {
            let mut queue = BTreeMap::<_, Vec<K>>::new();
            for (key, (due, _)) in self.entries.iter() {
                if let Some(due) = due {
                    queue.entry(*due).or_default().push(key.clone());
                }
            }
            self.queued = queue.values().map(Vec::len).sum();
            queue
        });
        let mut first = queue.first_entry()?;
        let time = *first.key();
        if time > now {
            self.clock.wake_by(time);
            return None;
        }
        if first.get().len() % LOOK_AHEAD == 0 {
            for key in first.get().iter().rev().take(LOOK_AHEAD) {
                std::hint::black_box(self.entries.get(key).map(|(due, _)| *due));
            }
        }
        let key = first.get_mut().pop().expect("a time is removed with its last key");
        if first.get().is_empty() {
            first.remove();
        }
        self.queued -= 1;
        Some((time, key))
    }
}

#[test]
fn the_queue_does_not_grow_while_a_key_is_made_due_again_and_again() {
    let task = eyewall_runtime::testing::context("timers", eyewall_runtime::Config::new());
    let mut schedule = Schedule::<u8, ()>::new(&task, TimeDomain::Event);
    for time in 0..10 * SMALL_QUEUE as Timestamp {
        schedule.update::<()>(7, |_| Ok(Some(time))).unwrap();
        let found = schedule.visit_next::<()>(time, |_, _, _| Ok(Then::DueAt(Timestamp::MAX)));
        assert_eq!(found, Ok(true));
        let queued = schedule.queue.iter().flat_map(BTreeMap::values).map(Vec::len).sum::<usize>();
        assert!(queued <= SMALL_QUEUE, "{queued}");
    }
}
