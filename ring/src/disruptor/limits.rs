//! The fixed limits of a ring.

/// The most slots that a ring can have.
pub const MAX_CAPACITY: usize = 1 << 30;
