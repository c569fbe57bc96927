//! The coordinator's part that gathers the workers' figures, and notices a task that is stuck.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use super::{control::Reply, coordinator::Coordinator, host::Order};
use crate::{
    TaskId,
    protocol::{Call, ExecutorStats, Exit, Stats, ToWorker},
    status::{
        Counts, ExecutorStatus, LaneStatus, NetworkStatus, State, Status, TaskStatus, WorkerStatus,
    },
};

const PERIOD: Duration = Duration::from_secs(1);
/// While a drain has a deadline, so that there is somebody to name when it passes.
const PERIOD_WHEN_HALTED: Duration = Duration::from_millis(100);
/// How long a status waits for a worker's answer.
const PATIENCE: Duration = Duration::from_millis(500);

pub(super) struct Census {
    started: Option<Instant>,
    last_poll: Instant,
    next_poll: Instant,
    /// The workers that have yet to answer.
    polled: BTreeSet<usize>,
    /// Those who want a status, since when, and whether a poll has gone out for them.
    askers: Vec<(Reply, Instant, bool)>,
    counts: BTreeMap<TaskId, Counts>,
    /// By their first tasks.
    executors: BTreeMap<TaskId, Seen>,
    networks: BTreeMap<usize, NetworkStatus>,
}

struct Seen {
    worker: usize,
    stats: ExecutorStats,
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
}

impl Census {
    pub(super) fn new() -> Self {
        Self {
            started: None,
            last_poll: Instant::now(),
            next_poll: Instant::now(),
            polled: BTreeSet::new(),
            askers: Vec::new(),
            counts: BTreeMap::new(),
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
        self.counts.extend(stats.tasks);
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
        self.networks.remove(&worker);
        self.executors.retain(|_, seen| seen.worker != worker);
    }

    pub(super) fn forget_executors(&mut self) {
        self.executors.clear();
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
            for worker in
                self.workers.iter().filter(|worker| worker.listens() && self.exit.is_none())
            {
                if census.polled.insert(worker.id.number) {
                    self.fleet.order(worker.id, Order::Tell(ToWorker::Poll));
                }
            }
        }
        census.next_poll = census.last_poll + period;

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

    fn state(&self) -> State {
        let over = self.workers.iter().all(|worker| !worker.is_alive());
        match &self.exit {
            Some((Exit::EndOfInput, _)) if over => State::Finished,
            Some((Exit::Stop, _)) if over => State::Stopped,
            Some(_) => State::Draining,
            None if !self.memory.started => State::Starting,
            None if self.stop.is_some() || self.rounds.finishing.is_some() => State::Draining,
            None if self.rebalancing.is_some() => State::Rebalancing,
            None if self.memory.deactivated => State::Inactive,
            None => State::Active,
        }
    }

    pub(super) fn status(&self) -> Status {
        let (census, placement, hosts) = (&self.census, &self.plan.placement, &self.settings.hosts);
        let workers = self.workers.iter().map(|worker| WorkerStatus {
            host: hosts.list[hosts.host_of(worker.id.number)].name.clone(),
            pid: worker.hello.as_ref().map(|hello| hello.pid),
            address: worker.hello.as_ref().and_then(|hello| hello.address),
            restarts: worker.restarts,
            network: census.networks.get(&worker.id.number).cloned(),
        });
        let (mut executors, mut tasks) = (Vec::new(), Vec::new());
        for executor in &placement.executors {
            let seen = census.executors.get(&executor.tasks.start);
            executors.push(ExecutorStatus {
                component: placement.directory[executor.component].0.to_string(),
                tasks: executor.tasks.clone(),
                worker: executor.worker,
                blocked: Duration::from_nanos(seen.map_or(0, |seen| seen.stats.blocked_nanos)),
                idle: Duration::from_nanos(seen.map_or(0, |seen| seen.stats.idle_nanos)),
                latency: seen
                    .iter()
                    .flat_map(|seen| &seen.stats.latency)
                    .map(|&(most, count)| (Duration::from_nanos(most), count))
                    .collect(),
            });
            tasks.extend(executor.tasks.clone().map(|task| {
                let stuck = seen
                    .filter(|seen| seen.warned && seen.own_call().is_some_and(|c| c.task == task));
                TaskStatus {
                    name: placement.name_of(task),
                    counts: census.counts.get(&task).copied().unwrap_or_default(),
                    stuck: stuck.map(|seen| seen.at - seen.since),
                }
            }));
        }
        let lanes = self.plan.lanes.iter().map(|lane| LaneStatus {
            from: lane.from,
            to: lane.to,
            carries_acks: lane.carries_acks,
            capacity: lane.capacity,
            transport: lane.transport,
        });
        Status {
            name: self.topology.name().to_owned(),
            state: self.state(),
            uptime: census.started.map_or(Duration::ZERO, |started| started.elapsed()),
            workers: workers.collect(),
            executors,
            tasks,
            lanes: lanes.collect(),
        }
    }
}
