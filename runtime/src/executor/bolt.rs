//! The loop of a bolt's executor.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use eyewall_ring::Interest;

use super::{
    Envelope, Fault, Launch, Notice, Origin, Parked, Reason, Site, Tag, Trees,
    crew::{Crew, Halt, Hooks, Task, conclude, guard},
    gauges::nanos,
    inbox::{Inbound, Inbox, MALFORMED},
    pace::{Pace, Ticker},
    run::Run,
};
use crate::{
    Bolt, Context, Flush, Output, Result, TaskId, Tuple,
    protocol::{Action, Exit, Report, Round},
};

/// How often a bolt whose flush is pending is asked again, unless it is woken sooner.
const FLUSH_RETRY: Duration = Duration::from_millis(10);

/// Reads a tuple of a further input, and hands it to the bolt.
pub(crate) type Handler<B> =
    Arc<dyn Fn(&mut B, &[u8], &mut Output<<B as Bolt>::Out>) -> Result + Send + Sync>;

pub(crate) struct BoltRecipe<B>(Hooks<B>);

impl<B: Bolt> BoltRecipe<B> {
    pub(crate) fn new(open: impl Fn(&Context) -> Result<B> + Send + Sync + 'static) -> Self {
        Self(Hooks { open: Box::new(open), save: B::save, restore: B::restore, close: B::close })
    }
}

impl<B: Bolt> Launch for BoltRecipe<B> {
    fn run(&self, mut site: Site, mut parked: BTreeMap<TaskId, Parked>) -> Vec<(TaskId, Parked)> {
        // Each with whether it has paused its input.
        let task = |id| match parked.remove(&id) {
            Some(task) => *task.downcast().expect("a task stays with its component"),
            None => (Task::new(&site, id), false),
        };
        let (tasks, paused): (Vec<Task<B>>, Vec<_>) =
            site.executor().tasks.clone().map(task).unzip();
        let (mut origins, mut handlers) = (Vec::new(), Vec::new());
        let code = &site.shared.topology.code[site.executor().component];
        for (input, code) in site.component().inputs.iter().zip(&code.inputs) {
            let stream = site.graph().components[input.source].outputs[input.stream].name;
            origins.push(Origin { component: input.source, stream });
            handlers.push(code.handler.as_ref().map(|handler| {
                handler.downcast_ref::<Handler<B>>().expect("a handler is its bolt's").clone()
            }));
        }
        let outlet = site.outlet(Trees::default());
        let placement = &site.shared.plan.placement;
        let readers = site.readers.drain(..);
        let lanes =
            readers.map(|(from, lane)| Inbound::new(lane, placement.executors[from].tasks.start));
        let inbox = Inbox::new(lanes.collect());
        let signals = tasks.iter().map(|task| task.context.signal.clone()).collect();
        let mut out = Output::new(outlet, origins, placement.directory.clone(), signals);
        paused.into_iter().enumerate().for_each(|(index, paused)| out.set_paused(index, paused));

        let crew = Crew::new(&site, &self.0, tasks);
        let mut executor = BoltExecutor { crew, inbox, out, handlers, marked: 0, dropped: false };
        let exit = executor.run().unwrap_or_else(|Halt| site.await_exit());
        let stays = executor.crew.end(&exit, executor.out.emitter());
        let tasks = executor.crew.tasks.into_iter().enumerate().filter(|(index, _)| stays[*index]);
        let park = |(index, task): (usize, Task<B>)| {
            (task.context.id, Box::new((task, executor.out.paused.contains(&index))) as Parked)
        };
        tasks.map(park).collect()
    }
}

struct BoltExecutor<'a, B: Bolt> {
    crew: Crew<'a, B>,
    inbox: Inbox,
    out: Output<B::Out>,
    /// For each input. `None` stands for `Bolt::execute`.
    handlers: Vec<Option<Handler<B>>>,
    /// The last round that it has done its part in.
    marked: u64,
    /// Whether it has reported losing an untracked tuple.
    dropped: bool,
}

impl<B: Bolt> BoltExecutor<'_, B> {
    fn run(&mut self) -> Result<Exit, Halt> {
        let site = self.crew.site;
        self.crew.start(self.out.emitter())?;
        let mut pace = Pace::new();
        let mut ticker = Ticker::new(site.settings().tick, pace.now);
        let mut alarm = site.shared.clock.alarm(site.post.clone());
        let (mut orders, mut woken, mut first_lane) = (site.orders().0, false, 0);
        loop {
            let raised = site.post.take();
            if raised.has(Reason::Orders) {
                orders = match site.orders() {
                    (_, Some(exit)) => return Ok(exit),
                    (orders, None) => orders,
                };
            }
            woken |= raised.has(Reason::Wake);

            // Nothing may be sent behind a barrier's marker.
            let frozen = orders.barrier() == Some(self.marked);
            if !frozen {
                self.crew.rebuild(pace.now, self.out.emitter())?;
                if std::mem::take(&mut woken) {
                    self.wake()?;
                }
                if ticker.is_due(pace.now) {
                    self.call_each(|bolt, out| bolt.tick(out))?;
                    ticker.advance();
                }
                alarm.set(pace.now, [ticker.next, self.crew.next_rebuild]);
            }

            let (mut most, look) = (0, pace.look());
            let lanes = self.inbox.lanes.len();
            for lane in (first_lane..lanes).chain(0..first_lane) {
                if self.out.is_paused() || (most > 0 && site.post.is_raised()) {
                    first_lane = lane;
                    break;
                }
                if self.inbox.ready(lane, look).map_err(|fault| self.crew.halt(fault))? {
                    most = most.max(self.serve(lane, pace.burst)?);
                }
            }

            let round = orders.round.as_ref().filter(|round| round.number > self.marked);
            let due = round.filter(|round| self.inbox.all_marked(round.number));
            let flushing = due.map_or(Ok(false), |round| self.do_round(round).map(|done| !done))?;
            self.out.emitter().flush_acks();
            self.crew.check(self.out.emitter())?;

            if most > 0 {
                pace.next_round(most == pace.burst);
            } else {
                self.idle(flushing.then(|| Instant::now() + FLUSH_RETRY))?;
                pace.resume();
            }
        }
    }

    fn idle(&mut self, deadline: Option<Instant>) -> Result<(), Halt> {
        let (inbox, paused) = (&mut self.inbox, self.out.is_paused());
        let waited = self.out.emitter().outbox.wait_until(
            Interest::DATA,
            deadline,
            false,
            |outbox, look| Ok(outbox.post.is_raised() || (!paused && inbox.any_ready(look)?)),
        );
        waited.map_err(|fault| self.crew.halt(fault))
    }

    /// Executes up to `burst` tuples of one lane's batch, and says how many messages it took.
    fn serve(&mut self, lane: usize, burst: u32) -> Result<u32, Halt> {
        let Self { crew, inbox, out, handlers, .. } = self;
        let (lane, tasks, post) = (&mut inbox.lanes[lane], &mut crew.tasks[..], &*crew.site.post);
        let (mut served, mut lost) = (0, None);
        let gauges = &crew.site.gauges;
        let own_time = || nanos(Instant::now()).saturating_sub(gauges.blocked.read());
        let began = own_time();
        let result = guard(|| {
            loop {
                let Some(message) = lane.reader.take() else { break };
                served += 1;
                let tag = Tag(message.tag());
                let lone = tasks.len() == 1;
                let addressee = (tasks.get_mut(tag.target()), handlers.get(tag.input()));
                match (Envelope::open(tag, &message), addressee) {
                    (Some(Envelope::Tuple { edges, tuple }), (Some(task), Some(handler))) => {
                        out.input = Some((lane.first_task, tag));
                        out.emitter().enter(tag.target());
                        out.emitter().begin_input(edges);
                        match (&mut task.instance, handler) {
                            (Some(bolt), None) => bolt.execute(B::In::read(tuple)?, out)?,
                            (Some(bolt), Some(handler)) => handler(bolt, tuple, out)?,
                            (None, _) if out.emitter().fail_input() => {}
                            (None, _) => lost = Some(tag.target()),
                        }
                        let executed = &task.context.gauges.executed;
                        executed.add(1);
                        out.emitter().end_input();
                        drop(message);
                        // Where tasks take turns, runs are too short to pay.
                        if let (Some(bolt), None, true) = (&mut task.instance, handler, lone) {
                            let run = Run { tag, post, executed, call: &gauges.call };
                            served += run.execute(bolt, &mut lane.reader, out, burst - served)?;
                        }
                    }
                    (Some(Envelope::Marker(round)), _) => lane.mark = round,
                    _ => out.emitter().outbox.remember(Fault::Lane(MALFORMED.into())),
                }
                if served == burst || post.is_raised() {
                    break;
                }
            }
            Ok(())
        });
        out.input = None;
        gauges
            .latency
            .record(own_time().saturating_sub(began) / u64::from(served.max(1)), served.into());
        if let Err(mishap) = conclude(out.emitter(), result) {
            let index = out.emitter().task();
            crew.fail(index, mishap)?;
            lost = lost.or((!out.emitter().fail_input()).then_some(index));
            self.forget_instance(index);
        }
        if let Some(index) = lost.filter(|_| !std::mem::replace(&mut self.dropped, true)) {
            self.crew.site.report(Report::Dropped(self.crew.name(index)));
        }
        Ok(served)
    }

    /// Clears what a failed instance has left in the output.
    fn forget_instance(&mut self, index: usize) {
        self.out.emitter().drop_anchors();
        self.out.set_paused(index, false);
    }

    /// Calls one task, unless it is down or has had its last call.
    fn call<R>(
        &mut self,
        index: usize,
        call: impl FnOnce(&mut B, &mut Output<B::Out>) -> Result<R>,
    ) -> Result<Option<R>, Halt> {
        let Task { instance: Some(bolt), ended: false, .. } = &mut self.crew.tasks[index] else {
            return Ok(None);
        };
        self.out.emitter().enter(index);
        let result = guard(|| call(bolt, &mut self.out));
        conclude(self.out.emitter(), result).map(Some).or_else(|mishap| {
            self.forget_instance(index);
            self.crew.fail(index, mishap).map(|()| None)
        })
    }

    fn call_each(
        &mut self,
        call: impl Fn(&mut B, &mut Output<B::Out>) -> Result,
    ) -> Result<(), Halt> {
        (0..self.crew.tasks.len()).try_for_each(|index| self.call(index, &call).map(drop))
    }

    fn wake(&mut self) -> Result<(), Halt> {
        for index in 0..self.crew.tasks.len() {
            if self.crew.tasks[index].context.signal.take_wake() {
                self.call(index, B::wake)?;
            }
            self.fail_abandoned(index);
        }
        Ok(())
    }

    fn fail_abandoned(&mut self, index: usize) {
        for root in self.crew.tasks[index].context.signal.take_abandoned() {
            self.out.emitter().enter(index);
            self.out.emitter().notify(Notice::Fail, root);
            self.out.emitter().leave();
        }
    }

    /// Does its part in a round whose markers have all come, and says whether it could.
    fn do_round(&mut self, round: &Round) -> Result<bool, Halt> {
        match round.action {
            Action::Flush(why) | Action::Finish(why) => {
                let last = matches!(round.action, Action::Finish(_));
                self.crew.strict = last;
                self.crew.rebuild(Instant::now(), self.out.emitter())?;
                let mut done = true;
                for index in 0..self.crew.tasks.len() {
                    done &=
                        self.call(index, |bolt, out| bolt.flush(why, out))? != Some(Flush::Pending);
                }
                if !done {
                    return Ok(false);
                }
                if last {
                    self.call_each(|bolt, out| bolt.finish(why, out))?;
                    self.crew.tasks.iter_mut().for_each(|task| task.ended = true);
                }
            }
            Action::Barrier { ref moving } => self.crew.export(moving)?,
        }
        self.marked = round.number;
        self.out.emitter().flush_acks();
        // The supervisor hears first. If this worker dies in between, it must know of a last call
        // that others may have seen the marker of.
        self.crew.site.report(Report::Marked { executor: self.crew.site.id, round: round.number });
        self.out.emitter().outbox.mark(round.number);
        Ok(true)
    }
}
