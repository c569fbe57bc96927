//! What the protocol asks of whoever runs it.

use std::{collections::VecDeque, sync::Arc};

use super::{LaneKey, Token};
use crate::{Disconnect, Event, address::Address, counters::AtomicCounters};

#[derive(Debug)]
pub(crate) enum Output {
    /// Open a connection. If a name has several addresses, `attempt` picks one.
    Dial {
        token: Token,
        address: Address,
        attempt: usize,
    },
    /// Send these bytes of a handshake, ahead of anything that is transmitted later.
    Send(Token, Vec<u8>),
    Close(Token),
    Event(Event),
    /// The lane has ended on both sides, so its id can be used again.
    Freed(LaneKey),
}

#[derive(Debug)]
pub(super) struct Outputs {
    queue: VecDeque<Output>,
    pub(super) counters: Arc<AtomicCounters>,
}

impl Outputs {
    pub(super) fn new(counters: Arc<AtomicCounters>) -> Self {
        Self { queue: VecDeque::new(), counters }
    }

    pub(super) fn push(&mut self, output: Output) {
        self.queue.push_back(output);
    }

    pub(super) fn pop(&mut self) -> Option<Output> {
        self.queue.pop_front()
    }

    /// Counts `event`, and passes it on.
    pub(super) fn report(&mut self, event: Event) {
        let counters = &self.counters;
        match &event {
            Event::Connected { .. } => counters.connects.add(1),
            Event::Disconnected { reason, .. } => {
                counters.disconnects.add(1);
                counters.violations.add(matches!(reason, Disconnect::Violation(_)).into());
            }
            Event::Refused { .. } => counters.refusals.add(1),
            Event::Restarted { .. } => counters.restarts.add(1),
            Event::Unreachable { .. } | Event::Mismatched { .. } => {}
        }
        self.push(Output::Event(event));
    }
}
