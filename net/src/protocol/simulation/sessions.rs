//! A server and a series of clients with one name, over the simulated link.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use eyewall_ring::{
    Gone, Look,
    lane::{Reader, RecvError, SendError, Writer},
};
use fastrand::Rng;

use super::{
    link::{ADDRESS, Link, Side},
    seeds::search,
};
use crate::{
    SessionEnd,
    address::Address,
    protocol::{NewSession, Output, Protocol, SERVER_NAME, Status},
    settings::{Role, SessionSettings, Settings},
};

const SERVER: Side = 0;
const CLIENT: Side = 1;
const SILENCE: Duration = Duration::from_millis(400);
/// How many messages each side of a session sends before it drops its writer.
const MESSAGES: u32 = 150;

/// The application on one side of one session.
struct User {
    side: Side,
    /// The client's random name, which each message of the session carries.
    client: String,
    writer: Option<Writer>,
    reader: Reader,
    status: Arc<Status>,
    written: u32,
    read: u32,
}

impl User {
    fn message(&self, from: Side, number: u32) -> Vec<u8> {
        format!("{} {from} {number};", self.client).repeat(1 + number as usize % 17).into_bytes()
    }

    fn write(&mut self) {
        let message = self.message(self.side, self.written);
        match self.writer.as_mut().map(|writer| writer.try_send(&message)) {
            Some(Ok(())) => self.written += 1,
            None | Some(Err(SendError::Full)) => {}
            Some(Err(error)) => assert!(self.status.end().is_some(), "{error}"),
        }
        if self.written == MESSAGES {
            self.writer = None;
        }
    }

    fn read(&mut self) {
        let expected = self.message(1 - self.side, self.read);
        match self.reader.try_recv() {
            Ok(message) => {
                assert!(
                    *message == *expected,
                    "a message is lost, doubled or from another session"
                );
                self.read += 1;
            }
            Err(RecvError::Empty) => {}
            Err(RecvError::Gone(Gone::Closed)) => assert_eq!(self.read, MESSAGES),
            Err(error) => assert!(self.status.end().is_some(), "no cause for: {error}"),
        }
    }
}

struct World {
    random: Rng,
    now: Instant,
    /// Whether processes die, and sessions expire quickly.
    has_deaths: bool,
    nodes: Vec<Protocol>,
    link: Link,
    users: Vec<User>,
    /// Whether the client's engine has stopped.
    has_client_stopped: bool,
}

impl World {
    fn new(seed: u64, has_deaths: bool) -> Self {
        let mut random = Rng::with_seed(seed);
        let mut world = Self {
            link: Link::new(1 << random.u32(5..15)),
            random,
            now: Instant::now(),
            has_deaths,
            nodes: Vec::new(),
            users: Vec::new(),
            has_client_stopped: false,
        };
        world.nodes = vec![world.start(SERVER), world.start(CLIENT)];
        world
    }

    fn start(&mut self, side: Side) -> Protocol {
        let session = SessionSettings {
            capacity: 4096,
            timeout: if self.has_deaths { SILENCE } else { 50 * SILENCE },
            connect_timeout: 1000 * SILENCE,
            client_name: self.random.bool().then(|| "client".to_owned()),
            ..SessionSettings::default()
        };
        let settings = Settings {
            role: if side == SERVER { Role::Server(session) } else { Role::Client(session) },
            silence_timeout: SILENCE,
            handshake_timeout: SILENCE,
            ..Settings::new(SERVER_NAME)
        };
        let seed = std::array::from_fn(|_| self.random.u8(..));
        let mut protocol = Protocol::new(&settings, seed, Default::default(), self.now);
        if side == CLIENT {
            protocol.connect(&SERVER_NAME.into(), Address::Numeric(ADDRESS), self.now);
            self.has_client_stopped = false;
        }
        protocol
    }

    fn step(&mut self, with_faults: bool) {
        let side = self.random.usize(..2);
        let protocol = &mut self.nodes[side];
        match self.random.u32(..1000) {
            0..300 => match (self.random.bool(), self.random.choice(&mut self.users)) {
                (true, Some(user)) => user.write(),
                (false, Some(user)) => user.read(),
                (_, None) => {}
            },
            300..550 => {
                let look = if self.random.bool() { Look::Batches } else { Look::Everything };
                protocol.transmit(self.now, look, &mut self.link.wire(side));
            }
            550..900 => self.link.deliver(side, protocol, &mut self.random, self.now, with_faults),
            900..990 => {
                self.now += Duration::from_micros(self.random.u64(..8000));
                protocol.handle_time(self.now);
            }
            _ if !with_faults => {}
            990..993 => self.link.cut(&mut self.random),
            993 => self.link.stall(&mut self.random, self.now, SILENCE * 3),
            994 if self.has_deaths => {
                self.link.kill(side, &mut self.random);
                self.nodes[side] = self.start(side);
            }
            _ => {}
        }
        while self.handle_output(SERVER) | self.handle_output(CLIENT) {}
    }

    fn handle_output(&mut self, side: Side) -> bool {
        let Some(output) = self.nodes[side].poll_output() else { return false };
        match output {
            Output::Dial { token, .. } => {
                let accepted = self.nodes[SERVER].handle_accepted(ADDRESS, self.now);
                self.link.open(side, token, accepted);
                self.nodes[side].handle_resolved(token, ADDRESS);
                self.nodes[side].handle_connected(token);
            }
            Output::Send(token, bytes) => self.link.send(side, token, &bytes),
            Output::Close(token) => self.link.close(side, token),
            Output::Session(session) => match *session {
                Ok(session) => self.add_user(side, session),
                Err(error) => assert!(self.has_deaths, "{error}"),
            },
            Output::Stop => self.has_client_stopped = true,
            Output::Event(_) | Output::Freed(_) => {}
        }
        true
    }

    fn add_user(
        &mut self,
        side: Side,
        NewSession { writer, reader, peer, status, .. }: NewSession,
    ) {
        let client =
            if side == SERVER { &peer } else { &self.nodes[CLIENT].config.name }.to_string();
        let is_known = self.users.iter().any(|user| user.side == side && user.client == client);
        // A new server cannot know of a session whose client was never welcomed.
        assert!(!is_known || (self.has_deaths && side == SERVER), "a session has begun twice");
        self.users.push(User {
            side,
            client,
            writer: Some(writer),
            reader,
            status,
            written: 0,
            read: 0,
        });
    }

    fn run(mut self) {
        for _ in 0..5000 {
            self.step(true);
        }
        let mut steps = 0..500_000;
        while !self.has_client_stopped || self.users.iter().any(|user| user.status.end().is_none())
        {
            assert!(steps.next().is_some(), "a session never ends");
            self.step(false);
        }
        assert!(self.nodes.iter().all(|node| node.peers.is_empty()));
        for user in &mut self.users {
            for _ in 0..=MESSAGES {
                user.read();
            }
            let end = user.status.end();
            assert!(!matches!(end, Some(SessionEnd::Violation(_))), "{end:?}");
            assert!(self.has_deaths || (end, user.read) == (Some(SessionEnd::Closed), MESSAGES));
        }
        // Whatever a side was not told is unread has been read.
        for user in &self.users {
            let Some(losses) = user.status.losses() else { continue };
            let far =
                self.users.iter().filter(|far| far.client == user.client && far.side != user.side);
            let read = far.map(|far| far.read).max().unwrap_or(0);
            assert!(u64::from(read) >= losses.unread.map_or(user.written.into(), |it| it.start));
        }
    }
}

#[test]
fn a_session_loses_and_doubles_nothing_whatever_the_link_does() {
    search(|seed| World::new(seed, false).run());
}

#[test]
fn sessions_never_mix_and_each_ends_with_a_cause_whoever_dies() {
    search(|seed| World::new(seed, true).run());
}
