//! What each component did between two statuses, and which one held the others up.

use std::time::Duration;

use eyewall_runtime::status::{ComponentStatus, Counts, ExecutorStatus, Latency, Status};

/// The least pressure that makes a bottleneck.
const SATURATED: f64 = 0.75;
/// The least share of the time blocked that is blamed on lanes, if nothing else is to blame.
const HELD_UP: f64 = 0.5;

pub struct Activity<'a> {
    pub component: &'a ComponentStatus,
    pub executors: usize,
    /// Tuples executed in a second, or a spout's messages acked.
    pub taken: f64,
    pub emitted: f64,
    pub failed: f64,
    pub latency: Latency,
    /// That of its executor under the most pressure: one hot key is enough to hold a topology up.
    /// It is unknown if they are all new or out of reach.
    pub load: Option<Load>,
}

/// Shares, from 0 to 1.
#[derive(Clone, Copy)]
pub struct Load {
    /// Of the time, neither idle nor blocked.
    pub busy: f64,
    pub blocked: f64,
    /// Of its fullest inbound lane of tuples.
    pub queue: f64,
}

impl Load {
    /// A bolt that has paused its input is idle, but a full queue that is not due to those below
    /// it gives it away.
    fn pressure(&self) -> f64 {
        self.busy.max(self.queue * (1.0 - self.blocked))
    }
}

pub fn between<'a>(before: &Status, now: &'a Status, span: Duration) -> Vec<Activity<'a>> {
    let mut queues = vec![0.0_f64; now.executors.len()];
    for lane in now.lanes.iter().filter(|lane| !lane.carries_acks) {
        queues[lane.to] = queues[lane.to].max(lane.backlog as f64 / lane.capacity as f64);
    }
    let activity = |component: &'a ComponentStatus| {
        let tasks = now.tasks.iter().zip(&before.tasks);
        let tasks = tasks.filter(|(task, _)| component.tasks.contains(&task.name.id));
        let rate = |count: fn(&Counts) -> u64| {
            // A count that has fallen has begun anew, in another process.
            let risen = |now: u64, before| now.checked_sub(before).unwrap_or(now);
            let rises =
                tasks.clone().map(|(now, was)| risen(count(&now.counts), count(&was.counts)));
            rises.sum::<u64>() as f64 / span.as_secs_f64()
        };
        let (mut latency, mut loads) = (Latency::default(), Vec::new());
        for (executor, &queue) in now.executors.iter().zip(&queues) {
            if executor.component == component.name {
                let earlier = same_thread(before, now, executor);
                let added = earlier.map(|earlier| executor.latency.since(&earlier.latency));
                latency = latency + added.as_ref().unwrap_or(&executor.latency);
                loads.push(earlier.map(|earlier| load(earlier, executor, queue, span)));
            }
        }
        let most = loads.iter().flatten().max_by(|a, b| a.pressure().total_cmp(&b.pressure()));
        Activity {
            component,
            executors: loads.len(),
            taken: rate(|counts| counts.executed + counts.acked),
            emitted: rate(|counts| counts.emitted),
            failed: rate(|counts| counts.failed),
            latency,
            load: most.copied(),
        }
    };
    now.components.iter().map(activity).collect()
}

/// The executor as it was `before`, if it has run and been heard from all the while.
fn same_thread<'a>(
    before: &'a Status,
    now: &Status,
    executor: &ExecutorStatus,
) -> Option<&'a ExecutorStatus> {
    let earlier = before.executors.iter().find(|earlier| earlier.tasks == executor.tasks)?;
    let (was, is) = (&before.workers[earlier.worker], &now.workers[executor.worker]);
    let lasted = is.pid.is_some() && was.pid == is.pid && is.silent.is_none();
    (lasted && earlier.idle <= executor.idle && earlier.blocked <= executor.blocked)
        .then_some(earlier)
}

fn load(before: &ExecutorStatus, now: &ExecutorStatus, queue: f64, span: Duration) -> Load {
    let share = |waited: Duration| waited.div_duration_f64(span).min(1.0);
    let (idle, blocked) = (share(now.idle - before.idle), share(now.blocked - before.blocked));
    Load { busy: (1.0 - idle - blocked).max(0.0), blocked, queue }
}

pub enum Bottleneck<'a> {
    Component(&'a ComponentStatus, Load),
    /// It waits for room though its subscribers have time to spare, as behind a slow network.
    LanesOf(&'a ComponentStatus, Load),
    Unknown,
    None,
}

pub fn bottleneck<'a>(all: &[Activity<'a>]) -> Bottleneck<'a> {
    let known = all.iter().filter_map(|activity| Some((activity.component, activity.load?)));
    let saturated = known.clone().filter(|(_, load)| load.pressure() >= SATURATED);
    // Of two that are always busy, the one with a queue before it is the slower.
    let rank = |load: &Load| load.pressure() + load.queue / 4.0;
    if let Some((component, load)) = saturated.max_by(|a, b| rank(&a.1).total_cmp(&rank(&b.1))) {
        return Bottleneck::Component(component, load);
    } else if known.clone().count() < all.len() {
        return Bottleneck::Unknown;
    }
    let held_up = known.filter(|(_, load)| load.blocked >= HELD_UP);
    let sources: Vec<_> =
        held_up.clone().flat_map(|(bolt, _)| &bolt.inputs).map(|input| &input.component).collect();
    let lowest = held_up.into_iter().find(|(component, _)| !sources.contains(&&component.name));
    lowest.map_or(Bottleneck::None, |(component, load)| Bottleneck::LanesOf(component, load))
}

#[test]
fn the_blame_goes_to_the_lowest_part_that_is_not_itself_held_up() {
    let chain = [("a", None), ("b", Some("a")), ("c", Some("b"))].map(|(name, source)| {
        let input = |from| serde_json::json!({"component": from, "stream": "", "grouping": ""});
        let component = serde_json::json!({
            "name": name,
            "is_spout": source.is_none(),
            "tasks": 0..1,
            "inputs": Vec::from_iter(source.map(input)),
        });
        serde_json::from_value::<ComponentStatus>(component).unwrap()
    });
    let blame = |loads: [Option<[f64; 3]>; 3]| {
        let all = chain.iter().zip(loads).map(|(component, load)| Activity {
            component,
            executors: 1,
            taken: 0.0,
            emitted: 0.0,
            failed: 0.0,
            latency: Latency::default(),
            load: load.map(|[busy, blocked, queue]| Load { busy, blocked, queue }),
        });
        match bottleneck(&all.collect::<Vec<_>>()) {
            Bottleneck::Component(component, _) => component.name.clone(),
            Bottleneck::LanesOf(component, _) => format!("lanes of {}", component.name),
            Bottleneck::Unknown => "unknown".into(),
            Bottleneck::None => "none".into(),
        }
    };
    let (held_up, paused, easy) = (Some([0.2, 0.8, 1.0]), Some([0.0, 0.0, 1.0]), Some([0.2; 3]));
    assert_eq!(blame([held_up, held_up, paused]), "c");
    assert_eq!(blame([held_up, held_up, easy]), "lanes of b");
    assert_eq!(blame([held_up, held_up, None]), "unknown");
    assert_eq!(blame([easy; 3]), "none");
}
