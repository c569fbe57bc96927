//! The bitmap in which ringers mark the keys of a ready set.

use std::sync::Arc;

use crate::sync::{AtomicU64, Ordering};

/// The bits that are used in each word. Loom has few, so that a model can cross their boundaries.
const BITS: usize = if cfg!(eyewall_loom) { 2 } else { u64::BITS as usize };
const KEYS_IN_CHUNK: usize = BITS * BITS;

/// A bit for each key. Finding that none is set takes one load for each 4,096 keys.
#[derive(Default)]
pub(super) struct Marks {
    chunks: Vec<Arc<Chunk>>,
}

struct Chunk {
    /// Bit `n` says that `leaves[n]` may have a bit set.
    summary: Word,
    leaves: [Word; BITS],
}

/// Lets any thread mark one key.
pub(super) struct Mark {
    chunk: Arc<Chunk>,
    index: usize,
}

/// Any thread sets bits, and the set's owner takes them.
#[derive(Default)]
struct Word(AtomicU64);

impl Marks {
    pub(super) fn mark_for(&mut self, key: usize) -> Mark {
        while self.chunks.len() <= key / KEYS_IN_CHUNK {
            let leaves = std::array::from_fn(|_| Word::default());
            self.chunks.push(Arc::new(Chunk { summary: Word::default(), leaves }));
        }
        Mark { chunk: self.chunks[key / KEYS_IN_CHUNK].clone(), index: key % KEYS_IN_CHUNK }
    }

    /// Clears each mark, and calls `marked` with its key.
    #[inline]
    pub(super) fn drain(&self, mut marked: impl FnMut(usize)) {
        for (number, chunk) in self.chunks.iter().enumerate() {
            for leaf in chunk.summary.take() {
                for bit in chunk.leaves[leaf].take() {
                    marked(number * KEYS_IN_CHUNK + leaf * BITS + bit);
                }
            }
        }
    }
}

impl Mark {
    /// The leaf comes first, so that whoever takes the summary's bit finds the leaf's.
    pub(super) fn set(&self) {
        let leaf = self.index / BITS;
        self.chunk.leaves[leaf].set(self.index % BITS);
        self.chunk.summary.set(leaf);
    }
}

impl Word {
    fn set(&self, bit: usize) {
        // Release: pairs with `take`, so that a summary's bit publishes the leaf's.
        self.0.fetch_or(1 << bit, Ordering::Release);
    }

    /// Clears the word, and returns the numbers of the bits that were set.
    #[inline]
    fn take(&self) -> impl Iterator<Item = usize> {
        // Relaxed: the fences of the set's doorbell keep a waiter from missing a mark.
        let is_clear = self.0.load(Ordering::Relaxed) == 0;
        // Acquire: pairs with `set`.
        let mut bits = if is_clear { 0 } else { self.0.swap(0, Ordering::Acquire) };
        std::iter::from_fn(move || {
            let lowest = (bits != 0).then(|| bits.trailing_zeros() as usize)?;
            bits &= bits - 1;
            Some(lowest)
        })
    }
}
