//! What each component did between two statuses.

use std::time::Duration;

use crate::status::{ComponentStatus, Counts, ExecutorStatus, Latency, Status};

/// Two statuses of one run, and the time between them.
#[derive(Debug)]
pub struct Interval<'a> {
    pub before: &'a Status,
    pub now: &'a Status,
    pub length: Duration,
}

/// What one component did in an interval. The rates are per second.
#[derive(Debug)]
pub struct Activity<'a> {
    pub component: &'a ComponentStatus,
    pub executors: usize,
    /// The tuples that a bolt executed, or a spout's messages that were acked.
    pub input_rate: f64,
    pub output_rate: f64,
    pub failure_rate: f64,
    pub latency: Latency,
    /// The sum of its executors' busy shares.
    pub busy_executors: f64,
    /// The load of the executor with the most pressure, since one hot key is enough to slow a
    /// topology down. It is `None` if every executor is new or unreachable.
    pub load: Option<Load>,
}

/// How hard one executor worked. Each field is a share from 0 to 1.
#[derive(Clone, Copy, Debug)]
pub struct Load {
    /// The share of the time in which it was neither idle nor blocked.
    pub busy: f64,
    /// The share of the time in which it waited for room in a full lane.
    pub blocked: f64,
    /// How full its fullest inbound lane of tuples is.
    pub queue: f64,
}

impl Load {
    /// How close the executor is to its limit. A full queue counts too, unless the executor is
    /// blocked itself, because a bolt that has paused its input is idle and still slows the rest.
    pub fn pressure(&self) -> f64 {
        self.busy.max(self.queue * (1.0 - self.blocked))
    }
}

impl<'a> Interval<'a> {
    pub fn activities(&self) -> Vec<Activity<'a>> {
        let mut queues = vec![0.0_f64; self.now.executors.len()];
        for lane in self.now.lanes.iter().filter(|lane| !lane.carries_acks) {
            queues[lane.to] = queues[lane.to].max(lane.backlog as f64 / lane.capacity as f64);
        }
        self.now.components.iter().map(|component| self.activity(component, &queues)).collect()
    }

    fn activity(&self, component: &'a ComponentStatus, queues: &[f64]) -> Activity<'a> {
        let mut executors = 0;
        let mut latency = Latency::default();
        let mut loads = Vec::new();
        for (executor, &queue) in self.now.executors.iter().zip(queues) {
            if executor.component != component.name {
                continue;
            }
            executors += 1;
            if let Some(earlier) = self.earlier_sample(executor) {
                latency = latency + &executor.latency.since(&earlier.latency);
                loads.push(self.load(earlier, executor, queue));
            } else {
                latency = latency + &executor.latency;
            }
        }
        Activity {
            component,
            executors,
            input_rate: self.rate(component, |counts| counts.executed + counts.acked),
            output_rate: self.rate(component, |counts| counts.emitted),
            failure_rate: self.rate(component, |counts| counts.failed),
            latency,
            busy_executors: loads.iter().map(|load| load.busy).sum(),
            load: loads.into_iter().max_by(|a, b| a.pressure().total_cmp(&b.pressure())),
        }
    }

    /// How fast a counter rose, summed over the component's tasks.
    fn rate(&self, component: &ComponentStatus, counter: fn(&Counts) -> u64) -> f64 {
        let mut increase = 0;
        for (now, before) in self.now.tasks.iter().zip(&self.before.tasks) {
            if component.tasks.contains(&now.name.id) {
                let count = counter(&now.counts);
                // A counter that has fallen was restarted from zero in another process.
                increase += count.checked_sub(counter(&before.counts)).unwrap_or(count);
            }
        }
        increase as f64 / self.length.as_secs_f64()
    }

    /// The executor as it was at the start of the interval. It is `None` if the executor has been
    /// replaced since, or if its worker does not answer.
    fn earlier_sample(&self, executor: &ExecutorStatus) -> Option<&'a ExecutorStatus> {
        let earlier =
            self.before.executors.iter().find(|earlier| earlier.tasks == executor.tasks)?;
        let worker = &self.now.workers[executor.worker];
        let is_same_process =
            worker.pid.is_some() && worker.pid == self.before.workers[earlier.worker].pid;
        // A rebalance makes new executors, whose times start at zero.
        let is_same_executor = earlier.idle <= executor.idle && earlier.blocked <= executor.blocked;
        (is_same_process && is_same_executor && worker.silent.is_none()).then_some(earlier)
    }

    fn load(&self, before: &ExecutorStatus, now: &ExecutorStatus, queue: f64) -> Load {
        let share = |time: Duration| time.div_duration_f64(self.length).min(1.0);
        let idle = share(now.idle - before.idle);
        let blocked = share(now.blocked - before.blocked);
        Load { busy: (1.0 - idle - blocked).max(0.0), blocked, queue }
    }
}
