//! Polls workers for their metrics, and notices a silent worker or a stuck task.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use super::deployment::Deployment;
use crate::{
    ids::TaskId,
    protocol::{ExecutorStats, Stats, TaskStats},
    status::NetworkStatus,
};

const POLL_PERIOD: Duration = Duration::from_secs(1);
/// Polls are more frequent during a drain, so that a time-out can name the task that caused it.
const POLL_PERIOD_WHILE_DRAINING: Duration = Duration::from_millis(100);
/// How long a status request waits for the workers' answers.
const ANSWER_TIMEOUT: Duration = Duration::from_millis(500);

struct ExecutorSample {
    worker: usize,
    stats: ExecutorStats,
    /// When the executor was first seen in its current call, with no wait for a lane since.
    unchanged_since: Instant,
    taken_at: Instant,
    is_stuck: bool,
}

impl ExecutorSample {
    /// Returns the task that was in a call, unless the call was only waiting for room in a lane.
    fn busy_task(&self) -> Option<TaskId> {
        self.stats.call.filter(|_| !self.stats.blocked).map(|call| call.task)
    }
}

#[derive(Default)]
pub(super) struct StatsCollector {
    last_poll: Option<Instant>,
    /// When each worker was sent the poll that it has not answered yet. It has one at most.
    unanswered: BTreeMap<usize, Instant>,
    /// The workers that are to be polled as soon as they have no unanswered poll.
    wanted: BTreeSet<usize>,
    /// The workers that have not answered for too long.
    silent: BTreeSet<usize>,
    tasks: BTreeMap<TaskId, TaskStats>,
    /// Keyed by each executor's first task.
    executors: BTreeMap<TaskId, ExecutorSample>,
    networks: BTreeMap<usize, NetworkStatus>,
}

impl StatsCollector {
    /// Returns when the next regular poll is due, or `None` if there has been no poll yet.
    pub(super) fn next_poll(&self, draining: bool, deployment: &Deployment) -> Option<Instant> {
        let period = if draining { POLL_PERIOD_WHILE_DRAINING } else { POLL_PERIOD };
        Some(self.last_poll? + period.min(deployment.settings.stuck_after / 2))
    }

    /// Asks for new metrics. An answer that is already on its way does not count, since it may be
    /// older than this call.
    pub(super) fn refresh(&mut self, workers: impl IntoIterator<Item = usize>, now: Instant) {
        self.last_poll = Some(now);
        self.wanted.extend(workers);
    }

    /// Calls `poll` for each worker that is due. `poll` returns false if that worker cannot answer.
    pub(super) fn send_polls(&mut self, now: Instant, mut poll: impl FnMut(usize) -> bool) {
        let due = self.wanted.extract_if(.., |worker| !self.unanswered.contains_key(worker));
        for worker in due.collect::<Vec<_>>() {
            if poll(worker) {
                self.unanswered.insert(worker, now);
            }
        }
    }

    pub(super) fn warn_of_silent_workers(&mut self, deployment: &Deployment, now: Instant) {
        let limit = deployment.settings.stuck_after.max(ANSWER_TIMEOUT);
        for (&worker, &polled_at) in &self.unanswered {
            let silence = now - polled_at;
            if silence >= limit && self.silent.insert(worker) {
                tracing::warn!("worker {worker} has not answered for {silence:.1?}");
            }
        }
    }

    pub(super) fn record(
        &mut self,
        worker: usize,
        stats: Stats,
        deployment: &Deployment,
        now: Instant,
    ) {
        self.forget_poll(worker);
        self.tasks.extend(stats.tasks);
        if let Some(network) = stats.network {
            self.networks.insert(worker, network);
        }
        let earlier = self.executors.extract_if(.., |_, sample| sample.worker == worker);
        let earlier: BTreeMap<_, _> = earlier.collect();
        for (first_task, stats) in stats.executors {
            let unchanged = earlier.get(&first_task).filter(|sample| {
                sample.stats.call == stats.call && sample.stats.blocked_nanos == stats.blocked_nanos
            });
            let mut sample = ExecutorSample {
                worker,
                stats,
                unchanged_since: unchanged.map_or(now, |sample| sample.unchanged_since),
                taken_at: now,
                is_stuck: unchanged.is_some_and(|sample| sample.is_stuck),
            };
            let duration = now - sample.unchanged_since;
            if let Some(task) = sample.busy_task()
                && !sample.is_stuck
                && duration >= deployment.settings.stuck_after
            {
                sample.is_stuck = true;
                let task = deployment.placement.name_of(task);
                tracing::warn!("{task} has been stuck in one call for {duration:.1?}");
            }
            self.executors.insert(first_task, sample);
        }
    }

    /// Stops waiting for a worker's answer, but keeps its last metrics.
    pub(super) fn forget_poll(&mut self, worker: usize) {
        self.unanswered.remove(&worker);
        self.silent.remove(&worker);
    }

    pub(super) fn forget_worker(&mut self, worker: usize) {
        self.forget_poll(worker);
        self.networks.remove(&worker);
        self.executors.retain(|_, sample| sample.worker != worker);
    }

    pub(super) fn forget_executors(&mut self) {
        self.executors.clear();
    }

    pub(super) fn unanswered_for(&self, worker: usize, now: Instant) -> Option<Duration> {
        self.unanswered.get(&worker).map(|&polled_at| now - polled_at)
    }

    /// Returns how long a worker has not answered, if that is too long.
    pub(super) fn silent_for(&self, worker: usize, now: Instant) -> Option<Duration> {
        self.unanswered_for(worker, now).filter(|_| self.silent.contains(&worker))
    }

    /// Returns how long a task has been in one call, if that is too long. `executor` is the first
    /// task of its executor.
    pub(super) fn stuck_for(&self, executor: TaskId, task: TaskId) -> Option<Duration> {
        let sample = self.executors.get(&executor)?;
        let is_stuck = sample.is_stuck && sample.busy_task() == Some(task);
        is_stuck.then(|| sample.taken_at - sample.unchanged_since)
    }

    /// Returns the tasks that were in a call of their own at the last poll.
    pub(super) fn busy_tasks(&self) -> Vec<TaskId> {
        self.executors.values().filter_map(ExecutorSample::busy_task).collect()
    }

    pub(super) fn task(&self, task: TaskId) -> Option<&TaskStats> {
        self.tasks.get(&task)
    }

    pub(super) fn executor(&self, first_task: TaskId) -> Option<&ExecutorStats> {
        self.executors.get(&first_task).map(|sample| &sample.stats)
    }

    pub(super) fn network(&self, worker: usize) -> Option<&NetworkStatus> {
        self.networks.get(&worker)
    }
}

/// The status requests that wait for the workers' answers, each with its deadline. `R` says where
/// a response goes.
pub(super) struct StatusRequests<R>(Vec<(R, Instant)>);

impl<R> StatusRequests<R> {
    pub(super) fn new() -> Self {
        Self(Vec::new())
    }

    pub(super) fn push(&mut self, requester: R, now: Instant) {
        self.0.push((requester, now + ANSWER_TIMEOUT));
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.0.first().map(|&(_, deadline)| deadline)
    }

    /// Removes the requests that are to be answered now.
    pub(super) fn take_due(&mut self, stats: &StatsCollector, now: Instant) -> Vec<R> {
        let all_answered = stats.unanswered.is_empty();
        let due = self.0.extract_if(.., |&mut (_, deadline)| all_answered || deadline <= now);
        due.map(|(requester, _)| requester).collect()
    }

    pub(super) fn take_all(&mut self) -> impl Iterator<Item = R> {
        self.0.drain(..).map(|(requester, _)| requester)
    }
}
