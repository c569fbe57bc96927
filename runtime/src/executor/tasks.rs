//! An executor's tasks: how they are opened, rebuilt after a failure, saved and closed.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    call::{CallError, catch_call, describe, panic_message},
    context::ExecutorContext,
    role::Fatal,
};
use crate::{
    Context, OnFailure, Result, RunError, TaskId,
    output::{EmitError, Emitter},
    protocol::{Exit, Report},
    state,
    status::TaskName,
};

const FIRST_BACKOFF: Duration = Duration::from_millis(10);
const LONGEST_BACKOFF: Duration = Duration::from_secs(5);

type Open<I> = Box<dyn Fn(&Context) -> Result<I> + Send + Sync>;

/// The calls that spouts and bolts have in common. `I` is the spout or the bolt.
pub(super) struct Lifecycle<I> {
    pub(super) open: Open<I>,
    pub(super) save: fn(&I) -> Result<Option<Vec<u8>>>,
    pub(super) restore: fn(&mut I, &[u8]) -> Result,
    pub(super) close: fn(&mut I) -> Result,
}

pub(super) struct Task<I> {
    /// This is `None` before the task is opened, and while it waits to be rebuilt.
    pub(super) instance: Option<I>,
    pub(super) context: Context,
    /// True if a spout has finished, or a bolt has had its last call.
    pub(super) ended: bool,
    /// When the task was opened, or when it is to be rebuilt.
    opened_at: Instant,
    backoff: Duration,
}

impl<I> Task<I> {
    pub(super) fn new(executor: &ExecutorContext, id: TaskId) -> Self {
        let placed = executor.executor();
        let context = Context {
            id,
            component: placed.component,
            worker: placed.worker,
            task_ranges: executor.worker.placement.directory.clone(),
            graph: executor.worker.graph.clone(),
            config: executor.settings().config.clone(),
            waker: Arc::default(),
            metrics: executor.task_metrics[(id - placed.tasks.start) as usize].clone(),
            end_hooks: Arc::default(),
        };
        let ended = executor.worker.ended.contains(&id);
        Self { instance: None, context, ended, opened_at: Instant::now(), backoff: Duration::ZERO }
    }
}

pub(super) struct TaskSet<I> {
    pub(super) executor: ExecutorContext,
    lifecycle: Arc<Lifecycle<I>>,
    pub(super) all: Vec<Task<I>>,
    pub(super) next_rebuild: Option<Instant>,
    /// True while a failure ends the run whatever the component's policy.
    pub(super) failures_are_fatal: bool,
}

impl<I> TaskSet<I> {
    pub(super) fn new(
        executor: ExecutorContext,
        lifecycle: Arc<Lifecycle<I>>,
        all: Vec<Task<I>>,
    ) -> Self {
        for task in &all {
            task.context.waker.attach(executor.interrupts.clone());
        }
        Self { executor, lifecycle, all, next_rebuild: None, failures_are_fatal: false }
    }

    pub(super) fn len(&self) -> usize {
        self.all.len()
    }

    /// Opens the tasks that are new, and tells the supervisor that the executor is ready.
    pub(super) fn start(&mut self, emitter: &mut Emitter) -> Result<(), Fatal> {
        self.failures_are_fatal = true;
        for index in 0..self.len() {
            // A task that failed in its previous executor waits for the end of its back-off.
            if self.all[index].instance.is_none() && self.all[index].backoff.is_zero() {
                self.open(index, emitter)?;
            }
        }
        self.failures_are_fatal = false;
        self.schedule_rebuilds();
        self.executor.report(Report::Ready);
        Ok(())
    }

    fn open(&mut self, index: usize, emitter: &mut Emitter) -> Result<(), Fatal> {
        let context = &self.all[index].context;
        emitter.enter(index);
        let mut opened = catch_call(|| (self.lifecycle.open)(context));
        if let Ok(instance) = &mut opened
            && let Err(error) = self.restore(instance, context)
        {
            let _ = catch_unwind(AssertUnwindSafe(|| opened = Err(error)));
        }
        emitter.leave();
        self.all[index].opened_at = Instant::now();
        match opened {
            Ok(instance) => self.all[index].instance = Some(instance),
            Err(error) => self.fail(index, error)?,
        }
        Ok(())
    }

    /// Gives a new instance its task's saved state, if there is any.
    fn restore(&self, instance: &mut I, task: &Context) -> Result<(), CallError> {
        let worker = &self.executor.worker;
        let Some(saved) = worker.states_to_restore.lock().remove(&task.id) else { return Ok(()) };
        let Err(error) = catch_call(|| (self.lifecycle.restore)(instance, &saved)) else {
            return Ok(());
        };
        let origin = match &worker.settings.state_dir {
            Some(dir) if worker.placement.version == 0 => {
                let name = &worker.graph.name;
                let file = state::task_file(dir, name, task.component(), task.task_index());
                format!("from {}", file.display())
            }
            _ => "after a rebalance".to_owned(),
        };
        let explain = |cause| format!("while restoring its state {origin}: {cause}");
        Err(match error {
            CallError::Failed(EmitError::Task(error)) => {
                CallError::Failed(EmitError::Task(explain(describe(&*error)).into()))
            }
            CallError::Panicked(panic) => {
                CallError::Panicked(Box::new(explain(panic_message(&*panic))))
            }
            other => other,
        })
    }

    /// Opens the failed tasks whose back-off is over, or all of them if failures are fatal by now.
    pub(super) fn rebuild(&mut self, now: Instant, emitter: &mut Emitter) -> Result<(), Fatal> {
        let at_once = self.failures_are_fatal;
        if self.next_rebuild.is_some_and(|due| due <= now || at_once) {
            for index in 0..self.len() {
                let task = &self.all[index];
                if task.instance.is_none() && (task.opened_at <= now || at_once) {
                    task.context.metrics.rebuilds.add(1);
                    self.open(index, emitter)?;
                }
            }
            self.schedule_rebuilds();
        }
        Ok(())
    }

    fn schedule_rebuilds(&mut self) {
        let failed = self.all.iter().filter(|task| task.instance.is_none());
        self.next_rebuild = failed.map(|task| task.opened_at).min();
    }

    /// Drops a task's instance after an error, and then follows its component's policy.
    pub(super) fn fail(&mut self, index: usize, error: CallError) -> Result<(), Fatal> {
        let task = self.name(index);
        let error = match error {
            CallError::Failed(EmitError::Task(error)) => {
                RunError::Task { task, cause: describe(&*error) }
            }
            CallError::Failed(error) => return Err(self.report_fatal(error)),
            CallError::Panicked(panic) => RunError::Panic { task, message: panic_message(&*panic) },
        };
        let task = &mut self.all[index];
        let instance = task.instance.take();
        // The instance's destructor may panic too.
        let _ = catch_unwind(AssertUnwindSafe(|| drop(instance)));
        if self.failures_are_fatal || self.executor.component().on_failure == OnFailure::EndRun {
            self.executor.report(Report::Failed(error));
            return Err(Fatal);
        }
        let was_stable = task.opened_at.elapsed() > LONGEST_BACKOFF;
        let doubled = if was_stable { Duration::ZERO } else { 2 * task.backoff };
        task.backoff = doubled.clamp(FIRST_BACKOFF, LONGEST_BACKOFF);
        task.opened_at = Instant::now() + task.backoff;
        task.context.metrics.errors.add(&error.to_string());
        tracing::warn!("{error}; rebuilding it in {:?}", task.backoff);
        self.schedule_rebuilds();
        Ok(())
    }

    /// Reports an error that no rebuild of a task can mend.
    fn report_fatal(&self, error: EmitError) -> Fatal {
        let cause = match error {
            EmitError::Aborted => return Fatal,
            EmitError::Task(error) => describe(&*error),
            EmitError::Lane(cause) => cause,
        };
        self.executor.report(Report::Failed(RunError::Lane { task: self.name(0), cause }));
        Fatal
    }

    /// Reports an error that came outside any task's call, from an outbound or an inbound lane.
    pub(super) fn check_lanes(
        &self,
        emitter: &mut Emitter,
        inbound_error: Option<&str>,
    ) -> Result<(), Fatal> {
        let inbound_error = inbound_error.map(|cause| EmitError::Lane(cause.to_owned()));
        match emitter.lanes.take_error().or(inbound_error) {
            Some(error) => Err(self.report_fatal(error)),
            None => Ok(()),
        }
    }

    pub(super) fn name(&self, index: usize) -> TaskName {
        self.executor.worker.placement.name_of(self.all[index].context.id)
    }

    /// Sends the supervisor the state of the tasks that are about to change process.
    pub(super) fn save_moving(&mut self, moving: &[TaskId]) -> Result<(), Fatal> {
        for index in 0..self.len() {
            let Task { instance, context, .. } = &self.all[index];
            if let Some(instance) = instance
                && moving.contains(&context.id)
                && let Err(error) = self.save(instance, context.id)
            {
                self.fail(index, error)?;
            }
        }
        Ok(())
    }

    fn save(&self, instance: &I, task: TaskId) -> Result<(), CallError> {
        let saved = catch_call(|| state::check_size((self.lifecycle.save)(instance)?))?;
        self.executor.report(Report::saved(task, saved));
        Ok(())
    }

    /// Closes the tasks that do not go on in this worker. Returns the others, with their indexes.
    pub(super) fn exit(mut self, exit: &Exit, emitter: &mut Emitter) -> Vec<(usize, Task<I>)> {
        let stays = |task| matches!(exit, Exit::Rewire { moving } if !moving.contains(&task));
        self.failures_are_fatal = true;
        for index in 0..self.len() {
            if !stays(self.all[index].context.id) {
                emitter.enter(index);
                self.close(index, exit);
                emitter.leave();
            }
            if !matches!(exit, Exit::Rewire { .. }) {
                self.all[index].context.end();
            }
        }
        self.all.into_iter().enumerate().filter(|(_, task)| stays(task.context.id)).collect()
    }

    fn close(&mut self, index: usize, exit: &Exit) {
        let Some(mut instance) = self.all[index].instance.take() else { return };
        let saved = match exit {
            Exit::Stop => self.save(&instance, self.all[index].context.id),
            _ => Ok(()),
        };
        let close = self.lifecycle.close;
        let closed = catch_call(move || close(&mut instance));
        if let Err(error) = saved.and(closed) {
            // The error is reported, and the remaining tasks must be closed all the same.
            let _ = self.fail(index, error);
        }
    }
}
