//! The protocol's state, and the changes to it that several kinds of input share.

use std::{
    collections::{BTreeMap, VecDeque},
    io,
    sync::Arc,
    time::Instant,
};

use eyewall_ring::{Doorbell, Gone};

use super::{
    batch::Batch,
    config::Config,
    connection::{Connection, Stage},
    frame::Frame,
    handshake::{self, Handshake},
    lanes::Watcher,
    output::{Output, Outputs},
    peer::Peer,
    random::Random,
    recent::Recent,
    session::{Losses, SERVER_NAME},
};
use crate::{
    Disconnect, Error, Event, MAX_PEERS, Refusal, SessionEnd,
    counters::AtomicCounters,
    ids::{Name, Token},
    settings::{Role, Settings},
};

/// A client's attempts to begin its session.
pub(super) struct FirstConnect {
    pub(super) address: String,
    pub(super) deadline: Instant,
    pub(super) last_error: io::ErrorKind,
}

pub(crate) struct Protocol {
    pub(super) config: Config,
    pub(super) random: Random,
    pub(super) peers: BTreeMap<Name, Peer>,
    /// The peers that may have something to send. A turn looks at no others.
    pub(super) active: Vec<Name>,
    /// The peers that closed gracefully and that this endpoint does not dial.
    pub(super) departed: Recent<()>,
    /// Why a server's last sessions ended, for their clients to be told if they dial again.
    pub(super) ended_sessions: Recent<SessionEnd>,
    /// Each session holds a clone of this.
    pub(super) permit: Arc<()>,
    pub(super) first_connect: Option<FirstConnect>,
    pub(super) watcher: Watcher,
    pub(super) connections: BTreeMap<Token, Connection>,
    /// How many connections carry lanes.
    pub(super) linked: usize,
    last_token: u64,
    pub(super) last_stream: u32,
    /// No time-out, heartbeat or dial is due before this.
    pub(super) next_sweep: Instant,
    /// When each peer's delayed acknowledgements are due, earliest first.
    pub(super) ack_timers: VecDeque<(Instant, Name)>,
    pub(super) is_closing: bool,
    pub(super) batch: Batch,
    pub(super) outputs: Outputs,
}

impl Protocol {
    pub(crate) fn new(
        settings: &Settings,
        seed: [u8; 32],
        counters: Arc<AtomicCounters>,
        now: Instant,
    ) -> Self {
        let mut random = Random::new(seed);
        let mut config = Config::new(settings, random.number());
        if let Role::Client(_) = config.role {
            config.name = format!("{:032x}", u128::from_le_bytes(random.bytes())).into();
        }
        Self {
            config,
            random,
            peers: BTreeMap::new(),
            active: Vec::new(),
            departed: Recent::new(),
            ended_sessions: Recent::new(),
            permit: Arc::new(()),
            first_connect: None,
            watcher: Watcher::new(),
            connections: BTreeMap::new(),
            linked: 0,
            last_token: 0,
            last_stream: 0,
            next_sweep: now,
            ack_timers: VecDeque::new(),
            is_closing: false,
            batch: Batch::new(),
            outputs: Outputs::new(counters),
        }
    }

    /// The doorbell that rings when the application has used a lane.
    pub(crate) fn doorbell(&self) -> &Doorbell {
        self.watcher.doorbell()
    }

    pub(crate) fn poll_output(&mut self) -> Option<Output> {
        self.outputs.pop()
    }

    pub(super) fn add_connection(&mut self, handshake: Handshake, now: Instant) -> Token {
        self.last_token += 1;
        let token = Token(self.last_token);
        let expires = now + self.config.handshake_timeout;
        self.next_sweep = self.next_sweep.min(expires);
        self.connections.insert(token, Connection::new(handshake, expires));
        token
    }

    /// Makes a peer take this process for a new one, because we no longer know where its lanes
    /// stood. The peer would otherwise send again what was received and not yet released.
    pub(super) fn renew_incarnation(&mut self, name: &Name) {
        self.config.renewed.insert(name.clone(), self.random.number());
        if self.config.renewed.len() > 2 * MAX_PEERS {
            let evicted = self.config.renewed.keys().find(|other| *other != name);
            let evicted = evicted.expect("the map has more than one key").clone();
            // That peer will see our first incarnation again and take it for a restart, so we must
            // take its next connection for a restart too.
            self.config.renewed.remove(&evicted);
            if let Some(peer) = self.peers.get_mut(&evicted) {
                peer.forget_incarnations();
            }
        }
    }

    /// Sends a frame at once, outside any batch.
    pub(super) fn send_frame(&mut self, token: Token, frame: Frame) {
        self.outputs.push(Output::Send(token, frame.encode().to_vec()));
    }

    /// Tells the other side of `refusal` if a frame can carry it, and closes the connection.
    pub(super) fn refuse(&mut self, token: Token, refusal: Refusal, now: Instant) {
        if let Some(frame) = handshake::refusal_frame(&refusal) {
            self.send_frame(token, frame);
        }
        self.report_refusal(token, refusal, now);
    }

    /// Tells the application of a refusal by either side, and closes the connection.
    pub(super) fn report_refusal(&mut self, token: Token, reason: Refusal, now: Instant) {
        if let Some(connection) = self.connections.get(&token)
            && let Some(address) = connection.address
        {
            let peer = connection.peer().map(|name| name.to_string());
            self.outputs.report(Event::Refused { peer, address, reason: reason.clone() });
            if let Role::Client(_) = self.config.role {
                self.handle_refusal_of_client(reason, now);
            }
        }
        self.disconnect(token, Disconnect::Refused, now);
    }

    /// Closes a connection. The application is told `reason` if the connection carried lanes.
    pub(super) fn disconnect(&mut self, token: Token, reason: Disconnect, now: Instant) {
        let Some(connection) = self.connections.remove(&token) else { return };
        self.outputs.push(Output::Close(token));
        self.next_sweep = now;
        match connection.stage {
            Stage::Linked(name) => {
                self.linked -= 1;
                self.outputs.counters.peers.set(self.linked);
                let peer = self.peers.get_mut(&name).expect("a linked peer is kept");
                let session_end = match reason {
                    Disconnect::Violation(rule) => Some(SessionEnd::Violation(rule)),
                    _ => peer.has_sent_goodbye().then_some(SessionEnd::Closed),
                };
                peer.unlink(reason, now, &mut self.watcher, &mut self.outputs);
                peer.back_off(now, &mut self.random);
                if let Some(cause) = session_end {
                    self.end_session(&name, cause, now);
                }
            }
            Stage::Handshake(handshake) => {
                let name = handshake.peer();
                tracing::debug!(peer = ?name, address = ?connection.address, "no handshake: {reason}");
                if let (Some(first), Disconnect::Broken(kind)) = (&mut self.first_connect, reason) {
                    first.last_error = kind;
                }
                let peer = name.and_then(|name| self.peers.get_mut(name));
                if let Some(peer) = peer.filter(|peer| peer.dialling == Some(token)) {
                    peer.fail_dial(reason, &mut self.outputs);
                    peer.back_off(now, &mut self.random);
                }
            }
        }
    }

    /// Ends the peer's session, if it has one, and forgets the peer.
    pub(super) fn end_session(&mut self, name: &Name, cause: SessionEnd, now: Instant) {
        let Some(peer) = self.peers.get_mut(name) else { return };
        let Some(session) = peer.session.take() else { return };
        let (own_cause, gone, reason) = match cause {
            SessionEnd::Closed if peer.lanes.has_panicked => {
                (SessionEnd::Panicked, Gone::Panicked, Disconnect::Closed)
            }
            SessionEnd::Closed => (cause, Gone::Closed, Disconnect::Closed),
            _ => (cause, Gone::Died, Disconnect::GivenUp),
        };
        session.status.set_end(own_cause);
        peer.lanes.end(gone, &mut self.watcher, &mut self.outputs);
        session.status.set_losses(Losses {
            undelivered: peer.lanes.outbound.undelivered.is_some(),
            unread: peer.lanes.outbound.unread.take().map(|unread| unread.messages),
        });
        self.remove_peer(name, reason, now);
        match (&self.config.role, cause) {
            (Role::Client(_), _) => self.outputs.push(Output::Stop),
            (_, SessionEnd::Closed | SessionEnd::Replaced | SessionEnd::Expired) => {
                self.ended_sessions.insert(name.clone(), cause);
            }
            _ => {}
        }
    }

    /// Tells a client's application that its session cannot begin.
    pub(super) fn fail_first_connect(&mut self, error: Error, now: Instant) {
        self.first_connect = None;
        self.remove_peer(&SERVER_NAME.into(), Disconnect::GivenUp, now);
        self.outputs.push(Output::Session(Box::new(Err(error))));
        self.outputs.push(Output::Stop);
    }

    /// A client that has no session yet gives up at any refusal that will not pass. One that has a
    /// session keeps dialling until the server says that it is over, or it expires.
    fn handle_refusal_of_client(&mut self, reason: Refusal, now: Instant) {
        match (&self.first_connect, reason) {
            (Some(_), Refusal::Busy | Refusal::TimedOut) => {}
            (Some(first), reason) => {
                let address = first.address.clone();
                self.fail_first_connect(Error::Refused { address, reason }, now);
            }
            (None, Refusal::SessionEnded(cause)) => {
                self.end_session(&SERVER_NAME.into(), cause, now)
            }
            (None, _) => {}
        }
    }

    /// Closes the connections of a peer that has no lanes, and forgets it.
    fn remove_peer(&mut self, name: &Name, reason: Disconnect, now: Instant) {
        let Some(peer) = self.peers.get(name) else { return };
        for token in peer.tokens() {
            self.disconnect(token, reason, now);
        }
        self.peers.remove(name);
    }
}

/// The peer with this name, which is added if it is not known.
pub(super) fn peer_entry<'a>(peers: &'a mut BTreeMap<Name, Peer>, name: &Name) -> &'a mut Peer {
    peers.entry(name.clone()).or_insert_with(|| Peer::new(name.clone()))
}
