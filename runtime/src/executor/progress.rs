//! Works out an executor's progress in event time, and sends it down its lanes.
//!
//! Idleness is measured in heartbeats, which a spout sends in line with its tuples, and only while it
//! is free to emit. So neither backpressure nor a queue can make a task look idle.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::context::ExecutorContext;
use crate::{
    Tuple,
    metrics::TaskMetrics,
    output::Streams,
    progress::{Activity, Progress},
};

/// The time between two watermarks. Each is a message in every outbound lane.
const INTERVAL: Duration = Duration::from_millis(2);
/// A watermark goes sooner after this many tuples. A replay covers much event time in an interval,
/// and the windows that it opens meanwhile would not fit in the cache.
const TUPLES_PER_WATERMARK: u64 = 4096;
/// How often the progress is repeated, for a worker that has replaced a dead one.
const REPEAT_INTERVAL: Duration = Duration::from_secs(1);
/// How many periods of the heartbeat make up the idle time-out.
const HEARTBEATS_PER_TIMEOUT: u32 = 4;

pub(super) struct ProgressSender {
    tasks: Vec<TaskProgress>,
    assigns_timestamps: bool,
    /// True if the tasks can go idle by themselves, and not only with their input.
    detects_idleness: bool,
    repeats: bool,
    sent: Progress,
    sent_at: Option<Instant>,
    /// How many tuples the tasks have emitted since then.
    new_tuples: u64,
    owes_heartbeat: bool,
    /// A spout's period between heartbeats, if there is an idle time-out.
    heartbeat_period: Option<Duration>,
    next_heartbeat: Instant,
    /// True if this is a spout that has a heartbeat, and is neither held back nor deactivated.
    may_beat: bool,
}

struct TaskProgress {
    metrics: Arc<TaskMetrics>,
    progress: Progress,
    /// The task's count of tuples when it was last looked at, and the heartbeats since that changed.
    tuples: u64,
    quiet_heartbeats: u32,
}

impl ProgressSender {
    /// Returns `None` if the executor has no part in event time.
    pub(super) fn new(context: &ExecutorContext) -> Option<Self> {
        let worker = &context.worker;
        let id = context.executor().component;
        if !worker.time_roles.is_timed[id] && !worker.time_roles.feeds_timestamps[id] {
            return None;
        }
        let task = |metrics: &Arc<TaskMetrics>| TaskProgress {
            metrics: metrics.clone(),
            progress: Progress::default(),
            tuples: 0,
            quiet_heartbeats: 0,
        };
        let component = context.component();
        let idle_after = worker.settings.idle_after;
        Some(Self {
            tasks: context.task_metrics.iter().map(task).collect(),
            assigns_timestamps: component.time.disorder.is_some(),
            detects_idleness: component.is_spout || component.time.disorder.is_some(),
            repeats: worker.placement.workers > 1,
            sent: Progress::default(),
            sent_at: None,
            new_tuples: 0,
            owes_heartbeat: false,
            heartbeat_period: idle_after.map(|timeout| timeout / HEARTBEATS_PER_TIMEOUT),
            next_heartbeat: Instant::now(),
            may_beat: false,
        })
    }

    /// Records a task's progress. `passed_on` is what it would be if the task assigned no timestamps
    /// and could not go idle.
    pub(super) fn update(&mut self, index: usize, passed_on: Progress) {
        let task = &mut self.tasks[index];
        let time = &task.metrics.time;
        task.progress = passed_on;
        let tuples = if self.assigns_timestamps {
            task.progress.watermark = time.promised.get();
            time.assigned.get()
        } else {
            task.metrics.emitted.get()
        };
        if tuples != task.tuples {
            self.new_tuples += tuples.saturating_sub(task.tuples);
            task.tuples = tuples;
            task.quiet_heartbeats = 0;
        }
        // The first heartbeat may come right after a tuple, so it ends no whole period.
        if self.detects_idleness && task.quiet_heartbeats > HEARTBEATS_PER_TIMEOUT {
            task.progress.activity = task.progress.activity.max(Activity::Idle);
        }
        time.show(task.progress);
    }

    /// Counts a heartbeat against each task, and passes it on. Call it before `update`.
    pub(super) fn heartbeat(&mut self) {
        self.owes_heartbeat = true;
        for task in &mut self.tasks {
            task.quiet_heartbeats = task.quiet_heartbeats.saturating_add(1);
        }
    }

    /// Makes a spout's heartbeat if one is due. However long it is held back, that makes one.
    pub(super) fn make_heartbeat(&mut self, now: Instant, is_free_to_emit: bool) {
        let Some(period) = self.heartbeat_period else { return };
        self.may_beat = is_free_to_emit;
        if self.heartbeat_due().is_some_and(|due| due <= now) {
            self.next_heartbeat = now + period;
            self.heartbeat();
        }
    }

    fn heartbeat_due(&self) -> Option<Instant> {
        (self.may_beat && self.sent.activity == Activity::Active).then_some(self.next_heartbeat)
    }

    /// Sends the progress if it is time to. Returns when the executor must call this again.
    ///
    /// Call it in every step that began with room in the lanes. Under backpressure each step ends with
    /// none, so waiting for room at the end would stall time.
    pub(super) fn send_if_due<T: Tuple + ?Sized>(
        &mut self,
        streams: &mut Streams<T>,
        now: Instant,
    ) -> Option<Instant> {
        // A watermark empties the combiners, so it waits as long as they would.
        let interval = match streams.combining_delay() {
            Some(delay) => delay,
            None if self.new_tuples >= TUPLES_PER_WATERMARK => Duration::ZERO,
            None => INTERVAL,
        };
        if self.next_send(interval, now).is_some_and(|due| due <= now) {
            self.send(streams, now);
        }
        self.next_send(interval, now).into_iter().chain(self.heartbeat_due()).min()
    }

    /// Sends any news at once, because a marker is to follow.
    pub(super) fn send_news<T: Tuple + ?Sized>(&mut self, streams: &mut Streams<T>) {
        if self.current() != self.sent {
            self.send(streams, Instant::now());
        }
    }

    fn current(&self) -> Progress {
        Progress::merge(self.tasks.iter().map(|task| task.progress))
    }

    fn next_send(&self, interval: Duration, now: Instant) -> Option<Instant> {
        let current = self.current();
        if self.owes_heartbeat || current.activity != self.sent.activity {
            Some(now)
        } else if current != self.sent {
            Some(self.sent_at.map_or(now, |sent_at| sent_at + interval))
        } else {
            self.sent_at.filter(|_| self.repeats).map(|sent_at| sent_at + REPEAT_INTERVAL)
        }
    }

    fn send<T: Tuple + ?Sized>(&mut self, streams: &mut Streams<T>, now: Instant) {
        self.sent = self.current();
        self.sent_at = Some(now);
        self.new_tuples = 0;
        streams.send_progress(self.sent, std::mem::take(&mut self.owes_heartbeat));
    }
}
