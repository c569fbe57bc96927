//! Passes the application's commands to the protocol, and does what the protocol asks for.

use std::{
    io::{self, IoSlice},
    net::SocketAddr,
    panic::{self, AssertUnwindSafe},
    process,
    sync::{
        Arc,
        mpsc::{self, Receiver},
    },
    time::Instant,
};

use eyewall_ring::{Doorbell, Wait};

use super::{
    command::{Command, Commands, Request},
    log::Log,
    network::Network,
    resolver::{Dial, Resolver},
    shared::Shared,
    tcp,
};
use crate::{
    Error, Event,
    address::Address,
    counters::AtomicCounters,
    driver::{self, Alarm, Parts},
    protocol::{Flush, Output, Protocol, Wire},
    queue::Queue,
    settings::{EventCallback, Role, Settings},
};

/// All that an engine has while it runs. Dropping it ends every lane and connection.
pub(super) struct Dispatcher {
    pub(super) shared: Arc<Shared>,
    pub(super) network: Network,
    pub(super) protocol: Protocol,
    pub(super) resolver: Resolver,
    commands: Receiver<Command>,
    on_event: Option<EventCallback>,
    log: Log,
    flushes: Vec<(Flush, Request)>,
    close: Option<Request>,
    timer: Option<(Instant, Doorbell)>,
    pub(super) is_stopping: bool,
}

impl Dispatcher {
    pub(super) fn new(settings: Settings, now: Instant) -> Result<Self, Error> {
        settings.check()?;
        let demanded = settings.demanded_driver()?;
        let mut seed = [0; 32];
        getrandom::fill(&mut seed)
            .map_err(|it| Error::io("draw random bytes", io::Error::other(it.to_string())))?;
        let alarm = Arc::new(Alarm::new().map_err(|error| Error::io("create an eventfd", error))?);
        let listener = match settings.role {
            Role::Client(_) => None,
            Role::Peer | Role::Server(_) => Some(Arc::new(tcp::listen(&settings)?)),
        };
        let address = listener.as_ref().map_or(Ok(settings.address), |it| it.local_addr());
        let address = address.map_err(|error| Error::io("find the port", error))?;
        let counters = Arc::<AtomicCounters>::default();
        let parts = Parts {
            listener: listener.clone(),
            alarm: alarm.clone(),
            receive_buffers: settings.receive_buffers,
            may_spin: settings.wait == Wait::Spin,
            counters: counters.clone(),
        };
        let (driver, io) = driver::open(demanded, parts)
            .map_err(|(driver, error)| Error::Driver(driver, error))?;
        let (sender, commands) = Commands::new();
        let shared = Arc::new(Shared {
            name: settings.name.as_str().into(),
            address,
            driver,
            process: process::id(),
            keeps_to_loopback: settings.keeps_to_loopback(),
            alarm,
            counters: counters.clone(),
            commands: sender,
            lanes: Default::default(),
            events: Arc::new(Queue::new()),
            sessions: Arc::new(Queue::new()),
        });
        if listener.is_some() {
            tracing::debug!(endpoint = settings.name, "listening on {address}, with {driver}");
        }
        Ok(Self {
            protocol: Protocol::new(&settings, seed, counters.clone(), now),
            resolver: Resolver::new(),
            commands,
            on_event: settings.on_event.clone(),
            network: Network::new(io, listener, settings, counters),
            log: Log::new(shared.name.clone(), now),
            flushes: Vec::new(),
            close: None,
            timer: None,
            is_stopping: false,
            shared,
        })
    }

    /// Takes the application's commands, and returns whether there were any.
    pub(super) fn handle_commands(&mut self, now: Instant) -> bool {
        let mut count = 0;
        while let Ok(command) = self.commands.try_recv() {
            count += 1;
            self.handle_command(command, now);
        }
        if count > 0 {
            self.shared.commands.record_taken(count);
        }
        count > 0
    }

    fn handle_command(&mut self, command: Command, now: Instant) {
        match command {
            Command::Connect(peer, address) => self.protocol.connect(&peer, address, now),
            Command::GiveUp(peer) => self.protocol.give_up(&peer, now),
            // A lane that is opened during a close is dropped, which ends it.
            Command::OpenWriter(..) | Command::OpenReader(..) if self.close.is_some() => {}
            Command::OpenWriter(peer, id, tap) => self.protocol.open_writer(&peer, id, tap),
            Command::OpenReader(peer, id, feed) => self.protocol.open_reader(&peer, id, feed),
            Command::Resolved(address, found) => self.handle_resolved(&address, found),
            Command::Flush(peer, goal, request) => {
                self.flushes.push((self.protocol.begin_flush(peer, goal), request));
            }
            Command::Close(request) => {
                self.protocol.close();
                self.close = Some(request);
            }
            Command::RingAt(time, doorbell) => self.timer = Some((time, doorbell)),
            Command::Stop => self.is_stopping = true,
        }
    }

    /// Does what the protocol has asked for.
    pub(super) fn handle_outputs(&mut self) {
        while let Some(output) = self.protocol.poll_output() {
            match output {
                Output::Dial { token, address, attempt } => {
                    self.start_dial(Dial { token, attempt }, address);
                }
                Output::Send(token, bytes) => self.network.write(token, &[IoSlice::new(&bytes)]),
                Output::Close(token) => {
                    self.resolver.cancel(token);
                    self.network.close(token);
                }
                Output::Event(event) => self.report(event),
                Output::Freed(lane) => self.shared.free_lane(&lane),
                Output::Session(session) => self.shared.sessions.push(*session),
                Output::Stop => self.is_stopping = true,
            }
        }
    }

    /// Answers the flushes, and the close, that have a result. Returns whether any had.
    pub(super) fn answer_requests(&mut self, now: Instant) -> bool {
        if let Some((_, doorbell)) = self.timer.take_if(|(time, _)| *time <= now) {
            doorbell.ring();
        }
        for (flush, _) in &mut self.flushes {
            self.protocol.note_loss(flush);
        }
        let waiting = self.flushes.len();
        self.flushes.retain_mut(|(flush, request)| {
            // A cancelled flush must leave its error for the next one to report.
            if request.is_cancelled() {
                return false;
            }
            let Some(result) = self.protocol.poll_flush(flush, request.has_expired(now)) else {
                return true;
            };
            request.answer(result);
            false
        });
        if let Some(request) = &self.close
            && let Some(result) = self.protocol.poll_close(request.has_expired(now))
        {
            request.answer(result);
            self.is_stopping = true;
        }
        self.is_stopping || self.flushes.len() < waiting
    }

    /// When the next timer of the protocol is due, or the next request times out.
    pub(super) fn deadline(&self) -> Instant {
        let requests = self.flushes.iter().map(|(_, request)| request).chain(&self.close);
        let timer = self.timer.as_ref().map(|(time, _)| *time);
        let deadlines = requests.filter_map(|request| request.deadline).chain(timer);
        deadlines.fold(self.protocol.deadline(), Instant::min)
    }

    fn start_dial(&mut self, dial: Dial, address: Address) {
        if let Address::Numeric(resolved) = address {
            self.dial(dial, &address, &[resolved]);
        } else {
            let started = self.resolver.start(address, dial, &self.shared);
            self.network.defer_error(dial.token, started);
        }
    }

    fn handle_resolved(&mut self, address: &Address, found: io::Result<Vec<SocketAddr>>) {
        for dial in self.resolver.finish(address) {
            if let (0, Err(error)) = (dial.attempt, &found) {
                tracing::warn!(endpoint = &*self.shared.name, "cannot look up {address}: {error}");
            }
            self.dial(dial, address, found.as_deref().unwrap_or_default());
        }
    }

    /// Dials one of the addresses that were `found`. Each attempt takes the next.
    fn dial(&mut self, Dial { token, attempt }: Dial, address: &Address, found: &[SocketAddr]) {
        if found.is_empty() {
            return self.network.defer_error(token, Err(io::ErrorKind::NotFound.into()));
        }
        let resolved = found[attempt % found.len()];
        if self.protocol.handle_resolved(token, resolved) {
            self.network.dial(token, address, resolved);
        }
    }

    fn report(&mut self, event: Event) {
        self.log.write(&event);
        let Some(callback) = &self.on_event else { return self.shared.push_event(event) };
        if panic::catch_unwind(AssertUnwindSafe(|| callback(event))).is_err() {
            tracing::error!(endpoint = &*self.shared.name, "the event callback panicked");
        }
    }
}

impl Drop for Dispatcher {
    fn drop(&mut self) {
        // The channel is closed first, so that no lane can be claimed and kept after the stop.
        self.commands = mpsc::channel().1;
        self.shared.record_stop();
    }
}
