//! A client's requests that have no outcome yet.

use std::{collections::VecDeque, time::Instant};

/// The most requests that a client can send from its oldest open one on.
pub const MAX_IN_FLIGHT: usize = 1 << 16;

/// Identifies one of a client's requests. Later requests have greater ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RequestId(pub(super) u64);

#[derive(Clone, Copy, Debug)]
enum Slot {
    Open { deadline: Option<Instant> },
    Finished,
}

#[derive(Debug, Default)]
pub(super) struct Pending {
    /// The requests from the oldest open one to the newest.
    slots: VecDeque<Slot>,
    /// The id of the first slot.
    first: u64,
    /// No open request has a deadline before this.
    earliest_deadline: Option<Instant>,
    /// The open requests that were found to be past their deadline.
    expired: VecDeque<RequestId>,
}

impl Pending {
    pub(super) fn oldest(&self) -> Option<RequestId> {
        (!self.slots.is_empty()).then_some(RequestId(self.first))
    }

    /// The id for the next request, unless there are too many.
    #[inline]
    pub(super) fn next_id(&self) -> Option<RequestId> {
        (self.slots.len() < MAX_IN_FLIGHT)
            .then_some(RequestId(self.first + self.slots.len() as u64))
    }

    pub(super) fn earliest_deadline(&self) -> Option<Instant> {
        self.earliest_deadline
    }

    /// Opens the request that has the next id.
    #[inline]
    pub(super) fn open(&mut self, deadline: Option<Instant>) {
        self.slots.push_back(Slot::Open { deadline });
        self.earliest_deadline = earlier(self.earliest_deadline, deadline);
    }

    /// Finishes a request, and returns whether it was open.
    #[inline]
    pub(super) fn finish(&mut self, id: RequestId) -> bool {
        let index = id.0.checked_sub(self.first).and_then(|index| usize::try_from(index).ok());
        let Some(slot @ Slot::Open { .. }) = index.and_then(|index| self.slots.get_mut(index))
        else {
            return false;
        };
        *slot = Slot::Finished;
        while self.slots.pop_front_if(|slot| matches!(slot, Slot::Finished)).is_some() {
            self.first += 1;
        }
        true
    }

    /// Finishes and returns a request whose deadline has passed.
    pub(super) fn pop_expired(&mut self, now: Instant) -> Option<RequestId> {
        if self.expired.is_empty() && self.earliest_deadline.is_some_and(|time| time <= now) {
            self.find_expired(now);
        }
        while let Some(id) = self.expired.pop_front() {
            if self.finish(id) {
                return Some(id);
            }
        }
        None
    }

    fn find_expired(&mut self, now: Instant) {
        self.earliest_deadline = None;
        for (id, slot) in (self.first..).zip(&self.slots) {
            match *slot {
                Slot::Open { deadline: Some(time) } if time <= now => {
                    self.expired.push_back(RequestId(id))
                }
                Slot::Open { deadline } => {
                    self.earliest_deadline = earlier(self.earliest_deadline, deadline)
                }
                Slot::Finished => {}
            }
        }
    }
}

/// `None` stands for never.
#[inline]
fn earlier(one: Option<Instant>, other: Option<Instant>) -> Option<Instant> {
    one.into_iter().chain(other).min()
}
