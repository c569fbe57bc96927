//! Messages whose lanes were full, set aside in order.

use std::{collections::VecDeque, ops::Range};

use super::target::{DynFill, Target};
use crate::{TupleError, record::AlignedBuffer};

/// While a task waits in `emit`, a spout's timeouts wait too, and so do other executors on a shared
/// thread. Setting the message aside lets the call return, and the scheduler then does the waiting.
#[derive(Debug)]
pub(super) struct Overflow {
    messages: VecDeque<(Target, Range<usize>)>,
    bytes: AlignedBuffer,
    limit: usize,
}

impl Overflow {
    /// What a message counts for besides its bytes, so that empty messages are bounded too.
    const BYTES_PER_MESSAGE: usize = 8;

    pub(super) fn new(limit: usize) -> Self {
        Self { messages: VecDeque::new(), bytes: AlignedBuffer::default(), limit }
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    pub(super) fn has_room(&self, len: usize) -> bool {
        self.bytes.size() + Self::BYTES_PER_MESSAGE * self.messages.len() + len < self.limit
    }

    /// Adds a message if `fill` succeeds.
    pub(super) fn push(
        &mut self,
        target: Target,
        len: usize,
        fill: DynFill<'_>,
    ) -> Result<(), TupleError> {
        if self.messages.is_empty() {
            self.bytes.clear();
        }
        let range = self.bytes.grow(len);
        fill(self.bytes.get_mut(range.clone()))?;
        self.messages.push_back((target, range));
        Ok(())
    }

    /// Returns the oldest message.
    pub(super) fn front(&self) -> Option<(Target, &[u8])> {
        let (target, range) = self.messages.front()?;
        Some((*target, self.bytes.get(range.clone())))
    }

    pub(super) fn pop(&mut self) {
        self.messages.pop_front();
        if self.messages.is_empty() {
            self.bytes.clear();
        }
    }
}
