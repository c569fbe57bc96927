//! The life of a connection: dialled or accepted, through its handshake, to its end.

use std::{
    io,
    net::SocketAddr,
    time::{Duration, Instant},
};

use eyewall_ring::Gone;

use super::{
    Name, Output, Protocol, Token,
    decoder::Decoder,
    frame::{Frame, Violation},
    handshake::{self, Greeting, Handshake, Outcome},
    peer::Peer,
};
use crate::{Disconnect, Event, MAX_PEERS, Refusal};

/// The most accepted connections that may be in their handshake. The oldest makes way.
const MAX_HANDSHAKES: usize = 64;
/// The deadline when no timer runs.
const IDLE: Duration = Duration::from_secs(3600);

/// Why a socket is of no more use.
#[derive(Debug)]
pub(crate) enum Failure {
    Broken(io::ErrorKind),
    Refused(Refusal),
}

/// A frame that ends its connection.
enum FinalFrame {
    Goodbye,
    Refusal(Refusal),
}

#[derive(Debug)]
enum Stage {
    Handshake(Box<Handshake>),
    Linked(Name),
}

#[derive(Debug)]
pub(super) struct Connection {
    stage: Stage,
    /// The far end, once it is known.
    address: Option<SocketAddr>,
    /// It has been accepted, or its dial has been answered.
    open: bool,
    /// The names in the certificate of the far end.
    verified_names: Vec<String>,
    decoder: Decoder,
    /// When its handshake, or its peer's silence, has gone on too long.
    expires: Instant,
}

impl Connection {
    fn is_stranger(&self) -> bool {
        matches!(&self.stage, Stage::Handshake(handshake) if !handshake.is_dialler())
    }
}

impl Protocol {
    pub(crate) fn handle_accepted(&mut self, address: SocketAddr, now: Instant) -> Token {
        let mut strangers = self.connections.iter().filter(|(_, it)| it.is_stranger());
        if let Some((&oldest, _)) = strangers.next()
            && strangers.count() + 1 >= MAX_HANDSHAKES
        {
            self.refuse(oldest, Refusal::Busy, now);
        }
        let handshake = Handshake::new(None, self.random.bytes());
        let token = self.add_connection(handshake, now);
        self.handle_resolved(token, address);
        self.handle_connected(token);
        token
    }

    /// Notes where a dial goes. False if it has been given up meanwhile.
    pub(crate) fn handle_resolved(&mut self, token: Token, address: SocketAddr) -> bool {
        self.connections.get_mut(&token).map(|it| it.address = Some(address)).is_some()
    }

    pub(crate) fn handle_connected(&mut self, token: Token) {
        if let Some(Connection { stage: Stage::Handshake(handshake), open, .. }) =
            self.connections.get_mut(&token)
        {
            *open = true;
            self.outputs.push(Output::Send(token, handshake.open(&self.config)));
        }
    }

    pub(crate) fn handle_failure(&mut self, token: Token, failure: Failure, now: Instant) {
        // A caller that hangs up between frames may only have found another connection.
        let cut_short = |it: &Connection| it.is_stranger() && it.decoder.is_within_frame();
        let cut_short = self.connections.get(&token).is_some_and(cut_short);
        match failure {
            Failure::Broken(_) if cut_short => self.report_refusal(token, Refusal::Protocol, now),
            Failure::Broken(kind) => self.disconnect(token, Disconnect::Broken(kind), now),
            Failure::Refused(refusal) => self.report_refusal(token, refusal, now),
        }
    }

    pub(crate) fn handle_bytes(&mut self, token: Token, mut input: &[u8], now: Instant) {
        let Some(connection) = self.connections.get_mut(&token) else { return };
        if let Stage::Handshake(handshake) = &mut connection.stage {
            let mut reply = Vec::new();
            let outcome =
                handshake.read(&self.config, &mut connection.decoder, &mut input, &mut reply);
            if !reply.is_empty() {
                self.outputs.push(Output::Send(token, reply));
            }
            match outcome {
                None => return,
                Some(Outcome::Done(greeting)) => self.link(token, &greeting, now),
                Some(Outcome::Duplicate) => self.disconnect(token, Disconnect::Replaced, now),
                Some(Outcome::WeRefuse(refusal)) => self.refuse(token, refusal, now),
                Some(Outcome::TheyRefuse(refusal)) => self.report_refusal(token, refusal, now),
            }
        }
        match self.read_frames(token, input, now) {
            Ok(None) => {}
            Ok(Some(FinalFrame::Goodbye)) => self.disconnect(token, Disconnect::Closed, now),
            Ok(Some(FinalFrame::Refusal(refusal))) => self.report_refusal(token, refusal, now),
            Err(Violation(rule)) => self.disconnect(token, Disconnect::Violation(rule), now),
        }
    }

    /// Notes the names in the certificate that TLS has verified for this connection.
    #[cfg(feature = "tls")]
    pub(crate) fn handle_verified_names(&mut self, token: Token, names: Vec<String>) {
        if let Some(connection) = self.connections.get_mut(&token) {
            connection.verified_names = names;
        }
    }

    /// Whether the connection has finished its handshake.
    #[cfg(feature = "tls")]
    pub(crate) fn is_linked(&self, token: Token) -> bool {
        self.connections.get(&token).is_some_and(|it| matches!(it.stage, Stage::Linked(_)))
    }

    /// Runs the timers that are due.
    pub(crate) fn handle_time(&mut self, now: Instant) {
        if now < self.deadline {
            return;
        }
        while let Some((&token, connection)) =
            self.connections.iter().find(|it| it.1.expires <= now)
        {
            match connection.stage {
                Stage::Handshake(_) if connection.open => {
                    self.refuse(token, Refusal::TimedOut, now)
                }
                Stage::Handshake(_) => {
                    self.disconnect(token, Disconnect::Broken(io::ErrorKind::TimedOut), now)
                }
                Stage::Linked(_) => self.disconnect(token, Disconnect::Silent, now),
            }
        }
        // A loss is kept for the next flush to report, but not for every caller there ever was. The
        // lane's writer has been told in any case.
        let crowded = self.peers.len() > 2 * MAX_PEERS;
        self.peers.retain(|_, it| !it.is_idle() || (it.lanes.undelivered.is_some() && !crowded));
        let closing = self.closing;
        let dial_at = |peer: &Peer| {
            peer.dial_at(now).filter(|_| !closing || peer.lanes.unfinished().is_some())
        };
        while let Some((name, peer)) =
            self.peers.iter().find(|(_, peer)| dial_at(peer).is_some_and(|at| at <= now))
        {
            let (name, previous) = (name.clone(), peer.connection);
            let handshake = Handshake::new(Some((name.clone(), previous)), self.random.bytes());
            let token = self.add_connection(handshake, now);
            self.peers.get_mut(&name).expect("it was just found").dial(token, &mut self.outputs);
        }
        let links = self.peers.values().filter_map(|it| it.link.as_ref().filter(|it| !it.parting));
        let timers = (links.map(|link| link.next_heartbeat))
            .chain(self.peers.values().filter_map(dial_at))
            .chain(self.connections.values().map(|connection| connection.expires));
        self.deadline = timers.min().unwrap_or(now + IDLE);
    }

    /// Hands a linked connection's frames to its session.
    fn read_frames(
        &mut self,
        token: Token,
        mut input: &[u8],
        now: Instant,
    ) -> Result<Option<FinalFrame>, Violation> {
        let Some(Connection { stage: Stage::Linked(name), decoder, expires, .. }) =
            self.connections.get_mut(&token)
        else {
            return Ok(None);
        };
        *expires = now + self.config.silence_timeout;
        let peer = self.peers.get_mut(name).expect("a linked peer is kept");
        while let Some(piece) = decoder.next(&mut input)? {
            match piece.frame {
                Frame::Goodbye => {
                    peer.lanes.end(Gone::Closed, &mut self.outputs);
                    return Ok(Some(FinalFrame::Goodbye));
                }
                // The arbiter's handshake ends first, so it can hear this late.
                Frame::Refuse { code } => {
                    return Ok(Some(FinalFrame::Refusal(handshake::refusal(code))));
                }
                _ => peer.lanes.handle(&piece, &mut self.outputs)?,
            }
        }
        Ok(None)
    }

    fn add_connection(&mut self, handshake: Handshake, now: Instant) -> Token {
        self.last_token += 1;
        let connection = Connection {
            stage: Stage::Handshake(Box::new(handshake)),
            address: None,
            open: false,
            verified_names: Vec::new(),
            decoder: Decoder::default(),
            expires: now + self.config.handshake_timeout,
        };
        self.deadline = self.deadline.min(connection.expires);
        self.connections.insert(Token(self.last_token), connection);
        Token(self.last_token)
    }

    /// Makes a connection whose handshake has succeeded the one that carries its peer's lanes.
    fn link(&mut self, token: Token, greeting: &Greeting, now: Instant) {
        let name = &greeting.name;
        self.deadline = now;
        if greeting.ours != self.config.incarnation_for(name) {
            return self.disconnect(token, Disconnect::Replaced, now);
        }
        let (is_arbiter, is_full) = (self.config.is_arbiter_for(name), self.linked == MAX_PEERS);
        let peer = self.peer(name);
        let (old, dialling) = (peer.link.as_ref().map(|link| link.token), peer.dialling);
        if peer.has_superseded(greeting) {
            // Its successor is gone, so it may come back, but only when it too knows of a restart.
            if old.is_none() {
                peer.start_afresh();
                self.renew(name);
            }
            return self.refuse(token, Refusal::Superseded, now);
        }
        if is_full && old.is_none() {
            return self.refuse(token, Refusal::Busy, now);
        }
        if is_arbiter && peer.is_duplicate(greeting) {
            self.say(token, Frame::Refuse { code: 0 });
            return self.disconnect(token, Disconnect::Replaced, now);
        }
        for other in [old, dialling].into_iter().flatten().filter(|&other| other != token) {
            self.disconnect(other, Disconnect::Replaced, now);
        }
        if is_arbiter {
            self.say(token, Frame::Welcome);
        }
        let connection = self.connections.get_mut(&token).expect("its handshake has just ended");
        connection.stage = Stage::Linked(name.clone());
        let address = connection.address.expect("an open connection has an address");
        let verified_names = std::mem::take(&mut connection.verified_names);
        let peer = self.peers.get_mut(name).expect("it was added above");
        peer.dialling = None;
        peer.link(token, greeting, now, &mut self.outputs);
        self.linked += 1;
        self.outputs.counters.peers.set(self.linked);
        self.outputs.report(Event::Connected { peer: name.to_string(), address, verified_names });
    }

    fn say(&mut self, token: Token, frame: Frame) {
        self.outputs.push(Output::Send(token, frame.encode().to_vec()));
    }

    fn refuse(&mut self, token: Token, refusal: Refusal, now: Instant) {
        if let Some(frame) = handshake::refuse(&refusal) {
            self.say(token, frame);
        }
        self.report_refusal(token, refusal, now);
    }

    fn report_refusal(&mut self, token: Token, reason: Refusal, now: Instant) {
        if let Some(Connection { stage, address: Some(address), .. }) = self.connections.get(&token)
        {
            let peer = match stage {
                Stage::Handshake(handshake) => handshake.peer(),
                Stage::Linked(name) => Some(name),
            };
            let peer = peer.map(|name| name.to_string());
            self.outputs.report(Event::Refused { peer, address: *address, reason });
        }
        self.disconnect(token, Disconnect::Refused, now);
    }

    /// Closes a connection. The application hears `reason` if it carried lanes.
    pub(super) fn disconnect(&mut self, token: Token, reason: Disconnect, now: Instant) {
        let Some(connection) = self.connections.remove(&token) else { return };
        self.outputs.push(Output::Close(token));
        self.deadline = now;
        match connection.stage {
            Stage::Linked(name) => {
                self.linked -= 1;
                self.outputs.counters.peers.set(self.linked);
                let peer = self.peers.get_mut(&name).expect("a linked peer is kept");
                peer.unlink(reason, &mut self.outputs);
                peer.back_off(now, &mut self.random);
            }
            Stage::Handshake(handshake) => {
                let (name, address) = (handshake.peer(), connection.address);
                tracing::debug!(peer = ?name, ?address, "no handshake: {reason}");
                let peer = name.and_then(|name| self.peers.get_mut(name));
                if let Some(peer) = peer.filter(|peer| peer.dialling == Some(token)) {
                    peer.fail_dial(reason, &mut self.outputs);
                    peer.back_off(now, &mut self.random);
                }
            }
        }
    }
}
