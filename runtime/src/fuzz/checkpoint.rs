//! What a task and the store make of any bytes, as a snapshot and as a manifest.

use std::collections::BTreeMap;

use crate::{
    KeyedState, StateRegistry,
    keyed::{Restorer, TaskSnapshot},
    plan::{Executor, Placement},
    protocol::{FileSummary, Manifest},
    state::{SnapshotReader, TaskIndex, manifest},
};

const HEADER_BYTES: usize = 20;
const ONLY: TaskIndex = TaskIndex { index: 0, count: 1 };

/// The keyed states of a bolt.
#[derive(Default)]
struct Maps {
    counts: KeyedState<String, u64>,
    lists: KeyedState<(u8, i64), Vec<Option<String>>>,
}

impl Maps {
    fn list(&mut self, states: &mut StateRegistry<'_>) {
        states.add("counts", &mut self.counts);
        states.add("lists", &mut self.lists);
        states.migrate("old", &mut self.counts, |_, old: u8| Ok(old.into()));
    }

    fn save(&mut self, saved: Option<Vec<u8>>) -> Vec<u8> {
        let list = &mut |states: &mut StateRegistry<'_>| self.list(states);
        TaskSnapshot::begin(ONLY, saved, false, None, list).unwrap().into_bytes(list).unwrap()
    }

    /// Returns the maps and the task's own bytes, if the snapshot is accepted.
    fn restore(snapshot: &[u8]) -> Option<(Self, Option<Vec<u8>>)> {
        let mut maps = Self::default();
        let list = &mut |states: &mut StateRegistry<'_>| maps.list(states);
        let mut restorer = Restorer::new("bolt", ONLY, false, list);
        restorer.read(&mut SnapshotReader::new(snapshot).ok()?).ok()?;
        let saved = restorer.saved.pop();
        Some((maps, saved))
    }

    fn contents(&self) -> impl PartialEq + std::fmt::Debug {
        (BTreeMap::from_iter(self.counts.iter()), BTreeMap::from_iter(self.lists.iter()))
    }
}

/// Snapshots and manifests that are right.
pub fn samples() -> Vec<Vec<u8>> {
    let mut maps = Maps::default();
    let empty = maps.save(None);
    maps.counts.insert("Zoë", 7);
    maps.lists.insert((1, -1), vec![None, Some("a".to_owned())]);

    let executors = vec![Executor { component: 0, tasks: 1..3, worker: 0 }];
    let directory = [("a".into(), 1..3)].into();
    let placement = Placement { version: 0, workers: 1, executors, directory };
    let listed = Manifest::new(3, &placement, &[(2, FileSummary::default())].into());
    vec![empty, maps.save(Some(b"position".to_vec())), manifest::encode(&listed).unwrap()]
}

/// Reads the bytes as they are, and with their checksums put right, which a fuzzer would hardly do.
pub fn read(bytes: &[u8]) -> bool {
    read_snapshot(bytes);
    read_manifest(bytes);
    let body = &bytes[..bytes.len().saturating_sub(4)];
    read_snapshot(&reseal(bytes))
        | read_manifest(&[body, &crc32fast::hash(body).to_le_bytes()].concat())
}

/// Overwrites the checksum of the header, and of each block that its length leads to.
fn reseal(snapshot: &[u8]) -> Vec<u8> {
    let mut bytes = snapshot.to_vec();
    let mut checksum = crc32fast::Hasher::new();
    let (mut start, mut end) = (0, HEADER_BYTES);
    while end + 4 <= bytes.len() {
        checksum.update(&bytes[start..end]);
        bytes[end..end + 4].copy_from_slice(&checksum.clone().finalize().to_le_bytes());
        start = end + 4;
        let Some(len) = bytes.get(start + 4..).and_then(<[u8]>::first_chunk) else { break };
        end = start + 8 + u32::from_le_bytes(*len) as usize;
    }
    bytes
}

fn read_snapshot(bytes: &[u8]) -> bool {
    let Some((mut maps, saved)) = Maps::restore(bytes) else { return false };
    let (again, saved_again) = Maps::restore(&maps.save(saved.clone())).unwrap();
    assert_eq!((again.contents(), saved_again), (maps.contents(), saved));

    let mut reader = SnapshotReader::new(bytes).unwrap();
    reader.skip_to_end().unwrap();
    let mut damaged = bytes[..reader.summary().bytes as usize].to_vec();
    assert!(Maps::restore(&damaged[..damaged.len() - 1]).is_none());
    let middle = damaged.len() / 2;
    damaged[middle] ^= 1;
    assert!(Maps::restore(&damaged).is_none());
    true
}

fn read_manifest(bytes: &[u8]) -> bool {
    let Ok(decoded) = manifest::decode(bytes) else { return false };
    let again = manifest::decode(&manifest::encode(&decoded).unwrap()).unwrap();
    assert_eq!((again.bytes(), &again), (decoded.bytes(), &decoded));
    true
}

#[test]
fn a_damaged_snapshot_or_manifest_is_refused_or_read_whole() {
    super::try_damaged(&samples(), read);
}
