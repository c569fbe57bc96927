//! What an endpoint tells its application.

use std::{fmt, io, net::SocketAddr, ops::Range};

use crate::{MAX_PEERS, PROTOCOL_VERSION};

/// Something that happened to a peer or a connection. Each is also logged, through `tracing`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// A handshake succeeded, and the peer's lanes flow. This is reported again after each break.
    #[non_exhaustive]
    Connected {
        /// The peer's name.
        peer: String,
        /// The far end of the connection.
        address: SocketAddr,
        /// The DNS names in the peer's certificate, which TLS has verified. It is empty without
        /// TLS. The name in `peer` is only what the peer claims.
        verified_names: Vec<String>,
    },
    /// The connection has ended. Unless the peer closed, its lanes wait for the next one.
    #[non_exhaustive]
    Disconnected {
        /// The peer's name.
        peer: String,
        /// Why.
        reason: Disconnect,
    },
    /// Seven dials in a row have failed. They go on, but this is not reported again until one succeeds.
    #[non_exhaustive]
    Unreachable {
        /// The peer's name.
        peer: String,
        /// Its address, as it was given.
        address: String,
        /// How the last dial failed. `NotFound` is a host name that could not be looked up.
        error: io::ErrorKind,
    },
    /// A handshake failed. The side that dialled tries again. The log warns of 20 in a minute, and
    /// has the others at the debug level.
    #[non_exhaustive]
    Refused {
        /// The peer that was dialled, or the name that the caller claimed if it came so far.
        peer: Option<String>,
        /// The far end of the connection.
        address: SocketAddr,
        /// Why.
        reason: Refusal,
    },
    /// The peer is a new process, or one that no longer knows where the lanes stood: it has given
    /// this endpoint up, or taken another for it. [`Connected`](Self::Connected) follows.
    #[non_exhaustive]
    Restarted {
        /// The peer's name.
        peer: String,
        /// What the old process was sent and is not known to have read. It is not sent again.
        in_doubt: Vec<InDoubt>,
    },
    /// The two sides gave a lane different capacities. Both its ends see `Gone::Died`.
    #[non_exhaustive]
    Mismatched {
        /// The peer's name.
        peer: String,
        /// The lane's id.
        lane: u64,
        /// The capacity here, in bytes.
        ours: u64,
        /// The capacity there.
        theirs: u64,
    },
    /// A lane has ended with messages that its reader is not known to have read: the reader was
    /// dropped, or its endpoint was closed or given up.
    #[non_exhaustive]
    Unread {
        /// The peer's name.
        peer: String,
        /// The lane's id.
        lane: u64,
        /// The numbers of the messages, counted as for [`InDoubt`]. All earlier messages were read.
        /// The range ends with the last message that was committed when the lane ended.
        messages: Range<u64>,
    },
}

/// The messages of one lane that may or may not have been read.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct InDoubt {
    /// The lane's id.
    pub lane: u64,
    /// Their numbers, counting from 0 each message that the writer has sent, or has begun to send
    /// in fragments. Earlier ones were read, and later ones go to the new process.
    pub messages: Range<u64>,
}

/// Why a connection ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Disconnect {
    /// The peer closed its endpoint gracefully, which ends its lanes.
    Closed,
    /// The connection broke.
    Broken(io::ErrorKind),
    /// Nothing was heard for the whole time-out.
    Silent,
    /// The peer broke this rule of the protocol.
    Violation(&'static str),
    /// The peer, or TLS, refused it after the handshake. [`Event::Refused`] says why.
    Refused,
    /// A newer connection took its place.
    Replaced,
    /// This endpoint [gave the peer up](crate::Endpoint::give_up).
    GivenUp,
}

/// Why a handshake failed. Both sides give the same reason where the protocol can carry it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Refusal {
    /// The other side does not speak this protocol, or only one side uses TLS.
    Protocol,
    /// The other side speaks this version of it.
    Version(u8),
    /// The two sides have different identities.
    Identity,
    /// The two sides have different secrets.
    Secret,
    /// The endpoint at the address is not the one that was dialled.
    Name,
    /// A newer process has connected under the same name.
    Superseded,
    /// There are too many peers, or too many unfinished handshakes.
    Busy,
    /// The handshake took too long.
    TimedOut,
    /// The peer's host name stands for an address beyond loopback, and there is no TLS.
    Insecure,
    /// TLS failed, as described.
    Tls(String),
    /// The other side serves something else: peers and not sessions, or another pattern.
    Pattern,
    /// Another session would pass the limit on their number or on their memory.
    SessionLimit,
    /// The session that the client came back to is over.
    SessionEnded(SessionEnd),
}

/// Why a [session](crate::session) has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SessionEnd {
    /// One side closed or dropped it.
    Closed,
    /// The other side dropped it in a panic.
    Panicked,
    /// A newer client connected under the same [name](crate::session::Builder::name).
    Replaced,
    /// There was no connection for the whole [time-out](crate::session::Builder::session_timeout).
    Expired,
    /// The server does not know the session, usually because it is a new process.
    Forgotten,
    /// The other side broke this rule of the protocol.
    Violation(&'static str),
    /// This side's server was dropped, or its engine failed.
    Stopped,
}

impl fmt::Display for SessionEnd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Closed => f.write_str("the session was closed"),
            Self::Panicked => f.write_str("the other side of the session panicked"),
            Self::Replaced => f.write_str("a newer client with the same name replaced the session"),
            Self::Expired => f.write_str("the session had no connection for too long"),
            Self::Forgotten => f.write_str("the server no longer knows the session"),
            Self::Violation(rule) => write!(f, "the other side of the session sent {rule}"),
            Self::Stopped => f.write_str("the session's engine has stopped"),
        }
    }
}

impl std::error::Error for SessionEnd {}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Connected { peer, address, .. } => {
                write!(f, "connected to {peer:?} at {address}")
            }
            Self::Disconnected { peer, reason } => {
                write!(f, "disconnected from {peer:?}: {reason}")
            }
            Self::Unreachable { peer, address, error } => {
                write!(f, "cannot reach {peer:?} at {address}, and still trying: {error}")
            }
            Self::Refused { peer: Some(peer), address, reason } => {
                write!(f, "the connection with {peer:?} at {address} was refused: {reason}")
            }
            Self::Refused { peer: None, address, reason } => {
                write!(f, "the connection with {address} was refused: {reason}")
            }
            Self::Restarted { peer, in_doubt } => {
                let count: u64 =
                    in_doubt.iter().map(|it| it.messages.end - it.messages.start).sum();
                write!(f, "{peer:?} is a new process; messages in doubt: {count}")
            }
            Self::Mismatched { peer, lane, ours, theirs } => {
                write!(f, "lane {lane} has {ours} bytes here and {theirs} at {peer:?}")
            }
            Self::Unread { peer, lane, messages } => {
                write!(f, "lane {lane} to {peer:?} has ended; messages {messages:?} may be unread")
            }
        }
    }
}

impl fmt::Display for Disconnect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Closed => f.write_str("it has closed"),
            Self::Broken(kind) => write!(f, "the connection broke: {kind}"),
            Self::Silent => f.write_str("it has fallen silent"),
            Self::Violation(rule) => write!(f, "it sent {rule}"),
            Self::Refused => f.write_str("it was refused"),
            Self::Replaced => f.write_str("a newer connection took over"),
            Self::GivenUp => f.write_str("it was given up"),
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Protocol => f.write_str("it speaks another protocol, or only one side has TLS"),
            Self::Version(version) => {
                write!(f, "it speaks version {version} of the protocol, not {PROTOCOL_VERSION}")
            }
            Self::Identity => f.write_str("the two sides belong to different applications"),
            Self::Secret => f.write_str("the two sides have different secrets"),
            Self::Name => f.write_str("the endpoint there is not the one that was dialled"),
            Self::Superseded => f.write_str("a newer process has connected under the same name"),
            Self::Busy => write!(f, "too many handshakes at once, or more than {MAX_PEERS} peers"),
            Self::TimedOut => f.write_str("the handshake took too long"),
            Self::Insecure => f.write_str("an address beyond loopback needs TLS or `insecure`"),
            Self::Tls(error) => write!(f, "TLS failed: {error}"),
            Self::Pattern => f.write_str("the two sides do not use the same pattern of sessions"),
            Self::SessionLimit => {
                f.write_str("`max_sessions` or `max_memory` allows no more sessions")
            }
            Self::SessionEnded(cause) => cause.fmt(f),
        }
    }
}
