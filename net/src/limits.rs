//! The fixed limits of the protocol and of an endpoint.

/// The version of the wire protocol. Peers must have the same.
pub const PROTOCOL_VERSION: u8 = 1;
/// The longest name of an endpoint, in bytes.
pub const MAX_NAME: usize = 255;
/// The most lanes that an endpoint can have, counting both directions and all peers.
pub const MAX_LANES: usize = 1 << 16;
/// The most peers that can be connected to an endpoint.
pub const MAX_PEERS: usize = 4096;

/// The size of a receive buffer, and the most that one frame carries.
pub(crate) const BATCH: usize = 64 << 10;
/// The most calls that may wait for an engine: enough to open every lane before its first turn,
/// and as many other calls.
pub(crate) const MAX_COMMANDS: usize = 2 * MAX_LANES;
