//! An executor's inbound lanes, and the order in which it reads them.

use std::collections::VecDeque;

use eyewall_ring::{
    Doorbell, Interest, Look, ReadySet,
    lane::{Reader, RecvError},
};

use crate::{TaskId, progress::Progress};

/// The cause of the error for a message that cannot be parsed.
pub(crate) const MALFORMED: &str = "a message has a tag or a length that no executor writes";

/// One inbound lane.
pub(crate) struct InLane {
    pub(crate) reader: Reader,
    /// The first task of the executor that writes the lane.
    pub(crate) first_task: TaskId,
    /// The number of the last round whose marker has arrived.
    pub(crate) marker: u64,
    /// What its writer last said about event time.
    pub(crate) progress: Progress,
    /// True if a heartbeat has arrived and has not been passed on.
    pub(crate) has_heartbeat: bool,
    /// How many calls have been made for the next message. A pack takes a call for each of its
    /// tuples, and a broadcast one for each task, so a burst can end in the middle of either.
    pub(crate) calls_made: usize,
    /// True from a checkpoint's marker until the executor has taken that checkpoint.
    pub(crate) is_blocked: bool,
    /// True while the lane is too far ahead of the others in event time to be read.
    is_ahead: bool,
    /// True while the lane is in `Readers::deferred`.
    is_deferred: bool,
}

impl InLane {
    pub(crate) fn new(reader: Reader, first_task: TaskId) -> Self {
        Self {
            reader,
            first_task,
            marker: 0,
            progress: Progress::default(),
            has_heartbeat: false,
            calls_made: 0,
            is_blocked: false,
            is_ahead: false,
            is_deferred: false,
        }
    }
}

/// All inbound lanes of an executor.
pub(crate) struct InLanes {
    readers: Readers,
    /// If the lanes have doorbells of their own, this knows which of them are worth a look.
    active: Option<ReadySet>,
    /// The lanes that had messages at the last poll and have not had their turn since.
    ready: VecDeque<usize>,
    /// Set when a close look was due while lanes were still waiting for their turn.
    owes_close_look: bool,
}

/// The lanes, of which only one at a time may assemble a large tuple. That bounds the memory that
/// large tuples take.
struct Readers {
    lanes: Vec<InLane>,
    /// The last lane that began a large tuple.
    assembling: usize,
    /// The lanes that looked empty meanwhile. They may hold a large tuple, and nobody rings for it.
    deferred: Vec<usize>,
    /// Why a lane cannot be read.
    error: Option<String>,
}

impl InLanes {
    /// Takes lanes that all ring their thread's doorbell. Every poll looks at all of them.
    pub(crate) fn new(lanes: Vec<InLane>) -> Self {
        let ready = VecDeque::with_capacity(lanes.len());
        let readers = Readers { lanes, assembling: 0, deferred: Vec::new(), error: None };
        Self { readers, active: None, ready, owes_close_look: false }
    }

    /// Takes lanes that may have doorbells of their own. A poll looks only at the active ones.
    pub(crate) fn with_ready_set(lanes: Vec<InLane>, thread_doorbell: Doorbell) -> Self {
        let mut active = ReadySet::new(thread_doorbell);
        for (index, lane) in lanes.iter().enumerate() {
            active.insert(index, lane.reader.doorbell(), Interest::DATA);
        }
        Self { active: Some(active), ..Self::new(lanes) }
    }

    /// Returns whether a lane has messages or is broken. It looks for more such lanes only when all
    /// that it found before have had their turn, so that no lane starves.
    pub(crate) fn poll(&mut self, look: Look) -> bool {
        self.owes_close_look |= look == Look::Everything;
        if self.ready.is_empty() {
            let is_close = std::mem::take(&mut self.owes_close_look);
            let look = if is_close { Look::Everything } else { Look::Batches };
            self.find_ready(look);
            if self.readers.has_deferred_lanes_to_retry() {
                self.retry_deferred(look);
            }
        }
        !self.ready.is_empty() || self.readers.error.is_some()
    }

    fn find_ready(&mut self, look: Look) {
        let readers = &mut self.readers;
        match &mut self.active {
            Some(active) => {
                self.ready.extend(active.poll(look, |index, look| readers.is_ready(index, look)));
            }
            None => {
                let all = 0..readers.lanes.len();
                self.ready.extend(all.filter(|&index| readers.is_ready(index, look)));
            }
        }
    }

    #[cold]
    fn retry_deferred(&mut self, look: Look) {
        for index in self.readers.deferred.drain(..) {
            self.readers.lanes[index].is_deferred = false;
            if let Some(active) = &mut self.active {
                active.activate(index);
            }
        }
        if self.ready.is_empty() {
            self.find_ready(look);
        }
    }

    /// Returns the lane whose turn it is, of those that the last poll found.
    pub(crate) fn next_ready(&mut self) -> Option<&mut InLane> {
        Some(&mut self.readers.lanes[self.ready.pop_front()?])
    }

    pub(crate) fn all(&mut self) -> &mut [InLane] {
        &mut self.readers.lanes
    }

    /// Returns whether every lane has delivered the marker of `round`.
    pub(crate) fn all_marked(&self, round: u64) -> bool {
        self.readers.lanes.iter().all(|lane| lane.marker == round)
    }

    /// Reads on past a checkpoint's markers. Nobody rings for what has arrived meanwhile.
    pub(crate) fn unblock(&mut self) {
        self.owes_close_look = true;
        for (index, lane) in self.readers.lanes.iter_mut().enumerate() {
            lane.is_blocked = false;
            if let Some(active) = &mut self.active {
                active.activate(index);
            }
        }
    }

    /// Stops reading the lanes that `is_ahead` picks, and reads the others again.
    /// Returns whether it picked any.
    pub(crate) fn hold_back(&mut self, is_ahead: impl Fn(&InLane) -> bool) -> bool {
        let mut holds_any = false;
        for (index, lane) in self.readers.lanes.iter_mut().enumerate() {
            let holds = is_ahead(lane);
            holds_any |= holds;
            if std::mem::replace(&mut lane.is_ahead, holds) && !holds {
                self.owes_close_look = true;
                if let Some(active) = &mut self.active {
                    active.activate(index);
                }
            }
        }
        holds_any
    }

    #[cold]
    pub(crate) fn set_error(&mut self, cause: String) {
        self.readers.error.get_or_insert(cause);
    }

    /// Returns why a lane cannot be read, if one cannot.
    pub(crate) fn error(&self) -> Option<&str> {
        self.readers.error.as_deref()
    }
}

impl Readers {
    #[inline]
    fn is_ready(&mut self, index: usize, look: Look) -> bool {
        let another_assembles = self.assembling != index && self.is_assembling();
        let lane = &mut self.lanes[index];
        if lane.is_blocked || lane.is_ahead {
            return false;
        }
        lane.reader.defer_large(another_assembles);
        let ready = lane.reader.ready(look);
        if lane.reader.is_assembling() {
            self.assembling = index;
        }
        if another_assembles && !std::mem::replace(&mut lane.is_deferred, true) {
            self.deferred.push(index);
        }
        match ready {
            Ok(ready) => ready,
            // The supervisor knows why the writer has left, and will say what to do.
            Err(RecvError::Gone(_)) => false,
            Err(error) => {
                self.error.get_or_insert(error.to_string());
                false
            }
        }
    }

    #[inline]
    fn is_assembling(&self) -> bool {
        self.lanes[self.assembling].reader.is_assembling()
    }

    #[inline]
    fn has_deferred_lanes_to_retry(&self) -> bool {
        !self.deferred.is_empty() && !self.is_assembling()
    }
}
