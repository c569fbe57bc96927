//! An executor's tasks: their opening, their failures and their end. Spouts and bolts share it.

use std::{
    any::Any,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::{Duration, Instant},
};

use super::{Emitter, Signal, Site, outbox::Fault};
use crate::{
    Context, OnFailure, Result, RunError, TaskId,
    protocol::{Exit, Report},
    state,
    status::TaskName,
};

const FIRST_BACKOFF: Duration = Duration::from_millis(10);
const LONGEST_BACKOFF: Duration = Duration::from_secs(5);

type Open<I> = Box<dyn Fn(&Context) -> Result<I> + Send + Sync>;

/// The calls that spouts and bolts have in common.
pub(super) struct Hooks<I> {
    pub(super) open: Open<I>,
    pub(super) save: fn(&I) -> Result<Option<Vec<u8>>>,
    pub(super) restore: fn(&mut I, &[u8]) -> Result,
    pub(super) close: fn(&mut I) -> Result,
}

/// The executor cannot go on, and the supervisor has been told why.
pub(super) struct Halt;

/// Why a call did not succeed.
pub(super) enum Mishap {
    Fault(Fault),
    Panic(Box<dyn Any + Send>),
}

/// Runs users' code, and gathers every way in which it can go wrong.
#[inline]
pub(super) fn guard<R>(call: impl FnOnce() -> Result<R>) -> Result<R, Mishap> {
    let returned = catch_unwind(AssertUnwindSafe(call)).map_err(Mishap::Panic)?;
    returned.map_err(|error| Mishap::Fault(Fault::Task(error)))
}

/// Ends a call. A fault that was remembered during it comes before its own result.
pub(super) fn conclude<R>(emitter: &mut Emitter, result: Result<R, Mishap>) -> Result<R, Mishap> {
    emitter.leave();
    emitter.outbox.fault.take().map_or(result, |fault| Err(Mishap::Fault(fault)))
}

pub(super) struct Task<I> {
    /// `None` before it is opened, and while it waits to be rebuilt.
    pub(super) instance: Option<I>,
    pub(super) context: Context,
    /// A spout has finished, or a bolt has had its last call.
    pub(super) ended: bool,
    /// When it was opened, or when it is to be.
    since: Instant,
    backoff: Duration,
}

impl<I> Task<I> {
    pub(super) fn new(site: &Site, id: TaskId) -> Self {
        let context = Context {
            id,
            component: site.executor().component,
            worker: site.executor().worker,
            directory: site.shared.plan.placement.directory.clone(),
            config: site.settings().config.clone(),
            signal: Arc::new(Signal::default()),
            dependants: Arc::default(),
            gauges: site.task_gauges[(id - site.executor().tasks.start) as usize].clone(),
        };
        let ended = site.shared.ended.contains(&id);
        Self { instance: None, context, ended, since: Instant::now(), backoff: Duration::ZERO }
    }
}

pub(super) struct Crew<'a, I> {
    pub(super) site: &'a Site,
    hooks: &'a Hooks<I>,
    pub(super) tasks: Vec<Task<I>>,
    /// When the next task is to be rebuilt.
    pub(super) next_rebuild: Option<Instant>,
    /// Whether failures end the run whatever the policy.
    pub(super) strict: bool,
}

impl<'a, I> Crew<'a, I> {
    pub(super) fn new(site: &'a Site, hooks: &'a Hooks<I>, tasks: Vec<Task<I>>) -> Self {
        tasks.iter().for_each(|task| task.context.signal.attach(site.post.clone()));
        Self { site, hooks, tasks, next_rebuild: None, strict: false }
    }

    /// Opens the tasks that are new, and tells the supervisor.
    pub(super) fn start(&mut self, emitter: &mut Emitter) -> Result<(), Halt> {
        for index in 0..self.tasks.len() {
            // One that came from another executor to be rebuilt is left to its back-off.
            self.strict = self.tasks[index].backoff.is_zero();
            if self.strict && self.tasks[index].instance.is_none() {
                self.open(index, emitter)?;
            }
        }
        self.strict = false;
        self.plan_rebuilds();
        self.site.report(Report::Ready);
        Ok(())
    }

    fn open(&mut self, index: usize, emitter: &mut Emitter) -> Result<(), Halt> {
        let (site, hooks, context) = (self.site, self.hooks, &self.tasks[index].context);
        emitter.enter(index);
        let opened = guard(|| {
            let mut instance = (hooks.open)(context)?;
            let state = site.shared.imports.lock().remove(&context.id);
            if let Some(state) = state {
                (hooks.restore)(&mut instance, &state)?;
            }
            Ok(instance)
        });
        emitter.leave();
        self.tasks[index].since = Instant::now();
        match opened {
            Ok(instance) => self.tasks[index].instance = Some(instance),
            Err(mishap) => self.fail(index, mishap)?,
        }
        Ok(())
    }

    /// Opens the failed tasks whose back-off is over, or all of them if `strict`.
    pub(super) fn rebuild(&mut self, now: Instant, emitter: &mut Emitter) -> Result<(), Halt> {
        if self.next_rebuild.is_some_and(|due| due <= now || self.strict) {
            for index in 0..self.tasks.len() {
                let task = &self.tasks[index];
                if task.instance.is_none() && (task.since <= now || self.strict) {
                    task.context.gauges.rebuilds.add(1);
                    self.open(index, emitter)?;
                }
            }
            self.plan_rebuilds();
        }
        Ok(())
    }

    fn plan_rebuilds(&mut self) {
        let down = self.tasks.iter().filter(|task| task.instance.is_none());
        self.next_rebuild = down.map(|task| task.since).min();
    }

    /// Deals with a task's mishap by its component's policy.
    pub(super) fn fail(&mut self, index: usize, mishap: Mishap) -> Result<(), Halt> {
        let task = self.name(index);
        let error = match mishap {
            Mishap::Fault(Fault::Task(error)) => RunError::Task { task, cause: describe(&*error) },
            Mishap::Fault(fault) => return Err(self.halt(fault)),
            Mishap::Panic(payload) => RunError::Panic { task, message: panic_message(&*payload) },
        };
        let task = &mut self.tasks[index];
        let instance = task.instance.take();
        // Its destructor may panic too.
        let _ = catch_unwind(AssertUnwindSafe(|| drop(instance)));
        if self.strict || self.site.component().on_failure == OnFailure::EndRun {
            self.site.report(Report::Failed(error));
            return Err(Halt);
        }
        let lasted = task.since.elapsed() > LONGEST_BACKOFF;
        let doubled = if lasted { Duration::ZERO } else { 2 * task.backoff };
        task.backoff = doubled.clamp(FIRST_BACKOFF, LONGEST_BACKOFF);
        task.since = Instant::now() + task.backoff;
        tracing::warn!("{error}; rebuilding it in {:?}", task.backoff);
        self.plan_rebuilds();
        Ok(())
    }

    /// Reports a fault that came outside any task's call.
    pub(super) fn halt(&self, fault: Fault) -> Halt {
        let cause = match fault {
            Fault::Aborted => return Halt,
            Fault::Task(error) => describe(&*error),
            Fault::Lane(cause) => cause,
        };
        self.site.report(Report::Failed(RunError::Lane { task: self.name(0), cause }));
        Halt
    }

    pub(super) fn check(&self, emitter: &mut Emitter) -> Result<(), Halt> {
        emitter.outbox.fault.take().map_or(Ok(()), |fault| Err(self.halt(fault)))
    }

    pub(super) fn name(&self, index: usize) -> TaskName {
        self.site.shared.plan.placement.name_of(self.tasks[index].context.id)
    }

    /// Sends the supervisor the state of the tasks that are about to change process.
    pub(super) fn export(&mut self, moving: &[TaskId]) -> Result<(), Halt> {
        for index in 0..self.tasks.len() {
            let Task { instance, context, .. } = &self.tasks[index];
            if let (Some(instance), true) = (instance, moving.contains(&context.id)) {
                match guard(|| state::check_size((self.hooks.save)(instance)?)) {
                    Ok(state) => self.site.report(Report::saved(context.id, state)),
                    Err(mishap) => self.fail(index, mishap)?,
                }
            }
        }
        Ok(())
    }

    /// Ends every task that is not to go on, and says of each whether it is.
    pub(super) fn end(&mut self, exit: &Exit, emitter: &mut Emitter) -> Vec<bool> {
        self.strict = true;
        (0..self.tasks.len())
            .map(|index| {
                let id = self.tasks[index].context.id;
                let stays = matches!(exit, Exit::Rewire { moving } if !moving.contains(&id));
                if !stays {
                    emitter.enter(index);
                    self.end_task(index, exit);
                    emitter.leave();
                }
                if !matches!(exit, Exit::Rewire { .. }) {
                    self.tasks[index].context.end();
                }
                stays
            })
            .collect()
    }

    fn end_task(&mut self, index: usize, exit: &Exit) {
        let Some(mut instance) = self.tasks[index].instance.take() else { return };
        let (site, hooks, id) = (self.site, self.hooks, self.tasks[index].context.id);
        let stored = guard(|| {
            if *exit == Exit::Stop {
                site.report(Report::saved(id, state::check_size((hooks.save)(&instance)?)?));
            }
            Ok(())
        });
        let closed = guard(move || (hooks.close)(&mut instance));
        if let Err(mishap) = stored.and(closed) {
            let _ = self.fail(index, mishap);
        }
    }
}

/// An error with its sources, which cannot cross to another process.
fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    let mut text = error.to_string();
    for source in std::iter::successors(error.source(), |error| error.source()) {
        let source = source.to_string();
        if !text.contains(&source) {
            text = format!("{text}: {source}");
        }
    }
    text
}

pub(crate) fn panic_message(payload: &(dyn Any + Send)) -> String {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    text.or_else(|| payload.downcast_ref().copied()).unwrap_or("(no message)").to_owned()
}
