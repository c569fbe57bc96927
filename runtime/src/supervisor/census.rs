//! The coordinator's part that gathers the workers' figures, and notices a task that is stuck.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use super::{control::Reply, coordinator::Coordinator, host::Order};
use crate::{
    TaskId,
    protocol::{Call, ExecutorStats, Stats, TaskStats, ToWorker},
    status::NetworkStatus,
};

const PERIOD: Duration = Duration::from_secs(1);
/// While a drain has a deadline, so that there is somebody to name when it passes.
const PERIOD_WHEN_HALTED: Duration = Duration::from_millis(100);
/// How long a status waits for a worker's answer.
const PATIENCE: Duration = Duration::from_millis(500);

pub(super) struct Census {
    pub(super) started: Option<Instant>,
    last_poll: Instant,
    next_poll: Instant,
    /// The workers that have yet to answer, and since when. Each has one poll at a time.
    polled: BTreeMap<usize, Instant>,
    /// The workers that are to be polled, once they have answered.
    wanted: BTreeSet<usize>,
    /// The workers that have not answered for too long.
    silent: BTreeSet<usize>,
    /// Those who want a status, since when, and whether a poll has gone out for them.
    askers: Vec<(Reply, Instant, bool)>,
    pub(super) tasks: BTreeMap<TaskId, TaskStats>,
    /// By their first tasks.
    pub(super) executors: BTreeMap<TaskId, Seen>,
    pub(super) networks: BTreeMap<usize, NetworkStatus>,
}

pub(super) struct Seen {
    worker: usize,
    pub(super) stats: ExecutorStats,
    /// When it was first seen in this call with no wait for a lane since, and when last.
    since: Instant,
    at: Instant,
    warned: bool,
}

impl Seen {
    /// Its call, unless that is only waiting for room in a lane.
    fn own_call(&self) -> Option<Call> {
        self.stats.call.filter(|_| !self.stats.blocked)
    }

    /// How long `task` has been in one call, if that is too long.
    pub(super) fn stuck(&self, task: TaskId) -> Option<Duration> {
        (self.warned && self.own_call()?.task == task).then(|| self.at - self.since)
    }
}

impl Census {
    pub(super) fn new() -> Self {
        Self {
            started: None,
            last_poll: Instant::now(),
            next_poll: Instant::now(),
            polled: BTreeMap::new(),
            wanted: BTreeSet::new(),
            silent: BTreeSet::new(),
            askers: Vec::new(),
            tasks: BTreeMap::new(),
            executors: BTreeMap::new(),
            networks: BTreeMap::new(),
        }
    }

    pub(super) fn start(&mut self, now: Instant) {
        self.started.get_or_insert(now);
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.askers.iter().map(|(_, since, _)| *since + PATIENCE).chain([self.next_poll]).min()
    }

    pub(super) fn ask(&mut self, reply: Reply) {
        self.askers.push((reply, Instant::now(), false));
    }

    pub(super) fn record(&mut self, worker: usize, stats: Stats) {
        self.polled.remove(&worker);
        self.silent.remove(&worker);
        self.tasks.extend(stats.tasks);
        self.networks.extend(stats.network.map(|network| (worker, network)));
        let at = Instant::now();
        let mut before: BTreeMap<_, _> =
            self.executors.extract_if(.., |_, seen| seen.worker == worker).collect();
        for (first_task, stats) in stats.executors {
            let same = before.remove(&first_task).filter(|seen| {
                (seen.stats.call, seen.stats.blocked_nanos) == (stats.call, stats.blocked_nanos)
            });
            let (since, warned) = same.map_or((at, false), |seen| (seen.since, seen.warned));
            self.executors.insert(first_task, Seen { worker, stats, since, at, warned });
        }
    }

    pub(super) fn forget(&mut self, worker: usize) {
        self.polled.remove(&worker);
        self.silent.remove(&worker);
        self.networks.remove(&worker);
        self.executors.retain(|_, seen| seen.worker != worker);
    }

    pub(super) fn forget_executors(&mut self) {
        self.executors.clear();
    }

    /// How long `worker` has not answered, if that is too long.
    pub(super) fn silence(&self, worker: usize) -> Option<Duration> {
        self.polled.get(self.silent.get(&worker)?).map(Instant::elapsed)
    }

    /// The tasks that were in a call of their own at the last poll.
    pub(super) fn busy_tasks(&self) -> Vec<TaskId> {
        self.executors.values().filter_map(Seen::own_call).map(|call| call.task).collect()
    }
}

impl Coordinator {
    pub(super) fn take_census(&mut self, now: Instant) {
        let census = &mut self.census;
        let period = if self.memory.orders.halted { PERIOD_WHEN_HALTED } else { PERIOD };
        let period = period.min(self.settings.stuck_after / 2);
        if census.last_poll + period <= now || census.askers.iter().any(|(.., polled)| !polled) {
            census.last_poll = now;
            census.askers.iter_mut().for_each(|(.., polled)| *polled = true);
            census.wanted.extend(0..self.workers.len());
        }
        census.next_poll = census.last_poll + period;
        // An answer that is on its way may be older than the question, so it does not count.
        census.wanted.retain(|&number| match self.workers.get(number) {
            Some(worker) if worker.listens() && self.exit.is_none() => {
                let is_polled = census.polled.contains_key(&number);
                if !is_polled {
                    census.polled.insert(number, now);
                    self.fleet.order(worker.id, Order::Tell(ToWorker::Poll));
                }
                is_polled
            }
            _ => false,
        });

        for (&worker, &since) in &census.polled {
            let long = now - since;
            if long >= self.settings.stuck_after.max(PATIENCE) && census.silent.insert(worker) {
                tracing::warn!("worker {worker} has not answered for {long:.1?}");
            }
        }
        for seen in census.executors.values_mut().filter(|seen| !seen.warned) {
            let long = seen.at - seen.since;
            if let Some(call) = seen.own_call().filter(|_| long >= self.settings.stuck_after) {
                seen.warned = true;
                let task = self.plan.placement.name_of(call.task);
                tracing::warn!("{task} has been stuck in one call for {long:.1?}");
            }
        }

        let answered = census.polled.is_empty();
        let due: Vec<_> = census
            .askers
            .extract_if(.., |(_, since, _)| answered || *since + PATIENCE <= now)
            .collect();
        due.into_iter().for_each(|(reply, ..)| reply(Ok(Some(Box::new(self.status())))));
    }
}
