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
                while let Some(message) = lane.reader.take() {
                    let malformed = || Fault::Lane(MALFORMED.into());
                    if message.tag() == Tag::MARKER {
                        lane.mark =
                            u64::from_le_bytes(*message.first_chunk().ok_or_else(malformed)?);
                        continue;
                    }
                    let notice = Notice::from_tag(message.tag()).ok_or_else(malformed)?;
                    let edge = Edge::from_bytes(*message.first_chunk().ok_or_else(malformed)?);
                    let task = task_of(edge.root).wrapping_sub(self.first_task) as usize;
                    self.tables.get_mut(task).ok_or_else(malformed)?.apply(notice, edge);
                }
            }
        }
        Ok(any)
    }
}
