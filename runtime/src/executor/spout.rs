//! The step of a spout's executor.

use std::{
    cell::{RefCell, RefMut},
    rc::Rc,
    sync::Arc,
    time::Instant,
};

use eyewall_ring::Look;

use super::{
    burst::BurstSizer,
    call::{catch_call, end_call},
    checkpointer::Checkpointer,
    code::{ExecutorFactory, ExecutorParts},
    context::ExecutorContext,
    lifecycle::Lifecycle,
    progress::ProgressSender,
    role::{Fatal, ParkedTasks, Role, StepInput},
    spout_calls::{call_next, deliver},
    spout_schedule::SpoutSchedule,
    streams,
    tasks::{Task, TaskSet},
    ticker::Ticker,
};
use crate::{
    Context, Failure, Next, Result, Spout, SpoutOutput,
    acking::{Acker, Outcome, PendingRoots, RingSlab, Window},
    metrics::nanos,
    output::OutLanes,
    progress::{Activity, Progress},
    protocol::{Action, Exit, Orders, Quiet, Report, Round},
    scheduler::{Alarm, Step},
    sync::Reason,
    task::PendingMessages,
};

pub(crate) struct SpoutFactory<S>(Arc<Lifecycle<S>>);

/// What moves with a spout's task to another executor.
struct ParkedSpout<S: Spout> {
    task: Task<S>,
    schedule: SpoutSchedule,
    roots: PendingRoots,
    pending: PendingMessages<S>,
}

struct SpoutExecutor<S: Spout> {
    tasks: TaskSet<S>,
    schedules: Vec<SpoutSchedule>,
    out: SpoutOutput<S>,
    /// Holds one task's outcomes while they are delivered. It is kept for its allocation.
    outcomes: Vec<Outcome>,
    burst: BurstSizer,
    ticker: Ticker,
    alarm: Alarm,
    checkpointer: Option<Checkpointer>,
    /// This is `None` if the component has no part in event time.
    progress: Option<ProgressSender>,
    has_failed_a_root: bool,
    next_sweep: Option<Instant>,
    /// The task that goes first in the next step. They take turns, because the first may leave the
    /// others no room.
    first_in_turn: usize,
    /// The count of deaths in the last orders.
    deaths: Option<u64>,
    /// The number of the last round whose marker the executor has sent.
    started_round: u64,
    /// The number of the last round whose markers have all come back on the ack lanes.
    finished_round: u64,
    /// The last of each report, with the acker's `progress` then. It is sent again after progress.
    reported_quiet: Option<(Quiet, u64)>,
    reported_stall: Option<u64>,
}

impl<S: Spout> SpoutFactory<S> {
    pub(crate) fn new(open: impl Fn(&Context) -> Result<S> + Send + Sync + 'static) -> Self {
        Self(Arc::new(Lifecycle::of_spout(Box::new(open))))
    }
}

impl<S: Spout> ExecutorFactory for SpoutFactory<S> {
    fn create(&self, mut parts: ExecutorParts<'_>) -> Box<dyn Role> {
        let streams = streams::build(&mut parts);
        let checkpointer = Checkpointer::new(&parts);
        let ExecutorParts { context, mut lanes, mut parked, scheduler, .. } = parts;
        let settings = context.settings();
        let incarnation = context.worker.incarnation;

        let spouts = context.executor().tasks.clone().map(|id| {
            let spout: ParkedSpout<S> = match parked.remove(&id) {
                Some(spout) => *spout.downcast().expect("a task stays with its component"),
                None => ParkedSpout {
                    task: Task::new(&context, id),
                    schedule: SpoutSchedule::default(),
                    roots: PendingRoots::new(
                        id,
                        incarnation,
                        settings.max_pending,
                        settings.timeout,
                    ),
                    pending: RingSlab::new(),
                },
            };
            (spout.task, spout.schedule, spout.roots, spout.pending)
        });
        let (tasks, schedules, tables, pending): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) =
            spouts.collect();

        let first_task = context.executor().tasks.start;
        let acker = Acker::new(context.in_lanes(&mut lanes), first_task, tables, window(&context));
        let acker = Rc::new(RefCell::new(acker));
        scheduler.watch_acks(&acker, context.interrupts.clone());
        let is_acking = context.worker.settings.acking;

        Box::new(SpoutExecutor {
            schedules,
            out: SpoutOutput { streams, acker, is_acking, pending, now: 0 },
            outcomes: Vec::new(),
            burst: BurstSizer::new(context.shared_thread.is_some()),
            checkpointer,
            ticker: Ticker::new(settings.tick),
            alarm: context.worker.timer.alarm(context.interrupts.clone()),
            progress: ProgressSender::new(&context),
            has_failed_a_root: false,
            next_sweep: None,
            first_in_turn: 0,
            // This is read before the executor reports that it is ready, so that the roots which it
            // has taken over miss no later death.
            deaths: context.orders().orders.deaths.get(&context.executor().component).copied(),
            started_round: 0,
            finished_round: 0,
            reported_quiet: None,
            reported_stall: None,
            tasks: TaskSet::new(context, self.0.clone(), tasks),
        })
    }
}

fn window(context: &ExecutorContext) -> Window {
    let worker = &context.worker;
    let executors = worker.placement.executors.iter();
    let spouts = executors.filter(|executor| worker.graph.components[executor.component].is_spout);
    let max_size = context.settings().max_pending * context.executor().tasks.len();
    Window::new(max_size, context.settings().timeout, spouts.count() - 1, context.id as u64)
}

impl<S: Spout> Role for SpoutExecutor<S> {
    fn start(&mut self) -> Result<(), Fatal> {
        self.tasks.start(&mut self.out.streams.emitter)?;
        self.ticker.start();
        Ok(())
    }

    fn step(&mut self, input: &StepInput<'_>) -> Result<Step, Fatal> {
        let &StepInput { now, look, raised, orders } = input;
        if raised.has(Reason::Orders) {
            self.fail_roots_after_death(orders);
        }
        self.tasks.ring_alarms(now, raised.has(Reason::Wake));
        if raised.has(Reason::Wake) {
            for (task, schedule) in self.tasks.all.iter().zip(&mut self.schedules) {
                if task.context.waker.take_wake() {
                    schedule.wake();
                }
            }
        }
        self.out.now = nanos(now);
        self.acker().poll(look);
        self.out.streams.emitter.lanes.send_waiting(look);
        if self.next_sweep.take_if(|due| *due <= now).is_some() {
            self.sweep();
        }
        if let Some(checkpointer) = &mut self.checkpointer {
            checkpointer.commit(
                orders.committed,
                &mut self.tasks,
                &mut self.out.streams.emitter,
            )?;
        }
        if let Some(round) = &orders.round {
            self.take_part_in_round(round)?;
        }
        self.check_lanes()?;

        // Nothing may be sent behind a barrier's marker.
        let is_frozen = orders.barrier().is_some() || self.is_held();
        let may_emit = orders.active && !orders.halted && !is_frozen;
        let mut deadline = None;
        if !is_frozen {
            let reports_progress = self.progress.is_some()
                && !orders.halted
                && !self.out.streams.emitter.lanes.is_backed_up();
            let is_free_to_emit = reports_progress && may_emit && self.all_have_room();
            self.call_tasks(now, orders.active, may_emit)?;
            if let Some(checkpointer) = &self.checkpointer {
                checkpointer.check_input_stays_ended(&self.tasks)?;
            }
            if reports_progress {
                deadline = self.advance_time(now, is_free_to_emit);
            }
            if self.acker().needs_sweeps() {
                let period = PendingRoots::sweep_period(self.tasks.executor.settings().timeout);
                self.next_sweep.get_or_insert(now + period);
            }
            self.alarm.set(
                now,
                [self.ticker.next, self.tasks.next_rebuild, self.tasks.next_wake, self.next_sweep],
            );
            self.report_if_quiet(orders);
        }

        let mut has_more = !is_frozen && self.acker().has_outcomes();
        for index in (0..self.tasks.len()).filter(|&index| may_emit && self.can_emit(index)) {
            has_more |= self.schedules[index].is_due(now);
            deadline = deadline.into_iter().chain(self.schedules[index].deadline()).min();
        }
        let step =
            streams::end_step(&mut self.out.streams, &self.tasks.executor, now, has_more, deadline);
        self.check_lanes()?;
        // Outcomes are delivered also while the lanes are full.
        let step = if !is_frozen && self.acker().has_outcomes() { Step::Worked } else { step };
        match &mut self.checkpointer {
            Some(it) => it.end_step(step, now, &mut self.tasks, &mut self.out.streams.emitter),
            None => Ok(step),
        }
    }

    fn has_work(&mut self, look: Look) -> bool {
        let lanes = &mut self.out.streams.emitter.lanes;
        self.out.acker.borrow_mut().poll(look) || (lanes.is_backed_up() && lanes.send_waiting(look))
    }

    fn out_lanes(&mut self) -> &mut OutLanes {
        &mut self.out.streams.emitter.lanes
    }

    fn exit(self: Box<Self>, exit: &Exit) -> ParkedTasks {
        let Self { tasks, schedules, mut out, .. } = *self;
        let mut staying = tasks.exit(exit, &mut out.streams.emitter).into_iter().peekable();
        let tables = out.acker.borrow_mut().take_tables();
        let mut parked = ParkedTasks::new();
        for (index, (roots, pending)) in tables.into_iter().zip(out.pending).enumerate() {
            if let Some((_, task)) = staying.next_if(|(next, _)| *next == index) {
                let spout = ParkedSpout { task, schedule: schedules[index], roots, pending };
                parked.insert(spout.task.context.id, Box::new(spout));
            }
        }
        parked
    }
}

impl<S: Spout> SpoutExecutor<S> {
    fn acker(&self) -> RefMut<'_, Acker> {
        self.out.acker.borrow_mut()
    }

    /// Returns whether the executor waits for the others on its thread to pass a checkpoint's marker.
    fn is_held(&self) -> bool {
        self.checkpointer.as_ref().is_some_and(Checkpointer::is_held)
    }

    fn check_lanes(&mut self) -> Result<(), Fatal> {
        let acker = self.out.acker.borrow();
        self.tasks.check_lanes(&mut self.out.streams.emitter, acker.lanes.error())
    }

    /// Returns whether a task's `next` may be called once it is due.
    fn can_emit(&self, index: usize) -> bool {
        let task = &self.tasks.all[index];
        task.instance.is_some()
            && !task.ended
            && !self.out.streams.emitter.lanes.is_backed_up()
            && self.acker().has_room(index)
    }

    fn all_have_room(&self) -> bool {
        (0..self.tasks.len()).all(|index| self.can_emit(index) || self.tasks.all[index].ended)
    }

    fn fail_roots_after_death(&mut self, orders: &Orders) {
        let deaths = orders.deaths.get(&self.tasks.executor.executor().component).copied();
        if std::mem::replace(&mut self.deaths, deaths) != deaths {
            self.acker().poll(Look::Everything);
            for index in 0..self.tasks.len() {
                self.acker().fail_all(index, Failure::WorkerDied);
            }
        }
    }

    /// Gives each task the calls that are due to it.
    fn call_tasks(&mut self, now: Instant, is_active: bool, may_emit: bool) -> Result<(), Fatal> {
        self.tasks.rebuild(now, &mut self.out.streams.emitter)?;
        let is_ticking = self.ticker.is_due(now);
        let began = self.tasks.executor.metrics.unblocked_time(now);
        let mut longest_burst = 0;
        for index in (self.first_in_turn..self.tasks.len()).chain(0..self.first_in_turn) {
            self.set_active(index, is_active)?;
            self.deliver_outcomes(index)?;
            if is_ticking {
                self.call(index, |spout, _| spout.tick())?;
            }
            let is_interrupted = longest_burst > 0 && self.tasks.executor.interrupts.is_raised();
            if may_emit
                && !is_interrupted
                && self.schedules[index].is_due(now)
                && self.can_emit(index)
            {
                self.first_in_turn = index + 1;
                longest_burst = longest_burst.max(self.run_burst(index)?);
            }
        }
        if self.burst.needs_timing(longest_burst) {
            let ended = self.tasks.executor.metrics.unblocked_time(Instant::now());
            self.burst.adapt(ended.saturating_sub(began), longest_burst);
        }
        if is_ticking {
            self.ticker.advance();
        }
        Ok(())
    }

    /// Calls one task. Returns `None` if it fails, or is waiting to be rebuilt.
    #[inline]
    fn call<R>(
        &mut self,
        index: usize,
        call: impl FnOnce(&mut S, &mut SpoutOutput<S>) -> Result<R>,
    ) -> Result<Option<R>, Fatal> {
        let Some(spout) = &mut self.tasks.all[index].instance else { return Ok(None) };
        self.out.streams.emitter.enter(index);
        let result = catch_call(|| call(spout, &mut self.out));
        match end_call(&mut self.out.streams.emitter, result) {
            Ok(value) => Ok(Some(value)),
            Err(error) => {
                self.clear_after_failure(index);
                self.tasks.fail(index, error).map(|()| None)
            }
        }
    }

    /// Forgets a failed instance's messages, whose ids the next instance would not know.
    fn clear_after_failure(&mut self, index: usize) {
        self.out.streams.emitter.clear_anchors();
        self.acker().fail_all(index, Failure::Failed);
        self.acker().table(index).outcomes.clear();
        self.out.pending[index] = RingSlab::new();
        self.schedules[index] = SpoutSchedule::default();
        self.tasks.all[index].ended = false;
    }

    fn set_active(&mut self, index: usize, is_active: bool) -> Result<(), Fatal> {
        if self.schedules[index].is_active != is_active {
            let change = if is_active { S::activate } else { S::deactivate };
            if self.call(index, |spout, _| change(spout))?.is_some() {
                self.schedules[index] = SpoutSchedule::new(is_active);
            }
        }
        Ok(())
    }

    /// Calls `ack` and `fail` for the roots that are resolved by now.
    fn deliver_outcomes(&mut self, index: usize) -> Result<(), Fatal> {
        if !self.acker().table(index).outcomes.is_empty() {
            let mut outcomes = std::mem::take(&mut self.outcomes);
            std::mem::swap(&mut outcomes, &mut self.acker().table(index).outcomes);
            let task_metrics = self.tasks.executor.task_metrics[index].clone();
            let metrics = self.tasks.executor.metrics.clone();
            let any_failed = self.call(index, |spout, out| {
                deliver(spout, out, &outcomes, &task_metrics, &metrics)
            })?;
            outcomes.clear();
            self.outcomes = outcomes;
            if any_failed == Some(true) {
                self.warn_of_replay(index);
                self.tasks.all[index].ended = false;
                self.schedules[index].wake();
            } else {
                self.schedules[index].handle_ack();
            }
        }
        self.tasks.executor.task_metrics[index].pending.set(self.out.pending[index].len() as u64);
        Ok(())
    }

    /// A window refuses tracked tuples, but cannot know of a tree whose bolts emit unanchored.
    #[cold]
    fn warn_of_replay(&mut self, index: usize) {
        let executor = &self.tasks.executor;
        if !std::mem::replace(&mut self.has_failed_a_root, true)
            && executor.worker.checkpoints.is_none()
            && let Some(window) = executor.worker.graph.window_below(executor.executor().component)
        {
            self.tasks.all[index].context.report_error(format_args!(
                "a tuple has failed, and the windows of {window:?} may count its replay twice; set \
                 `topology.guarantee: exactly-once`"
            ));
        }
    }

    /// Calls a task's `next` while it emits, and returns how many calls that were.
    fn run_burst(&mut self, index: usize) -> Result<u32, Fatal> {
        let max_calls = self.burst.size_for_spout(self.schedules[index].was_idle);
        let interrupts = self.tasks.executor.interrupts.clone();
        let metrics = self.tasks.executor.metrics.clone();
        let result = self.call(index, |spout, out| {
            call_next(spout, out, &interrupts, &metrics.call, max_calls)
        })?;
        let Some((answer, calls)) = result else { return Ok(0) };
        let task = &mut self.tasks.all[index];
        task.ended = answer == Next::Finished;
        self.schedules[index].handle_answer(answer, calls, task.context.waker.can_be_woken());
        Ok(calls)
    }

    /// Sends the tasks' progress in event time. Returns when this must be done again.
    fn advance_time(&mut self, now: Instant, is_free_to_emit: bool) -> Option<Instant> {
        let sender = self.progress.as_mut()?;
        sender.make_heartbeat(now, is_free_to_emit);
        for (index, task) in self.tasks.all.iter().enumerate() {
            // A message that is pending may still fail, and be emitted again.
            let has_finished = task.ended && self.out.pending[index].is_empty();
            let activity = if has_finished { Activity::Finished } else { Activity::Active };
            sender.update(index, Progress { activity, ..Progress::default() });
        }
        sender.send_if_due(&mut self.out.streams, now)
    }

    /// Lets the windows downstream close before they get the marker that is about to be sent.
    fn send_latest_progress(&mut self) {
        if let Some(sender) = &mut self.progress {
            sender.send_news(&mut self.out.streams);
        }
    }

    /// Fails the roots whose time is up, and asks for a flush if kept tuples hold a task up.
    fn sweep(&mut self) {
        let mut acker = self.out.acker.borrow_mut();
        acker.poll(Look::Everything);
        acker.sweep(Instant::now());
        let progress = Some(acker.progress());
        let mut tasks = self.tasks.all.iter().enumerate();
        if self.reported_stall != progress
            && tasks.any(|(index, task)| acker.table(index).is_stalled(task.ended))
        {
            self.reported_stall = progress;
            self.tasks.executor.report(Report::Stalled);
        }
    }

    fn report_if_quiet(&mut self, orders: &Orders) {
        let finished = self.tasks.all.iter().all(|task| task.ended);
        if !finished && !orders.halted {
            return;
        }
        let settled = self.out.pending.iter().all(RingSlab::is_empty);
        let quiet = Quiet { phase: orders.phase, finished, settled };
        let report = Some((quiet, self.acker().progress()));
        if std::mem::replace(&mut self.reported_quiet, report) != report {
            let context = &self.tasks.executor;
            context.report(Report::Quiet { executor: context.id, quiet });
        }
    }

    fn take_checkpoint(&mut self, checkpoint: u64, round: &Round) -> Result<(), Fatal> {
        // Acking is off, so every tracked message is resolved, and only its `ack` may be due.
        while self.acker().has_outcomes() {
            for index in 0..self.tasks.len() {
                self.deliver_outcomes(index)?;
            }
        }
        self.finished_round = round.number;
        self.send_latest_progress();
        match &mut self.checkpointer {
            Some(it) => it.take(checkpoint, round, &mut self.tasks, &mut self.out.streams),
            None => Ok(()),
        }
    }

    fn take_part_in_round(&mut self, round: &Round) -> Result<(), Fatal> {
        if round.number <= self.finished_round || self.out.streams.emitter.lanes.is_resetting() {
            return Ok(());
        }
        if let Action::Checkpoint(checkpoint) = round.action {
            return self.take_checkpoint(checkpoint, round);
        }
        if std::mem::replace(&mut self.started_round, round.number) != round.number {
            self.send_latest_progress();
            self.out.streams.send_marker(round.number);
        }
        if self.acker().lanes.all_marked(round.number) {
            self.finished_round = round.number;
            if let Action::Barrier { moving } = &round.action {
                self.tasks.save_moving(moving)?;
            }
            let context = &self.tasks.executor;
            context.report(Report::Marked { executor: context.id, round: round.number });
        }
        Ok(())
    }
}
