//! What the application asks of the protocol: dialling, opening lanes, flushing and closing.

use std::{io, time::Instant};

use eyewall_ring::{
    Gone,
    lane::mirror::{Feed, Tap},
};

use super::{
    lanes::{FlushTarget, Goal},
    session::SESSION_LANE,
    state::{FirstConnect, Protocol, peer_entry},
};
use crate::{Disconnect, Error, address::Address, ids::Name, settings::Role};

/// A wait for what was committed to a peer's lanes at one moment.
pub(crate) struct Flush {
    peer: Name,
    goal: Goal,
    /// One for each lane that has not reached the goal yet.
    targets: Vec<FlushTarget>,
    /// The first loss that the flush has seen.
    error: Option<Error>,
}

impl Protocol {
    pub(crate) fn connect(&mut self, name: &Name, address: Address, now: Instant) {
        if let Role::Client(settings) = &self.config.role {
            self.first_connect = Some(FirstConnect {
                address: address.to_string(),
                deadline: now + settings.connect_timeout,
                last_error: io::ErrorKind::TimedOut,
            });
        }
        self.departed.remove(name);
        let peer = peer_entry(&mut self.peers, name);
        if peer.address.as_ref() == Some(&address) {
            return;
        }
        if let Some(token) = peer.dialling {
            self.disconnect(token, Disconnect::Replaced, now);
        }
        peer_entry(&mut self.peers, name).move_to(address);
        self.next_sweep = now;
    }

    pub(crate) fn give_up(&mut self, name: &Name, now: Instant) {
        self.departed.remove(name);
        let Some(peer) = self.peers.get_mut(name) else { return };
        peer.address = None;
        peer.lanes.end(Gone::Died, &mut self.watcher, &mut self.outputs);
        for token in peer.tokens() {
            self.disconnect(token, Disconnect::GivenUp, now);
        }
        self.renew_incarnation(name);
        self.next_sweep = now;
    }

    pub(crate) fn open_writer(&mut self, name: &Name, lane: u64, tap: Tap) {
        self.last_stream = self.last_stream.wrapping_add(1);
        let peer = peer_entry(&mut self.peers, name);
        let outbound = &mut peer.lanes.outbound;
        outbound.open(lane, self.last_stream, tap, &mut self.watcher);
        if self.departed.get(name).is_some() {
            outbound.remove(lane, 0, Gone::Closed, &mut self.watcher, &mut self.outputs);
        }
        peer.activate(&mut self.active);
    }

    pub(crate) fn open_reader(&mut self, name: &Name, lane: u64, feed: Feed) {
        let peer = peer_entry(&mut self.peers, name);
        peer.lanes.inbound.open(lane, feed, &mut self.watcher);
        peer.activate(&mut self.active);
    }

    pub(crate) fn begin_flush(&mut self, name: Name, goal: Goal) -> Flush {
        let mut targets = Vec::new();
        if let Some(peer) = self.peers.get_mut(&name) {
            targets = peer.lanes.outbound.flush_targets(goal);
            peer.activate(&mut self.active);
        }
        Flush { peer: name, goal, targets, error: None }
    }

    /// Shows a flush the peer's loss, if there is one. Every waiting flush must be shown it before any
    /// is polled, since the first to report a loss clears it.
    pub(crate) fn note_loss(&self, flush: &mut Flush) {
        let Some(peer) = self.peers.get(&flush.peer).filter(|_| flush.error.is_none()) else {
            return;
        };
        let outbound = &peer.lanes.outbound;
        let name = || flush.peer.to_string();
        flush.error = if flush.goal == Goal::Read {
            let unread = outbound.unread.clone();
            unread.map(|it| Error::Unread { peer: name(), lane: it.lane, messages: it.messages })
        } else {
            outbound.undelivered.map(|lane| Error::Undelivered { peer: name(), lane })
        };
    }

    /// Returns the result of a flush, once it has one.
    pub(crate) fn poll_flush(
        &mut self,
        flush: &mut Flush,
        has_expired: bool,
    ) -> Option<Result<(), Error>> {
        let Some(peer) = self.peers.get_mut(&flush.peer) else {
            return Some(flush.error.take().map_or(Ok(()), Err));
        };
        let name = || flush.peer.to_string();
        let outbound = &mut peer.lanes.outbound;
        while flush.targets.pop_if(|target| outbound.has_reached(target, flush.goal)).is_some() {}
        if !flush.targets.is_empty() || flush.goal == Goal::SessionEnded {
            let lane = flush.targets.last().map_or(SESSION_LANE, FlushTarget::lane);
            return has_expired.then(|| Err(Error::TimedOut { peer: name(), lane }));
        }
        // A peer's loss is reported once. A session has one lane, so its loss stands for good.
        if peer.session.is_none() {
            match flush.goal {
                Goal::Read => outbound.unread = None,
                _ => outbound.undelivered = None,
            }
        }
        Some(flush.error.take().map_or(Ok(()), Err))
    }

    /// Ends every outbound lane at what is committed now. Each peer is sent a goodbye when it has
    /// received all of that.
    pub(crate) fn close(&mut self) {
        self.is_closing = true;
        for peer in self.peers.values_mut() {
            peer.lanes.outbound.finish_all();
            peer.activate(&mut self.active);
        }
    }

    /// Has the next turn tell every peer how far the readers have come, ahead of a stop.
    pub(crate) fn acknowledge_all(&mut self) {
        for peer in self.peers.values_mut() {
            peer.lanes.inbound.acknowledge_all(&mut self.watcher);
            peer.activate(&mut self.active);
        }
    }

    /// Returns the result of the close, once it has one.
    pub(crate) fn poll_close(&self, has_expired: bool) -> Option<Result<(), Error>> {
        for (name, peer) in &self.peers {
            if let Some(lane) = peer.lanes.outbound.unfinished()
                && (peer.link.is_some() || !peer.is_best_effort())
            {
                return has_expired.then(|| Err(Error::TimedOut { peer: name.to_string(), lane }));
            }
        }
        if self.linked != 0 && !has_expired {
            return None;
        }
        for (name, peer) in &self.peers {
            if let Some(lane) = peer.lanes.outbound.undelivered
                && !peer.is_best_effort()
            {
                return Some(Err(Error::Undelivered { peer: name.to_string(), lane }));
            }
        }
        Some(Ok(()))
    }
}
