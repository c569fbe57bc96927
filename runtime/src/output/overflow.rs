//! Messages that a spout has emitted into full lanes, set aside in order.

use std::{collections::VecDeque, ops::Range};

use zerocopy::IntoBytes;

/// Bytes that are as well aligned as a lane's.
#[derive(Debug, Default)]
pub(crate) struct Aligned(Vec<u64>);

impl Aligned {
    /// Adds `len` bytes on an 8-byte boundary, and says where.
    pub(crate) fn grow(&mut self, len: usize) -> Range<usize> {
        let start = self.len();
        self.0.resize(self.0.len() + len.div_ceil(8), 0);
        start..start + len
    }

    pub(crate) fn get(&self, range: Range<usize>) -> &[u8] {
        &self.0.as_bytes()[range]
    }

    pub(crate) fn get_mut(&mut self, range: Range<usize>) -> &mut [u8] {
        &mut self.0.as_mut_bytes()[range]
    }

    fn len(&self) -> usize {
        self.0.as_bytes().len()
    }

    /// Empties it, and gives back what an unusually large message took.
    pub(crate) fn clear(&mut self) {
        self.0.clear();
        self.0.shrink_to(1 << 17);
    }
}

/// While a spout waits in `emit`, its acks and time-outs wait too. Setting the tuple aside lets the
/// call return, and the executor then waits in its own loop.
#[derive(Debug)]
pub(super) struct Overflow {
    messages: VecDeque<(usize, u32, Range<usize>)>,
    bytes: Aligned,
    limit: usize,
}

impl Overflow {
    pub(super) fn new(limit: usize) -> Self {
        Self { messages: VecDeque::new(), bytes: Aligned::default(), limit }
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    pub(super) fn has_room(&self, len: usize) -> bool {
        self.bytes.len() + 8 * self.messages.len() + len < self.limit
    }

    /// Adds a message if `write` succeeds.
    pub(super) fn push<E>(
        &mut self,
        lane: usize,
        tag: u32,
        len: usize,
        write: impl FnOnce(&mut [u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let range = self.bytes.grow(len);
        write(self.bytes.get_mut(range.clone()))?;
        self.messages.push_back((lane, tag, range));
        Ok(())
    }

    /// The oldest message's lane, tag and bytes.
    pub(super) fn front(&self) -> Option<(usize, u32, &[u8])> {
        self.messages.front().map(|(lane, tag, range)| (*lane, *tag, self.bytes.get(range.clone())))
    }

    pub(super) fn pop(&mut self) {
        self.messages.pop_front();
        if self.messages.is_empty() {
            self.bytes.clear();
        }
    }
}
