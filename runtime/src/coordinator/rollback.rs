//! Decides whether a run with checkpoints goes back to the last one after a failure, and how soon.

use std::{
    fmt,
    time::{Duration, Instant},
};

use super::workers::{STABLE_UPTIME, backoff};
use crate::{RunError, protocol::ProcessExit};

pub(super) enum Failure {
    Death { worker: usize, exit: ProcessExit },
    Task(RunError),
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Death { worker, exit } => write!(f, "worker {worker} {}", exit.cause),
            Self::Task(error) => error.fmt(f),
        }
    }
}

#[derive(Default)]
pub(super) struct Rollbacks {
    in_a_row: u32,
    /// When the last rollback began, and the checkpoint that was the last complete one then.
    last: Option<(Instant, u64)>,
}

impl Rollbacks {
    /// Returns how long to wait before the workers are started again. Fails if there have been too
    /// many failures in a row.
    pub(super) fn admit(
        &mut self,
        failure: &Failure,
        committed: u64,
        max_restarts: u32,
        now: Instant,
    ) -> Result<Duration, RunError> {
        // A completed checkpoint alone does not excuse a task's own failure. The tuple that causes
        // that may come again each time, just after a checkpoint.
        let was_killed = matches!(failure, Failure::Death { exit, .. } if exit.killed);
        let has_recovered = self.last.is_none_or(|(began, then)| {
            committed > then && (was_killed || now - began >= STABLE_UPTIME)
        });
        self.in_a_row = if has_recovered { 1 } else { self.in_a_row + 1 };
        self.last = Some((now, committed));

        match failure {
            _ if self.in_a_row <= max_restarts => Ok(backoff(self.in_a_row)),
            Failure::Task(error) => Err(error.clone()),
            &Failure::Death { worker, ref exit } => {
                let cause = exit.cause.clone();
                Err(RunError::CrashLoop { worker, deaths: self.in_a_row, cause })
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slow_failures_end_the_run_only_if_no_checkpoint_completes_between_them() {
        let failure = Failure::Task(RunError::Aborted);
        let count_admitted = |checkpoint_of_turn: fn(u32) -> u64| {
            let mut rollbacks = Rollbacks::default();
            let start = Instant::now();
            let is_admitted = |&turn: &u32| {
                let now = start + turn * 2 * STABLE_UPTIME;
                rollbacks.admit(&failure, checkpoint_of_turn(turn), 3, now).is_ok()
            };
            (0..10).take_while(is_admitted).count()
        };
        assert_eq!(count_admitted(|_| 1), 3);
        assert_eq!(count_admitted(u64::from), 10);
    }
}
