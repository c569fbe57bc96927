//! Holds snapshots of a changing map against a plain copy.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{registry::ListStates, *};
use crate::{
    Key,
    state::{Block, SnapshotReader, SnapshotWriter, TaskIndex},
};

const ONLY: TaskIndex = TaskIndex { index: 0, count: 1 };

fn save(task: TaskIndex, was_split: bool, list: ListStates<'_>) -> crate::Result<Vec<u8>> {
    TaskSnapshot::begin(task, None, was_split, None, list).unwrap().into_bytes(list)
}

fn restore(snapshots: &[Vec<u8>], task: TaskIndex, list: ListStates<'_>) -> Result<bool, String> {
    let mut restorer = Restorer::new("count", task, false, list);
    for snapshot in snapshots {
        let mut reader = SnapshotReader::new(&snapshot[..]).unwrap();
        if reader.task().overlaps(task) {
            restorer.read(&mut reader).map_err(|error| error.to_string())?;
        }
    }
    restorer.finish();
    Ok(restorer.was_split)
}

fn contents(map: &KeyedState<u32, u64>) -> BTreeMap<u32, u64> {
    map.iter().map(|(&key, &value)| (key, value)).collect()
}

fn change(map: &mut KeyedState<u32, u64>, model: &mut BTreeMap<u32, u64>, key: u32, choice: u64) {
    match choice % 4 {
        0 => assert_eq!(map.remove(key), model.remove(&key)),
        1 => assert_eq!(map.insert(key, choice), model.insert(key, choice)),
        2 => {
            let take = |value: &mut u64| std::mem::replace(value, choice);
            assert_eq!(map.get_mut(key).map(take), model.get_mut(&key).map(take));
        }
        _ => {
            *map.get_or_default(key) ^= choice;
            *model.entry(key).or_default() ^= choice;
        }
    }
}

#[test]
fn a_snapshot_holds_the_map_as_it_began_whatever_is_done_to_it_meanwhile() {
    // The sizes lie just below those at which a table grows, or is cut into shards.
    let sizes = [0, 100, 7_100, 14_300, 28_000, 57_300, 57_300, 114_000];
    for (seed, size) in (0..).zip(sizes) {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut map = KeyedState::new();
        let mut model = BTreeMap::new();
        for key in 0..size {
            change(&mut map, &mut model, key, random.u64(..) | 3);
        }
        let expected = model.clone();
        let snapshot =
            TaskSnapshot::begin(ONLY, None, false, None, &mut |it| it.add("m", &mut map));
        let mut snapshot = snapshot.unwrap();
        let mut writer = SnapshotWriter::new(Vec::new(), ONLY).unwrap();
        for step in 0.. {
            let block = snapshot.next_block(&mut |it| it.add("m", &mut map)).unwrap();
            writer.write(&block).unwrap();
            if let Block::End(_) = block {
                break;
            }
            // With few changes at first, the scan is under way when the tables grow.
            for _ in 0..if step < 2 { 50 } else { 1500 } {
                change(&mut map, &mut model, random.u32(..=3 * size), random.u64(..));
            }
            if step == 1 && seed == 4 {
                map.retain(|key, _| key % 2 == 0);
                model.retain(|key, _| key % 2 == 0);
            } else if step == 1 && seed == 5 {
                assert_eq!(map.drain().collect::<BTreeMap<_, _>>(), std::mem::take(&mut model));
            }
        }
        assert!(contents(&map) == model, "seed {seed}");
        let mut restored = KeyedState::new();
        restore(&[writer.finish().0], ONLY, &mut |it| it.add("m", &mut restored)).unwrap();
        assert!(contents(&restored) == expected, "seed {seed}");
    }
}

#[test]
fn state_is_split_as_a_fields_grouping_routes_its_keys() {
    let share = |task: TaskIndex| {
        let keys = (0..1000).filter(move |&key| task.owns(Key::of(key)));
        keys.map(|key: u32| (key, u64::from(key) * 3))
    };
    for (old_count, count) in [(1, 4), (4, 1), (3, 5), (5, 3), (3, 3)] {
        let save_task = |index| {
            let task = TaskIndex { index, count: old_count };
            let mut map = KeyedState::new();
            share(task).for_each(|(key, value)| assert_eq!(map.insert(key, value), None));
            save(task, false, &mut |it| it.add("m", &mut map)).unwrap()
        };
        let snapshots: Vec<_> = (0..old_count).map(save_task).collect();
        for task in (0..count).map(|index| TaskIndex { index, count }) {
            let mut map = KeyedState::new();
            let was_split = restore(&snapshots, task, &mut |it| it.add("m", &mut map));
            assert_eq!(was_split, Ok(old_count != count));
            assert_eq!(contents(&map), share(task).collect());
        }
    }
}

#[test]
fn keys_that_are_not_the_groupings_are_never_split_in_silence() {
    let first = TaskIndex { index: 0, count: 2 };
    let mut map = KeyedState::<u32, u64>::new();
    (0..100).for_each(|key| *map.get_or_default(key) = 1);
    let snapshots = [save(first, false, &mut |it| it.add("m", &mut map)).unwrap()];
    assert_eq!(restore(&snapshots, first, &mut |it| it.add("m", &mut map)), Ok(false));
    assert_eq!(map.len(), 100);

    let error = restore(&snapshots, ONLY, &mut |it| it.add("m", &mut map)).unwrap_err();
    assert!(error.contains("cannot be split"), "{error}");
    let error = save(first, true, &mut |it| it.add("m", &mut map)).unwrap_err();
    assert!(error.to_string().contains("not those of the bolt's fields grouping"), "{error}");
}

#[test]
fn a_changed_type_is_an_error_that_names_it_unless_there_is_a_migration() {
    #[derive(Serialize, Deserialize)]
    struct Stats {
        visits: u64,
        bytes: u64,
    }
    mod later {
        #[derive(serde::Serialize, serde::Deserialize)]
        pub(super) struct Stats {
            pub(super) visits: u64,
        }
    }

    let mut old = KeyedState::new();
    old.insert(("eu", 7_u8), Stats { visits: 2, bytes: 5 });
    let snapshots = [save(ONLY, false, &mut |it| it.add("stats", &mut old)).unwrap()];
    let mut totals = KeyedState::<(String, u8), u64>::new();
    let mut narrower = KeyedState::<(String, u8), later::Stats>::new();
    let errors = [
        (restore(&snapshots, ONLY, &mut |it| it.add("stats", &mut totals)), "u64> now"),
        (restore(&snapshots, ONLY, &mut |it| it.add("stats", &mut narrower)), "field `bytes`"),
        (restore(&snapshots, ONLY, &mut |it| it.add("totals", &mut totals)), "no longer lists"),
    ];
    for (result, cause) in errors {
        let error = result.unwrap_err();
        let parts = ["\"count\"", "\"stats\"", "KeyedState<(String, u8), Stats>", "migrate", cause];
        assert!(parts.iter().all(|part| error.contains(part)), "{error}");
    }

    let mut list = |states: &mut StateRegistry<'_>| {
        states.add("totals", &mut totals);
        states.migrate("stats", &mut totals, |_, old: Stats| Ok(old.visits + old.bytes));
    };
    restore(&snapshots, ONLY, &mut list).unwrap();
    assert_eq!(totals.get(("eu", 7)), Some(&7));
}

#[test]
fn a_map_that_is_replaced_during_a_snapshot_fails_it() {
    let mut map = KeyedState::<u32, u64>::new();
    let snapshot = TaskSnapshot::begin(ONLY, None, false, None, &mut |it| it.add("m", &mut map));
    map = KeyedState::new();
    let error = snapshot.unwrap().into_bytes(&mut |it| it.add("m", &mut map)).unwrap_err();
    assert!(error.to_string().contains("replaced during a checkpoint"), "{error}");
}

#[test]
fn after_a_split_a_lookup_of_another_tasks_key_fails_the_next_snapshot() {
    let first = TaskIndex { index: 0, count: 2 };
    let mut whole = KeyedState::<u32, u64>::new();
    (0..100).for_each(|key| *whole.get_or_default(key) = 1);
    let snapshots = [save(ONLY, false, &mut |it| it.add("m", &mut whole)).unwrap()];
    for key in 90..110 {
        let mut share = KeyedState::<u32, u64>::new();
        restore(&snapshots, first, &mut |it| it.add("m", &mut share)).unwrap();
        let is_its_own = first.owns(Key::of(key));
        assert_eq!(share.contains_key(key), is_its_own && key < 100);
        assert_eq!(save(first, true, &mut |it| it.add("m", &mut share)).is_ok(), is_its_own);
    }
}

#[test]
fn maps_that_are_swapped_during_a_snapshot_are_saved_as_they_were() {
    type Pair = [KeyedState<u32, u64>; 2];
    fn list(maps: &mut Pair, states: &mut StateRegistry<'_>) {
        states.add("current", &mut maps[0]);
        states.add("previous", &mut maps[1]);
    }

    let mut maps = Pair::default();
    maps[0].insert(1, 1);
    let snapshot = TaskSnapshot::begin(ONLY, None, false, None, &mut |it| list(&mut maps, it));
    maps.swap(0, 1);
    let snapshots = [snapshot.unwrap().into_bytes(&mut |it| list(&mut maps, it)).unwrap()];
    restore(&snapshots, ONLY, &mut |it| list(&mut maps, it)).unwrap();
    assert_eq!([maps[0].len(), maps[1].len()], [1, 0]);
}

#[test]
fn a_map_gives_back_its_memory_as_keys_are_removed() {
    let mut map = KeyedState::<u32, u32>::new();
    for key in 0..50_000 {
        map.insert(key, key);
    }
    for key in 100..50_000 {
        assert_eq!(map.remove(key), Some(key));
    }
    let buckets: usize = map.shards.iter().map(|shard| shard.num_buckets()).sum();
    assert!(buckets < 5000, "{buckets}");
    assert!((0..100).all(|key| map.get(key) == Some(&key)));
}
