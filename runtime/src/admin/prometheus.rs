//! A status in Prometheus's text format. Users' names are only ever the values of labels.

use std::{
    fmt::{Display, Write},
    time::Duration,
};

use crate::status::{CheckpointStatus, Counts, Latency, State, Status, TaskStatus};

type Count = fn(&Counts) -> u64;

/// The name, the help text, the value, and whether spouts and bolts have the counter, in that order.
const TASK_COUNTERS: [(&str, &str, Count, [bool; 2]); 7] = [
    ("task_executed_total", "Tuples that a bolt has taken.", |c| c.executed, [false, true]),
    ("task_emitted_total", "Tuples emitted.", |c| c.emitted, [true, true]),
    ("task_acked_total", "A spout's messages that were acked.", |c| c.acked, [true, false]),
    ("task_failed_total", "Messages or inputs that failed.", |c| c.failed, [true, true]),
    ("task_timed_out_total", "A spout's messages that timed out.", |c| c.timed_out, [true, false]),
    ("task_rebuilds_total", "Times that the task was rebuilt.", |c| c.rebuilds, [true, true]),
    ("task_late_total", "Tuples sent to a stream of late tuples.", |c| c.late, [true, true]),
];

/// Renders only what runs on `host`, so that the series of all hosts add up.
pub(super) fn render(status: &Status, host: &str) -> String {
    let mut page =
        Page { text: String::new(), topology: label("topology", &status.name), family: "" };
    page.family("gauge", "topology_active", "1 while the spouts are being asked for tuples.");
    page.sample("", u8::from(status.state == State::Active));
    page.family("gauge", "topology_uptime_seconds", "Time since the spouts were first activated.");
    page.sample("", status.uptime.as_secs_f64());
    page.family("gauge", "topology_lost", "1 once state or untracked tuples have been lost.");
    page.sample("", u8::from(status.lost.is_some()));

    if let Some(checkpoints) = &status.checkpoints {
        render_checkpoints(&mut page, checkpoints);
    }

    let workers = status.workers.iter().enumerate().filter(|(_, worker)| worker.host == host);
    let workers: Vec<_> = workers.map(|(number, w)| (label("worker", number), w)).collect();
    page.family("gauge", "worker_up", "1 while the worker runs and answers.");
    for (labels, worker) in &workers {
        page.sample(labels, u8::from(worker.pid.is_some() && worker.silent.is_none()));
    }
    page.family("counter", "worker_restarts_total", "Times that the worker was restarted.");
    workers.iter().for_each(|(labels, worker)| page.sample(labels, worker.restarts));

    let is_here = |executor: usize| status.workers[status.executors[executor].worker].host == host;
    render_tasks(&mut page, status, is_here);
    render_executors(&mut page, status, is_here);
    page.text
}

fn render_checkpoints(page: &mut Page, checkpoints: &CheckpointStatus) {
    page.family("counter", "checkpoints_completed_total", "Checkpoints that were completed.");
    page.sample("", checkpoints.completed);
    page.family("counter", "checkpoints_failed_total", "Checkpoints that could not be stored.");
    page.sample("", checkpoints.failed);
    page.family("counter", "recoveries_total", "Times that all tasks went back to a checkpoint.");
    page.sample("", checkpoints.recoveries);
    let Some(last) = checkpoints.last else { return };
    page.family("gauge", "checkpoint_age_seconds", "Time since the last checkpoint was completed.");
    page.sample("", last.age.as_secs_f64());
    page.family("gauge", "checkpoint_size_bytes", "The size of the last checkpoint.");
    page.sample("", last.bytes);
    if let Some(duration) = last.duration {
        page.family("gauge", "checkpoint_duration_seconds", "How long the last checkpoint took.");
        page.sample("", duration.as_secs_f64());
    }
}

fn render_tasks(page: &mut Page, status: &Status, is_here: impl Fn(usize) -> bool) {
    let describe = |task: &TaskStatus| {
        let labels = label("component", &task.name.component) + &label("task", task.name.id);
        (labels, is_spout(status, &task.name.component))
    };
    let tasks = status.tasks.iter().filter(|task| is_here(task.executor));
    let tasks: Vec<_> = tasks.map(|task| (describe(task), task)).collect();
    for (name, help, count, [spouts, bolts]) in TASK_COUNTERS {
        page.family("counter", name, help);
        for ((labels, is_spout), task) in &tasks {
            let has_counter = if *is_spout { spouts } else { bolts };
            if has_counter {
                page.sample(labels, count(&task.counts));
            }
        }
    }
    page.family("gauge", "task_pending", "A spout's messages that are neither acked nor failed.");
    for ((labels, _), task) in tasks.iter().filter(|((_, is_spout), _)| *is_spout) {
        page.sample(labels, task.counts.pending);
    }
    page.family("gauge", "task_watermark_seconds", "The watermark that the task passes on.");
    for ((labels, _), task) in &tasks {
        if let Some(watermark) = task.watermark {
            page.sample(labels, watermark as f64 / 1000.0);
        }
    }
    page.family("gauge", "task_stuck_seconds", "Time in one call, once that is too long; else 0.");
    for ((labels, _), task) in &tasks {
        page.sample(labels, task.stuck.unwrap_or_default().as_secs_f64());
    }
    page.family("counter", "user_counter_total", "A task's own counters.");
    for ((labels, _), task) in &tasks {
        for (name, count) in &task.counters {
            page.sample(&(labels.clone() + &label("name", name)), count);
        }
    }
    page.family("gauge", "user_gauge", "A task's own gauges.");
    for ((labels, _), task) in &tasks {
        for (name, value) in &task.gauges {
            let value = format!("{value:?}").replace("-inf", "-Inf").replace("inf", "+Inf");
            page.sample(&(labels.clone() + &label("name", name)), value);
        }
    }
}

fn render_executors(page: &mut Page, status: &Status, is_here: impl Fn(usize) -> bool) {
    // The backlog and the capacity of each executor's inbound lanes.
    let mut queues = vec![(0, 0); status.executors.len()];
    for lane in &status.lanes {
        queues[lane.to].0 += lane.backlog;
        queues[lane.to].1 += lane.capacity;
    }
    let executors = status.executors.iter().zip(queues).enumerate().filter(|(id, _)| is_here(*id));
    let executors: Vec<_> = executors
        .map(|(_, (executor, queue))| {
            let tasks = format!("{}-{}", executor.tasks.start, executor.tasks.end - 1);
            (label("component", &executor.component) + &label("executor", tasks), executor, queue)
        })
        .collect();

    page.family("gauge", "executor_queue_bytes", "Bytes that wait in its inbound lanes.");
    executors.iter().for_each(|(labels, _, queue)| page.sample(labels, queue.0));
    page.family("gauge", "executor_queue_capacity_bytes", "The size of its inbound lanes.");
    executors.iter().for_each(|(labels, _, queue)| page.sample(labels, queue.1));
    page.family("counter", "executor_blocked_seconds_total", "Time waited for room in full lanes.");
    executors.iter().for_each(|(labels, e, _)| page.sample(labels, e.blocked.as_secs_f64()));
    page.family("counter", "executor_idle_seconds_total", "Time waited for something to do.");
    executors.iter().for_each(|(labels, e, _)| page.sample(labels, e.idle.as_secs_f64()));
    for (of_spouts, name, help) in [
        (true, "complete_latency_seconds", "A spout's times from emit to ack."),
        (false, "execute_latency_seconds", "A bolt's times in execute."),
    ] {
        page.family("histogram", name, help);
        for (labels, executor, _) in &executors {
            if is_spout(status, &executor.component) == of_spouts {
                page.histogram(labels, &executor.latency);
            }
        }
    }
}

fn is_spout(status: &Status, name: &str) -> bool {
    status.components.iter().any(|component| component.is_spout && component.name == name)
}

/// Formats a label, with the comma that goes before it.
fn label(name: &str, value: impl Display) -> String {
    let value = value.to_string().replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    format!(",{name}=\"{value}\"")
}

struct Page {
    text: String,
    /// The label that every sample has.
    topology: String,
    /// The name of the samples that follow.
    family: &'static str,
}

impl Page {
    fn family(&mut self, kind: &str, name: &'static str, help: &str) {
        self.family = name;
        let _ = writeln!(self.text, "# HELP eyewall_{name} {help}\n# TYPE eyewall_{name} {kind}");
    }

    fn sample(&mut self, labels: &str, value: impl Display) {
        self.part("", labels, value);
    }

    fn part(&mut self, suffix: &str, labels: &str, value: impl Display) {
        let (family, topology) = (self.family, &self.topology[1..]);
        let _ = writeln!(self.text, "eyewall_{family}{suffix}{{{topology}{labels}}} {value}");
    }

    /// The bounds are the powers of four from 64 ns to 69 s. No bucket of `latency` straddles one.
    fn histogram(&mut self, labels: &str, latency: &Latency) {
        for nanos in (3..=18).map(|power| 4_u64.pow(power)) {
            let within = latency.buckets.iter().filter(|b| b.up_to <= Duration::from_nanos(nanos));
            let labels = labels.to_owned() + &label("le", nanos as f64 / 1e9);
            self.part("_bucket", &labels, within.map(|bucket| bucket.count).sum::<u64>());
        }
        self.part("_bucket", &(labels.to_owned() + &label("le", "+Inf")), latency.count());
        self.part("_sum", labels, latency.total.as_secs_f64());
        self.part("_count", labels, latency.count());
    }
}
