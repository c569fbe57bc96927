//! Checks durations and timestamps against their limits.

use std::time::Duration;

/// The longest window, gap or allowed disorder. With it, no bound of a window can overflow.
const LONGEST_DURATION: Duration = Duration::from_millis(1 << 60);

pub(crate) fn whole_millis(duration: Duration) -> Result<i64, &'static str> {
    if duration <= LONGEST_DURATION && duration.subsec_nanos().is_multiple_of(1_000_000) {
        Ok(duration.as_millis() as i64)
    } else {
        Err("a duration must be a whole number of milliseconds, and at most 2^60 of them")
    }
}

#[cold]
pub(crate) fn timestamp_error(time: i64) -> String {
    format!("the timestamp {time} is over 2^62 milliseconds from zero")
}
