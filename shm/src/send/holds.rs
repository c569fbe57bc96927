//! The blocks of the arena that one receiver may still read.

use std::collections::VecDeque;

use crate::protocol::Extent;

#[derive(Debug)]
struct Hold {
    /// The block is free once the lane's reader has reached this position.
    until: u64,
    block: Extent,
}

/// The blocks that the unread references in one lane point to, oldest first.
#[derive(Debug, Default)]
pub(super) struct Holds {
    holds: VecDeque<Hold>,
    /// The same blocks, with adjacent ones merged. There are seldom more than two runs, which keeps
    /// the search for free space short however long the backlog is.
    runs: VecDeque<Extent>,
    bytes: u64,
}

impl Holds {
    /// Holds `block`, which must not be empty, until the reader has reached `until`.
    pub(super) fn push(&mut self, block: Extent, until: u64) {
        self.holds.push_back(Hold { until, block });
        self.bytes += block.len();
        match self.runs.back_mut() {
            Some(run) if run.end == block.start => run.end = block.end,
            _ => self.runs.push_back(block),
        }
    }

    /// Releases the blocks whose references lie before the reader's `position`.
    pub(super) fn release(&mut self, position: u64) {
        let is_read = |hold: &mut Hold| position.wrapping_sub(hold.until) as i64 >= 0;
        while let Some(Hold { block, .. }) = self.holds.pop_front_if(is_read) {
            self.bytes -= block.len();
            let run = self.runs.front_mut().expect("every block is part of a run");
            run.start = block.end;
            if run.is_empty() {
                self.runs.pop_front();
            }
        }
    }

    pub(super) fn clear(&mut self) {
        self.holds.clear();
        self.runs.clear();
        self.bytes = 0;
    }

    pub(super) fn bytes(&self) -> u64 {
        self.bytes
    }

    pub(super) fn runs(&self) -> impl Iterator<Item = Extent> {
        self.runs.iter().copied()
    }
}
