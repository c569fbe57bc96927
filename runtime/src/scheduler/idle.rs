//! Chooses how a thread waits.

use eyewall_ring::Wait;

/// With more inbound lanes than this, polling them all again and again costs more than a sleep.
const MAX_LANES_TO_SPIN_ON: usize = 16;

/// Returns the strategy for a thread whose executors ask for `wanted` and read `inbound_lanes`
/// lanes from other threads. The executor that wants the lowest latency decides.
pub(crate) fn wait_strategy(wanted: &[Wait], inbound_lanes: usize) -> Wait {
    let by_latency = [Wait::Spin, Wait::Yield, Wait::Adaptive];
    match by_latency.into_iter().find(|wait| wanted.contains(wait)) {
        Some(Wait::Adaptive) if !(1..=MAX_LANES_TO_SPIN_ON).contains(&inbound_lanes) => Wait::Sleep,
        Some(wait) => wait,
        None => Wait::Sleep,
    }
}
