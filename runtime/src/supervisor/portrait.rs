//! The coordinator's part that turns its plan and its census into a status.

use std::time::Duration;

use super::coordinator::Coordinator;
use crate::{
    protocol::{Exit, TaskStats},
    status::{
        ComponentStatus, ExecutorStatus, InputStatus, LaneStatus, State, Status, TaskStatus,
        WorkerStatus,
    },
};

impl Coordinator {
    pub(super) fn status(&self) -> Status {
        Status {
            name: self.topology.name().to_owned(),
            state: self.state(),
            uptime: self.census.started.map_or(Duration::ZERO, |started| started.elapsed()),
            components: self.portray_components(),
            workers: self.portray_workers(),
            executors: self.portray_executors(),
            tasks: self.portray_tasks(),
            lanes: self.portray_lanes(),
        }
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

    fn portray_components(&self) -> Vec<ComponentStatus> {
        let components = &self.topology.graph.components;
        let all = components.iter().zip(&*self.plan.placement.directory);
        all.map(|(component, (name, tasks))| {
            let inputs = component.inputs.iter().map(|input| InputStatus {
                component: components[input.source].name.to_string(),
                stream: components[input.source].outputs[input.stream].name.to_owned(),
                grouping: input.grouping_name.to_owned(),
            });
            ComponentStatus {
                name: name.to_string(),
                is_spout: component.is_spout,
                tasks: tasks.clone(),
                inputs: inputs.collect(),
            }
        })
        .collect()
    }

    /// Those of the placement, even while the roster waits for a host to join.
    fn portray_workers(&self) -> Vec<WorkerStatus> {
        let hosts = &self.settings.hosts;
        let portray = |number: usize| {
            let worker = self.workers.get(number);
            let hello = worker.and_then(|worker| worker.hello.as_ref());
            WorkerStatus {
                host: hosts.list[hosts.host_of(number)].name.clone(),
                pid: hello.map(|hello| hello.pid),
                address: hello.and_then(|hello| hello.address),
                restarts: worker.map_or(0, |worker| worker.restarts),
                silent: self.census.silence(number),
                network: self.census.networks.get(&number).cloned(),
            }
        };
        (0..self.plan.placement.workers).map(portray).collect()
    }

    fn portray_executors(&self) -> Vec<ExecutorStatus> {
        let placement = &self.plan.placement;
        let executors = placement.executors.iter().map(|executor| {
            let stats = self.census.executors.get(&executor.tasks.start).map(|seen| &seen.stats);
            ExecutorStatus {
                component: placement.directory[executor.component].0.to_string(),
                tasks: executor.tasks.clone(),
                worker: executor.worker,
                blocked: Duration::from_nanos(stats.map_or(0, |stats| stats.blocked_nanos)),
                idle: Duration::from_nanos(stats.map_or(0, |stats| stats.idle_nanos)),
                latency: stats.map(|stats| stats.latency.clone()).unwrap_or_default(),
            }
        });
        executors.collect()
    }

    fn portray_tasks(&self) -> Vec<TaskStatus> {
        let (census, placement) = (&self.census, &self.plan.placement);
        let mut all = Vec::new();
        for (executor, tasks) in placement.executors.iter().map(|e| &e.tasks).enumerate() {
            let seen = census.executors.get(&tasks.start);
            all.extend(tasks.clone().map(|task| {
                let TaskStats { counts, counters, gauges } =
                    census.tasks.get(&task).cloned().unwrap_or_default();
                let (name, stuck) = (placement.name_of(task), seen.and_then(|s| s.stuck(task)));
                TaskStatus { name, executor, counts, counters, gauges, stuck }
            }));
        }
        all
    }

    fn portray_lanes(&self) -> Vec<LaneStatus> {
        let first_task = |executor: usize| self.plan.placement.executors[executor].tasks.start;
        let lanes = self.plan.lanes.iter().map(|lane| {
            let reader = self.census.executors.get(&first_task(lane.to));
            let backlog = reader.and_then(|seen| seen.stats.backlogs.get(&first_task(lane.from)));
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
