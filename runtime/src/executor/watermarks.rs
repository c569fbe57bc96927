//! The event time of a bolt's input: what its lanes have said, and what its tasks have been told.

use std::time::Instant;

use super::{
    context::{ExecutorContext, ExecutorLanes},
    drift::DriftLimit,
    progress::ProgressSender,
};
use crate::{
    TimeDomain,
    ids::ExecutorId,
    input::{InLane, InLanes},
    metrics::TaskTime,
    progress::{Activity, Progress, Timestamp},
};

pub(super) struct InputTime {
    pub(super) sender: ProgressSender,
    /// For each lane, whether it counts for the watermark. Where some inputs are in event time, the
    /// others do not count.
    counts: Vec<bool>,
    assigns_timestamps: bool,
    is_window: bool,
    drift_limit: Option<DriftLimit>,
    /// The progress of the lanes that count.
    counted: Progress,
    /// The activity of all lanes.
    activity: Activity,
    tasks: Vec<TaskWatermark>,
    /// True if a watermark has arrived since the lanes were last merged.
    pub(super) has_news: bool,
    /// True once the tasks have been flushed, after the last tuple of all lanes.
    pub(super) has_flushed: bool,
}

#[derive(Clone, Copy)]
struct TaskWatermark {
    told: Timestamp,
    passed_on: Timestamp,
}

impl InputTime {
    /// Returns `None` if the executor has no part in event time.
    pub(super) fn new(context: &ExecutorContext, lanes: &ExecutorLanes) -> Option<Self> {
        let sender = ProgressSender::new(context)?;
        let worker = &context.worker;
        let component = context.component();
        let has_watermarks = |sender: ExecutorId| {
            let source = worker.placement.executors[sender].component;
            let mut inputs = component.inputs.iter().filter(|input| input.source == source);
            inputs.any(|input| worker.graph.has_watermarks(input, &worker.time_roles.is_timed))
        };
        let mut counts =
            Vec::from_iter(lanes.readers.iter().map(|(from, _)| has_watermarks(*from)));
        if !counts.contains(&true) || component.time.windows == Some(TimeDomain::Processing) {
            counts.fill(true);
        }
        let task = TaskWatermark { told: Timestamp::MIN, passed_on: Timestamp::MIN };
        Some(Self {
            sender,
            counts,
            assigns_timestamps: component.time.disorder.is_some(),
            is_window: component.time.windows.is_some(),
            drift_limit: context.settings().max_drift.map(DriftLimit::new),
            counted: Progress::default(),
            activity: Activity::Active,
            tasks: vec![task; context.task_metrics.len()],
            has_news: false,
            has_flushed: false,
        })
    }

    /// Takes in what the lanes have delivered.
    pub(super) fn merge_lanes(&mut self, lanes: &mut [InLane]) {
        if !std::mem::take(&mut self.has_news) {
            return;
        }
        let counted = lanes.iter().zip(&self.counts).filter(|(_, counts)| **counts);
        self.counted = Progress::merge(counted.map(|(lane, _)| lane.progress));
        self.activity = Progress::merge(lanes.iter().map(|lane| lane.progress)).activity;

        // A heartbeat is passed on once it has come from every lane that could deliver a tuple.
        let mut active = lanes.iter().filter(|it| it.progress.activity == Activity::Active);
        if self.activity == Activity::Active && active.all(|lane| lane.has_heartbeat) {
            lanes.iter_mut().for_each(|lane| lane.has_heartbeat = false);
            self.sender.heartbeat();
        }
    }

    /// See [`DriftLimit::apply`].
    pub(super) fn limit_drift(
        &mut self,
        lanes: &mut InLanes,
        awaits_markers: bool,
        now: Instant,
    ) -> Option<Instant> {
        self.drift_limit.as_mut()?.apply(lanes, self.counted.watermark, awaits_markers, now)
    }

    /// Returns whether every lane has delivered its last tuple, and the tasks are not flushed yet.
    pub(super) fn needs_flush(&self) -> bool {
        self.activity == Activity::Finished && !self.has_flushed
    }

    /// Returns the watermark that a task must be told next, if any. With `is_asked_again`, a task that
    /// holds the watermark back, or has set a timer behind it, is told the same one again.
    pub(super) fn next_watermark(
        &self,
        index: usize,
        task: &TaskTime,
        is_asked_again: bool,
    ) -> Option<Timestamp> {
        let TaskWatermark { told, passed_on } = self.tasks[index];
        let watermark = task.watermark.get().max(self.counted.watermark);
        if watermark > told {
            Some(watermark)
        } else if self.counted.activity == Activity::Finished
            && told < Timestamp::MAX
            && !self.needs_flush()
        {
            Some(Timestamp::MAX)
        } else {
            (is_asked_again && (passed_on < told || task.has_overdue_timer())).then_some(told)
        }
    }

    pub(super) fn has_ended_for(&self, index: usize) -> bool {
        self.tasks[index].passed_on == Timestamp::MAX
    }

    /// Records a task's answer to a watermark. A task that waits to be rebuilt gives none, and holds
    /// no tuples either.
    pub(super) fn record_answer(
        &mut self,
        index: usize,
        told: Timestamp,
        answer: Option<Timestamp>,
    ) {
        self.tasks[index] = TaskWatermark { told, passed_on: answer.unwrap_or(told).min(told) };
    }

    /// Hands each task's progress to the sender.
    pub(super) fn update_sender(&mut self) {
        // Any input can make a task emit, and so move the watermark that it makes itself.
        let input = if self.assigns_timestamps { self.activity } else { self.counted.activity };
        for (index, task) in self.tasks.iter().enumerate() {
            let may_emit_more = match input {
                Activity::Finished => task.passed_on < Timestamp::MAX,
                // Only more input can close a window, so to wait for one would stall time.
                _ => task.passed_on < task.told && !self.is_window,
            };
            let activity = if may_emit_more { Activity::Active } else { input };
            let watermark = task.passed_on.min(self.counted.watermark);
            self.sender.update(index, Progress { watermark, activity });
        }
    }
}
