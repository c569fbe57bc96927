//! Builds a `Status` from the run's record and the workers' metrics.

use std::time::{Duration, Instant};

use super::{deployment::Deployment, stats::StatsCollector};
use crate::{
    progress::Progress,
    protocol::{CheckpointsRecord, Hello, RunRecord, TaskStats},
    status::{
        CheckpointStatus, ComponentStatus, ExecutorStatus, InputStatus, LaneStatus, LastCheckpoint,
        State, Status, TaskStatus, WorkerStatus,
    },
};

/// Everything that a status is made of. A leader and a follower each fill in what they know.
pub(super) struct StatusSources<'a> {
    pub(super) deployment: &'a Deployment,
    /// `None` while no run has been begun or taken over.
    pub(super) run: Option<&'a RunRecord>,
    pub(super) stats: &'a StatsCollector,
    /// Returns what the process of the worker with this number said when it started.
    pub(super) hello: &'a dyn Fn(usize) -> Option<&'a Hello>,
    pub(super) is_rebalancing: bool,
    pub(super) unreachable_hosts: Vec<usize>,
    pub(super) uptime: Duration,
    pub(super) now: Instant,
}

impl StatusSources<'_> {
    pub(super) fn build(&self) -> Status {
        let host_name = |&host: &usize| self.deployment.host_name(host).to_owned();
        Status {
            name: self.deployment.graph.name.clone(),
            state: self.state(),
            uptime: self.uptime,
            lost: self.run.and_then(|run| run.recovery.lost.clone()),
            unreachable_hosts: self.unreachable_hosts.iter().map(host_name).collect(),
            checkpoints: self.deployment.is_exactly_once().then(|| self.checkpoints()),
            components: self.components(),
            workers: (0..self.deployment.placement.workers).map(|it| self.worker(it)).collect(),
            executors: self.executors(),
            tasks: self.tasks(),
            lanes: self.lanes(),
        }
    }

    fn state(&self) -> State {
        match self.run {
            Some(run) if run.closing.is_some() => State::Draining,
            None | Some(RunRecord { started: false, .. }) => State::Starting,
            Some(run) if run.stopping || run.rounds.finishing.is_some() => State::Draining,
            Some(_) if self.is_rebalancing => State::Rebalancing,
            Some(run) if run.wanted_active == Some(false) => State::Inactive,
            Some(_) => State::Active,
        }
    }

    fn checkpoints(&self) -> CheckpointStatus {
        let CheckpointsRecord { last, completed, failed, failure, recoveries, recovery_cause } =
            self.run.map(|run| run.checkpoints.clone()).unwrap_or_default();
        let last = last.map(|last| LastCheckpoint {
            number: last.number,
            age: last.age_then.saturating_add(self.uptime.saturating_sub(last.known_at)),
            bytes: last.bytes,
            duration: last.duration,
        });
        CheckpointStatus { last, completed, failed, failure, recoveries, recovery_cause }
    }

    fn components(&self) -> Vec<ComponentStatus> {
        let components = &self.deployment.graph.components;
        let progress = |task| self.stats.task(task).map(|it| it.progress).unwrap_or_default();
        let mut statuses = Vec::new();
        for (component, (name, tasks)) in
            components.iter().zip(&*self.deployment.placement.directory)
        {
            let inputs = component.inputs.iter().map(|input| InputStatus {
                component: components[input.source].name.to_string(),
                stream: components[input.source].outputs[input.stream].name.to_owned(),
                grouping: input.grouping_name.to_owned(),
            });
            statuses.push(ComponentStatus {
                name: name.to_string(),
                is_spout: component.is_spout,
                tasks: tasks.clone(),
                inputs: inputs.collect(),
                watermark: Progress::merge(tasks.clone().map(progress)).finite_watermark(),
            });
        }
        statuses
    }

    fn worker(&self, number: usize) -> WorkerStatus {
        let hello = (self.hello)(number);
        let restarts = self.run.and_then(|run| run.workers.restarts.get(&number));
        WorkerStatus {
            host: self.deployment.host_name(self.deployment.host_of(number)).to_owned(),
            pid: hello.map(|hello| hello.pid),
            address: hello.and_then(|hello| hello.address),
            restarts: restarts.copied().unwrap_or(0),
            silent: self.stats.silent_for(number, self.now),
            network: self.stats.network(number).cloned(),
        }
    }

    fn executors(&self) -> Vec<ExecutorStatus> {
        let placement = &self.deployment.placement;
        let executors = placement.executors.iter().map(|executor| {
            let stats = self.stats.executor(executor.tasks.start);
            ExecutorStatus {
                component: placement.directory[executor.component].0.to_string(),
                tasks: executor.tasks.clone(),
                worker: executor.worker,
                thread: stats.and_then(|stats| stats.thread),
                holds_thread: stats.is_some_and(|stats| stats.holds_thread),
                blocked: Duration::from_nanos(stats.map_or(0, |stats| stats.blocked_nanos)),
                idle: Duration::from_nanos(stats.map_or(0, |stats| stats.idle_nanos)),
                latency: stats.map(|stats| stats.latency.clone()).unwrap_or_default(),
            }
        });
        executors.collect()
    }

    fn tasks(&self) -> Vec<TaskStatus> {
        let placement = &self.deployment.placement;
        let mut statuses = Vec::new();
        for (index, executor) in placement.executors.iter().enumerate() {
            for task in executor.tasks.clone() {
                let TaskStats { counts, progress, counters, gauges, errors } =
                    self.stats.task(task).cloned().unwrap_or_default();
                statuses.push(TaskStatus {
                    name: placement.name_of(task),
                    executor: index,
                    counts,
                    watermark: progress.finite_watermark(),
                    counters,
                    gauges,
                    errors,
                    stuck: self.stats.stuck_for(executor.tasks.start, task),
                });
            }
        }
        statuses
    }

    fn lanes(&self) -> Vec<LaneStatus> {
        let first_task =
            |executor: usize| self.deployment.placement.executors[executor].tasks.start;
        let lanes = self.deployment.lanes.iter().map(|lane| {
            let reader = self.stats.executor(first_task(lane.to));
            let backlog = reader.and_then(|stats| stats.backlogs.get(&first_task(lane.from)));
            LaneStatus {
                from: lane.from,
                to: lane.to,
                carries_acks: lane.carries_acks,
                capacity: lane.capacity,
                backlog: backlog.map_or(0, |&bytes| bytes.min(lane.capacity)),
                transport: lane.transport,
            }
        });
        lanes.collect()
    }
}
