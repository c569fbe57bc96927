//! The protocol's timers: time-outs, dials, heartbeats and delayed acknowledgements.
//!
//! All but the last are found by a sweep over the peers and connections. Heartbeats may go early, so
//! that one sweep serves many peers, and an idle endpoint sweeps about twice in each interval.

use std::{
    io,
    time::{Duration, Instant},
};

use super::{
    connection::Stage,
    handshake::{Dialled, Handshake},
    peer::Peer,
    state::Protocol,
};
use crate::{
    Disconnect, Error, MAX_PEERS, Refusal, SessionEnd,
    ids::{Name, Token},
};

/// The time until the next sweep when no timer runs.
const IDLE: Duration = Duration::from_secs(3600);

impl Protocol {
    /// When [`handle_time`](Self::handle_time) and [`transmit`](Self::transmit) are next needed.
    pub(crate) fn deadline(&self) -> Instant {
        self.ack_timers.front().map_or(self.next_sweep, |(due, _)| self.next_sweep.min(*due))
    }

    /// Runs the timers that are due.
    pub(crate) fn handle_time(&mut self, now: Instant) {
        while let Some((_, name)) = self.ack_timers.pop_front_if(|(due, _)| *due <= now) {
            if let Some(peer) = self.peers.get_mut(&name) {
                peer.has_ack_timer = false;
                peer.lanes.inbound.end_delay(&mut self.watcher);
                peer.activate(&mut self.active);
            }
        }
        if now >= self.next_sweep {
            self.expire_connections(now);
            self.expire_sessions(now);
            self.forget_idle_peers();
            self.start_dials(now);
            for peer in self.peers.values_mut() {
                if peer.request_heartbeat(now) {
                    peer.activate(&mut self.active);
                }
            }
            self.next_sweep = self.earliest_timer(now).unwrap_or(now + IDLE);
        }
    }

    fn expire_connections(&mut self, now: Instant) {
        let expired = self.connections.iter().filter(|(_, connection)| connection.expires <= now);
        let expired: Vec<Token> = expired.map(|(token, _)| *token).collect();
        for token in expired {
            let Some(connection) = self.connections.get(&token) else { continue };
            match connection.stage {
                Stage::Handshake(_) if connection.is_open => {
                    self.refuse(token, Refusal::TimedOut, now);
                }
                Stage::Handshake(_) => {
                    self.disconnect(token, Disconnect::Broken(io::ErrorKind::TimedOut), now);
                }
                Stage::Linked(_) => self.disconnect(token, Disconnect::Silent, now),
            }
        }
    }

    fn expire_sessions(&mut self, now: Instant) {
        let mut expired = Vec::new();
        for (name, peer) in &self.peers {
            if session_expiry(peer).is_some_and(|time| time <= now) {
                // If both lanes have ended, only the goodbye is missing.
                let cause =
                    if peer.lanes.have_ended() { SessionEnd::Closed } else { SessionEnd::Expired };
                expired.push((name.clone(), cause));
            }
        }
        for (name, cause) in expired {
            self.end_session(&name, cause, now);
        }
        if let Some(first) = self.first_connect.take_if(|first| first.deadline <= now) {
            let error = Error::io(format_args!("connect to {}", first.address), first.last_error);
            self.fail_first_connect(error, now);
        }
    }

    /// An idle peer is kept if it has a loss for the next flush or drain to report, but only while
    /// there are few peers. The lane's writer and an event have told of the loss in any case.
    fn forget_idle_peers(&mut self) {
        let has_room = self.peers.len() <= 2 * MAX_PEERS;
        self.peers
            .retain(|_, peer| !peer.is_idle() || (has_room && peer.lanes.outbound.has_loss()));
    }

    fn start_dials(&mut self, now: Instant) {
        let is_due = |peer: &Peer| self.dial_time(peer, now).is_some_and(|time| time <= now);
        let due = self.peers.iter().filter(|(_, peer)| is_due(peer));
        let due: Vec<Name> = due.map(|(name, _)| name.clone()).collect();
        for name in due {
            let previous = self.peers[&name].connection;
            let dialled = Dialled { name: name.clone(), previous };
            let handshake = Handshake::new(Some(dialled), self.random.bytes());
            let token = self.add_connection(handshake, now);
            self.peers.get_mut(&name).expect("it was just found").dial(token, &mut self.outputs);
        }
    }

    /// When to dial `peer`. An endpoint that is closing dials only to finish its lanes.
    fn dial_time(&self, peer: &Peer, now: Instant) -> Option<Instant> {
        let time = peer.dial_time(now)?;
        (!self.is_closing || peer.lanes.outbound.unfinished().is_some()).then_some(time)
    }

    fn earliest_timer(&self, now: Instant) -> Option<Instant> {
        let heartbeats = self.peers.values().filter_map(Peer::next_heartbeat);
        let dials = self.peers.values().filter_map(|peer| self.dial_time(peer, now));
        let timeouts = self.connections.values().map(|connection| connection.expires);
        let sessions = self.peers.values().filter_map(session_expiry);
        let first_connect = self.first_connect.as_ref().map(|first| first.deadline);
        heartbeats.chain(dials).chain(timeouts).chain(sessions).chain(first_connect).min()
    }
}

fn session_expiry(peer: &Peer) -> Option<Instant> {
    peer.session.as_ref()?.expires
}
