//! Decides whether a connection whose handshake has succeeded is to carry lanes.

use std::{sync::Arc, time::Instant};

use eyewall_ring::{
    Doorbell,
    lane::{
        self,
        mirror::{Feed, Tap},
    },
};

use super::{
    connection::Stage,
    frame::Frame,
    handshake::{self, DUPLICATE, Greeting},
    output::Output,
    session::{Identity, NewSession, SESSION_LANE, Session, Status, Terms},
    state::{Protocol, peer_entry},
};
use crate::{
    Disconnect, Event, MAX_PEERS, Refusal, SessionEnd,
    ids::{Name, Token},
    settings::{Role, SessionSettings},
};

/// Why a connection is not linked.
enum Rejection {
    Refused(Refusal),
    /// It is no fault, and the dialler is to try again if it still needs a connection.
    Retry,
}

impl From<Refusal> for Rejection {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl Protocol {
    /// A reason to refuse the peer that is known before our proof is sent. Without that proof the
    /// other side cannot finish its handshake, and so does not report a connection.
    pub(super) fn early_refusal(&self, greeting: &Greeting) -> Option<Refusal> {
        match (&self.config.role, &greeting.terms) {
            (Role::Client(settings), Some(terms)) => {
                let agreed = terms.applied_to(settings);
                if agreed.check_terms().is_err() {
                    return Some(Refusal::Protocol);
                }
                (agreed.session_limit() == 0).then_some(Refusal::SessionLimit)
            }
            // A server is the arbiter, so it can refuse as late as it likes.
            (Role::Server(_), _) => None,
            _ => match self.peers.get(&greeting.name).filter(|peer| peer.link.is_some()) {
                Some(peer) => peer.has_superseded(greeting).then_some(Refusal::Superseded),
                None => (self.linked == MAX_PEERS).then_some(Refusal::Busy),
            },
        }
    }

    pub(super) fn admit(&mut self, token: Token, greeting: &Greeting, now: Instant) {
        let admitted = match (self.config.role.clone(), &greeting.terms) {
            (Role::Server(settings), Some(terms)) => {
                self.admit_client(token, greeting, terms, &settings, now)
            }
            (Role::Client(settings), Some(terms)) => {
                self.admit_server(token, greeting, &terms.applied_to(&settings))
            }
            _ => self.admit_peer(greeting),
        };
        match admitted {
            Ok(()) => self.link(token, greeting, now),
            Err(Rejection::Refused(refusal)) => self.refuse(token, refusal, now),
            Err(Rejection::Retry) => {
                if self.config.is_arbiter_for(&greeting.name) {
                    self.send_frame(token, Frame::Refuse { code: DUPLICATE });
                }
                self.disconnect(token, Disconnect::Replaced, now);
            }
        }
    }

    fn admit_peer(&mut self, greeting: &Greeting) -> Result<(), Rejection> {
        let name = &greeting.name;
        if greeting.our_incarnation != self.config.incarnation_for(name) {
            return Err(Rejection::Retry);
        }
        if let Some(refusal) = self.early_refusal(greeting) {
            return Err(refusal.into());
        }
        let peer = peer_entry(&mut self.peers, name);
        if peer.has_superseded(greeting) {
            // Its successor is gone, so it may come back, but only once both sides see a restart.
            peer.forget_incarnations();
            self.renew_incarnation(name);
            return Err(Refusal::Superseded.into());
        }
        if self.config.is_arbiter_for(name) && peer.is_duplicate(greeting) {
            return Err(Rejection::Retry);
        }
        Ok(())
    }

    fn admit_client(
        &mut self,
        token: Token,
        greeting: &Greeting,
        terms: &Terms,
        settings: &SessionSettings,
        now: Instant,
    ) -> Result<(), Rejection> {
        let name = &greeting.name;
        let identity = self.identity(token, terms.client_name.clone());
        if let Some(peer) = self.peers.get(name) {
            if !peer.is_same_session(greeting, &identity) {
                return Err(Refusal::Name.into());
            }
            if !peer.has_sent_goodbye() {
                return Ok(());
            }
            self.end_session(name, SessionEnd::Closed, now);
        }
        if let Some(&cause) = self.ended_sessions.get(name) {
            return Err(Refusal::SessionEnded(cause).into());
        }
        if terms.is_resuming {
            return Err(Refusal::SessionEnded(SessionEnd::Forgotten).into());
        }
        if self.is_closing {
            return Err(Rejection::Retry);
        }
        let namesake = self.find_namesake(&identity);
        let limit = if namesake.is_some() {
            settings.replacement_limit()
        } else {
            settings.session_limit()
        };
        if Arc::strong_count(&self.permit) > limit {
            return Err(Refusal::SessionLimit.into());
        }
        // The earlier session ends only once it is certain that it has a successor.
        self.begin_session(token, name, identity, settings)?;
        if let Some(namesake) = namesake {
            self.end_replaced_session(&namesake, now);
        }
        Ok(())
    }

    fn admit_server(
        &mut self,
        token: Token,
        greeting: &Greeting,
        settings: &SessionSettings,
    ) -> Result<(), Rejection> {
        let peer = &self.peers[&greeting.name];
        if peer.session.is_none() {
            return self.begin_session(token, &greeting.name, self.identity(token, None), settings);
        }
        if peer.is_same_process(greeting) {
            Ok(())
        } else {
            Err(Refusal::SessionEnded(SessionEnd::Forgotten).into())
        }
    }

    fn identity(&self, token: Token, name: Option<String>) -> Identity {
        Identity { name, verified_names: self.connections[&token].verified_names.clone() }
    }

    /// The session of an earlier client with this name and these verified names.
    fn find_namesake(&self, identity: &Identity) -> Option<Name> {
        identity.name.as_ref()?;
        let namesake = self.peers.iter().find(|(_, peer)| {
            peer.session.as_ref().is_some_and(|session| session.identity == *identity)
        });
        namesake.map(|(name, _)| name.clone())
    }

    fn end_replaced_session(&mut self, name: &Name, now: Instant) {
        if let Some(token) = self.peers[name].tokens().next()
            && let Some(frame) =
                handshake::refusal_frame(&Refusal::SessionEnded(SessionEnd::Replaced))
        {
            self.send_frame(token, frame);
        }
        self.end_session(name, SessionEnd::Replaced, now);
    }

    /// Makes a session's two lanes, and hands their ends to the application.
    fn begin_session(
        &mut self,
        token: Token,
        name: &Name,
        identity: Identity,
        settings: &SessionSettings,
    ) -> Result<(), Rejection> {
        // Both ends wait on one doorbell, so that one wait can serve a whole session.
        let doorbell = Doorbell::new();
        let lane = lane::Builder::new(settings.capacity)
            .max_message(settings.max_message)
            .wait(self.config.wait)
            .writer_doorbell(doorbell.clone())
            .reader_doorbell(doorbell);
        let no_memory = |_| Refusal::SessionLimit;
        let (writer, tap) = Tap::new(lane.clone(), &Doorbell::new()).map_err(no_memory)?;
        let (feed, reader) = Feed::new(lane, &Doorbell::new()).map_err(no_memory)?;
        self.open_writer(name, SESSION_LANE, tap);
        self.open_reader(name, SESSION_LANE, feed);

        let status = Arc::new(Status::new(self.permit.clone()));
        peer_entry(&mut self.peers, name).session = Some(Session {
            status: status.clone(),
            identity: identity.clone(),
            timeout: settings.timeout,
            expires: None,
        });
        self.first_connect = None;
        self.outputs.push(Output::Session(Box::new(Ok(NewSession {
            writer,
            reader,
            peer: name.clone(),
            address: self.connections[&token].address.expect("an open connection has an address"),
            identity,
            max_message: settings.max_message,
            status,
        }))));
        Ok(())
    }

    /// Makes a connection the one that carries its peer's lanes, in place of any other.
    fn link(&mut self, token: Token, greeting: &Greeting, now: Instant) {
        let name = &greeting.name;
        for other in self.peers[name].tokens().filter(|&other| other != token) {
            self.disconnect(other, Disconnect::Replaced, now);
        }
        if self.config.is_arbiter_for(name) {
            self.send_frame(token, Frame::Welcome);
        }
        let connection = self.connections.get_mut(&token).expect("its handshake has just ended");
        connection.stage = Stage::Linked(name.clone());
        let address = connection.address.expect("an open connection has an address");
        let verified_names = std::mem::take(&mut connection.verified_names);
        let peer = self.peers.get_mut(name).expect("an admitted peer is known");
        peer.link(token, greeting, now, &mut self.watcher, &mut self.outputs);
        peer.activate(&mut self.active);
        self.departed.remove(name);
        self.next_sweep = now;
        self.linked += 1;
        self.outputs.counters.peers.set(self.linked);
        self.outputs.report(Event::Connected { peer: name.to_string(), address, verified_names });
    }
}
