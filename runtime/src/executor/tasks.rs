//! An executor's tasks: how they are opened, rebuilt after a failure, saved and closed.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    call::{CallError, catch_call, describe, panic_message},
    context::ExecutorContext,
    lifecycle::Lifecycle,
    role::Fatal,
};
use crate::{
    Context, OnFailure, Result, RunError, TaskId,
    error::Unrecoverable,
    output::{EmitError, Emitter},
    protocol::{Exit, Report},
    status::TaskName,
};

const FIRST_BACKOFF: Duration = Duration::from_millis(10);
const LONGEST_BACKOFF: Duration = Duration::from_secs(5);

pub(super) struct Task<I> {
    /// This is `None` before the task is opened, and while it waits to be rebuilt.
    pub(super) instance: Option<I>,
    pub(super) context: Context,
    /// True if a spout has finished, or a bolt has had its last call.
    pub(super) ended: bool,
    /// True if its keyed state was once shared out among another number of tasks.
    pub(super) was_split: bool,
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
        Self {
            instance: None,
            context,
            ended,
            was_split: false,
            opened_at: Instant::now(),
            backoff: Duration::ZERO,
        }
    }
}

pub(super) struct TaskSet<I> {
    pub(super) executor: ExecutorContext,
    lifecycle: Arc<Lifecycle<I>>,
    pub(super) all: Vec<Task<I>>,
    pub(super) next_rebuild: Option<Instant>,
    /// When the first task is to be woken. A past time stands for one that is not known yet.
    pub(super) next_wake: Option<Instant>,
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
        Self {
            executor,
            lifecycle,
            all,
            next_rebuild: None,
            next_wake: Some(Instant::now()),
            failures_are_fatal: false,
        }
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
        if let Ok(instance) = &mut opened {
            match self.lifecycle.restore(instance, context, &self.executor.worker) {
                Ok(restored) => self.all[index].was_split = restored.was_split,
                Err(error) => drop(catch_unwind(AssertUnwindSafe(|| opened = Err(error)))),
            }
        }
        emitter.leave();
        self.all[index].opened_at = Instant::now();
        match opened {
            Ok(instance) => self.all[index].instance = Some(instance),
            Err(error) => self.fail(index, error)?,
        }
        Ok(())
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

    /// Wakes the tasks whose alarms are due. `is_woken` says whether any may have set a new one.
    pub(super) fn ring_alarms(&mut self, now: Instant, is_woken: bool) {
        let wakers = self.all.iter().map(|task| &task.context.waker);
        let has_changed =
            is_woken && wakers.clone().filter(|it| it.take_alarm_change()).count() > 0;
        if has_changed || self.next_wake.is_some_and(|due| due <= now) {
            self.next_wake = wakers.filter_map(|waker| waker.ring_alarms(now)).min();
        }
    }

    fn schedule_rebuilds(&mut self) {
        let failed = self.all.iter().filter(|task| task.instance.is_none());
        self.next_rebuild = failed.map(|task| task.opened_at).min();
    }

    /// Drops a task's instance after an error, and then follows its component's policy.
    pub(super) fn fail(&mut self, index: usize, error: CallError) -> Result<(), Fatal> {
        let task = self.name(index);
        // With checkpoints no task starts again alone. The coordinator takes all of them back.
        let has_checkpoints = self.executor.worker.checkpoints.is_some();
        let may_rebuild = !self.failures_are_fatal
            && !matches!(error, CallError::Fatal(_))
            && !has_checkpoints
            && self.executor.component().on_failure == OnFailure::Rebuild;
        let error = match error {
            CallError::Fatal(error) => error,
            CallError::Failed(EmitError::Task(error))
                if has_checkpoints && error.is::<Unrecoverable>() =>
            {
                RunError::Unrecoverable { task, cause: describe(&*error) }
            }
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
        if !may_rebuild {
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
            if moving.contains(&self.all[index].context.id)
                && let Err(error) = self.save(index)
            {
                self.fail(index, error)?;
            }
        }
        Ok(())
    }

    fn save(&mut self, index: usize) -> Result<(), CallError> {
        if let Task { instance: Some(instance), context, was_split, .. } = &mut self.all[index] {
            let saved = catch_call(|| self.lifecycle.save_whole(instance, context, *was_split))?;
            self.executor.report(Report::saved(context.id, saved));
        }
        Ok(())
    }

    /// Makes one of the calls of a checkpoint, which cannot emit. Even a task that has ended gets it.
    pub(super) fn call_for_state<R>(
        &mut self,
        index: usize,
        emitter: &mut Emitter,
        call: impl FnOnce(&Lifecycle<I>, &mut I, &Context) -> Result<R>,
    ) -> Result<R, Fatal> {
        let Task { instance: Some(instance), context, .. } = &mut self.all[index] else {
            return Err(Fatal);
        };
        emitter.enter(index);
        let result = catch_call(|| call(&self.lifecycle, instance, context));
        emitter.leave();
        result.or_else(|error| self.fail(index, error).and(Err(Fatal)))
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
        // A run with checkpoints has taken its last one by now.
        let saves = *exit == Exit::Stop && self.executor.worker.checkpoints.is_none();
        let saved = if saves { self.save(index) } else { Ok(()) };
        let Some(mut instance) = self.all[index].instance.take() else { return };
        let close = self.lifecycle.close;
        let closed = catch_call(move || close(&mut instance));
        if let Err(error) = saved.and(closed) {
            // The error is reported, and the remaining tasks must be closed all the same.
            let _ = self.fail(index, error);
        }
    }
}
