//! The protocol's state, and the changes to it that several kinds of input share.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Instant,
};

use eyewall_ring::Doorbell;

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
};
use crate::{
    Disconnect, Event, MAX_PEERS, Refusal,
    counters::AtomicCounters,
    ids::{Name, Token},
    settings::Settings,
};

pub(crate) struct Protocol {
    pub(super) config: Config,
    pub(super) random: Random,
    pub(super) peers: BTreeMap<Name, Peer>,
    /// The peers that may have something to send. A turn looks at no others.
    pub(super) active: Vec<Name>,
    /// The peers that closed gracefully and that this endpoint does not dial.
    pub(super) departed: Recent<()>,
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
        Self {
            config: Config::new(settings, random.number()),
            random,
            peers: BTreeMap::new(),
            active: Vec::new(),
            departed: Recent::new(),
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
            self.outputs.report(Event::Refused { peer, address, reason });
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
                peer.unlink(reason, &mut self.watcher, &mut self.outputs);
                peer.back_off(now, &mut self.random);
            }
            Stage::Handshake(handshake) => {
                let name = handshake.peer();
                tracing::debug!(peer = ?name, address = ?connection.address, "no handshake: {reason}");
                let peer = name.and_then(|name| self.peers.get_mut(name));
                if let Some(peer) = peer.filter(|peer| peer.dialling == Some(token)) {
                    peer.fail_dial(reason, &mut self.outputs);
                    peer.back_off(now, &mut self.random);
                }
            }
        }
    }
}

/// The peer with this name, which is added if it is not known.
pub(super) fn peer_entry<'a>(peers: &'a mut BTreeMap<Name, Peer>, name: &Name) -> &'a mut Peer {
    peers.entry(name.clone()).or_insert_with(|| Peer::new(name.clone()))
}
