//! Whether spinning before a sleep is likely to pay.

use std::time::Duration;

use eyewall_ring::Wait;

/// With more inbound lanes than this, looking at all of them again and again costs more than a sleep.
const MOST_LANES: usize = 16;
/// After a wait as long as this, the next is not expected to end within a spin either.
const LONG: Duration = Duration::from_micros(40);

/// Turns the adaptive policy into sleeping at once where its spins would only take the core from
/// the threads that have work.
pub(crate) struct Patience {
    wait: Wait,
    last_was_long: bool,
}

impl Patience {
    pub(crate) fn new(wait: Wait, inbound_lanes: usize) -> Self {
        let crowded = wait == Wait::Adaptive && inbound_lanes > MOST_LANES;
        Self { wait: if crowded { Wait::Sleep } else { wait }, last_was_long: false }
    }

    pub(super) fn policy(&self) -> Wait {
        if self.wait == Wait::Adaptive && self.last_was_long { Wait::Sleep } else { self.wait }
    }

    pub(super) fn learn(&mut self, waited: Duration) {
        self.last_was_long = waited >= LONG;
    }
}
