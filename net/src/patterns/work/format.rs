//! The format of a worker's messages, which are empty and say all in their tag.
//!
//! The first gives the worker's room, and each later one says that its oldest job is finished. A job's
//! own tag counts the workers that have had it before.

/// The most jobs that a worker can have at once.
pub const MAX_ROOM: u32 = 1 << 16;

/// The tag that says that a job is finished. No room is 0.
pub(super) const FINISHED: u32 = 0;
