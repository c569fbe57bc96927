//! A receiver's lanes, taken in turn.

use std::collections::VecDeque;

use eyewall_ring::{Look, Wait};

use super::{RecvError, inbound::InboundLane};

/// How many times in a row one sender is received from while others wait.
const TURN: u32 = 64;
/// How long a receiver with one lane watches that lane's sequence and nothing else, before it waits
/// in the usual way. It covers a round trip between two cores.
const SPINS: u32 = 64;

#[derive(Debug)]
pub(super) struct RoundRobin {
    current: Box<InboundLane>,
    waiting: VecDeque<Box<InboundLane>>,
    /// What is left of the current lane's turn. Zero while there is `news`.
    turn: u32,
    spins: u32,
    /// What a selector came upon, kept for the next call.
    news: Option<RecvError>,
}

impl RoundRobin {
    pub(super) fn new(inlets: Vec<InboundLane>, wait: Wait) -> Self {
        let mut waiting: VecDeque<_> = inlets.into_iter().map(Box::new).collect();
        let current = waiting.pop_back().expect("a channel has a lane");
        let may_spin = waiting.is_empty() && matches!(wait, Wait::Spin | Wait::Adaptive);
        Self { current, waiting, turn: 0, spins: if may_spin { SPINS } else { 0 }, news: None }
    }

    /// The hot path: whether the current lane is known to have a record, and it is still its turn.
    #[inline(always)]
    pub(super) fn has_record(&self) -> bool {
        self.turn != 0 && self.current.has_record()
    }

    /// Like `has_record`, for a caller that is willing to wait.
    #[inline(always)]
    pub(super) fn spin(&mut self) -> bool {
        self.turn != 0 && (self.current.has_record() || self.current.spin(self.spins))
    }

    /// Starts the turn of the next lane that has a record or news.
    #[inline]
    pub(super) fn rotate(&mut self, look: Look) -> Result<bool, RecvError> {
        self.turn = 0;
        self.news.take().map_or(Ok(()), Err)?;
        for _ in 0..=self.waiting.len() {
            if let Some(next) = self.waiting.pop_front() {
                self.waiting.push_back(std::mem::replace(&mut self.current, next));
            }
            if self.current.ready(look)? {
                self.turn = if self.waiting.is_empty() { u32::MAX } else { TURN };
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// How to start a wait. Among several lanes the look is close, or a busy sender would keep the
    /// wait from ever coming to another's unfinished batch.
    pub(super) fn first_look(&self) -> Look {
        if self.waiting.is_empty() { Look::Batches } else { Look::Everything }
    }

    /// Whether there is a record now. News that comes first is given, once, as an error.
    pub(super) fn ready(&mut self, look: Look) -> Result<bool, RecvError> {
        Ok(self.has_record() || self.rotate(look)?)
    }

    /// Whether `ready` would say anything but no.
    pub(super) fn has_answer(&mut self, look: Look) -> bool {
        self.ready(look).map_err(|news| self.news = Some(news)).unwrap_or(true)
    }

    /// The lane in which a record has been found.
    #[inline(always)]
    pub(super) fn take(&mut self) -> &mut InboundLane {
        self.turn -= 1;
        &mut self.current
    }
}
