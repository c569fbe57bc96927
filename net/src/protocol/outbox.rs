//! What the protocol asks of whoever runs it.

use std::{collections::VecDeque, sync::Arc};

use super::{LaneKey, Token};
use crate::{Disconnect, Event, address::Address, counters::Tally};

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
pub(super) struct Outbox {
    outputs: VecDeque<Output>,
    pub(super) tally: Arc<Tally>,
}

impl Outbox {
    pub(super) fn new(tally: Arc<Tally>) -> Self {
        Self { outputs: VecDeque::new(), tally }
    }

    pub(super) fn push(&mut self, output: Output) {
        self.outputs.push_back(output);
    }

    pub(super) fn pop(&mut self) -> Option<Output> {
        self.outputs.pop_front()
    }

    /// Counts `event`, and passes it on.
    pub(super) fn tell(&mut self, event: Event) {
        let tally = &self.tally;
        match &event {
            Event::Connected { .. } => tally.connects.add(1),
            Event::Disconnected { reason, .. } => {
                tally.disconnects.add(1);
                tally.violations.add(matches!(reason, Disconnect::Violation(_)).into());
            }
            Event::Refused { .. } => tally.refusals.add(1),
            Event::Restarted { .. } => tally.restarts.add(1),
            Event::Unreachable { .. } | Event::Mismatched { .. } => {}
        }
        self.push(Output::Event(event));
    }
}
