//! What the network tells the protocol: new connections, their bytes and their failures.

use std::{io, net::SocketAddr, time::Instant};

use eyewall_ring::Gone;

use super::{
    connection::{Connection, Stage},
    frame::{Frame, Violation},
    handshake::{self, Handshake, Outcome},
    output::Output,
    state::Protocol,
};
use crate::{Disconnect, Refusal, SessionEnd, ids::Token};

/// The most accepted connections that may be in their handshake. Past it the oldest is refused.
const MAX_HANDSHAKES: usize = 64;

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

impl Protocol {
    pub(crate) fn handle_accepted(&mut self, address: SocketAddr, now: Instant) -> Token {
        let mut pending = self.connections.iter().filter(|(_, it)| it.is_unauthenticated());
        if let Some((&oldest, _)) = pending.next()
            && pending.count() + 1 >= MAX_HANDSHAKES
        {
            self.refuse(oldest, Refusal::Busy, now);
        }
        let handshake = Handshake::new(None, self.random.bytes());
        let token = self.add_connection(handshake, now);
        self.handle_resolved(token, address);
        self.handle_connected(token);
        token
    }

    /// Notes where a dial goes. Returns false if the dial has been given up meanwhile.
    pub(crate) fn handle_resolved(&mut self, token: Token, address: SocketAddr) -> bool {
        let Some(connection) = self.connections.get_mut(&token) else { return false };
        connection.address = Some(address);
        true
    }

    pub(crate) fn handle_connected(&mut self, token: Token) {
        if let Some(Connection { stage: Stage::Handshake(handshake), is_open, .. }) =
            self.connections.get_mut(&token)
        {
            *is_open = true;
            self.outputs.push(Output::Send(token, handshake.open(&self.config)));
        }
    }

    pub(crate) fn handle_failure(&mut self, token: Token, failure: Failure, now: Instant) {
        // A dialler that leaves between two frames may only have found another connection, so that
        // is not counted as a refusal.
        let is_cut_short = self.connections.get(&token).is_some_and(|connection| {
            connection.is_unauthenticated() && connection.decoder.is_within_frame()
        });
        match failure {
            Failure::Broken(_) if is_cut_short => {
                self.report_refusal(token, Refusal::Protocol, now);
            }
            Failure::Broken(kind) => self.disconnect(token, Disconnect::Broken(kind), now),
            Failure::Refused(refusal) => self.report_refusal(token, refusal, now),
        }
    }

    pub(crate) fn handle_bytes(&mut self, token: Token, mut input: &[u8], now: Instant) {
        self.read_handshake(token, &mut input, now);
        match self.read_frames(token, input, now) {
            Ok(None) => {}
            Ok(Some(FinalFrame::Goodbye)) => self.handle_goodbye(token, now),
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

    /// Takes the bytes of the handshake off the front of `input`, if the connection is in it.
    fn read_handshake(&mut self, token: Token, input: &mut &[u8], now: Instant) {
        loop {
            let Some(Connection { stage: Stage::Handshake(handshake), decoder, .. }) =
                self.connections.get_mut(&token)
            else {
                return;
            };
            let mut reply = Vec::new();
            let outcome = handshake.read(&self.config, decoder, input, &mut reply);
            if !reply.is_empty() {
                self.outputs.push(Output::Send(token, reply));
            }
            match outcome {
                None => return,
                Some(Outcome::Greeted(greeting)) => {
                    if let Some(refusal) = self.early_refusal(&greeting) {
                        self.refuse(token, refusal, now);
                    }
                }
                Some(Outcome::Done(greeting)) => self.admit(token, &greeting, now),
                Some(Outcome::Duplicate) => self.disconnect(token, Disconnect::Replaced, now),
                Some(Outcome::WeRefuse(refusal)) => self.refuse(token, refusal, now),
                Some(Outcome::TheyRefuse(refusal)) => self.report_refusal(token, refusal, now),
            }
        }
    }

    /// Passes a linked connection's frames to its peer's lanes.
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
        peer.activate(&mut self.active);
        while let Some(piece) = decoder.next(&mut input)? {
            match piece.frame {
                Frame::Goodbye => return Ok(Some(FinalFrame::Goodbye)),
                // The arbiter's handshake ends first, so a refusal can reach it after that.
                Frame::Refuse { code } => {
                    return Ok(Some(FinalFrame::Refusal(handshake::refusal(code))));
                }
                // Answering puts the two sides' heartbeats in step, so that each wakes only once.
                Frame::Heartbeat => _ = peer.request_heartbeat(now),
                _ => peer.lanes.handle(&piece, &mut self.watcher, &mut self.outputs)?,
            }
        }
        Ok(None)
    }

    fn handle_goodbye(&mut self, token: Token, now: Instant) {
        let name = self.connections[&token].peer().expect("the connection is linked").clone();
        let peer = self.peers.get_mut(&name).expect("a linked peer is kept");
        if peer.session.is_some() {
            return self.end_session(&name, SessionEnd::Closed, now);
        }
        peer.lanes.end(Gone::Closed, &mut self.watcher, &mut self.outputs);
        if peer.address.is_none() {
            self.departed.insert(name, ());
        }
        self.disconnect(token, Disconnect::Closed, now);
    }
}
