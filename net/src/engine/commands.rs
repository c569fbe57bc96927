//! The engine's errands: what the application asks of it, and what the protocol does.

use std::{
    io::{self, IoSlice},
    net::SocketAddr,
    panic::{self, AssertUnwindSafe},
    time::Instant,
};

use super::{Running, resolver::Dial};
use crate::{
    Event,
    address::Address,
    protocol::{Output, Wire},
    shared::{Command, Request},
};

impl Running {
    /// Takes the application's commands, and says whether there were any.
    pub(super) fn handle_commands(&mut self, now: Instant) -> bool {
        let mut taken = 0;
        while let Ok(command) = self.commands.try_recv() {
            taken += 1;
            match command {
                Command::Connect(peer, address) => self.protocol.connect(&peer, address, now),
                Command::GiveUp(peer) => self.protocol.give_up(&peer, now),
                // A lane that is opened during a close is dropped, which ends it.
                Command::OpenWriter(..) | Command::OpenReader(..) if self.close.is_some() => {}
                Command::OpenWriter(peer, id, tap) => self.protocol.open_writer(&peer, id, tap),
                Command::OpenReader(peer, id, feed) => self.protocol.open_reader(&peer, id, feed),
                Command::Resolved(address, found) => self.dial_found(&address, found),
                Command::Flush(peer, request) => {
                    self.flushes.push((self.protocol.marks(peer), request))
                }
                Command::Close(request) => {
                    self.protocol.close();
                    self.close = Some(request);
                }
                Command::Stop => self.stopping = true,
            }
        }
        if taken > 0 {
            self.shared.commands.count_off(taken);
        }
        taken > 0
    }

    /// Does what the protocol has asked for.
    pub(super) fn handle_outputs(&mut self) {
        while let Some(output) = self.protocol.poll_output() {
            match output {
                Output::Dial { token, address, attempt } => match address {
                    Address::Numeric(resolved) => {
                        self.dial(Dial { token, attempt }, &address, &[resolved])
                    }
                    Address::Named(..) => {
                        let started =
                            self.resolver.start(address, Dial { token, attempt }, &self.shared);
                        self.network.check(token, started);
                    }
                },
                Output::Send(token, bytes) => self.network.write(token, &[IoSlice::new(&bytes)]),
                Output::Close(token) => {
                    self.resolver.cancel(token);
                    self.network.close(token);
                }
                Output::Event(event) => self.report(event),
                Output::Freed(lane) => self.shared.lanes.free(&lane),
            }
        }
    }

    /// Answers the flushes, and the close, that have ended. Says whether any had.
    pub(super) fn answer(&mut self, now: Instant) -> bool {
        let expired = |request: &Request| request.deadline.is_some_and(|deadline| deadline <= now);
        let waiting = self.flushes.len();
        // An answer fails to be sent only if its caller has stopped waiting.
        self.flushes.retain_mut(|(marks, request)| {
            let result = self.protocol.poll_flush(marks, expired(request));
            result.map(|result| request.answer.send(result)).is_none()
        });
        if let Some(request) = &self.close
            && let Some(result) = self.protocol.poll_close(expired(request))
        {
            let _ = request.answer.send(result);
            self.stopping = true;
        }
        self.stopping || self.flushes.len() < waiting
    }

    /// When the calls that wait for an answer time out.
    pub(super) fn deadlines(&self) -> impl Iterator<Item = Instant> {
        let requests = self.flushes.iter().map(|(_, request)| request).chain(&self.close);
        requests.filter_map(|request| request.deadline)
    }

    fn dial_found(&mut self, address: &Address, found: io::Result<Vec<SocketAddr>>) {
        for dial in self.resolver.finish(address) {
            if let (0, Err(error)) = (dial.attempt, &found) {
                tracing::warn!(endpoint = &*self.shared.name, "cannot look up {address}: {error}");
            }
            self.dial(dial, address, found.as_deref().unwrap_or_default());
        }
    }

    fn dial(&mut self, Dial { token, attempt }: Dial, address: &Address, found: &[SocketAddr]) {
        match attempt.checked_rem(found.len()).map(|index| found[index]) {
            Some(resolved) if self.protocol.handle_resolved(token, resolved) => {
                self.network.dial(token, address, resolved);
            }
            Some(_) => {}
            None => self.network.check(token, Err(io::ErrorKind::NotFound.into())),
        }
    }

    fn report(&mut self, event: Event) {
        self.log.write(&event);
        match &self.on_event {
            Some(callback) => {
                if panic::catch_unwind(AssertUnwindSafe(|| callback(event))).is_err() {
                    tracing::error!(endpoint = &*self.shared.name, "the event callback panicked");
                }
            }
            None => self.shared.counters.events_dropped.add(self.shared.events.push(event).into()),
        }
    }
}
