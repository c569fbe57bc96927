//! The protocol's state for one TCP connection.

use std::{net::SocketAddr, time::Instant};

use super::{decoder::Decoder, handshake::Handshake};
use crate::ids::Name;

#[derive(Debug)]
pub(super) enum Stage {
    Handshake(Box<Handshake>),
    /// The connection carries the lanes of this peer.
    Linked(Name),
}

#[derive(Debug)]
pub(super) struct Connection {
    pub(super) stage: Stage,
    /// The far end, once it is known.
    pub(super) address: Option<SocketAddr>,
    /// Whether the connection has been accepted, or its dial has been answered.
    pub(super) is_open: bool,
    /// The names in the certificate of the far end.
    pub(super) verified_names: Vec<String>,
    pub(super) decoder: Decoder,
    /// When the handshake, or the peer's silence, will have lasted too long.
    pub(super) expires: Instant,
}

impl Connection {
    pub(super) fn new(handshake: Handshake, expires: Instant) -> Self {
        Self {
            stage: Stage::Handshake(Box::new(handshake)),
            address: None,
            is_open: false,
            verified_names: Vec::new(),
            decoder: Decoder::default(),
            expires,
        }
    }

    /// Whether the connection was accepted and has not finished its handshake.
    pub(super) fn is_unauthenticated(&self) -> bool {
        matches!(&self.stage, Stage::Handshake(handshake) if !handshake.is_dialler())
    }

    /// The peer's name: the one that was dialled, claimed or proved.
    pub(super) fn peer(&self) -> Option<&Name> {
        match &self.stage {
            Stage::Handshake(handshake) => handshake.peer(),
            Stage::Linked(name) => Some(name),
        }
    }
}
