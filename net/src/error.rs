//! What a call on an endpoint can fail with.

use std::{io, net::SocketAddr, ops::Range};

use eyewall_ring::lane::CapacityError;

use crate::{Driver, MAX_LANES, MAX_NAME, Refusal, SessionEnd, limits::MAX_COMMANDS};

/// Why a call failed. What happens to connections is an [`Event`](crate::Event) instead.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Another socket listens on this address.
    #[error("cannot listen on {0}: the address is in use")]
    AddressInUse(SocketAddr),
    /// The text is not a host and a port.
    #[error("{0:?} is not an address: write host:port, or [address]:port for IPv6")]
    InvalidAddress(String),
    /// The address is not on loopback, and the endpoint has no TLS.
    #[error("{0} is not a loopback address: set up TLS, or allow plain text with `insecure`")]
    Insecure(SocketAddr),
    /// A name is empty or too long.
    #[error("{0:?} cannot name an endpoint: a name has 1 to {MAX_NAME} bytes")]
    InvalidName(String),
    /// The peer's name is the endpoint's own.
    #[error("{0:?} is this endpoint's own name, so it cannot name a peer")]
    OwnName(String),
    /// A setting has a value that it cannot have.
    #[error("{name} must be {expected}, not {value}")]
    #[non_exhaustive]
    Setting {
        /// The builder's method, or the environment variable.
        name: &'static str,
        /// What it was given.
        value: String,
        /// What it takes.
        expected: &'static str,
    },
    /// A certificate or a key cannot be used.
    #[error("cannot set up TLS: {0}")]
    Tls(String),
    /// The driver cannot start, or has failed.
    #[error("cannot use {0}: {1}")]
    Driver(Driver, io::Error),
    /// The system refused a call.
    #[error("cannot {action}: {cause}")]
    #[non_exhaustive]
    Io {
        /// What was being done, and to what.
        action: String,
        /// The system's answer.
        cause: io::Error,
    },
    /// The lane cannot have that capacity.
    #[error(transparent)]
    Capacity(#[from] CapacityError),
    /// A lane with this peer, direction and id is open, or has not yet ended on both sides.
    #[error("lane {lane} of peer {peer:?} is in use")]
    #[non_exhaustive]
    LaneInUse {
        /// The peer's name.
        peer: String,
        /// The lane's id.
        lane: u64,
    },
    /// The endpoint has [`MAX_LANES`] lanes.
    #[error("an endpoint can have at most {MAX_LANES} lanes")]
    TooManyLanes,
    /// The peer had not confirmed all of a lane when the time was up.
    #[error("timed out before peer {peer:?} had all of lane {lane}")]
    #[non_exhaustive]
    TimedOut {
        /// The peer's name.
        peer: String,
        /// One of the lanes that were behind.
        lane: u64,
    },
    /// The endpoint's engine has stopped, or is not being driven.
    #[error("the endpoint is not running")]
    Stopped,
    /// Too many calls wait for an [`Engine`](crate::Engine) that is not being driven. This one has
    /// done nothing, and can be made again after a turn.
    #[error("{MAX_COMMANDS} calls wait for the endpoint's engine: give it a turn")]
    Backlog,
    /// The far reader left, or its process was replaced, before it had confirmed some messages.
    #[error("the reader of lane {lane} at peer {peer:?} left before it had every message")]
    #[non_exhaustive]
    Undelivered {
        /// The peer's name.
        peer: String,
        /// One of the lanes that this happened to.
        lane: u64,
    },
    /// The far reader left, or its process was replaced, and is not known to have read some messages.
    #[error("the reader of lane {lane} at peer {peer:?} left with messages {messages:?} unread")]
    #[non_exhaustive]
    Unread {
        /// The peer's name.
        peer: String,
        /// The first lane that this happened to. Events tell of all of them.
        lane: u64,
        /// The numbers of the messages, counted as for [`InDoubt`](crate::InDoubt).
        messages: Range<u64>,
    },
    /// A client could not begin its session, and trying again at once would not help.
    #[error("the session with {address} was refused: {reason}")]
    #[non_exhaustive]
    Refused {
        /// The server's address, as it was given.
        address: String,
        /// Why.
        reason: Refusal,
    },
    /// The session is over.
    #[error(transparent)]
    Ended(#[from] SessionEnd),
    /// A [distributor](crate::work::Distributor) was closed before its jobs were finished.
    #[error("timed out with {jobs} jobs unfinished")]
    #[non_exhaustive]
    Unfinished {
        /// How many.
        jobs: usize,
    },
}

impl Error {
    pub(crate) fn io(action: impl ToString, cause: impl Into<io::Error>) -> Self {
        Self::Io { action: action.to_string(), cause: cause.into() }
    }
}
