//! What an end does, and how senders are told apart.

use std::fmt;

/// What an end of a channel does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Role {
    /// It is a [`Sender`](crate::Sender).
    Sender,
    /// It is a [`Receiver`](crate::Receiver) that holds its senders back when it lags.
    Receiver,
    /// It is a [lossy receiver](crate::Channel::lossy_receiver) or a [`Tail`](crate::Tail).
    LossyReceiver,
    /// It is a service's [`Client`](crate::service::Client).
    Client,
    /// It is a service's [`Server`](crate::service::Server).
    Server,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Sender => "sender",
            Self::Receiver => "receiver",
            Self::LossyReceiver => "lossy receiver",
            Self::Client => "client",
            Self::Server => "server",
        })
    }
}

/// Identifies one of a channel's senders, or one of a service's clients. A successor has a
/// different id from its predecessor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SenderId {
    pub(crate) slot: u32,
    pub(crate) generation: u32,
}

impl fmt::Display for SenderId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.slot, self.generation)
    }
}
