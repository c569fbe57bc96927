//! The protocol, as a state machine that does no I/O and reads no clock.
//!
//! The `handle_*` methods feed it, and [`Protocol::poll_output`] and [`Protocol::transmit`] drain
//! it. This file is the side that the application sees; `connections` is the network's.

mod batch;
mod connections;
mod decoder;
mod frame;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod handshake;
mod inbound;
mod lanes;
mod outbound;
mod output;
mod peer;
mod random;
#[cfg(test)]
mod simulation;

use std::{
    collections::BTreeMap,
    io::IoSlice,
    sync::Arc,
    time::{Duration, Instant},
};

use eyewall_ring::{
    Gone, Look,
    lane::mirror::{Feed, Tap},
};

use self::{
    batch::Batch,
    connections::Connection,
    frame::LanePosition,
    outbound::Outbound,
    output::Outputs,
    peer::{Peer, Turn},
    random::Random,
};
pub(crate) use self::{connections::Failure, output::Output};
use crate::{
    BATCH, Builder, Disconnect, Error, MAX_PEERS, address::Address, counters::AtomicCounters,
};

/// The least share of the transfer limit, in bytes.
const MIN_WINDOW: usize = 1024;

pub(crate) type Name = Arc<str>;

/// Names a connection. None is used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Token(pub(crate) u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Direction {
    In,
    Out,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct LaneKey {
    pub(crate) peer: Name,
    pub(crate) direction: Direction,
    pub(crate) lane: u64,
}

/// What was committed to a peer's lanes at one moment.
pub(crate) struct FlushTargets {
    peer: Name,
    places: Vec<LanePosition>,
}

/// Where the transmitted bytes go.
pub(crate) trait Wire {
    /// Whether the connection can take another batch.
    fn is_writable(&self, token: Token) -> bool;
    /// Takes a whole batch.
    fn write(&mut self, token: Token, slices: &[IoSlice<'_>]);
}

struct Config {
    name: Name,
    /// Tells this process from others that have had its name.
    incarnation: u64,
    /// What takes its place towards the peers that we have started afresh with.
    renewed: BTreeMap<Name, u64>,
    identity: [u8; 32],
    secret: Vec<u8>,
    transfer_limit: usize,
    silence_timeout: Duration,
    handshake_timeout: Duration,
}

impl Config {
    fn is_arbiter_for(&self, peer: &str) -> bool {
        *self.name < *peer
    }

    fn incarnation_for(&self, peer: &str) -> u64 {
        self.renewed.get(peer).copied().unwrap_or(self.incarnation)
    }
}

pub(crate) struct Protocol {
    config: Config,
    random: Random,
    peers: BTreeMap<Name, Peer>,
    connections: BTreeMap<Token, Connection>,
    /// How many of them carry lanes.
    linked: usize,
    last_token: u64,
    last_stream: u32,
    /// No timer is due before this.
    deadline: Instant,
    closing: bool,
    batch: Batch,
    outputs: Outputs,
}

impl Protocol {
    pub(crate) fn new(
        builder: &Builder,
        seed: [u8; 32],
        counters: Arc<AtomicCounters>,
        now: Instant,
    ) -> Self {
        let mut random = Random::new(seed);
        let config = Config {
            name: builder.name.as_str().into(),
            incarnation: random.number(),
            renewed: BTreeMap::new(),
            identity: hmac_sha256::Hash::hash(&builder.identity),
            secret: builder.secret.clone(),
            transfer_limit: builder.transfer_limit.saturating_mul(BATCH),
            silence_timeout: builder.silence_timeout,
            handshake_timeout: builder.handshake_timeout,
        };
        Self {
            config,
            random,
            peers: BTreeMap::new(),
            connections: BTreeMap::new(),
            linked: 0,
            last_token: 0,
            last_stream: 0,
            deadline: now,
            closing: false,
            batch: Batch::new(),
            outputs: Outputs::new(counters),
        }
    }

    pub(crate) fn connect(&mut self, name: &Name, address: Address, now: Instant) {
        let peer = self.peer(name);
        if peer.address.as_ref() != Some(&address) {
            if let Some(token) = peer.dialling {
                self.disconnect(token, Disconnect::Replaced, now);
            }
            self.peer(name).move_to(address);
            self.deadline = now;
        }
    }

    pub(crate) fn give_up(&mut self, name: &Name, now: Instant) {
        let Some(peer) = self.peers.get_mut(name) else { return };
        peer.address = None;
        peer.lanes.end(Gone::Died, &mut self.outputs);
        let tokens = [peer.dialling, peer.link.as_ref().map(|link| link.token)];
        tokens.into_iter().flatten().for_each(|it| self.disconnect(it, Disconnect::GivenUp, now));
        self.renew(name);
        self.deadline = now;
    }

    pub(crate) fn open_writer(&mut self, name: &Name, lane: u64, tap: Tap) {
        self.last_stream = self.last_stream.wrapping_add(1);
        let stream = self.last_stream;
        self.peer(name).lanes.open_writer(lane, stream, tap);
    }

    pub(crate) fn open_reader(&mut self, name: &Name, lane: u64, feed: Feed) {
        self.peer(name).lanes.open_reader(lane, feed);
    }

    pub(crate) fn marks(&mut self, name: Name) -> FlushTargets {
        let lanes = self.peers.get_mut(&name).into_iter().flat_map(|it| it.lanes.outbound());
        FlushTargets { places: lanes.map(Outbound::mark).collect(), peer: name }
    }

    /// How a flush up to `marks` has ended, if it has.
    pub(crate) fn poll_flush(
        &mut self,
        marks: &mut FlushTargets,
        expired: bool,
    ) -> Option<Result<(), Error>> {
        let Some(Peer { lanes, .. }) = self.peers.get_mut(&marks.peer) else {
            return Some(Ok(()));
        };
        while marks.places.pop_if(|mark| lanes.has_delivered(*mark)).is_some() {}
        let peer = || marks.peer.to_string();
        match marks.places.last() {
            Some(mark) => expired.then(|| Err(Error::TimedOut { peer: peer(), lane: mark.lane })),
            None => Some(match lanes.undelivered.take() {
                Some(lane) => Err(Error::Undelivered { peer: peer(), lane }),
                None => Ok(()),
            }),
        }
    }

    /// Ends every outbound lane at what is committed now. Goodbyes follow when all have arrived.
    pub(crate) fn close(&mut self) {
        self.closing = true;
        self.peers.values_mut().flat_map(|it| it.lanes.outbound()).for_each(Outbound::finish);
    }

    /// How the close has ended, if it has.
    pub(crate) fn poll_close(&self, expired: bool) -> Option<Result<(), Error>> {
        let find = |lane: fn(&Peer) -> Option<u64>| {
            self.peers.iter().find_map(|(name, peer)| lane(peer).map(|id| (name, id)))
        };
        if let Some((peer, lane)) = find(|peer| peer.lanes.unfinished()) {
            return expired.then(|| Err(Error::TimedOut { peer: peer.to_string(), lane }));
        }
        (expired || self.linked == 0).then(|| match find(|peer| peer.lanes.undelivered) {
            Some((peer, lane)) => Err(Error::Undelivered { peer: peer.to_string(), lane }),
            None => Ok(()),
        })
    }

    /// Follows the users of all lanes, and writes at most one batch to each connection. Says
    /// whether there may be more to write. Every output must have been carried out first.
    pub(crate) fn transmit(&mut self, now: Instant, look: Look, wire: &mut impl Wire) -> bool {
        let window = (self.config.transfer_limit / self.linked.max(1)).max(MIN_WINDOW);
        let (batch, counters) = (&mut self.batch, &*self.outputs.counters);
        let mut turn = Turn { now, look, window, parting: false, batch, counters };
        let mut busy = false;
        for peer in self.peers.values_mut() {
            turn.parting = self.closing && peer.lanes.unfinished().is_none();
            busy |= peer.transmit(&mut turn, wire);
        }
        busy
    }

    pub(crate) fn poll_output(&mut self) -> Option<Output> {
        self.outputs.pop()
    }

    /// When [`handle_time`](Self::handle_time) and [`transmit`](Self::transmit) are next needed.
    pub(crate) fn deadline(&self) -> Instant {
        self.deadline
    }

    /// Makes a peer take us for a new process, because we no longer know where its lanes stood.
    /// It would otherwise send again what was received and not yet released.
    fn renew(&mut self, name: &Name) {
        self.config.renewed.insert(name.clone(), self.random.number());
        if self.config.renewed.len() > 2 * MAX_PEERS {
            let other = self.config.renewed.keys().find(|it| *it != name);
            let other = other.expect("there are many").clone();
            // Going back to the first incarnation is a restart to that peer, so it must be to us.
            self.config.renewed.remove(&other);
            if let Some(peer) = self.peers.get_mut(&other) {
                peer.start_afresh();
            }
        }
    }

    fn peer(&mut self, name: &Name) -> &mut Peer {
        self.peers.entry(name.clone()).or_insert_with(|| Peer::new(name.clone()))
    }
}
