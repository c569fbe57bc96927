//! What the page shows of one interval. `assets/types.d.ts` describes the JSON, which may change in
//! any release.

use std::time::Duration;

use serde::Serialize;
use serde_json::{Value as Json, json};

use crate::{
    activity::{
        Activity, Interval,
        bottleneck::{self, Bottleneck},
    },
    status::{Latency, State, Status},
};

/// One point of the charts. The rates are those of all spouts together.
#[derive(Serialize)]
pub(super) struct Point {
    pub(super) time: f64,
    emitted: f64,
    acked: f64,
    failed: f64,
    /// From a spout's emit to its ack.
    complete: Option<Percentiles>,
    /// In `execute`, in the slowest bolt.
    execute: Option<Percentiles>,
}

#[derive(Serialize)]
struct Percentiles {
    p50: f64,
    p99: f64,
}

fn percentiles(latency: &Latency) -> Option<Percentiles> {
    let seconds = |percent| latency.percentile(percent).as_ref().map(Duration::as_secs_f64);
    Some(Percentiles { p50: seconds(50.0)?, p99: seconds(99.0)? })
}

/// `time` is the end of the interval, in seconds since the Unix epoch.
pub(super) fn describe(interval: &Interval<'_>, time: f64) -> (Json, Point) {
    let status = interval.now;
    let mut activities = interval.activities();
    // An executor that has not begun to count its idle time would look busy.
    if interval.before.state == State::Starting {
        for activity in &mut activities {
            activity.load = None;
        }
    }
    let bottleneck = bottleneck::find(&activities);
    let bottleneck_name = match bottleneck {
        Bottleneck::Component(component, _) | Bottleneck::LanesOf(component, _) => {
            Some(&component.name)
        }
        Bottleneck::Unknown | Bottleneck::None => None,
    };
    let view = json!({
        "time": time,
        "name": status.name,
        "state": status.state,
        "uptime": status.uptime.as_secs_f64(),
        "problems": status.problems(None),
        "bottleneck": {"component": bottleneck_name, "text": bottleneck.to_string()},
        "components": Json::from_iter(activities.iter().map(|it| component(it, status))),
        "workers": Json::from_iter((0..status.workers.len()).map(|number| worker(number, status))),
        "checkpoints": status.checkpoints,
    });
    (view, point(&activities, time))
}

fn component(activity: &Activity<'_>, status: &Status) -> Json {
    let component = activity.component;
    let counts = status.counts(&component.name);
    let has_executed = !component.is_spout && activity.load.is_some() && activity.input_rate > 0.0;
    json!({
        "name": component.name,
        "is_spout": component.is_spout,
        "executors": activity.executors,
        "tasks": component.tasks.len(),
        "inputs": component.inputs,
        "input_rate": activity.input_rate,
        "output_rate": activity.output_rate,
        "failure_rate": activity.failure_rate,
        "emitted": counts.emitted,
        "load": activity.load.map(|it| json!({"busy": it.busy, "blocked": it.blocked, "queue": it.queue})),
        "time_per_tuple": has_executed.then(|| activity.busy_executors / activity.input_rate),
        "latency": percentiles(&activity.latency),
        "watermark_ms": component.watermark,
        "late": counts.late,
    })
}

fn worker(number: usize, status: &Status) -> Json {
    let executors = status.executors.iter().filter(|executor| executor.worker == number);
    let mut components = Vec::from_iter(executors.map(|executor| &executor.component));
    components.dedup();
    let mut worker = json!(status.workers[number]);
    worker["components"] = json!(components);
    worker
}

fn point(activities: &[Activity<'_>], time: f64) -> Point {
    let spouts = || activities.iter().filter(|activity| activity.component.is_spout);
    let bolts = activities.iter().filter(|activity| !activity.component.is_spout);
    let bolt_times = bolts.filter_map(|bolt| percentiles(&bolt.latency));
    Point {
        time,
        emitted: spouts().map(|spout| spout.output_rate).sum(),
        acked: spouts().map(|spout| spout.input_rate).sum(),
        failed: spouts().map(|spout| spout.failure_rate).sum(),
        complete: percentiles(
            &spouts().fold(Latency::default(), |sum, spout| sum + &spout.latency),
        ),
        execute: bolt_times.max_by(|one, other| one.p99.total_cmp(&other.p99)),
    }
}
