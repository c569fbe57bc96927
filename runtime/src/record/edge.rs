//! The link between a tuple and a tuple tree, and what bolts report about trees.

use crate::TaskId;

/// A tuple's part in one tree: the tree's root, and the value that acking the tuple XORs into it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Edge {
    pub(crate) root: u64,
    pub(crate) xor: u64,
}

impl Edge {
    pub(crate) const SIZE: usize = 16;

    /// Returns an edge that names `root` and changes nothing in its tree.
    pub(crate) const fn empty(root: u64) -> Self {
        Self { root, xor: 0 }
    }

    /// Returns this edge, and leaves an empty one for the same root in its place.
    #[inline]
    pub(crate) fn take(&mut self) -> Self {
        std::mem::replace(self, Self::empty(self.root))
    }

    /// Splits the edge of a broadcast into a share for each of `tasks` tasks, and returns the share
    /// with this index. The shares look random, and only all of them together XOR to the edge.
    pub(crate) fn share(self, index: usize, tasks: usize) -> Self {
        let boundary = |index: usize| match index {
            0 => self.xor,
            _ if index == tasks => 0,
            _ => fastrand::Rng::with_seed(self.xor.wrapping_add(index as u64)).u64(..),
        };
        Self { root: self.root, xor: boundary(index) ^ boundary(index + 1) }
    }

    /// Returns the spout task that emitted the root.
    #[inline]
    pub(crate) fn spout_task(self) -> TaskId {
        (self.root >> 48) as TaskId
    }

    /// Writes the two words separately. Copying them with one wide load would stall until the two
    /// narrow stores that made them had reached the cache.
    #[inline(always)]
    pub(crate) fn write(self, bytes: &mut [u8]) {
        bytes[..8].copy_from_slice(&self.root.to_le_bytes());
        bytes[8..Self::SIZE].copy_from_slice(&self.xor.to_le_bytes());
    }

    #[inline(always)]
    pub(crate) fn read(bytes: &[u8; Self::SIZE]) -> Self {
        let words = bytes.as_chunks().0;
        Self { root: u64::from_le_bytes(words[0]), xor: u64::from_le_bytes(words[1]) }
    }
}

/// What a bolt reports about a root. It is the tag of a message on an ack lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AckKind {
    /// Edges of the tree were acked or created.
    Xor = 0,
    /// A tuple of the tree failed.
    Fail = 1,
    /// A bolt keeps a tuple of the tree, so the tree's age no longer indicates a long queue.
    Kept = 2,
    /// The tree's timeout restarts.
    ResetTimeout = 3,
}

impl AckKind {
    #[inline]
    pub(crate) fn from_tag(tag: u32) -> Option<Self> {
        [Self::Xor, Self::Fail, Self::Kept, Self::ResetTimeout].get(tag as usize).copied()
    }
}

#[test]
fn only_all_shares_of_a_broadcast_ack_it() {
    let edge = Edge { root: 1, xor: 0x5bd1_e995_9e37_79b9 };
    for tasks in 1..=10 {
        for acked in 1_u32..1 << tasks {
            let shares = (0..tasks).filter(|task| acked >> task & 1 == 1);
            let xor = shares.fold(0, |xor, task| xor ^ edge.share(task, tasks).xor);
            assert_eq!(xor == edge.xor, acked.count_ones() as usize == tasks);
        }
    }
}
