//! The recent errors of a run, gathered from its statuses. A status forgets those of a dead worker.

use std::collections::VecDeque;

use serde::Serialize;

use crate::status::{CheckpointStatus, Status};

const MAX_ENTRIES: usize = 50;

/// The last errors that differ from each other, oldest first.
#[derive(Default, Serialize)]
pub(super) struct ErrorLog(VecDeque<Entry>);

#[derive(Serialize)]
struct Entry {
    /// When it last happened, in seconds since the Unix epoch.
    time: f64,
    source: String,
    message: String,
    /// How often it has been seen. A task can report errors faster than they are sampled.
    count: u64,
}

impl ErrorLog {
    /// Adds what has gone wrong between two statuses. `time` is that of the later.
    pub(super) fn add_new(&mut self, before: Option<&Status>, now: &Status, time: f64) {
        for (index, task) in now.tasks.iter().enumerate() {
            let earlier = before.and_then(|before| before.tasks.get(index));
            for error in &task.errors {
                if earlier.is_none_or(|earlier| !earlier.errors.contains(error)) {
                    let source = format!("{}, task {}", task.name.component, task.name.id);
                    self.add(error.time.as_secs_f64(), &source, &error.message, 1);
                }
            }
        }
        for (number, worker) in now.workers.iter().enumerate() {
            let earlier = before.and_then(|before| before.workers.get(number));
            let restarts = worker.restarts.saturating_sub(earlier.map_or(0, |it| it.restarts));
            self.add(time, &format!("worker {number}"), "was started again", restarts.into());
        }
        if let Some(loss) = &now.lost
            && before.is_none_or(|before| before.lost.is_none())
        {
            self.add(time, "topology", &format!("the results are incomplete: {loss}"), 1);
        }
        if let Some(checkpoints) = &now.checkpoints {
            let earlier = before.and_then(|before| before.checkpoints.as_ref());
            let increase = |count: fn(&CheckpointStatus) -> u64| {
                count(checkpoints).saturating_sub(earlier.map_or(0, count))
            };
            let cause = checkpoints.failure.as_deref().unwrap_or("it could not be stored");
            self.add(time, "checkpoint", cause, increase(|it| it.failed));
            let recovery = "all tasks went back to the last checkpoint";
            self.add(time, "topology", recovery, increase(|it| it.recoveries));
        }
    }

    fn add(&mut self, time: f64, source: &str, message: &str, mut count: u64) {
        if count == 0 {
            return;
        }
        let same = self.0.iter().position(|it| it.source == source && it.message == message);
        if let Some(same) = same.and_then(|index| self.0.remove(index)) {
            count += same.count;
        }
        let place = self.0.partition_point(|entry| entry.time <= time);
        self.0.insert(place, Entry { time, source: source.into(), message: message.into(), count });
        if self.0.len() > MAX_ENTRIES {
            self.0.pop_front();
        }
    }
}

#[test]
fn a_repeated_error_is_counted_and_only_the_newest_are_kept() {
    let mut log = ErrorLog::default();
    for number in 0..100 {
        log.add(f64::from(number), "a", &number.to_string(), 1);
        log.add(f64::from(number), "b", "again", 2);
    }
    log.add(0.0, "c", "older than all that are kept", 1);
    let kept = Vec::from_iter(log.0.iter().map(|entry| (&*entry.message, entry.count)));
    assert_eq!((kept.len(), kept[0], kept[49]), (MAX_ENTRIES, ("51", 1), ("again", 200)));
}
