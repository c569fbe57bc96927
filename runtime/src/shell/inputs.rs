//! The tuples that a bolt's child has been given and has not yet acked or failed.

use std::time::{Duration, Instant};

use hashbrown::HashMap;

use super::{framing::quote, pipeline::Pipeline, tuple::JsonTuple};
use crate::{Held, Output, Result};

/// The most inputs that are kept for one child.
const MAX_UNSETTLED: usize = 100_000;
/// How often a full table is searched for inputs that have timed out.
const SWEEP_PERIOD: Duration = Duration::from_secs(1);

type Out = Output<JsonTuple<'static>>;

struct Input {
    held: Held,
    /// About when it came.
    kept_at: Instant,
}

/// An id is odd if its input is tracked, so that this is known even after the input has gone.
pub(super) struct Inputs {
    unsettled: HashMap<u64, Input>,
    /// Every id so far is below this. It is even.
    next_id: u64,
    /// No input with a lower id is unsettled.
    settled_below: u64,
    /// No untracked input with a lower id is left to release.
    released_below: u64,
    /// Inputs up to this id may have been given up on.
    last_expired: u64,
    /// How many untracked inputs were given up on, and have not been acked or failed since.
    given_up: usize,
    /// True once a child has acked or failed an input.
    is_any_settled: bool,
    swept_at: Option<Instant>,
    message_timeout: Duration,
}

impl Inputs {
    pub(super) fn new(message_timeout: Duration) -> Self {
        let unsettled = HashMap::new();
        Self {
            unsettled,
            next_id: 2,
            settled_below: 0,
            released_below: 0,
            last_expired: 0,
            given_up: 0,
            is_any_settled: false,
            swept_at: None,
            message_timeout,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.unsettled.len()
    }

    pub(super) fn is_full(&self) -> bool {
        self.len() >= MAX_UNSETTLED
    }

    pub(super) fn untracked(&self) -> usize {
        self.unsettled.values().filter(|input| !input.held.is_tracked()).count()
    }

    pub(super) fn given_up(&self) -> usize {
        self.given_up
    }

    pub(super) fn next_id(&self) -> u64 {
        self.next_id
    }

    /// Returns the lowest id of an unsettled input.
    pub(super) fn oldest_id(&mut self) -> Option<u64> {
        let oldest = (self.settled_below..self.next_id).find(|id| self.unsettled.contains_key(id));
        self.settled_below = oldest.unwrap_or(self.next_id);
        oldest
    }

    /// Returns an id for a tick or a heartbeat, which there is nothing to keep of.
    pub(super) fn new_id(&mut self) -> u64 {
        self.next_id += 2;
        self.next_id - 2
    }

    /// Keeps an input, and returns its id.
    pub(super) fn add(&mut self, held: Held, now: Instant) -> u64 {
        let id = self.new_id() + u64::from(held.is_tracked());
        self.unsettled.insert(id, Input { held, kept_at: now });
        id
    }

    /// Takes out the input that the child acks or fails. It is `None` for a tick, and for an input
    /// that was settled before: pystorm does that after an exception.
    pub(super) fn take(&mut self, id: &str) -> Result<Option<Held>> {
        let id = self.parse(id)?;
        let input = self.unsettled.remove(&id);
        if input.is_none() && id % 2 == 0 && id <= self.last_expired {
            self.given_up = self.given_up.saturating_sub(1);
        }
        self.is_any_settled |= input.is_some();
        Ok(input.map(|input| input.held))
    }

    /// Returns the input that the child anchors a tuple to, unless it belongs to no tree.
    pub(super) fn anchor(&self, id: &str) -> Result<Option<&Held>> {
        let id = self.parse(id)?;
        match self.unsettled.get(&id) {
            None if id % 2 == 1 && id > self.last_expired => {
                Err("its child anchored a tuple to an input that it had acked or failed".into())
            }
            input => Ok(input.map(|input| &input.held)),
        }
    }

    fn parse(&self, json: &str) -> Result<u64> {
        let id = json.trim_matches('"').parse().ok().filter(|&id| id < self.next_id);
        id.ok_or_else(|| {
            format!(
                "its child named the tuple {}, which it was never given",
                quote(json.as_bytes())
            )
            .into()
        })
    }

    pub(super) fn fail_all(&mut self, out: &mut Out) {
        // In the order in which they came, so that their replays keep it.
        let mut inputs = Vec::from_iter(self.unsettled.drain());
        inputs.sort_unstable_by_key(|(id, _)| *id);
        for (_, input) in inputs {
            input.held.fail(out);
        }
    }

    /// Acks the untracked inputs that the child has been through, and returns how many there were.
    pub(super) fn release_untracked(&mut self, pipeline: &Pipeline, out: &mut Out) -> usize {
        let first_ahead = pipeline.oldest_id().unwrap_or(self.next_id);
        let before = self.len();
        for id in (self.released_below..first_ahead).filter(|id| id % 2 == 0) {
            if let Some(input) = self.unsettled.remove(&id) {
                input.held.ack(out);
            }
        }
        self.released_below = first_ahead;
        before - self.len()
    }

    /// If the table is full, fails the inputs that have timed out. If the child has never acked, it
    /// also gives up on the untracked inputs that the child has been through.
    pub(super) fn make_room(&mut self, pipeline: &Pipeline, now: Instant, out: &mut Out) {
        if !self.is_full() || self.swept_at.is_some_and(|at| now - at < SWEEP_PERIOD) {
            return;
        }
        if !self.is_any_settled {
            self.given_up += self.release_untracked(pipeline, out);
            self.last_expired = self.last_expired.max(self.released_below.saturating_sub(1));
        }
        let timeout = self.message_timeout;
        for (id, input) in self.unsettled.extract_if(|_, input| now - input.kept_at > timeout) {
            self.last_expired = self.last_expired.max(id);
            self.given_up += usize::from(!input.held.is_tracked());
            input.held.fail(out);
        }
        // Only a search that freed little has to wait before the next.
        self.swept_at = (self.len() > MAX_UNSETTLED / 2).then_some(now);
    }
}
