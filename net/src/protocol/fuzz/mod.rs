//! One endpoint against peers that send anything, before their handshakes and after them.
//!
//! Any bytes are a script for it. They come from a seed here, and from the fuzzer in `verify/fuzz`.

mod far_end;
mod script;

use std::{
    collections::{BTreeMap, HashSet},
    io::{ErrorKind, IoSlice},
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use eyewall_ring::{
    Doorbell, Look,
    lane::{
        self, Outgoing, Reader, RecvError, SendError, Writer,
        mirror::{Feed, Tap},
    },
};

use self::{
    far_end::{CAPACITY, FarEnd, LANES, NAMES, SECRET, TIMEOUT, session_settings},
    script::Script,
};
use super::{Failure, Goal, Output, Protocol, SERVER_NAME, Wire};
use crate::{
    Counters,
    address::Address,
    counters::AtomicCounters,
    ids::{Direction, LaneKey, Token},
    settings::{Role, Settings},
};

const MAX_MESSAGE: usize = 300;

/// Plays `script`, and panics if the endpoint breaks a promise. The first byte makes the endpoint a
/// peer, a server or a client.
pub fn play(script: &[u8]) -> Counters {
    let now = Instant::now();
    let counters = Arc::<AtomicCounters>::default();
    let mut script = Script(script);
    let role = match script.below(3) {
        0 => Role::Peer,
        1 => Role::Server(session_settings()),
        _ => Role::Client(session_settings()),
    };
    let settings = Settings {
        role,
        secret: SECRET.into(),
        silence_timeout: TIMEOUT,
        ..Settings::new(NAMES[2])
    };
    let mut harness = Harness {
        script,
        now,
        protocol: Protocol::new(&settings, [0; 32], counters.clone(), now),
        network: Network::default(),
        open: HashSet::new(),
        writers: BTreeMap::new(),
        readers: BTreeMap::new(),
    };
    let mut has_dialled = false;
    while !harness.script.0.is_empty() {
        // A client whose session is over is followed by another.
        if matches!(settings.role, Role::Client(_)) && harness.protocol.peers.is_empty() {
            if std::mem::replace(&mut has_dialled, true) {
                harness.protocol = Protocol::new(&settings, [0; 32], counters.clone(), harness.now);
                harness.network = Network::default();
            }
            harness.protocol.connect(
                &SERVER_NAME.into(),
                Address::Numeric(address(0)),
                harness.now,
            );
        }
        harness.step();
    }
    counters.read()
}

struct Harness<'a> {
    script: Script<'a>,
    now: Instant,
    protocol: Protocol,
    network: Network,
    /// The lanes that the protocol has not freed.
    open: HashSet<LaneKey>,
    writers: BTreeMap<(usize, usize), Writer>,
    readers: BTreeMap<(usize, usize), Reader>,
}

#[derive(Default)]
struct Network {
    ends: Vec<FarEnd>,
    /// The first byte of each word that has been sent, by its stream and position.
    sent: BTreeMap<(u32, u64), u8>,
}

impl Network {
    fn find(&mut self, token: Token) -> usize {
        self.ends.iter().position(|end| end.token == token).expect("the connection is open")
    }

    fn send(&mut self, token: Token, bytes: &[u8]) {
        let index = self.find(token);
        self.ends[index].receive(bytes, |at, data| {
            for (position, &byte) in (at.position..).zip(data).filter(|it| it.0 % 8 == 0) {
                let first = *self.sent.entry((at.stream, position)).or_insert(byte);
                assert_eq!(byte, first, "a byte has changed before it was sent again");
            }
        });
    }
}

impl Wire for Network {
    fn is_writable(&self, _: Token) -> bool {
        true
    }

    fn write(&mut self, token: Token, slices: &[IoSlice<'_>]) {
        let index = self.find(token);
        assert!(self.ends[index].has_secret, "a stranger has been let in");
        for slice in slices {
            self.send(token, slice);
        }
    }
}

impl Harness<'_> {
    fn step(&mut self) {
        let action = self.script.below(64);
        let choice = usize::from(self.script.byte());
        let peer = usize::from(choice >= 192);
        let lane = choice % LANES;
        let name = NAMES[peer].into();
        let is_peer = matches!(self.protocol.config.role, Role::Peer);
        match action {
            // Sessions have no calls to dial a peer or to give it up.
            4 if !is_peer => {}
            26 if !is_peer && choice % 8 == 0 => {}
            0..4 => self.accept(choice),
            4 => self.protocol.connect(&name, Address::Numeric(address(peer)), self.now),
            5..14 => self.write(peer, lane),
            14..22 => self.read(peer, lane),
            22 => drop(self.writers.remove(&(peer, lane))),
            23 => drop(self.readers.remove(&(peer, lane))),
            24..26 => self.now += Duration::from_millis(4 * choice as u64),
            26 if choice % 8 == 0 => self.protocol.give_up(&name, self.now),
            26 if choice % 8 == 1 => self.protocol.close(),
            26 => {
                let goal = if choice % 2 == 0 { Goal::Received } else { Goal::Read };
                let mut flush = self.protocol.begin_flush(name, goal);
                assert!(self.protocol.poll_flush(&mut flush, true).is_some());
                assert!(self.protocol.poll_close(true).is_some());
            }
            _ if self.network.ends.is_empty() => self.accept(choice),
            // The latest connection is used most often.
            _ => self.use_connection(
                action,
                self.network.ends.len().saturating_sub(1 + choice / 64 % 3),
            ),
        }
        self.protocol.handle_time(self.now);
        self.handle_outputs();
        if !self.script.rarely() {
            let look = [Look::Everything, Look::Batches][choice / 2 % 2];
            self.protocol.transmit(self.now, look, &mut self.network);
            self.handle_outputs();
        }
        let Protocol { peers, connections, linked, .. } = &self.protocol;
        assert_eq!(peers.values().filter(|peer| peer.link.is_some()).count(), *linked);
        assert_eq!(connections.len(), self.network.ends.len());
        let sessions = peers.values().filter(|peer| peer.session.is_some()).count();
        assert!(sessions <= session_settings().max_sessions);
    }

    fn accept(&mut self, choice: usize) {
        let role = self.protocol.config.role.clone();
        if let Role::Client(_) = role {
            return;
        }
        let token = self.protocol.handle_accepted(address(0), self.now);
        let name = NAMES[usize::from(choice >= 192) + usize::from(choice >= 248)];
        self.network.ends.push(FarEnd::new(token, name, &role, true, &mut self.script));
        self.handle_outputs();
        if !self.script.rarely() {
            self.deliver_all(token);
        }
    }

    fn use_connection(&mut self, action: usize, index: usize) {
        let (end, script) = (&mut self.network.ends[index], &mut self.script);
        let token = end.token;
        match action {
            27 => self.protocol.handle_failure(
                token,
                Failure::Broken(ErrorKind::ConnectionReset),
                self.now,
            ),
            28 => end.unsent.extend(script.bytes(255)),
            29..32 => {
                let len = script.below(end.unsent.len() + 1);
                let bytes: Vec<_> = end.unsent.drain(..len).collect();
                self.protocol.handle_bytes(token, &bytes, self.now);
            }
            32 => {
                let start = script.below(end.unsent.len() + 1);
                for (old, new) in end.unsent[start..].iter_mut().zip(script.bytes(8)) {
                    *old = *new;
                }
            }
            33 => end.queue_frame(script),
            34..37 => self.deliver_all(token),
            _ => {
                end.queue_frame(script);
                self.deliver_all(token);
            }
        }
    }

    /// Delivers what is unsent, and the rest of a handshake that follows from it.
    fn deliver_all(&mut self, token: Token) {
        while let Some(end) = self.network.ends.iter_mut().find(|end| end.token == token)
            && !end.unsent.is_empty()
        {
            self.protocol.handle_bytes(token, &std::mem::take(&mut end.unsent), self.now);
            self.handle_outputs();
        }
    }

    fn handle_outputs(&mut self) {
        while let Some(output) = self.protocol.poll_output() {
            match output {
                Output::Dial { token, address: dialled, .. } => {
                    let peer = usize::from(dialled == Address::Numeric(address(1)));
                    let role = &self.protocol.config.role;
                    let name = match (role, self.script.rarely()) {
                        (Role::Client(_), false) => SERVER_NAME,
                        (_, is_wrong) => NAMES[peer ^ usize::from(is_wrong)],
                    };
                    self.network.ends.push(FarEnd::new(token, name, role, false, &mut self.script));
                    self.protocol.handle_resolved(token, address(peer));
                    self.protocol.handle_connected(token);
                }
                Output::Send(token, bytes) => self.network.send(token, &bytes),
                Output::Close(token) => {
                    let index = self.network.find(token);
                    self.network.ends.remove(index);
                }
                Output::Freed(key) => assert!(self.open.remove(&key), "{key:?} is freed twice"),
                Output::Session(session) => {
                    let Ok(session) = *session else { continue };
                    assert_eq!(session.reader.capacity(), session.writer.capacity());
                    let slot = (usize::from(*session.peer == *NAMES[1]), 0);
                    for direction in [Direction::In, Direction::Out] {
                        let key = LaneKey { peer: session.peer.clone(), direction, lane: 0 };
                        assert!(self.open.insert(key), "a session has begun twice");
                    }
                    self.writers.insert(slot, session.writer);
                    self.readers.insert(slot, session.reader);
                }
                Output::Event(_) | Output::Stop => {}
            }
        }
    }

    /// The settings of a lane that can be opened now.
    fn claim(&mut self, peer: usize, lane: usize, direction: Direction) -> Option<lane::Builder> {
        let key = LaneKey { peer: NAMES[peer].into(), direction, lane: lane as u64 };
        let is_peer = matches!(self.protocol.config.role, Role::Peer);
        (is_peer && !self.protocol.is_closing && self.open.insert(key))
            .then(|| lane::Builder::new(CAPACITY as usize).max_message(MAX_MESSAGE))
    }

    fn write(&mut self, peer: usize, lane: usize) {
        if let Some(settings) = self.claim(peer, lane, Direction::Out) {
            let (writer, tap) = Tap::new(settings, &Doorbell::new()).unwrap();
            self.protocol.open_writer(&NAMES[peer].into(), lane as u64, tap);
            self.writers.insert((peer, lane), writer);
        }
        if let Some(writer) = self.writers.get_mut(&(peer, lane)) {
            let len = self.script.byte();
            let bytes = vec![len; usize::from(len >> (len % 4))];
            let sent = writer.advance(&mut Outgoing::new(0, &bytes), Look::Everything);
            assert!(matches!(sent, Ok(_) | Err(SendError::Gone(_))), "{sent:?}");
        }
    }

    fn read(&mut self, peer: usize, lane: usize) {
        if let Some(settings) = self.claim(peer, lane, Direction::In) {
            let (feed, reader) = Feed::new(settings, &Doorbell::new()).unwrap();
            self.protocol.open_reader(&NAMES[peer].into(), lane as u64, feed);
            self.readers.insert((peer, lane), reader);
        }
        let largest_in_place = self.readers.get(&(peer, lane)).map_or(0, |it| it.capacity() / 2);
        match self.readers.get_mut(&(peer, lane)).map(Reader::try_recv) {
            Some(Ok(message)) => {
                assert!(message.to_vec().len() <= MAX_MESSAGE.max(largest_in_place))
            }
            Some(Err(RecvError::Corrupt(corrupt))) => panic!("a peer got this through: {corrupt}"),
            _ => {}
        }
    }
}

fn address(peer: usize) -> SocketAddr {
    ([127, 0, 0, 1], 1 + peer as u16).into()
}

#[test]
fn whatever_the_other_side_sends_the_endpoint_keeps_its_promises() {
    for role in 0..3 {
        let mut reached = [0; 6];
        for seed in 0..200 {
            let mut script = [role; 2000];
            fastrand::Rng::with_seed(seed).fill(&mut script[1..]);
            let it = play(&script);
            // Sessions never restart.
            let restarts = if role == 0 { it.restarts } else { it.disconnects };
            assert!(role == 0 || it.restarts == 0);
            let counts = [
                it.connects,
                it.refusals,
                restarts,
                it.violations,
                it.bytes_sent,
                it.bytes_received,
            ];
            for (sum, count) in reached.iter_mut().zip(counts) {
                *sum += count;
            }
        }
        assert!(
            reached.iter().all(|&count| count > 100),
            "role {role} reaches little: {reached:?}"
        );
    }
}
