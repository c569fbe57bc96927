//! The step of a bolt's executor.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use eyewall_ring::Look;

use super::{
    burst::BurstSizer,
    call::{CallError, catch_call, end_call},
    checkpointer::Checkpointer,
    code::{ExecutorFactory, ExecutorParts},
    dispatch::{Burst, Handler, InputHandling},
    lifecycle::Lifecycle,
    role::{Fatal, ParkedTasks, Role, StepInput},
    streams,
    tasks::{Task, TaskSet},
    ticker::Ticker,
    watermarks::InputTime,
};
use crate::{
    Bolt, Context, Drain, Flush, Output, Result, RunError, Timestamp,
    input::InLanes,
    output::OutLanes,
    protocol::{Action, Exit, Report, Round},
    record::AckKind,
    routing::ALL,
    scheduler::{Alarm, Step},
    sync::Reason,
    task::SourceStream,
};

/// How often a bolt whose flush is pending is asked again, unless it is woken sooner.
const FLUSH_RETRY: Duration = Duration::from_millis(10);

pub(crate) struct BoltFactory<B>(Arc<Lifecycle<B>>);

/// What moves with a bolt's task to another executor.
struct ParkedBolt<B> {
    task: Task<B>,
    input_paused: bool,
}

struct BoltExecutor<B: Bolt> {
    tasks: TaskSet<B>,
    lanes: InLanes,
    inputs: Vec<InputHandling<B>>,
    out: Output<B::Out>,
    burst: BurstSizer,
    ticker: Ticker,
    alarm: Alarm,
    checkpointer: Option<Checkpointer>,
    /// This is `None` if the component has no part in event time.
    time: Option<Box<InputTime>>,
    /// True if a task may have been woken and has not had its call yet.
    is_woken: bool,
    /// The number of the last round that the executor has done its part in.
    finished_round: u64,
    has_reported_drop: bool,
}

impl<B: Bolt> BoltFactory<B> {
    pub(crate) fn new(open: impl Fn(&Context) -> Result<B> + Send + Sync + 'static) -> Self {
        Self(Arc::new(Lifecycle::of_bolt(Box::new(open))))
    }
}

impl<B: Bolt> ExecutorFactory for BoltFactory<B> {
    fn create(&self, mut parts: ExecutorParts<'_>) -> Box<dyn Role> {
        let streams = streams::build(&mut parts);
        let checkpointer = Checkpointer::new(&parts);
        let ExecutorParts { context, mut lanes, mut parked, code, .. } = parts;

        let mut sources = Vec::new();
        let mut inputs = Vec::new();
        let input_code = &code[context.executor().component].inputs;
        for (input, code) in context.component().inputs.iter().zip(input_code) {
            let source = &context.worker.graph.components[input.source];
            let name = source.outputs[input.stream].name;
            sources.push(SourceStream { component: source.name.clone(), name });
            let handler = code.handler.as_ref().map(|handler| {
                handler.downcast_ref::<Handler<B>>().expect("a handler fits its bolt").clone()
            });
            let is_broadcast = input.grouping_name == ALL && context.executor().tasks.len() > 1;
            inputs.push(InputHandling { handler, is_broadcast });
        }

        let bolts = context.executor().tasks.clone().map(|id| match parked.remove(&id) {
            Some(bolt) => *bolt.downcast().expect("a task stays with its component"),
            None => ParkedBolt { task: Task::new(&context, id), input_paused: false },
        });
        let bolts: Vec<ParkedBolt<B>> = bolts.collect();
        let wakers = bolts.iter().map(|bolt| bolt.task.context.waker.clone()).collect();
        let mut out = Output::new(streams, sources, wakers);
        for (index, bolt) in bolts.iter().enumerate() {
            out.set_paused(index, bolt.input_paused);
        }
        if checkpointer.is_some() {
            out.kept = vec![0; bolts.len()];
        }
        let tasks = bolts.into_iter().map(|bolt| bolt.task).collect();

        Box::new(BoltExecutor {
            time: InputTime::new(&context, &lanes).map(Box::new),
            lanes: context.in_lanes(&mut lanes),
            inputs,
            out,
            burst: BurstSizer::new(context.shared_thread.is_some()),
            checkpointer,
            ticker: Ticker::new(context.settings().tick),
            alarm: context.worker.timer.alarm(context.interrupts.clone()),
            is_woken: false,
            finished_round: 0,
            has_reported_drop: false,
            tasks: TaskSet::new(context, self.0.clone(), tasks),
        })
    }
}

impl<B: Bolt> Role for BoltExecutor<B> {
    fn start(&mut self) -> Result<(), Fatal> {
        self.tasks.start(self.out.emitter())?;
        self.ticker.start();
        Ok(())
    }

    fn step(&mut self, input: &StepInput<'_>) -> Result<Step, Fatal> {
        let &StepInput { now, look, raised, orders } = input;
        self.is_woken |= raised.has(Reason::Wake);
        self.out.emitter().lanes.send_waiting(look);
        self.check_lanes()?;
        if let Some(checkpointer) = &mut self.checkpointer {
            checkpointer.commit(orders.committed, &mut self.tasks, self.out.emitter())?;
        }

        // Nothing may be sent behind a barrier's marker.
        let is_frozen = orders.barrier() == Some(self.finished_round) || self.is_held();
        let mut input_begins = now;
        let may_call = !is_frozen && !self.is_backed_up();
        if may_call && self.run_timers_and_wakes(now)? {
            input_begins = Instant::now();
        }
        let may_hand_over = self.burst.hands_over_after_one_call();
        let calls = self.execute_input(input_begins, look)?;

        let mut retry_at = None;
        // No watermark may follow a task's last call.
        if self.time.is_some() && may_call && !self.tasks.all.iter().all(|task| task.ended) {
            retry_at = self.advance_time(now)?;
        }
        if let Some(time) = &mut self.time {
            let awaits_markers =
                orders.round.as_ref().is_some_and(|round| round.number > self.finished_round);
            let let_go_at = time.limit_drift(&mut self.lanes, awaits_markers, now);
            retry_at = retry_at.into_iter().chain(let_go_at).min();
        }
        if let Some(round) = &orders.round
            && round.number > self.finished_round
            && !self.is_backed_up()
            && self.lanes.all_marked(round.number)
            && !self.take_part_in_round(round)?
        {
            retry_at = Some(Instant::now() + FLUSH_RETRY);
        }

        let hands_over = may_hand_over && calls == 1;
        let has_more = !hands_over && self.takes_input() && self.lanes.poll(Look::Batches);
        let step =
            streams::end_step(&mut self.out.streams, &self.tasks.executor, now, has_more, retry_at);
        self.check_lanes()?;
        match &mut self.checkpointer {
            Some(it) => it.end_step(step, now, &mut self.tasks, self.out.emitter()),
            None => Ok(step),
        }
    }

    fn has_work(&mut self, look: Look) -> bool {
        if self.is_backed_up() {
            self.out.emitter().lanes.send_waiting(look)
        } else {
            self.takes_input() && self.lanes.poll(look)
        }
    }

    fn out_lanes(&mut self) -> &mut OutLanes {
        &mut self.out.streams.emitter.lanes
    }

    fn exit(self: Box<Self>, exit: &Exit) -> ParkedTasks {
        let Self { tasks, mut out, .. } = *self;
        let mut parked = ParkedTasks::new();
        for (index, task) in tasks.exit(exit, out.emitter()) {
            let input_paused = out.is_paused_by(index);
            parked.insert(task.context.id, Box::new(ParkedBolt { task, input_paused }));
        }
        parked
    }
}

impl<B: Bolt> BoltExecutor<B> {
    fn is_backed_up(&self) -> bool {
        self.out.streams.emitter.lanes.is_backed_up()
    }

    fn takes_input(&self) -> bool {
        !self.out.is_paused() && !self.is_backed_up() && !self.is_held()
    }

    /// Returns whether the executor waits for the others on its thread to pass a checkpoint's marker.
    fn is_held(&self) -> bool {
        self.checkpointer.as_ref().is_some_and(Checkpointer::is_held)
    }

    fn check_lanes(&mut self) -> Result<(), Fatal> {
        self.tasks.check_lanes(self.out.emitter(), self.lanes.error())
    }

    /// Returns whether it may have called a task, so that `now` is out of date.
    fn run_timers_and_wakes(&mut self, now: Instant) -> Result<bool, Fatal> {
        let may_call =
            self.is_woken || self.ticker.is_due(now) || self.tasks.next_rebuild.is_some();
        self.tasks.rebuild(now, self.out.emitter())?;
        self.tasks.ring_alarms(now, self.is_woken);
        if std::mem::take(&mut self.is_woken) {
            for index in 0..self.tasks.len() {
                if self.tasks.all[index].context.waker.take_wake() {
                    self.call(index, B::wake)?;
                }
                self.fail_dropped_inputs(index);
            }
        }
        if self.ticker.is_due(now) {
            for index in 0..self.tasks.len() {
                self.call(index, B::tick)?;
            }
            self.ticker.advance();
        }
        self.alarm.set(now, [self.ticker.next, self.tasks.next_rebuild, self.tasks.next_wake]);
        Ok(may_call)
    }

    fn fail_dropped_inputs(&mut self, index: usize) {
        let dropped = self.tasks.all[index].context.waker.take_dropped();
        if dropped.count > 0 {
            let emitter = self.out.emitter();
            emitter.enter(index);
            emitter.record_failed(dropped.count);
            emitter.report(AckKind::Fail, dropped.roots);
            emitter.leave();
        }
    }

    /// Gives each lane that has messages one burst, unless the executor is interrupted. Returns how
    /// many calls that took.
    fn execute_input(&mut self, now: Instant, look: Look) -> Result<u32, Fatal> {
        if !self.takes_input() || !self.lanes.poll(look) {
            return Ok(0);
        }
        let began = self.tasks.executor.metrics.unblocked_time(now);
        let mut last_ended = began;
        let mut longest_burst = 0;
        let mut all_calls = 0;
        while let Some(calls) = self.run_burst()? {
            let context = &self.tasks.executor;
            let ended = context.metrics.unblocked_time(Instant::now());
            let mean = ended.saturating_sub(last_ended) / u64::from(calls.max(1));
            context.metrics.latency.record(mean, calls.into());
            last_ended = ended;
            longest_burst = longest_burst.max(calls);
            all_calls += calls;
            if context.interrupts.is_raised() || !self.takes_input() {
                break;
            }
        }
        self.burst.adapt(last_ended.saturating_sub(began), longest_burst);
        Ok(all_calls)
    }

    /// Runs a burst on the next ready lane, if there is one. Returns how many calls it made.
    fn run_burst(&mut self) -> Result<Option<u32>, Fatal> {
        let Some(lane) = self.lanes.next_ready() else { return Ok(None) };
        let mut burst = Burst {
            tasks: &mut self.tasks.all,
            inputs: &self.inputs,
            out: &mut self.out,
            interrupts: &self.tasks.executor.interrupts,
            max_calls: self.burst.size(),
            calls: 0,
            dropped_by: None,
            has_progress: false,
        };
        let result = catch_call(|| burst.run(lane));
        let Burst { calls, mut dropped_by, has_progress, .. } = burst;
        if has_progress && let Some(time) = &mut self.time {
            time.has_news = true;
        }
        self.out.input = None;
        if let Err(error) = end_call(self.out.emitter(), result) {
            let index = self.out.emitter().task();
            self.tasks.fail(index, error)?;
            if !self.out.emitter().fail_input() {
                dropped_by = dropped_by.or(Some(index));
            }
            self.clear_after_failure(index);
        }
        if let Some(index) = dropped_by
            && !std::mem::replace(&mut self.has_reported_drop, true)
        {
            self.tasks.executor.report(Report::Dropped(self.tasks.name(index)));
        }
        Ok(Some(calls))
    }

    /// Clears what a failed instance has left in the output, and has the next step set the alarm
    /// for the task's rebuild.
    fn clear_after_failure(&mut self, index: usize) {
        self.out.emitter().clear_anchors();
        self.out.set_paused(index, false);
        self.tasks.executor.interrupts.request_yield();
    }

    /// Calls one task. Returns `None` if it fails, is waiting to be rebuilt, or has had its last call.
    fn call<R>(
        &mut self,
        index: usize,
        call: impl FnOnce(&mut B, &mut Output<B::Out>) -> Result<R>,
    ) -> Result<Option<R>, Fatal> {
        let Task { instance: Some(bolt), ended: false, .. } = &mut self.tasks.all[index] else {
            return Ok(None);
        };
        self.out.emitter().enter(index);
        let result = catch_call(|| call(bolt, &mut self.out));
        match end_call(self.out.emitter(), result) {
            Ok(value) => Ok(Some(value)),
            Err(error) => {
                self.clear_after_failure(index);
                self.tasks.fail(index, error).map(|()| None)
            }
        }
    }

    /// Tells the tasks of the watermarks that have arrived, and passes on their answers. Returns when
    /// this must be done again.
    fn advance_time(&mut self, now: Instant) -> Result<Option<Instant>, Fatal> {
        let Some(time) = &mut self.time else { return Ok(None) };
        time.merge_lanes(self.lanes.all());
        let mut retry_at = None;
        if time.needs_flush() {
            let is_done = self.flush(Drain::EndOfInput)?;
            self.time().has_flushed = is_done;
            retry_at = (!is_done).then(|| Instant::now() + FLUSH_RETRY);
        }
        for index in 0..self.tasks.len() {
            let mut is_asked_again = true;
            while let task = &self.tasks.all[index].context.metrics.time
                && let Some(time) = &self.time
                && let Some(watermark) = time.next_watermark(index, task, is_asked_again)
            {
                self.tell_watermark(index, watermark)?;
                is_asked_again = false;
            }
        }
        let Some(time) = &mut self.time else { return Ok(None) };
        time.update_sender();
        let send_at = time.sender.send_if_due(&mut self.out.streams, now);
        Ok(retry_at.into_iter().chain(send_at).min())
    }

    /// Lets the windows downstream close before they get the marker that is about to be sent.
    fn send_latest_progress(&mut self) {
        if let Some(time) = &mut self.time {
            time.sender.send_news(&mut self.out.streams);
        }
    }

    fn time(&mut self) -> &mut InputTime {
        self.time.as_mut().expect("the executor is in event time")
    }

    fn tell_watermark(&mut self, index: usize, watermark: Timestamp) -> Result<(), Fatal> {
        let task = &self.tasks.all[index].context.metrics.time;
        task.watermark.set(watermark);
        task.set_overdue_timer(false);
        let answer = self.call(index, |bolt, out| bolt.watermark(watermark, out))?;
        if let Some(time) = &mut self.time {
            time.record_answer(index, watermark, answer);
        }
        Ok(())
    }

    /// Makes sure that a task has been told the last watermark before its last call.
    fn tell_end_of_time(&mut self, index: usize) -> Result<(), Fatal> {
        let has_ended = self.time.as_ref().is_some_and(|time| time.has_ended_for(index));
        if !has_ended || self.tasks.all[index].context.metrics.time.has_overdue_timer() {
            self.tell_watermark(index, Timestamp::MAX)?;
        }
        Ok(())
    }

    /// Acts on a round whose markers have all come. Returns false if a task's flush is pending.
    fn take_part_in_round(&mut self, round: &Round) -> Result<bool, Fatal> {
        match round.action {
            Action::Flush(why) => {
                self.tasks.failures_are_fatal = false;
                if !self.flush(why)? {
                    return Ok(false);
                }
            }
            Action::Finish(why) => {
                self.tasks.failures_are_fatal = true;
                if !self.flush(why)? {
                    return Ok(false);
                }
                for index in 0..self.tasks.len() {
                    if why == Drain::EndOfInput {
                        self.tell_end_of_time(index)?;
                    }
                    self.call(index, |bolt, out| bolt.finish(why, out))?;
                    self.tasks.all[index].ended = true;
                }
            }
            Action::Barrier { ref moving } => self.tasks.save_moving(moving)?,
            Action::Checkpoint(checkpoint) => return self.take_checkpoint(checkpoint, round),
            Action::Commit(_) => {}
        }
        self.finished_round = round.number;
        self.send_latest_progress();
        self.out.streams.flush_all();
        self.check_lanes()?;
        // The report goes before the marker. If this worker dies in between, the supervisor must
        // know of any last call whose marker other executors may have seen.
        let context = &self.tasks.executor;
        context.report(Report::Marked { executor: context.id, round: round.number });
        self.out.streams.send_marker(round.number);
        Ok(true)
    }

    /// Returns false if a task's flush is pending.
    fn take_checkpoint(&mut self, checkpoint: u64, round: &Round) -> Result<bool, Fatal> {
        if !self.flush(Drain::Checkpoint)? {
            return Ok(false);
        }
        for index in 0..self.tasks.len() {
            self.fail_dropped_inputs(index);
            let Task { context, ended, .. } = &self.tasks.all[index];
            if self.out.kept[index] > 0 && !ended && context.metrics.failed.get() == 0 {
                let task = self.tasks.name(index);
                let cause = "keeps inputs through a checkpoint; settle them in `flush`".to_owned();
                self.tasks
                    .fail(index, CallError::Fatal(RunError::NotExactlyOnce { task, cause }))?;
            }
        }
        self.send_latest_progress();
        if let Some(checkpointer) = &mut self.checkpointer {
            checkpointer.take(checkpoint, round, &mut self.tasks, &mut self.out.streams)?;
        }
        self.finished_round = round.number;
        self.lanes.unblock();
        Ok(true)
    }

    /// Asks every task to flush, and returns whether all are done.
    fn flush(&mut self, why: Drain) -> Result<bool, Fatal> {
        self.tasks.rebuild(Instant::now(), self.out.emitter())?;
        let mut all_done = true;
        for index in 0..self.tasks.len() {
            let answer = self.call(index, |bolt, out| bolt.flush(why, out))?;
            all_done &= answer != Some(Flush::Pending);
        }
        Ok(all_done)
    }
}
