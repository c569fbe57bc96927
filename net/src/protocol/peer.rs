//! What an endpoint knows of one peer: where it is, which process it is, and its connection.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use eyewall_ring::Look;

use super::{
    Name, Output, Outputs, Token, Wire,
    batch::Batch,
    frame::Frame,
    handshake::{Greeting, Nonce},
    lanes::PeerLanes,
    random::Random,
};
use crate::{Disconnect, Event, address::Address, counters::AtomicCounters};

const FIRST_BACKOFF: Duration = Duration::from_millis(10);
const MAX_BACKOFF: Duration = Duration::from_secs(1);
/// Enough to get from the one to the other.
const MAX_DOUBLINGS: usize = 7;
/// No peer can ask for heartbeats more often.
const MIN_HEARTBEAT: Duration = Duration::from_millis(5);
/// How many of a peer's earlier processes are remembered.
const MAX_SUPERSEDED: usize = 64;

/// The connection that carries a peer's lanes.
#[derive(Debug)]
pub(super) struct Link {
    pub(super) token: Token,
    heartbeat: Duration,
    pub(super) next_heartbeat: Instant,
    /// It has said goodbye, and only waits for the peer to hang up.
    pub(super) parting: bool,
}

#[derive(Debug)]
pub(super) struct Peer {
    name: Name,
    pub(super) lanes: PeerLanes,
    pub(super) address: Option<Address>,
    pub(super) link: Option<Link>,
    /// Our own dial, while it is under way.
    pub(super) dialling: Option<Token>,
    next_dial: Option<Instant>,
    /// The dials since the last good connection.
    attempts: usize,
    incarnation: Option<u64>,
    /// The processes before `incarnation`, which may still run and not know that they were replaced.
    superseded: VecDeque<u64>,
    /// Whichever process connects next counts as a new one.
    afresh: bool,
    /// The name of the present connection, or of the last one.
    pub(super) connection: Nonce,
}

impl Peer {
    pub(super) fn new(name: Name) -> Self {
        Self {
            lanes: PeerLanes::new(name.clone()),
            name,
            address: None,
            link: None,
            dialling: None,
            next_dial: None,
            attempts: 0,
            incarnation: None,
            superseded: VecDeque::new(),
            afresh: false,
            connection: Nonce::default(),
        }
    }

    /// Whether it has no address, no connection and no lane.
    pub(super) fn is_idle(&self) -> bool {
        self.address.is_none() && self.link.is_none() && self.lanes.is_empty()
    }

    pub(super) fn move_to(&mut self, address: Address) {
        (self.address, self.next_dial, self.attempts) = (Some(address), None, 0);
    }

    /// When to dial it, if there is any need.
    pub(super) fn dial_at(&self, now: Instant) -> Option<Instant> {
        let needed = self.address.is_some() && self.link.is_none() && self.dialling.is_none();
        needed.then(|| self.next_dial.unwrap_or(now))
    }

    pub(super) fn dial(&mut self, token: Token, outputs: &mut Outputs) {
        if let Some(address) = self.address.clone() {
            outputs.push(Output::Dial { token, address, attempt: self.attempts });
            self.dialling = Some(token);
            self.attempts += 1;
        }
    }

    /// Puts the next dial off by a time that doubles with each attempt. Half of it is random, so
    /// that endpoints that lost a peer together do not all come back together.
    pub(super) fn back_off(&mut self, now: Instant, random: &mut Random) {
        let half = (FIRST_BACKOFF * (1 << self.attempts.min(MAX_DOUBLINGS))).min(MAX_BACKOFF) / 2;
        let jitter = Duration::from_nanos(random.number() % half.as_nanos() as u64);
        self.next_dial = Some(now + half + jitter);
    }

    /// Notes that our dial has failed, and tells of it once the back-off has reached its longest.
    pub(super) fn fail_dial(&mut self, reason: Disconnect, outputs: &mut Outputs) {
        self.dialling = None;
        if let (MAX_DOUBLINGS, Some(address), Disconnect::Broken(error)) =
            (self.attempts, &self.address, reason)
        {
            let (peer, address) = (self.name.to_string(), address.to_string());
            outputs.report(Event::Unreachable { peer, address, error });
        }
    }

    /// Whether `greeting` is from a process that another has replaced.
    pub(super) fn has_superseded(&self, greeting: &Greeting) -> bool {
        self.superseded.contains(&greeting.incarnation)
    }

    /// Takes each of its processes for a new one, as each of them is about to take us.
    pub(super) fn start_afresh(&mut self) {
        self.superseded.clear();
        self.afresh = true;
    }

    /// Whether `greeting` is from a dial that crossed the present connection. One that was made
    /// after that connection broke at the other end names it.
    pub(super) fn is_duplicate(&self, greeting: &Greeting) -> bool {
        self.link.is_some()
            && self.incarnation == Some(greeting.incarnation)
            && self.connection != greeting.previous
    }

    pub(super) fn link(
        &mut self,
        token: Token,
        greeting: &Greeting,
        now: Instant,
        outputs: &mut Outputs,
    ) {
        let last = self.incarnation.replace(greeting.incarnation);
        let replaced = last.filter(|&last| last != greeting.incarnation);
        if std::mem::take(&mut self.afresh) || replaced.is_some() {
            if let Some(replaced) = replaced {
                self.superseded.truncate(MAX_SUPERSEDED - 1);
                self.superseded.push_front(replaced);
            }
            let in_doubt = self.lanes.on_restart(outputs);
            outputs.report(Event::Restarted { peer: self.name.to_string(), in_doubt });
        }
        let heartbeat = (greeting.silence_timeout / 4).max(MIN_HEARTBEAT);
        self.link =
            Some(Link { token, heartbeat, next_heartbeat: now + heartbeat, parting: false });
        self.connection = greeting.connection;
    }

    pub(super) fn unlink(&mut self, reason: Disconnect, outputs: &mut Outputs) {
        self.lanes.on_disconnect();
        self.attempts = match reason {
            // These are likely to happen again, so the back-off goes on growing.
            Disconnect::Refused | Disconnect::Violation(_) => self.attempts,
            // It may be waiting for its other peers yet.
            Disconnect::Closed => MAX_DOUBLINGS,
            _ => 0,
        };
        if self.link.take().is_some_and(|link| !link.parting) {
            outputs.report(Event::Disconnected { peer: self.name.to_string(), reason });
        }
    }

    /// Follows the lanes' users, and writes one batch if anything is due. Says whether that
    /// was more than a heartbeat.
    pub(super) fn transmit(&mut self, turn: &mut Turn<'_>, wire: &mut impl Wire) -> bool {
        let work = self.lanes.observe(turn.look);
        let Some(link) = self.link.as_mut().filter(|link| !link.parting) else {
            return false;
        };
        let due = work.is_due(turn.window) || turn.parting;
        if !due && turn.now < link.next_heartbeat {
            return false;
        }
        // A full socket needs no heartbeat: the peer has plenty to hear.
        link.next_heartbeat = turn.now + link.heartbeat;
        if !wire.is_writable(link.token) {
            return false;
        }
        turn.batch.clear();
        self.lanes.fill(turn.batch, work, turn.window, turn.counters);
        let busy = due || !turn.batch.is_empty();
        if turn.parting && !turn.batch.is_full() {
            turn.batch.push(Frame::Goodbye);
            link.parting = true;
        } else if turn.batch.is_empty() {
            turn.batch.push(Frame::Heartbeat);
        }
        self.lanes.lend(turn.batch, |slices| wire.write(link.token, slices));
        busy
    }
}

/// What each peer is given to transmit with.
pub(super) struct Turn<'a> {
    pub(super) now: Instant,
    pub(super) look: Look,
    /// Its share of the transfer limit, in bytes.
    pub(super) window: usize,
    /// It is time to say goodbye.
    pub(super) parting: bool,
    pub(super) batch: &'a mut Batch,
    pub(super) counters: &'a AtomicCounters,
}
