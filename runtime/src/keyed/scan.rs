//! A snapshot of a map that goes on changing.
//!
//! A scan encodes the buckets in order, a block at a time, between the task's calls. An entry that
//! the scan has not reached is encoded just before it is first changed. So the snapshot holds the
//! map as it was at the start, nothing is copied, and no call waits for more than one shard.

use std::collections::VecDeque;

use hashbrown::HashTable;
use serde::Serialize;

use crate::{Key, KeyPart, Result, state::TaskIndex};

/// A block is closed once it has this many bytes. Filling one takes about as long as a burst.
const BLOCK_BYTES: usize = 64 << 10;

pub(super) struct Scan {
    /// The name that the map had at the start. The bolt may swap it with another meanwhile.
    pub(super) name: String,
    /// For each shard, a bit for every bucket that needs no more saving. It is empty once none does.
    saved: Vec<Vec<u64>>,
    /// The next bucket of the scan.
    shard: usize,
    bucket: usize,
    block: Vec<u8>,
    full_blocks: VecDeque<Vec<u8>>,
    error: Option<rmp_serde::encode::Error>,
    task: TaskIndex,
    /// True if a key was seen that a fields grouping would send to another task.
    pub(super) has_foreign_keys: bool,
}

impl Scan {
    pub(super) fn new<T>(name: &str, shards: &[HashTable<T>], task: TaskIndex) -> Self {
        let bits = |shard: &HashTable<T>| vec![0; shard.num_buckets().div_ceil(64)];
        Self {
            name: name.to_owned(),
            saved: shards.iter().map(bits).collect(),
            shard: 0,
            bucket: 0,
            block: Vec::new(),
            full_blocks: VecDeque::new(),
            error: None,
            task,
            has_foreign_keys: false,
        }
    }

    /// Marks a bucket as needing no more saving, and returns whether it still did.
    pub(super) fn claim(&mut self, shard: usize, bucket: usize) -> bool {
        let word = self.saved.get_mut(shard).and_then(|bits| bits.get_mut(bucket / 64));
        let bit = 1 << (bucket % 64);
        word.is_some_and(|word| std::mem::replace(word, *word | bit) & bit == 0)
    }

    /// Encodes the entry in a bucket, unless there is none or the snapshot does not need it.
    pub(super) fn save_bucket<K: KeyPart + Serialize, V: Serialize>(
        &mut self,
        shards: &[HashTable<(K, V)>],
        shard: usize,
        bucket: usize,
    ) {
        let Some((key, value)) = shards[shard].get_bucket(bucket) else { return };
        if !self.claim(shard, bucket) {
            return;
        }
        self.has_foreign_keys |= !self.task.owns(Key::of(key));
        let mut serializer = rmp_serde::Serializer::new(&mut self.block).with_struct_map();
        let encoded =
            key.serialize(&mut serializer).and_then(|()| value.serialize(&mut serializer));
        if let Err(error) = encoded {
            self.error.get_or_insert(error);
        }
        if self.block.len() >= BLOCK_BYTES {
            let next = Vec::with_capacity(BLOCK_BYTES + BLOCK_BYTES / 16);
            self.full_blocks.push_back(std::mem::replace(&mut self.block, next));
        }
    }

    /// Encodes what is left of a shard, whose entries may then move.
    pub(super) fn save_shard<K: KeyPart + Serialize, V: Serialize>(
        &mut self,
        shards: &[HashTable<(K, V)>],
        shard: usize,
    ) {
        if self.saved.get(shard).is_some_and(|bits| !bits.is_empty()) {
            for bucket in shards[shard].iter_buckets() {
                self.save_bucket(shards, shard, bucket);
            }
            self.saved[shard] = Vec::new();
        }
    }

    /// Reads the unsaved keys of the next 64 buckets in one short loop, so that their cache misses
    /// overlap. That halves the time for a large map whose keys are on the heap.
    fn warm_next_keys<K: KeyPart, V>(&self, table: &HashTable<(K, V)>) {
        let mut unsaved = !self.saved[self.shard][self.bucket / 64];
        while unsaved != 0 {
            let entry = table.get_bucket(self.bucket + unsaved.trailing_zeros() as usize);
            std::hint::black_box(entry.map(|(key, _)| Key::of(key)));
            unsaved &= unsaved - 1;
        }
    }

    /// Returns the next block of entries, or `None` once all have been returned.
    pub(super) fn next_block<K: KeyPart + Serialize, V: Serialize>(
        &mut self,
        shards: &[HashTable<(K, V)>],
    ) -> Result<Option<Vec<u8>>> {
        while self.full_blocks.is_empty() && self.shard < self.saved.len() {
            if self.bucket < 64 * self.saved[self.shard].len() {
                if self.bucket.is_multiple_of(64) {
                    self.warm_next_keys(&shards[self.shard]);
                }
                self.save_bucket(shards, self.shard, self.bucket);
                self.bucket += 1;
            } else {
                self.saved[self.shard] = Vec::new();
                self.shard += 1;
                self.bucket = 0;
            }
        }
        if let Some(error) = self.error.take() {
            return Err(error.into());
        }
        let block = self.full_blocks.pop_front().unwrap_or_else(|| std::mem::take(&mut self.block));
        Ok((!block.is_empty()).then_some(block))
    }
}
