//! Sessions: a client that only dials, and a server that makes a pair of lanes for each client.
//!
//! To the rest of the protocol a session is a peer with a random name and one lane each way. That
//! peer never restarts: a session that either side has forgotten is over.

mod status;
mod terms;

use std::{
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use eyewall_ring::lane::{Reader, Writer};

pub(crate) use self::status::{Losses, Status};
pub(super) use self::terms::Terms;
use crate::{SessionEnd, ids::Name};

/// The name of every server. A client draws its own at random.
pub(crate) const SERVER_NAME: &str = "server";
/// The id of a session's lane in each direction.
pub(crate) const SESSION_LANE: u64 = 0;

/// What the other side of a session has said and proved about itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Identity {
    /// The name that a client has chosen, if any.
    pub(crate) name: Option<String>,
    pub(crate) verified_names: Vec<String>,
}

/// A session that has begun, for the application to take.
#[derive(Debug)]
pub(crate) struct NewSession {
    pub(crate) writer: Writer,
    pub(crate) reader: Reader,
    pub(crate) peer: Name,
    pub(crate) address: SocketAddr,
    pub(crate) identity: Identity,
    pub(crate) max_message: usize,
    pub(crate) status: Arc<Status>,
}

/// The protocol's state for one session.
#[derive(Debug)]
pub(super) struct Session {
    pub(super) status: Arc<Status>,
    pub(super) identity: Identity,
    /// How long the session outlasts a connection.
    pub(super) timeout: Duration,
    /// When the session ends, while it has no connection.
    pub(super) expires: Option<Instant>,
}

impl Drop for Session {
    /// Ends a session that is still open when its engine stops.
    fn drop(&mut self) {
        self.status.set_end(SessionEnd::Stopped);
    }
}
