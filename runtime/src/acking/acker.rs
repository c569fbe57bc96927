//! A spout executor's ack lanes, and the tables that they feed.

use eyewall_ring::{Look, lane::Reader};

use super::{
    Edge, Notice, Roots, Tag,
    envelope::task_of,
    inbox::{Inbound, MALFORMED},
    outbox::Fault,
};
use crate::TaskId;

/// Empty for a bolt executor.
#[derive(Default)]
pub(crate) struct Trees {
    lanes: Vec<Inbound>,
    first_task: TaskId,
    /// One for each task.
    pub(crate) tables: Vec<Roots>,
}

impl Trees {
    pub(crate) fn new(lanes: Vec<Reader>, first_task: TaskId, tables: Vec<Roots>) -> Self {
        Self {
            lanes: lanes.into_iter().map(|lane| Inbound::new(lane, 0)).collect(),
            first_task,
            tables,
        }
    }

    pub(super) fn lanes(&self) -> usize {
        self.lanes.len()
    }

    pub(super) fn all_marked(&self, round: u64) -> bool {
        self.lanes.iter().all(|lane| lane.mark == round)
    }

    /// Applies up to a laneful of notices from each lane, and says whether there were any.
    pub(crate) fn absorb(&mut self, look: Look) -> Result<bool, Fault> {
        // Four batches, and one more for the wrap.
        const BATCHES: usize = 5;
        let mut any = false;
        for lane in &mut self.lanes {
            for _ in 0..BATCHES {
                if !lane.ready(look)? {
                    break;
                }
                any = true;
                absorb_batch(lane, &mut self.tables, self.first_task)
                    .ok_or_else(|| Fault::Lane(MALFORMED.into()))?;
            }
        }
        Ok(any)
    }
}

/// `None` if a message is malformed.
fn absorb_batch(lane: &mut Inbound, tables: &mut [Roots], first_task: TaskId) -> Option<()> {
    loop {
        // Nearly all are acks, which so have a loop that is compiled for them alone.
        while let Some(message) = lane.reader.take_tagged(Notice::Xor as u32) {
            apply(tables, first_task, Notice::Xor, &message)?;
        }
        let Some(message) = lane.reader.take() else { return Some(()) };
        match message.tag() {
            Tag::MARKER => lane.mark = u64::from_le_bytes(*message.first_chunk()?),
            tag => apply(tables, first_task, Notice::from_tag(tag)?, &message)?,
        }
    }
}

#[inline(always)]
fn apply(tables: &mut [Roots], first_task: TaskId, notice: Notice, message: &[u8]) -> Option<()> {
    let edge = Edge::read(message.first_chunk()?);
    tables.get_mut(task_of(edge.root).wrapping_sub(first_task) as usize)?.apply(notice, edge);
    Some(())
}
