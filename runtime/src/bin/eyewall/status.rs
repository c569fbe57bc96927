//! `eyewall list` and `eyewall status`.

use std::{
    collections::BTreeMap,
    thread,
    time::{Duration, SystemTime},
};

use eyewall_runtime::{
    ControlError, Listing,
    status::{ExecutorStatus, Status, TaskStatus},
};

use crate::{
    table::{
        Column::{Left, Right},
        Table,
    },
    text::{age, bytes, count, escape, latency, or_dash, rounded_bytes, task_range},
};

pub fn list(listings: &[Listing]) -> String {
    let mut table = Table::new([
        Left("NAME"),
        Left("ID"),
        Right("PID"),
        Left("STATE"),
        Right("UPTIME"),
        Right("WORKERS"),
        Right("EXECUTORS"),
        Right("TASKS"),
    ]);
    for (listing, status) in listings.iter().zip(fetch_statuses(listings)) {
        let Listing { name, id, pid, .. } = listing;
        let pid = or_dash(*pid);
        match status {
            Ok(status) => {
                let remark = if status.problems(None).is_empty() { "" } else { ",unhealthy" };
                table.row([
                    name,
                    id,
                    &pid,
                    &format!("{}{remark}", status.state),
                    &age(status.uptime),
                    &status.workers.len(),
                    &status.executors.len(),
                    &status.tasks.len(),
                ]);
            }
            Err(ControlError::Ended) => {}
            Err(_) => table.row([name, id, &pid, &"unreachable", &"-", &"-", &"-", &"-"]),
        }
    }
    table.to_string()
}

/// Asks all supervisors in parallel, so that the timeouts of unresponsive ones do not add up.
fn fetch_statuses(listings: &[Listing]) -> Vec<Result<Status, ControlError>> {
    thread::scope(|scope| {
        let threads: Vec<_> =
            listings.iter().map(|listing| scope.spawn(|| listing.control().status())).collect();
        threads.into_iter().map(|thread| thread.join().expect("a request panicked")).collect()
    })
}

/// The first line of `status` and of `top`.
pub fn headline(status: &Status) -> String {
    format!(
        "{}: {}, up {}, {}, {}, {}",
        escape(&status.name),
        status.state,
        age(status.uptime),
        count(status.workers.len(), "worker"),
        count(status.executors.len(), "executor"),
        count(status.tasks.len(), "task"),
    )
}

/// The line on checkpoints, if the topology takes any.
pub fn checkpoints(status: &Status) -> Option<String> {
    let checkpoints = status.checkpoints.as_ref()?;
    let last = checkpoints.last.map_or("none yet".to_owned(), |last| {
        let took = last.duration.map(|duration| format!(", took {}", latency(Some(duration))));
        let (age, size) = (age(last.age), rounded_bytes(last.bytes));
        format!("{}, {age} old, {size}{}", last.number, took.unwrap_or_default())
    });
    let cause = checkpoints.recovery_cause.as_ref().map(|it| format!(" (last: {})", escape(it)));
    Some(format!(
        "checkpoint: {last}; failed: {}; recoveries: {}{}",
        checkpoints.failed,
        checkpoints.recoveries,
        cause.unwrap_or_default()
    ))
}

/// A line for each problem that the health check would report.
pub fn problems(status: &Status) -> Vec<String> {
    status.problems(None).iter().map(|problem| format!("problem: {}", escape(problem))).collect()
}

/// A line for each executor that keeps the others on its shared thread waiting.
pub fn held_threads(status: &Status) -> Vec<String> {
    let holders = status.executors.iter().filter(|executor| executor.holds_thread);
    let describe = |executor: &ExecutorStatus| {
        let thread = executor.thread?;
        let component = escape(&executor.component);
        let tasks = task_range(&executor.tasks);
        let worker = executor.worker;
        Some(format!(
            "warning: {component} ({tasks}) holds up shared thread {thread} of worker {worker}"
        ))
    };
    holders.filter_map(describe).collect()
}

/// All that `eyewall status` prints. Tables without rows are left out.
pub fn tables(status: &Status) -> String {
    let mut text = headline(status) + "\n";
    for line in checkpoints(status).into_iter().chain(problems(status)).chain(held_threads(status))
    {
        text += &format!("{line}\n");
    }
    for section in
        [workers, networks, executors, shared_threads, task_counts, event_time, user_metrics, lanes]
    {
        if let Some(table) = section(status) {
            text += &format!("\n{table}");
        }
    }
    text
}

fn workers(status: &Status) -> Option<String> {
    let mut table = Table::new([
        Right("WORKER"),
        Left("HOST"),
        Right("PID"),
        Right("RESTARTS"),
        Right("EXECUTORS"),
    ]);
    for (number, worker) in status.workers.iter().enumerate() {
        let executors = status.executors.iter().filter(|e| e.worker == number).count();
        table.row([&number, &worker.host, &or_dash(worker.pid), &worker.restarts, &executors]);
    }
    table.unless_empty()
}

fn networks(status: &Status) -> Option<String> {
    let mut table = Table::new([
        Right("WORKER"),
        Left("ADDRESS"),
        Left("DRIVER"),
        Right("RECEIVE BUFFERS"),
        Right("TRANSFER LIMIT"),
    ]);
    for (number, worker) in status.workers.iter().enumerate() {
        if let Some(network) = &worker.network {
            let receive = bytes(network.receive_bytes);
            let transfer = bytes(network.transfer_bytes);
            table.row([&number, &or_dash(worker.address), &network.driver, &receive, &transfer]);
        }
    }
    table.unless_empty()
}

fn executors(status: &Status) -> Option<String> {
    let mut table = Table::new([
        Left("COMPONENT"),
        Left("TASKS"),
        Right("WORKER"),
        Right("RECEIVE QUEUE"),
        Right("SEND QUEUE"),
        Right("BLOCKED"),
        Right("P50"),
        Right("P99"),
    ]);
    let mut receive_bytes = vec![0; status.executors.len()];
    let mut send_bytes = vec![0; status.executors.len()];
    for lane in &status.lanes {
        receive_bytes[lane.to] += lane.capacity as u64;
        if !lane.carries_acks {
            send_bytes[lane.from] += lane.capacity as u64;
        }
    }
    for (index, executor) in status.executors.iter().enumerate() {
        table.row([
            &executor.component,
            &task_range(&executor.tasks),
            &executor.worker,
            &bytes(receive_bytes[index]),
            &bytes(send_bytes[index]),
            &age(executor.blocked),
            &latency(executor.latency.percentile(50.0)),
            &latency(executor.latency.percentile(99.0)),
        ]);
    }
    table.unless_empty()
}

fn shared_threads(status: &Status) -> Option<String> {
    let mut threads = BTreeMap::<_, Vec<String>>::new();
    for executor in &status.executors {
        if let Some(thread) = executor.thread {
            let name = format!("{} ({})", executor.component, task_range(&executor.tasks));
            threads.entry((executor.worker, thread)).or_default().push(name);
        }
    }
    let mut table = Table::new([Right("WORKER"), Right("SHARED THREAD"), Left("EXECUTORS")]);
    for ((worker, thread), executors) in threads {
        table.row([&worker, &thread, &executors.join(", ")]);
    }
    table.unless_empty()
}

fn task_counts(status: &Status) -> Option<String> {
    let mut table = Table::new([
        Left("COMPONENT"),
        Right("TASK"),
        Right("EXECUTED"),
        Right("EMITTED"),
        Right("ACKED"),
        Right("FAILED"),
        Right("PENDING"),
        Right("REBUILDS"),
    ]);
    for task in &status.tasks {
        let TaskStatus { name, counts, .. } = task;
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
    table.unless_empty()
}

/// A row for each component that has a watermark or has had late tuples.
pub fn event_time(status: &Status) -> Option<String> {
    let mut table =
        Table::new([Left("COMPONENT"), Right("WATERMARK"), Right("BEHIND CLOCK"), Right("LATE")]);
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    for component in &status.components {
        let late = status.counts(&component.name).late;
        if component.watermark.is_some() || late > 0 {
            let since_epoch = component.watermark.and_then(|millis| millis.try_into().ok());
            let behind =
                since_epoch.and_then(|millis| now.checked_sub(Duration::from_millis(millis)));
            table.row([
                &component.name,
                &or_dash(component.watermark),
                &or_dash(behind.map(age)),
                &late,
            ]);
        }
    }
    table.unless_empty()
}

fn user_metrics(status: &Status) -> Option<String> {
    let mut table = Table::new([Left("COMPONENT"), Right("TASK"), Left("METRIC"), Right("VALUE")]);
    for task in &status.tasks {
        let counters = task.counters.iter().map(|(name, count)| (name, count.to_string()));
        let gauges = task.gauges.iter().map(|(name, value)| (name, format!("{value:?}")));
        for (name, value) in counters.chain(gauges) {
            table.row([&task.name.component, &task.name.id, name, &value]);
        }
    }
    table.unless_empty()
}

/// Lanes between the same two components share a row if their transport and size are the same.
fn lanes(status: &Status) -> Option<String> {
    let mut groups = BTreeMap::<_, usize>::new();
    for lane in &status.lanes {
        let ends = [lane.from, lane.to].map(|executor| &status.executors[executor].component);
        *groups.entry((lane.carries_acks, ends, lane.transport, lane.capacity)).or_default() += 1;
    }
    let mut table = Table::new([
        Left("FROM"),
        Left("TO"),
        Left("CARRYING"),
        Left("TRANSPORT"),
        Right("LANES"),
        Right("EACH"),
    ]);
    for ((carries_acks, [from, to], transport, capacity), lanes) in groups {
        let carrying = if carries_acks { "acks" } else { "tuples" };
        table.row([from, to, &carrying, &transport, &lanes, &bytes(capacity as u64)]);
    }
    table.unless_empty()
}

#[test]
fn shared_threads_are_listed_and_an_executor_that_holds_one_up_is_named() {
    use serde_json::json;

    let executor = |component: &str, task: u32, thread: Option<usize>, holds_thread: bool| {
        json!({
            "component": component, "tasks": task..task + 1, "worker": 1,
            "thread": thread, "holds_thread": holds_thread,
            "blocked_secs": 0, "idle_secs": 0, "latency": {"total_secs": 0, "buckets": []},
        })
    };
    let status = |executors: &[serde_json::Value]| -> Status {
        let status = json!({
            "name": "t", "state": "active", "uptime_secs": 1, "executors": executors,
            "components": [], "workers": [], "tasks": [], "lanes": [],
        });
        serde_json::from_value(status).unwrap()
    };
    let alone = executor("a", 1, None, false);
    assert!(!tables(&status(std::slice::from_ref(&alone))).to_lowercase().contains("thread"));

    let shared =
        status(&[alone, executor("b", 2, Some(0), true), executor("c", 3, Some(0), false)]);
    let warning = "warning: b (2) holds up shared thread 0 of worker 1";
    assert_eq!(held_threads(&shared), [warning]);
    let text = tables(&shared);
    assert!(text.contains(warning) && text.contains(" 0  b (2), c (3)\n"), "{text}");
}
