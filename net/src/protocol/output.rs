//! What the protocol asks of the engine that runs it.

use std::{collections::VecDeque, io::IoSlice, sync::Arc};

use super::session::NewSession;
use crate::{
    Disconnect, Error, Event,
    address::Address,
    counters::AtomicCounters,
    ids::{LaneKey, Token},
};

/// The room for outputs that is kept after a burst of them, as when many lanes end together.
const KEPT_CAPACITY: usize = 64;

/// Where the transmitted bytes go.
pub(crate) trait Wire {
    /// Whether the connection can take another batch.
    fn is_writable(&self, token: Token) -> bool;
    /// Takes a whole batch.
    fn write(&mut self, token: Token, slices: &[IoSlice<'_>]);
}

#[derive(Debug)]
pub(crate) enum Output {
    /// Open a connection. If a host name has several addresses, `attempt` picks one.
    Dial { token: Token, address: Address, attempt: usize },
    /// Send these bytes of a handshake, ahead of anything that is transmitted later.
    Send(Token, Vec<u8>),
    /// Close the connection.
    Close(Token),
    /// Pass the event to the application.
    Event(Event),
    /// The lane has ended on both sides, so its id can be used again.
    Freed(LaneKey),
    /// Pass a new session to the application, or tell a client why it has none.
    Session(Box<Result<NewSession, Error>>),
    /// Stop the engine, because a client's session is over.
    Stop,
}

/// The outputs that the engine has not taken yet.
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
        let output = self.queue.pop_front();
        if output.is_none() && self.queue.capacity() > KEPT_CAPACITY {
            self.queue.shrink_to(KEPT_CAPACITY);
        }
        output
    }

    /// Counts `event`, and queues it for the application.
    pub(super) fn report(&mut self, event: Event) {
        let counters = &self.counters;
        match &event {
            Event::Connected { .. } => counters.connects.add(1),
            Event::Disconnected { reason, .. } => {
                counters.disconnects.add(1);
                if matches!(reason, Disconnect::Violation(_)) {
                    counters.violations.add(1);
                }
            }
            Event::Refused { .. } => counters.refusals.add(1),
            Event::Restarted { .. } => counters.restarts.add(1),
            Event::Unreachable { .. } | Event::Mismatched { .. } | Event::Unread { .. } => {}
        }
        self.push(Output::Event(event));
    }
}
