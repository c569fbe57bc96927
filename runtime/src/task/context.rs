//! What a task knows about itself.

use std::{
    fmt,
    ops::Range,
    sync::{Arc, Weak},
    task::Waker,
    time::Instant,
};

use crate::{
    Config, Counter, Gauge, MetricError, StreamInfo, TaskId, Timestamp, graph::Graph,
    ids::TaskRanges, metrics::TaskMetrics, plan::Settings, sync::Lock, sync::TaskWaker,
};

/// A resource that outlasts the rebuilds of a task, and must be told when the task ends for good.
pub(crate) trait TaskEndHook: Send + Sync {
    fn task_ended(&self, task: &Context);
}

/// What a task knows about itself. Clone it to keep it.
#[derive(Clone, Debug)]
pub struct Context {
    pub(crate) id: TaskId,
    pub(crate) component: usize,
    pub(crate) worker: usize,
    pub(crate) task_ranges: TaskRanges,
    pub(crate) graph: Arc<Graph>,
    pub(crate) config: Arc<Config>,
    pub(crate) waker: Arc<TaskWaker>,
    pub(crate) metrics: Arc<TaskMetrics>,
    pub(crate) end_hooks: Arc<Lock<Vec<Weak<dyn TaskEndHook>>>>,
}

impl Context {
    /// Returns the task's number in the topology.
    pub fn task_id(&self) -> TaskId {
        self.id
    }

    /// Returns the task's index among its component's tasks, from 0.
    pub fn task_index(&self) -> usize {
        (self.id - self.task_ranges[self.component].1.start) as usize
    }

    /// Returns how many tasks its component has.
    pub fn task_count(&self) -> usize {
        self.task_ranges[self.component].1.len()
    }

    /// Returns the name of the task's component.
    pub fn component(&self) -> &str {
        &self.task_ranges[self.component].0
    }

    /// Returns the tasks of the named component, for a [direct](crate::Emit::direct) emit.
    pub fn tasks_of(&self, component: &str) -> Option<Range<TaskId>> {
        self.task_ranges
            .iter()
            .find(|(name, _)| &**name == component)
            .map(|(_, tasks)| tasks.clone())
    }

    /// Returns the name of the topology.
    pub fn topology_name(&self) -> &str {
        &self.graph.name
    }

    /// Describes every stream of the topology. Each component has at least its default one, except
    /// in a [test's context](crate::testing::context), which has no streams.
    ///
    /// ```
    /// # use eyewall_runtime::Context;
    /// fn has_subscribers(task: &Context, port: &str) -> bool {
    ///     task.streams().iter().any(|stream| {
    ///         (stream.component, stream.name) == (task.component(), port)
    ///             && !stream.subscribers.is_empty()
    ///     })
    /// }
    /// ```
    pub fn streams(&self) -> Vec<StreamInfo<'_>> {
        self.graph.streams()
    }

    /// Returns the number of the worker that the task runs in, from 0.
    pub fn worker(&self) -> usize {
        self.worker
    }

    /// Returns the topology's configuration, with this component's overrides.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Returns whether the run takes checkpoints, because `topology.guarantee` is `exactly-once`.
    pub fn is_exactly_once(&self) -> bool {
        Settings::is_exactly_once(&self.config).unwrap_or(false)
    }

    /// Wakes this task from any thread: a spout gets a call of `next`, a bolt one of `wake`. It can
    /// be used to poll a future.
    pub fn waker(&self) -> Waker {
        self.waker.waker()
    }

    /// Wakes this task as its [waker](Self::waker) does, once `time` has come.
    ///
    /// Each call adds a wake-up, which takes a lock and cannot be cancelled. So ask only for the
    /// earliest deadline, or use [`Timers`](crate::Timers) to have one for each key.
    pub fn wake_at(&self, time: Instant) {
        self.waker.wake_at(time);
    }

    /// Returns the [watermark](crate::Bolt::watermark) of a bolt's input, or `Timestamp::MIN` if it
    /// has none yet. It is saved and restored with the bolt's keyed state.
    #[inline]
    pub fn watermark(&self) -> Timestamp {
        self.metrics.time.watermark.get()
    }

    /// Returns this task's counter with this name, creating it at the first call. It shows in the
    /// [status](crate::status::TaskStatus::counters), and for Prometheus as
    /// `eyewall_user_counter_total{name="..."}`. Keep it: this call takes a lock.
    ///
    /// ```
    /// # use eyewall_runtime::{Config, testing};
    /// # let task = testing::context("parse", Config::new());
    /// let malformed = task.counter("malformed lines")?;
    /// malformed.add(1);
    /// assert_eq!(task.counter("malformed lines")?.get(), 1);
    /// # Ok::<(), eyewall_runtime::MetricError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the name is invalid, or the task has too many counters.
    pub fn counter(&self, name: &str) -> Result<Counter, MetricError> {
        self.metrics.user.counter(name)
    }

    /// Like [`counter`](Self::counter), for a value that goes up and down. Prometheus has it as
    /// `eyewall_user_gauge{name="..."}`.
    ///
    /// # Errors
    ///
    /// If the name is invalid, or the task has too many gauges.
    pub fn gauge(&self, name: &str) -> Result<Gauge, MetricError> {
        self.metrics.user.gauge(name)
    }

    /// Logs an error that the task carries on after, and keeps it among the task's
    /// [last errors](crate::status::TaskStatus::errors). It fails no tuple.
    pub fn report_error(&self, error: impl fmt::Display) {
        let message = error.to_string();
        tracing::error!("{:?} task {}: {message}", self.component(), self.id);
        self.metrics.errors.add(&message);
    }

    /// Has `hook` called when the task ends for good.
    pub(crate) fn add_end_hook(&self, hook: Weak<dyn TaskEndHook>) {
        let mut end_hooks = self.end_hooks.lock();
        end_hooks.retain(|old| old.strong_count() > 0 && !old.ptr_eq(&hook));
        end_hooks.push(hook);
    }

    /// Tells the hooks that the task will not be opened again.
    pub(crate) fn end(&self) {
        let end_hooks = std::mem::take(&mut *self.end_hooks.lock());
        for hook in end_hooks.iter().filter_map(Weak::upgrade) {
            hook.task_ended(self);
        }
    }
}
