//! An executor's inbound lanes.

use eyewall_ring::{
    Look,
    lane::{Reader, RecvError},
};

use super::outbox::Fault;
use crate::TaskId;

pub(super) const MALFORMED: &str = "a message has a tag or a length that no executor writes";

pub(super) struct Inbound {
    pub(super) reader: Reader,
    /// The first task of the executor that writes it.
    pub(super) first_task: TaskId,
    /// The last round whose marker has come.
    pub(super) mark: u64,
}

impl Inbound {
    pub(super) fn new(reader: Reader, first_task: TaskId) -> Self {
        Self { reader, first_task, mark: 0 }
    }

    #[inline]
    pub(super) fn ready(&mut self, look: Look) -> Result<bool, Fault> {
        match self.reader.ready(look) {
            Ok(ready) => Ok(ready),
            // The supervisor knows why, and says what to do.
            Err(RecvError::Gone(_)) => Ok(false),
            Err(error) => Err(Fault::Lane(error.to_string())),
        }
    }
}

/// A bolt executor's lanes. It assembles one large tuple at a time.
pub(super) struct Inbox {
    pub(super) lanes: Vec<Inbound>,
    /// The last lane that began a large tuple.
    assembling: usize,
}

impl Inbox {
    pub(super) fn new(lanes: Vec<Inbound>) -> Self {
        Self { lanes, assembling: 0 }
    }

    #[inline]
    pub(super) fn ready(&mut self, index: usize, look: Look) -> Result<bool, Fault> {
        let busy = self.assembling != index && self.lanes[self.assembling].reader.is_assembling();
        let lane = &mut self.lanes[index];
        lane.reader.defer_large(busy);
        let ready = lane.ready(look)?;
        if lane.reader.is_assembling() {
            self.assembling = index;
        }
        Ok(ready)
    }

    pub(super) fn any_ready(&mut self, look: Look) -> Result<bool, Fault> {
        for index in 0..self.lanes.len() {
            if self.ready(index, look)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(super) fn all_marked(&self, round: u64) -> bool {
        self.lanes.iter().all(|lane| lane.mark == round)
    }
}
