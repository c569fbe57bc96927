//! Plays a seed's script, and then brings the run to its end as an operator would.

use std::time::Duration;

use super::{
    observer::Summary,
    oracle::Violation,
    scenario::STOP_TIMEOUT,
    script::{Act, random_script},
    world::World,
};
use crate::protocol::Request;

/// How long a run may go on once its script is over and every fault has passed.
const TIME_TO_END: Duration = STOP_TIMEOUT.saturating_mul(10);

/// Runs until every supervisor has exited.
pub(super) fn play(world: &mut World) -> Result<Summary, Violation> {
    let mut input_has_ended = false;
    for (steps, act) in random_script(world.rng()) {
        for _ in 0..steps {
            // When nothing else can happen, the act may come before the next time-out.
            if !world.step()? && (world.rng().u8(..4) == 0 || !world.skip_time()) {
                break;
            }
        }
        input_has_ended |= matches!(act, Act::EndInput);
        world.perform(act)?;
    }
    while world.has_outage() {
        if !world.step()? {
            world.skip_time();
        }
    }

    // A killed leader may have taken the last requests with it, so the operator repeats them.
    let last = if input_has_ended { Request::SetActive(true) } else { Request::Stop(None) };
    world.run_for(Duration::from_millis(600))?;
    world.perform(Act::Request(last))?;
    world.run_for(TIME_TO_END)?;

    world.stop_stragglers()?;
    world.run_for(TIME_TO_END)?;
    world.conclude()
}
