//! A receiver's lanes, taken in turn.

use std::collections::VecDeque;

use eyewall_ring::{Look, Wait};

use super::inbound::{InboundLane, Newest};
use crate::{end::RecvError, record::Format};

/// How many times in a row the receiver takes from one sender while others wait.
const TURN: u32 = 64;
/// How long a receiver with one lane watches only that lane's position, before it waits in the
/// usual way. This covers a round trip between two cores.
const SPINS: u32 = 64;
/// How long an adaptive receiver that has caught up with a stream pauses before it looks again. Each
/// look takes the position's cache line from the sender, and stalls it until the line is back.
const BACK_OFF: u32 = 64;
/// A sender would fill a smaller lane during that pause, and then have to wait.
const MIN_CAPACITY_TO_BACK_OFF: usize = 64 << 10;

#[derive(Debug)]
pub(super) struct RoundRobin {
    pub(super) current: Box<InboundLane>,
    waiting: VecDeque<Box<InboundLane>>,
    /// What is left of the current lane's turn. At zero, the next call takes the slow path.
    turn: u32,
    /// The value of `turn` when the lane was last looked at.
    turn_at_last_look: u32,
    spins: u32,
    back_off: u32,
    /// An error that a selector found, which is kept for the next call.
    deferred: Option<RecvError>,
}

impl RoundRobin {
    pub(super) fn new(lanes: Vec<InboundLane>, wait: Wait) -> Self {
        let mut waiting: VecDeque<_> = lanes.into_iter().map(Box::new).collect();
        let current = waiting.pop_back().expect("a channel has a lane");
        let may_spin = waiting.is_empty() && matches!(wait, Wait::Spin | Wait::Adaptive);
        let has_room = current.reader.capacity() >= MIN_CAPACITY_TO_BACK_OFF;
        Self {
            current,
            waiting,
            turn: 0,
            turn_at_last_look: 0,
            spins: if may_spin { SPINS } else { 0 },
            back_off: if may_spin && has_room && wait == Wait::Adaptive { BACK_OFF } else { 0 },
            deferred: None,
        }
    }

    /// The hot path. Returns true if it is still the current lane's turn, and it has a record.
    #[inline(always)]
    pub(super) fn has_record(&self) -> bool {
        self.turn != 0 && self.current.has_record()
    }

    /// Spins for a moment, and returns true if `has_record` has become true.
    #[inline(always)]
    pub(super) fn spin(&mut self) -> bool {
        if self.turn == 0 {
            return false;
        }
        // One message for each look is a conversation, which must not be delayed. More is a stream.
        let taken = std::mem::replace(&mut self.turn_at_last_look, self.turn) - self.turn;
        let is_stream = taken > 1;
        // The arena may hold only a few messages, so its sender cannot run ahead during a pause.
        let has_used_arena = std::mem::take(&mut self.current.decoder.has_used_arena);
        // A receiver that is behind also comes here, at the end of each quarter of the lane.
        if is_stream && !has_used_arena && self.current.reader.has_caught_up() {
            for _ in 0..self.back_off {
                std::hint::spin_loop();
            }
        }
        self.current.spin(self.spins, is_stream)
    }

    /// Starts the turn of the next lane that has a record or an error.
    #[inline]
    pub(super) fn rotate(&mut self, look: Look) -> Result<bool, RecvError> {
        self.turn = 0;
        if let Some(error) = self.deferred.take() {
            return Err(error);
        }
        for _ in 0..=self.waiting.len() {
            self.next_lane();
            if self.current.ready(look)? {
                self.turn = if self.waiting.is_empty() { u32::MAX } else { TURN };
                self.turn_at_last_look = self.turn;
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Moves to the next lane that has a message, and skips to its newest.
    pub(super) fn skip_to_newest(&mut self, format: Format) -> Result<Option<Newest>, RecvError> {
        self.turn = 0;
        match self.deferred.take() {
            Some(RecvError::Lagged { missed }) => self.current.skips.withdraw_report(missed),
            Some(error) => return Err(error),
            None => {}
        }
        for _ in 0..=self.waiting.len() {
            self.next_lane();
            if let Some(newest) = self.current.skip_to_newest(format)? {
                return Ok(Some(newest));
            }
        }
        Ok(None)
    }

    #[inline(always)]
    fn next_lane(&mut self) {
        if let Some(next) = self.waiting.pop_front() {
            self.waiting.push_back(std::mem::replace(&mut self.current, next));
        }
    }

    /// How closely to look before a wait. With several lanes the look is close, because otherwise a
    /// busy sender would keep the receiver from ever reaching another's unfinished batch.
    pub(super) fn first_look(&self) -> Look {
        if self.waiting.is_empty() { Look::Batches } else { Look::Everything }
    }

    /// Returns true if there is a record now. A gap or an exit before it is returned as an error.
    pub(super) fn ready(&mut self, look: Look) -> Result<bool, RecvError> {
        Ok(self.has_record() || self.rotate(look)?)
    }

    /// Returns true if `ready` would return anything but `Ok(false)`.
    pub(super) fn has_outcome(&mut self, look: Look) -> bool {
        self.ready(look).unwrap_or_else(|error| {
            self.deferred = Some(error);
            true
        })
    }

    /// Returns the lane in which a record has been found, and counts that against its turn.
    #[inline(always)]
    pub(super) fn take(&mut self) -> &mut InboundLane {
        self.turn -= 1;
        &mut self.current
    }
}
