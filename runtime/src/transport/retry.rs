//! Tries a call to the outside again, with back-off.

use std::{
    fmt::Display,
    thread,
    time::{Duration, Instant},
};

use crate::RunError;

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// Calls `attempt` until it succeeds, `timeout` has passed, or `is_cancelled` returns true.
/// `doing` completes the words "cannot ..." in the warning and in the error.
pub(crate) fn retry<T, E: Display>(
    doing: &str,
    timeout: Duration,
    is_cancelled: &mut dyn FnMut() -> bool,
    mut attempt: impl FnMut() -> Result<T, E>,
) -> Result<T, RunError> {
    let deadline = Instant::now() + timeout;
    let mut pause = FIRST_PAUSE;
    loop {
        let error = match attempt() {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        if Instant::now() >= deadline {
            return Err(RunError::while_trying_to(doing)(error));
        }
        if pause == FIRST_PAUSE {
            tracing::warn!("cannot {doing}: {error}; trying again for {timeout:?}");
        }
        thread::sleep(pause);
        pause = LONGEST_PAUSE.min(2 * pause);
        if is_cancelled() {
            return Err(RunError::Aborted);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LONG: Duration = Duration::from_secs(600);

    #[test]
    fn a_call_is_tried_until_it_succeeds_times_out_or_is_cancelled() {
        let mut answers = [Err("not yet"), Err("not yet"), Ok(7)].into_iter();
        assert_eq!(retry("ask", LONG, &mut || false, || answers.next().unwrap()), Ok(7));

        let refuse = || Err::<(), _>("no");
        let error = retry("ask", FIRST_PAUSE, &mut || false, refuse).unwrap_err();
        assert_eq!(error.to_string(), "cannot ask: no");
        assert_eq!(retry("ask", LONG, &mut || true, refuse), Err(RunError::Aborted));
    }
}
