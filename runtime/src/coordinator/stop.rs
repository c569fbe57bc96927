//! The time limit of a stop, and the search for what has made a drain miss its limit.

use std::time::{Duration, Instant};

use super::{
    closing::ABORT_TIMEOUT,
    cluster::Cluster,
    deployment::Deployment,
    stats::StatsCollector,
    time::after,
    workers::{WorkerState, Workers},
};
use crate::RunError;

/// A worker that has left a poll unanswered for this long is blamed in place of any task.
const BLAMED_AFTER: Duration = Duration::from_millis(1500);

/// A stop that has been asked for. Of two stops, the one with the earlier deadline is the lesser.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Stop {
    pub(super) deadline: Instant,
    pub(super) timeout: Duration,
}

impl Stop {
    pub(super) fn new(timeout: Duration, now: Instant) -> Self {
        // The last of the time is kept for closing the tasks, should the drain not finish.
        let reserve = ABORT_TIMEOUT.min(timeout / 4);
        Self { deadline: after(now, timeout - reserve), timeout }
    }
}

/// Describes a host or a worker that no drain can finish without. While there is one, the tasks
/// that the drain is waiting for are not at fault.
pub(super) fn find_absentee(
    workers: &Workers,
    cluster: &Cluster,
    stats: &StatsCollector,
    deployment: &Deployment,
    now: Instant,
) -> Option<String> {
    let describe_host = |host| {
        format!("the supervisor of the host {:?} does not answer", deployment.host_name(host))
    };
    if workers.count() == 0 {
        return cluster.unreachable_hosts().next().map(describe_host);
    }
    workers.states().enumerate().find_map(|(number, state)| {
        let host = deployment.host_of(number);
        let is_silent = stats.unanswered_for(number, now).is_some_and(|it| it >= BLAMED_AFTER);
        match state {
            WorkerState::Leaving | WorkerState::Gone => None,
            _ if cluster.is_unreachable(host) => Some(describe_host(host)),
            WorkerState::Down { .. } | WorkerState::Launching | WorkerState::Restoring => {
                Some(format!("worker {number} has not started yet"))
            }
            _ if is_silent => {
                let host = deployment.host_name(host);
                Some(format!("worker {number} on the host {host:?} does not answer"))
            }
            _ => None,
        }
    })
}

/// Returns the error for a drain that a host or a worker has held up.
pub(super) fn blame_absentee(absentee: String, timeout: Duration) -> RunError {
    RunError::System { doing: format!("drain the topology within {timeout:?}"), cause: absentee }
}
