//! What an endpoint knows of one peer: where it is, which process it is, and its connection.

use std::{
    collections::VecDeque,
    mem,
    time::{Duration, Instant},
};

use super::{
    batch::Batch,
    frame::Frame,
    handshake::{Greeting, Nonce},
    lanes::{PeerLanes, Watcher},
    output::{Output, Outputs, Wire},
    random::Random,
    session::{Identity, Session},
};
use crate::{
    Disconnect, Event,
    address::Address,
    counters::AtomicCounters,
    ids::{Name, Token},
};

const FIRST_BACKOFF: Duration = Duration::from_millis(10);
const MAX_BACKOFF: Duration = Duration::from_secs(1);
/// How many doublings take `FIRST_BACKOFF` to `MAX_BACKOFF`.
const MAX_DOUBLINGS: usize = 7;
/// No peer can ask for heartbeats more often than this.
const MIN_HEARTBEAT: Duration = Duration::from_millis(5);
/// How many of a peer's earlier processes are remembered.
const MAX_SUPERSEDED: usize = 64;

/// The connection that carries a peer's lanes.
#[derive(Debug)]
pub(super) struct Link {
    token: Token,
    heartbeat_interval: Duration,
    next_heartbeat: Instant,
    is_heartbeat_due: bool,
    phase: Phase,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Open,
    /// The last acknowledgements are being sent, and the goodbye follows them.
    Closing,
    /// The goodbye has been sent, and the peer is to close the connection.
    GoodbyeSent,
}

/// What each peer is given to transmit with.
pub(super) struct Turn<'a> {
    pub(super) now: Instant,
    /// A peer's share of the transfer limit, in bytes.
    pub(super) window: usize,
    pub(super) is_closing: bool,
    pub(super) batch: &'a mut Batch,
    pub(super) watcher: &'a mut Watcher,
    pub(super) counters: &'a AtomicCounters,
}

#[derive(Debug)]
pub(super) struct Peer {
    name: Name,
    /// This is dropped before the lanes, so that it can say why they end.
    pub(super) session: Option<Session>,
    pub(super) lanes: PeerLanes,
    pub(super) address: Option<Address>,
    pub(super) link: Option<Link>,
    /// Our own dial, while it is under way.
    pub(super) dialling: Option<Token>,
    next_dial: Option<Instant>,
    /// The number of dials since the last good connection.
    attempts: usize,
    incarnation: Option<u64>,
    /// The processes before `incarnation`, which may still run and not know that they were replaced.
    superseded: VecDeque<u64>,
    /// Whether the next connection counts as a restart, whichever process makes it.
    expects_restart: bool,
    /// The name of the present connection, or of the last one.
    pub(super) connection: Nonce,
    /// Whether the peer is in the protocol's list of active peers.
    is_active: bool,
    /// Whether the peer is in the protocol's queue of acknowledgement timers.
    pub(super) has_ack_timer: bool,
}

impl Peer {
    pub(super) fn new(name: Name) -> Self {
        Self {
            session: None,
            lanes: PeerLanes::new(&name),
            name,
            address: None,
            link: None,
            dialling: None,
            next_dial: None,
            attempts: 0,
            incarnation: None,
            superseded: VecDeque::new(),
            expects_restart: false,
            connection: Nonce::default(),
            is_active: false,
            has_ack_timer: false,
        }
    }

    /// Whether the peer has no address, no connection, no lane and no session.
    pub(super) fn is_idle(&self) -> bool {
        self.address.is_none()
            && self.link.is_none()
            && self.lanes.is_empty()
            && self.session.is_none()
    }

    /// The connection that carries the lanes, and our dial, as far as there are any.
    pub(super) fn tokens(&self) -> impl Iterator<Item = Token> + use<> {
        let linked = self.link.as_ref().map(|link| link.token);
        linked.into_iter().chain(self.dialling)
    }

    pub(super) fn move_to(&mut self, address: Address) {
        self.address = Some(address);
        self.next_dial = None;
        self.attempts = 0;
    }

    /// When to dial the peer, if there is any need.
    pub(super) fn dial_time(&self, now: Instant) -> Option<Instant> {
        let is_needed = self.address.is_some() && self.link.is_none() && self.dialling.is_none();
        is_needed.then(|| self.next_dial.unwrap_or(now))
    }

    pub(super) fn dial(&mut self, token: Token, outputs: &mut Outputs) {
        if let Some(address) = self.address.clone() {
            outputs.push(Output::Dial { token, address, attempt: self.attempts });
            self.dialling = Some(token);
            self.attempts += 1;
        }
    }

    /// Delays the next dial by a time that doubles with each attempt. Half of it is random, so that
    /// endpoints that lost a peer together do not all come back together.
    pub(super) fn back_off(&mut self, now: Instant, random: &mut Random) {
        let half = (FIRST_BACKOFF * (1 << self.attempts.min(MAX_DOUBLINGS))).min(MAX_BACKOFF) / 2;
        let jitter = Duration::from_nanos(random.number() % half.as_nanos() as u64);
        self.next_dial = Some(now + half + jitter);
    }

    /// Notes that our dial has failed, and reports it once the back-off has reached its longest.
    pub(super) fn fail_dial(&mut self, reason: Disconnect, outputs: &mut Outputs) {
        self.dialling = None;
        if self.attempts == MAX_DOUBLINGS
            && let Some(address) = &self.address
            && let Disconnect::Broken(error) = reason
        {
            let peer = self.name.to_string();
            outputs.report(Event::Unreachable { peer, address: address.to_string(), error });
        }
    }

    /// Whether `greeting` is from a process that another has replaced.
    pub(super) fn has_superseded(&self, greeting: &Greeting) -> bool {
        self.superseded.contains(&greeting.incarnation)
    }

    /// Forgets the peer's incarnations. Ours has changed, so both sides must treat the next
    /// connection as a restart.
    pub(super) fn forget_incarnations(&mut self) {
        self.superseded.clear();
        self.expects_restart = true;
    }

    /// Whether `greeting` is from a dial that crossed the present connection. A dial that was made
    /// after the connection broke at the other end names it as the previous one.
    pub(super) fn is_duplicate(&self, greeting: &Greeting) -> bool {
        self.link.is_some()
            && self.is_same_process(greeting)
            && self.connection != greeting.previous
    }

    pub(super) fn is_same_process(&self, greeting: &Greeting) -> bool {
        self.incarnation == Some(greeting.incarnation)
    }

    /// Whether a client may take this session up again. Its incarnation is never logged, so only the
    /// client that began the session knows it.
    pub(super) fn is_same_session(&self, greeting: &Greeting, identity: &Identity) -> bool {
        self.is_same_process(greeting)
            && self.session.as_ref().is_some_and(|session| session.identity == *identity)
    }

    /// Whether a close waits for this peer only while it has a connection.
    pub(super) fn is_best_effort(&self) -> bool {
        self.session.as_ref().is_some_and(|session| session.status.is_best_effort())
    }

    pub(super) fn has_sent_goodbye(&self) -> bool {
        self.link.as_ref().is_some_and(|link| link.phase == Phase::GoodbyeSent)
    }

    pub(super) fn link(
        &mut self,
        token: Token,
        greeting: &Greeting,
        now: Instant,
        watcher: &mut Watcher,
        outputs: &mut Outputs,
    ) {
        let last = self.incarnation.replace(greeting.incarnation);
        let replaced = last.filter(|&last| last != greeting.incarnation);
        if let Some(replaced) = replaced {
            self.superseded.truncate(MAX_SUPERSEDED - 1);
            self.superseded.push_front(replaced);
        }
        if mem::take(&mut self.expects_restart) || replaced.is_some() {
            let in_doubt = self.lanes.on_restart(watcher, outputs);
            outputs.report(Event::Restarted { peer: self.name.to_string(), in_doubt });
        }
        let heartbeat_interval = (greeting.silence_timeout / 4).max(MIN_HEARTBEAT);
        self.link = Some(Link {
            token,
            heartbeat_interval,
            next_heartbeat: now + heartbeat_interval,
            is_heartbeat_due: false,
            phase: Phase::Open,
        });
        self.dialling = None;
        self.connection = greeting.connection;
        if let Some(session) = &mut self.session {
            session.expires = None;
            session.status.set_connected(true);
        }
    }

    pub(super) fn unlink(
        &mut self,
        reason: Disconnect,
        now: Instant,
        watcher: &mut Watcher,
        outputs: &mut Outputs,
    ) {
        if let Some(session) = &mut self.session {
            session.expires = Some(now + session.timeout);
            session.status.set_connected(false);
        }
        self.lanes.on_disconnect(watcher);
        self.attempts = match reason {
            // These are likely to happen again, so the back-off goes on growing.
            Disconnect::Refused | Disconnect::Violation(_) => self.attempts,
            // The peer may still be listening while it waits for its other peers.
            Disconnect::Closed => MAX_DOUBLINGS,
            _ => 0,
        };
        if self.link.take().is_some_and(|link| link.phase != Phase::GoodbyeSent) {
            outputs.report(Event::Disconnected { peer: self.name.to_string(), reason });
        }
    }

    pub(super) fn next_heartbeat(&self) -> Option<Instant> {
        self.sending_link().map(|link| link.next_heartbeat)
    }

    /// Has the next turn send a heartbeat, if at least half of the interval has passed in silence.
    /// Returns whether it has.
    pub(super) fn request_heartbeat(&mut self, now: Instant) -> bool {
        let Some(link) = &mut self.link else { return false };
        if link.next_heartbeat <= now + link.heartbeat_interval / 2 {
            link.next_heartbeat = now + link.heartbeat_interval;
            link.is_heartbeat_due = true;
        }
        link.is_heartbeat_due
    }

    /// Has the next turn call `transmit`.
    pub(super) fn activate(&mut self, active: &mut Vec<Name>) {
        if !mem::replace(&mut self.is_active, true) {
            active.push(self.name.clone());
        }
    }

    /// Whether the peer has more to send, and so stays in the list of active peers.
    pub(super) fn stays_active(&mut self, turn: &Turn<'_>) -> bool {
        self.is_active = self
            .sending_link()
            .is_some_and(|link| link.phase == Phase::Closing || self.lanes.has_frames(turn.window));
        self.is_active
    }

    /// Writes one batch if anything is due. Returns whether that was more than a heartbeat.
    pub(super) fn transmit(&mut self, turn: &mut Turn<'_>, wire: &mut impl Wire) -> bool {
        let Some(link) = self.link.as_mut().filter(|link| link.phase != Phase::GoodbyeSent) else {
            return false;
        };
        // A session is over when each side knows that the other has finished with both lanes.
        let is_closing =
            turn.is_closing || (self.session.is_some() && self.lanes.inbound.is_empty());
        if link.phase == Phase::Open && is_closing && self.lanes.outbound.unfinished().is_none() {
            link.phase = Phase::Closing;
            self.lanes.inbound.acknowledge_all(turn.watcher);
        }
        let has_frames = link.phase == Phase::Closing || self.lanes.has_frames(turn.window);
        // A full socket needs no heartbeat, since the peer has other bytes to read.
        let is_heartbeat_due = mem::take(&mut link.is_heartbeat_due);
        if !(has_frames || is_heartbeat_due) || !wire.is_writable(link.token) {
            return false;
        }
        let batch = &mut *turn.batch;
        batch.clear();
        self.lanes.fill(batch, turn.window, turn.watcher, turn.counters);
        if link.phase == Phase::Closing && !batch.is_full() {
            batch.push(Frame::Goodbye);
            link.phase = Phase::GoodbyeSent;
        } else if batch.is_empty() && is_heartbeat_due {
            batch.push(Frame::Heartbeat);
        }
        if !batch.is_empty() {
            link.next_heartbeat = turn.now + link.heartbeat_interval;
            self.lanes.outbound.with_slices(batch, |slices| wire.write(link.token, slices));
        }
        has_frames
    }

    /// The link, unless its goodbye has been sent.
    fn sending_link(&self) -> Option<&Link> {
        self.link.as_ref().filter(|link| link.phase != Phase::GoodbyeSent)
    }
}
