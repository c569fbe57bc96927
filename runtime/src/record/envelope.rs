//! What the runtime puts in a lane's messages, besides the tuples.
//!
//! On a data lane the tag holds, from the top: the kind (2 bits), the bolt's input (6), and the
//! places of the sending and the receiving task in their executors (12 each). A tracked tuple is
//! preceded by its edges. On an ack lane the tag is a [`Notice`] and the message one edge. A marker
//! can be on either, and holds the number of a round. All numbers are little-endian.

use crate::TaskId;

/// A tuple's part in one tree: the root, and what acking the tuple XORs into it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Edge {
    pub(crate) root: u64,
    pub(crate) xor: u64,
}

impl Edge {
    pub(crate) const SIZE: usize = 16;

    /// Word by word. One wide load of two narrow stores would wait for them to reach the cache.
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

/// The spout task that emitted a root.
#[inline]
pub(super) fn task_of(root: u64) -> TaskId {
    (root >> 48) as TaskId
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Tag(pub(crate) u32);

impl Tag {
    const KIND: u32 = 3 << 30;
    const UNTRACKED: u32 = 0;
    /// One edge comes first.
    pub(super) const ONE_ROOT: u32 = 1 << 30;
    /// A `u64` count and that many edges come first.
    pub(super) const MANY_ROOTS: u32 = 2 << 30;
    pub(super) const MARKER: u32 = 3 << 30;

    pub(super) fn to_task(input: usize, target: usize) -> u32 {
        (input << 24 | target) as u32
    }

    #[inline]
    pub(super) fn from_task(source: usize) -> u32 {
        (source << 12) as u32
    }

    #[inline]
    pub(super) fn is_untracked(self) -> bool {
        self.0 & Self::KIND == Self::UNTRACKED
    }

    pub(super) fn has_one_root(self) -> bool {
        self.0 & Self::KIND == Self::ONE_ROOT
    }

    #[inline]
    pub(crate) fn input(self) -> usize {
        (self.0 >> 24 & 0x3f) as usize
    }

    #[inline]
    pub(crate) fn source(self) -> u32 {
        self.0 >> 12 & 0xfff
    }

    #[inline]
    pub(super) fn target(self) -> usize {
        (self.0 & 0xfff) as usize
    }
}

/// A message of a data lane.
pub(crate) enum Envelope<'a> {
    Tuple { edges: &'a [[u8; Edge::SIZE]], tuple: &'a [u8] },
    Marker(u64),
}

impl<'a> Envelope<'a> {
    /// `None` if the message is too short for what its tag says.
    #[inline(always)]
    pub(crate) fn open(tag: Tag, message: &'a [u8]) -> Option<Self> {
        if tag.is_untracked() {
            return Some(Self::Tuple { edges: &[], tuple: message });
        }
        let (edges, tuple) = match tag.0 & Tag::KIND {
            Tag::ONE_ROOT => message.split_at_checked(Edge::SIZE)?,
            Tag::MANY_ROOTS => {
                let (count, rest) = message.split_first_chunk()?;
                let count = usize::try_from(u64::from_le_bytes(*count)).ok()?;
                rest.split_at_checked(count.checked_mul(Edge::SIZE)?)?
            }
            _ => return Some(Self::Marker(u64::from_le_bytes(message.try_into().ok()?))),
        };
        Some(Self::Tuple { edges: edges.as_chunks().0, tuple })
    }
}

/// What a bolt tells the spout of a root.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Notice {
    /// Edges were acked, or made.
    Xor = 0,
    Fail = 1,
    /// A bolt keeps a tuple of this tree, so the tree's age is no sign of a long queue.
    Kept = 2,
    /// The time-out starts anew.
    Extend = 3,
}

impl Notice {
    #[inline]
    pub(crate) fn from_tag(tag: u32) -> Option<Self> {
        [Self::Xor, Self::Fail, Self::Kept, Self::Extend].get(tag as usize).copied()
    }
}
