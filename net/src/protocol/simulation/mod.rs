//! Two endpoints' protocol over a link that splits, delays, stalls and cuts at any byte.
//!
//! All follows from one seed. `EYEWALL_SEEDS=17..18` replays a failure, and a wider range searches.

mod handshakes;
mod link;
mod sample;
mod seeds;
mod sessions;
mod user;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use eyewall_ring::Look;
use fastrand::Rng;

use self::{
    link::{ADDRESS, Link, Side},
    user::{Ledger, User},
};
use super::{Output, Protocol};
use crate::{Event, address::Address, counters::AtomicCounters, ids::Name, settings::Settings};

const NAMES: [&str; 2] = ["a", "b"];
const TIMEOUT: Duration = Duration::from_millis(400);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Faults {
    Cuts,
    Restarts,
    Corruption,
}

struct Node {
    protocol: Protocol,
    user: User,
    counters: Arc<AtomicCounters>,
}

struct World {
    random: Rng,
    now: Instant,
    faults: Faults,
    /// The capacity of each lane. Each side writes one lane of each id.
    capacities: Vec<usize>,
    dials: [bool; 2],
    nodes: Vec<Node>,
    link: Link,
    ledger: Ledger,
}

impl World {
    fn new(seed: u64, faults: Faults) -> Self {
        let mut random = Rng::with_seed(seed);
        let mut world = Self {
            now: Instant::now(),
            faults,
            capacities: (0..random.usize(1..4)).map(|_| 64 << random.u32(..8)).collect(),
            dials: [[true, true], [true, false], [false, true]][random.usize(..3)],
            nodes: Vec::new(),
            link: Link::new(1 << random.u32(5..15)),
            ledger: Ledger::default(),
            random,
        };
        world.nodes = vec![world.start(0), world.start(1)];
        world
    }

    fn start(&mut self, side: Side) -> Node {
        let settings = Settings {
            silence_timeout: TIMEOUT,
            handshake_timeout: TIMEOUT,
            ..Settings::new(NAMES[side])
        };
        let seed = std::array::from_fn(|_| self.random.u8(..));
        let counters = Arc::<AtomicCounters>::default();
        let mut protocol = Protocol::new(&settings, seed, counters.clone(), self.now);
        protocol.config.transfer_limit = 1024 << self.random.u32(..4);
        let peer = Name::from(NAMES[1 - side]);
        if self.dials[side] {
            protocol.connect(&peer, Address::Numeric(ADDRESS), self.now);
        }
        Node { protocol, user: User::new(peer, &self.capacities, &mut self.ledger), counters }
    }

    /// One thing happens on one side. It may be a fault only if `with_faults`.
    fn step(&mut self, with_faults: bool) {
        let side = self.random.usize(..2);
        let Node { protocol, user, counters } = &mut self.nodes[side];
        match self.random.u32(..1000) {
            0..150 => user.write(protocol, &mut self.random, &mut self.ledger),
            150..300 => user.read(
                protocol,
                &mut self.random,
                &mut self.ledger,
                self.faults == Faults::Corruption,
            ),
            300..550 => {
                let look = if self.random.bool() { Look::Batches } else { Look::Everything };
                protocol.transmit(self.now, look, &mut self.link.wire(side));
                assert!(counters.peak_in_flight.get() <= protocol.config.transfer_limit as u64);
            }
            550..900 => self.link.deliver(side, protocol, &mut self.random, self.now, with_faults),
            900..990 => {
                self.now += Duration::from_micros(self.random.u64(..8000));
                protocol.handle_time(self.now);
                assert!(protocol.connections.len() <= 16, "connections pile up");
            }
            _ if !with_faults => {}
            990..993 => self.link.cut(&mut self.random),
            993 => self.link.stall(&mut self.random, self.now, TIMEOUT * 3 / 2),
            994 if self.faults == Faults::Restarts && !user.is_ending() => {
                self.link.kill(side, &mut self.random);
                self.nodes[side] = self.start(side);
            }
            _ if self.faults == Faults::Corruption => self.link.corrupt(&mut self.random),
            _ => {}
        }
        while self.handle_outputs(0) | self.handle_outputs(1) {}
    }

    fn handle_outputs(&mut self, side: Side) -> bool {
        let Some(output) = self.nodes[side].protocol.poll_output() else { return false };
        match output {
            Output::Dial { token, .. } => {
                let accepted = self.nodes[1 - side].protocol.handle_accepted(ADDRESS, self.now);
                self.link.open(side, token, accepted);
                self.nodes[side].protocol.handle_resolved(token, ADDRESS);
                self.nodes[side].protocol.handle_connected(token);
            }
            Output::Send(token, bytes) => self.link.send(side, token, &bytes),
            Output::Close(token) => self.link.close(side, token),
            Output::Freed(_) => self.nodes[side].user.freed += 1,
            Output::Event(Event::Restarted { in_doubt, .. }) => {
                assert!(self.faults != Faults::Cuts, "nobody has restarted");
                self.nodes[side].user.doubt(in_doubt, &mut self.ledger);
            }
            Output::Event(_) => {}
            Output::Session(_) | Output::Stop => panic!("peers have no sessions"),
        }
        true
    }

    fn run(mut self) {
        for _ in 0..3000 {
            self.step(true);
        }
        if self.faults == Faults::Corruption {
            return;
        }
        // Faults go on while the lanes begin to end, and then they stop.
        for node in &mut self.nodes {
            node.user.end();
        }
        for _ in 0..1000 {
            self.step(true);
        }
        let mut steps = 0..200_000;
        while !self.nodes.iter().all(|node| node.user.is_done()) {
            assert!(steps.next().is_some(), "the lanes have stalled");
            self.step(false);
        }
        for (node, far) in self.nodes.iter().zip(self.nodes.iter().rev()) {
            assert_eq!(node.counters.violations.get(), 0);
            node.user.audit(&self.ledger, &far.user);
        }
    }
}

fn search(faults: Faults) {
    seeds::search(|seed| World::new(seed, faults).run());
}

#[test]
fn each_message_arrives_once_and_in_order_whatever_the_link_does() {
    search(Faults::Cuts);
}

#[test]
fn across_restarts_each_message_arrives_or_is_reported_in_doubt() {
    search(Faults::Restarts);
}

#[test]
fn damaged_bytes_cause_no_panic_and_never_corrupt_a_lane() {
    search(Faults::Corruption);
}

#[test]
fn a_seed_replays() {
    let run = || {
        let mut world = World::new(1, Faults::Restarts);
        for _ in 0..3000 {
            world.step(true);
        }
        (world.random.u64(..), world.nodes[0].counters.read(), world.nodes[1].counters.read())
    };
    assert_eq!(run(), run());
}
