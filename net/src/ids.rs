//! What identifies a peer, a connection and a lane.

use std::sync::Arc;

/// The name of an endpoint.
pub(crate) type Name = Arc<str>;

/// Identifies a connection. No token is used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Token(pub(crate) u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Direction {
    In,
    Out,
}

/// Identifies a lane within its endpoint.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct LaneKey {
    pub(crate) peer: Name,
    pub(crate) direction: Direction,
    pub(crate) lane: u64,
}
