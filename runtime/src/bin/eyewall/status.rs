//! `eyewall list` and `eyewall status`.

use std::{collections::BTreeMap, thread};

use eyewall_runtime::{ControlError, Listing, status::Status};

use crate::{
    table::Table,
    text::{age, bytes, count, latency, or_dash, plain, tasks},
};

pub fn list(listings: &[Listing]) -> String {
    let mut table =
        Table::new(["<NAME", "<ID", "PID", "<STATE", "UPTIME", "WORKERS", "EXECUTORS", "TASKS"]);
    // Side by side, so that supervisors that do not answer are waited for only once.
    let statuses: Vec<_> = thread::scope(|scope| {
        let asking: Vec<_> =
            listings.iter().map(|l| scope.spawn(|| l.control().status())).collect();
        asking.into_iter().filter_map(|thread| thread.join().ok()).collect()
    });
    for (Listing { name, id, pid, .. }, status) in listings.iter().zip(statuses) {
        let pid = or_dash(*pid);
        match status {
            Ok(status) => {
                let remark = if status.problems(None).is_empty() { "" } else { ",unhealthy" };
                let Status { state, uptime, workers, executors, tasks, .. } = status;
                let (state, uptime) = (format!("{state}{remark}"), age(uptime));
                let (workers, executors, tasks) = (workers.len(), executors.len(), tasks.len());
                table.row([name, id, &pid, &state, &uptime, &workers, &executors, &tasks]);
            }
            Err(ControlError::Ended) => {}
            Err(_) => table.row([name, id, &pid, &"unreachable", &"-", &"-", &"-", &"-"]),
        }
    }
    table.to_string()
}

/// One line on the whole, and one for each problem.
pub fn summary(status: &Status) -> String {
    let headline = format!(
        "{}: {}, up {}, {}, {}, {}",
        status.name,
        status.state,
        age(status.uptime),
        count(status.workers.len(), "worker"),
        count(status.executors.len(), "executor"),
        count(status.tasks.len(), "task"),
    );
    let problems = status.problems(None).into_iter().map(|problem| format!("problem: {problem}"));
    [headline].into_iter().chain(problems).map(|line| plain(&line) + "\n").collect()
}

pub fn status(status: &Status) -> String {
    let sections = [summary, workers, networks, executors, counts, own_metrics, lanes];
    let sections = sections.map(|section| section(status));
    sections.into_iter().filter(|section| !section.is_empty()).collect::<Vec<_>>().join("\n")
}

fn unless_empty<const N: usize>(table: Table<N>) -> String {
    if table.is_empty() { String::new() } else { table.to_string() }
}

fn workers(status: &Status) -> String {
    let mut table = Table::new(["WORKER", "<HOST", "PID", "RESTARTS", "EXECUTORS"]);
    for (number, worker) in status.workers.iter().enumerate() {
        let executors = status.executors.iter().filter(|e| e.worker == number).count();
        table.row([&number, &worker.host, &or_dash(worker.pid), &worker.restarts, &executors]);
    }
    unless_empty(table)
}

fn networks(status: &Status) -> String {
    let mut table =
        Table::new(["WORKER", "<ADDRESS", "<DRIVER", "RECEIVE BUFFERS", "TRANSFER LIMIT"]);
    for (number, worker) in status.workers.iter().enumerate() {
        if let Some(network) = &worker.network {
            let (receive, transfer) = (bytes(network.receive_bytes), bytes(network.transfer_bytes));
            table.row([&number, &or_dash(worker.address), &network.driver, &receive, &transfer]);
        }
    }
    unless_empty(table)
}

fn executors(status: &Status) -> String {
    let mut table = Table::new([
        "<COMPONENT",
        "<TASKS",
        "WORKER",
        "RECEIVE QUEUE",
        "SEND QUEUE",
        "BLOCKED",
        "P50",
        "P99",
    ]);
    let mut queues = vec![[0; 2]; status.executors.len()];
    for lane in &status.lanes {
        queues[lane.to][0] += lane.capacity as u64;
        queues[lane.from][1] += if lane.carries_acks { 0 } else { lane.capacity as u64 };
    }
    for (executor, [receive, send]) in status.executors.iter().zip(queues) {
        table.row([
            &executor.component,
            &tasks(&executor.tasks),
            &executor.worker,
            &bytes(receive),
            &bytes(send),
            &age(executor.blocked),
            &latency(executor.latency.percentile(50.0)),
            &latency(executor.latency.percentile(99.0)),
        ]);
    }
    unless_empty(table)
}

fn counts(status: &Status) -> String {
    let mut table = Table::new([
        "<COMPONENT",
        "TASK",
        "EXECUTED",
        "EMITTED",
        "ACKED",
        "FAILED",
        "PENDING",
        "REBUILDS",
    ]);
    for task in &status.tasks {
        let (name, counts) = (&task.name, &task.counts);
        table.row([
            &name.component,
            &name.id,
            &counts.executed,
            &counts.emitted,
            &counts.acked,
            &counts.failed,
            &counts.pending,
            &counts.rebuilds,
        ]);
    }
    unless_empty(table)
}

fn own_metrics(status: &Status) -> String {
    let mut table = Table::new(["<COMPONENT", "TASK", "<METRIC", "VALUE"]);
    for task in &status.tasks {
        let counters = task.counters.iter().map(|(name, count)| (name, count.to_string()));
        let gauges = task.gauges.iter().map(|(name, value)| (name, format!("{value:?}")));
        for (name, value) in counters.chain(gauges) {
            table.row([&task.name.component, &task.name.id, name, &value]);
        }
    }
    unless_empty(table)
}

/// Lanes that are alike share a row.
fn lanes(status: &Status) -> String {
    let mut alike = BTreeMap::<_, usize>::new();
    for lane in &status.lanes {
        let ends = [lane.from, lane.to].map(|executor| &status.executors[executor].component);
        *alike.entry((lane.carries_acks, ends, lane.transport, lane.capacity)).or_default() += 1;
    }
    let mut table = Table::new(["<FROM", "<TO", "<CARRYING", "<TRANSPORT", "LANES", "EACH"]);
    for ((carries_acks, [from, to], transport, capacity), lanes) in alike {
        let carrying = if carries_acks { "acks" } else { "tuples" };
        table.row([from, to, &carrying, &transport, &lanes, &bytes(capacity as u64)]);
    }
    unless_empty(table)
}
