//! How long a call may wait.

use std::time::{Duration, Instant};

/// The time at which a call stops waiting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Deadline {
    /// The call does not wait at all.
    Now,
    At(Instant),
    Never,
}

impl Deadline {
    /// A timeout that is too long for the clock never expires.
    pub(super) fn after(timeout: Duration) -> Self {
        Instant::now().checked_add(timeout).map_or(Self::Never, Self::At)
    }
}
