//! Waiting for a condition, with a limit.

use std::{
    thread,
    time::{Duration, Instant},
};

use eyewall_runtime::Result;

/// How long the flow may stall. Roots have no time-out, so that no replay can hide a lost tuple.
const STALL: Duration = Duration::from_secs(30);

pub fn wait_until(what: &str, mut holds: impl FnMut() -> Result<bool>) -> Result {
    let deadline = Instant::now() + STALL;
    while !holds()? {
        if Instant::now() > deadline {
            return Err(format!("stalled: waited {STALL:?} for {what}").into());
        }
        thread::sleep(Duration::from_millis(2));
    }
    Ok(())
}
