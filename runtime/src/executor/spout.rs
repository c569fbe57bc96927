//! The loop of a spout's executor.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use eyewall_ring::{Interest, Look};

use super::{
    Launch, Parked, Post, Reason, Roots, Site, Trees,
    crew::{Crew, Halt, Hooks, Task, conclude, guard},
    gauges::{CallGauge, nanos},
    pace::{Pace, Ticker},
};
use crate::{
    Context, Failure, Next, Result, Spout, SpoutOutput, TaskId,
    protocol::{Action, Exit, Orders, Quiet, Report},
    task::{Ids, Pending},
};

/// An idle spout that cannot be woken is called after the first of these, then ever more seldom.
const FIRST_POLL: Duration = Duration::from_millis(1);
const LONGEST_POLL: Duration = Duration::from_millis(50);

pub(crate) struct SpoutRecipe<S>(Hooks<S>);

impl<S: Spout> SpoutRecipe<S> {
    pub(crate) fn new(open: impl Fn(&Context) -> Result<S> + Send + Sync + 'static) -> Self {
        Self(Hooks { open: Box::new(open), save: S::save, restore: S::restore, close: S::close })
    }
}

/// What the executor knows of one spout task.
#[derive(Clone, Copy, Default)]
struct Mood {
    wants: Wants,
    active: bool,
    /// How long to wait if it is idle and cannot be woken.
    poll: Duration,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Wants {
    #[default]
    Call,
    CallAt(Instant),
    Wake,
}

/// All that moves with a spout task to another executor.
type Belongings<S> = (Task<S>, Mood, Roots, Pending<S>);

impl<S: Spout> Launch for SpoutRecipe<S> {
    fn run(&self, mut site: Site, mut parked: BTreeMap<TaskId, Parked>) -> Vec<(TaskId, Parked)> {
        let (limit, timeout) = (site.settings().max_pending, site.settings().timeout);
        let belongings = |id| match parked.remove(&id) {
            Some(task) => {
                *task.downcast::<Belongings<S>>().expect("a task stays with its component")
            }
            None => {
                let roots = Roots::new(id, site.shared.incarnation, limit, timeout);
                (Task::new(&site, id), Mood::default(), roots, Ids::new())
            }
        };
        let ids = site.executor().tasks.clone();
        let (tasks, moods, tables, ids): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) =
            ids.map(belongings).collect();
        let lanes = site.readers.drain(..).map(|(_, reader)| reader).collect();
        let outlet = site.outlet(Trees::new(lanes, site.executor().tasks.start, tables));

        let mut executor = SpoutExecutor {
            crew: Crew::new(&site, &self.0, tasks),
            moods,
            out: SpoutOutput { outlet, ids, now: 0 },
            next_turn: 0,
            sent_marker: 0,
            marked: 0,
            told: None,
            told_stalled: None,
        };
        let exit = executor.run().unwrap_or_else(|Halt| site.await_exit());
        let SpoutExecutor { mut crew, moods, out: SpoutOutput { mut outlet, ids, .. }, .. } =
            executor;
        let stays = crew.end(&exit, &mut outlet.emitter);
        let tables = std::mem::take(&mut outlet.emitter.outbox.trees.tables);
        let all = crew.tasks.into_iter().zip(moods).zip(tables.into_iter().zip(ids));
        let all =
            all.map(|((task, mood), (roots, ids))| -> Belongings<S> { (task, mood, roots, ids) });
        let staying = all.zip(stays).filter(|(_, stays)| *stays);
        staying.map(|(task, _)| (task.0.context.id, Box::new(task) as Parked)).collect()
    }
}

struct SpoutExecutor<'a, S: Spout> {
    crew: Crew<'a, S>,
    moods: Vec<Mood>,
    out: SpoutOutput<S>,
    /// The task after the last whose `next` was called. It goes first, since whichever does may
    /// leave the others no room.
    next_turn: usize,
    /// The last round whose marker it has sent, and the last whose markers have all come back.
    sent_marker: u64,
    marked: u64,
    /// What it last told the supervisor, each with `Self::progress` then.
    told: Option<(Quiet, u64)>,
    told_stalled: Option<u64>,
}

impl<S: Spout> SpoutExecutor<'_, S> {
    fn run(&mut self) -> Result<Exit, Halt> {
        let site = self.crew.site;
        // Before it says that it is ready: roots that it took over must not miss a death after that.
        let (mut orders, mut next_sweep) = (site.orders().0, None);
        self.crew.start(&mut self.out.outlet.emitter)?;
        let mut pace = Pace::new();
        let mut ticker = Ticker::new(site.settings().tick, pace.now);
        let mut alarm = site.shared.clock.alarm(site.post.clone());
        loop {
            let raised = site.post.take();
            if raised.has(Reason::Orders) {
                let (new, None) = site.orders() else { return Ok(site.await_exit()) };
                let component = site.executor().component;
                if new.deaths.get(&component) != orders.deaths.get(&component) {
                    self.absorb(Look::Everything)?;
                    self.tables().iter_mut().for_each(|roots| roots.fail_all(Failure::WorkerDied));
                }
                orders = new;
            }
            if raised.has(Reason::Wake) {
                for (task, mood) in self.crew.tasks.iter().zip(&mut self.moods) {
                    mood.wants =
                        if task.context.signal.take_wake() { Wants::Call } else { mood.wants };
                }
            }

            self.out.now = nanos(pace.now);
            let look = pace.look();
            self.absorb(look)?;
            if next_sweep.is_some_and(|due| due <= pace.now) {
                self.sweep()?;
                next_sweep = None;
            }
            self.take_part_in_round(&orders)?;

            // Nothing may be sent behind a barrier's marker.
            let (mut most, frozen) = (0, orders.barrier().is_some());
            let running = orders.active && !orders.halted && !frozen;
            if !frozen {
                self.crew.rebuild(pace.now, &mut self.out.outlet.emitter)?;
                let ticking = ticker.is_due(pace.now);
                for index in (self.next_turn..self.moods.len()).chain(0..self.next_turn) {
                    self.set_active(index, orders.active)?;
                    self.deliver_outcomes(index)?;
                    if ticking {
                        self.call(index, |spout, _| spout.tick())?;
                    }
                    if running && !(most > 0 && site.post.is_raised()) {
                        most = most.max(self.pump(index, &pace)?);
                    }
                }
                if ticking {
                    ticker.advance();
                }
                if self.tables().iter().any(|roots| roots.pending() > 0) {
                    next_sweep
                        .get_or_insert(pace.now + Roots::sweep_period(site.settings().timeout));
                }
                alarm.set(pace.now, [ticker.next, self.crew.next_rebuild, next_sweep]);
                self.tell_if_quiet(&orders);
            }
            self.crew.check(&mut self.out.outlet.emitter)?;

            if most > 0 || (!frozen && self.tables().iter().any(|roots| !roots.resolved.is_empty()))
            {
                pace.next_round(most == pace.burst);
            } else {
                self.idle(running)?;
                pace.resume();
            }
        }
    }

    fn tables(&mut self) -> &mut [Roots] {
        &mut self.out.outlet.emitter.outbox.trees.tables
    }

    /// Takes in acks, and sends what was set aside.
    fn absorb(&mut self, look: Look) -> Result<(), Halt> {
        let outbox = &mut self.out.outlet.emitter.outbox;
        let absorbed = outbox.trees.absorb(look).and_then(|_| outbox.drain_overflow(look));
        absorbed.map(drop).map_err(|fault| self.crew.halt(fault))
    }

    fn idle(&mut self, running: bool) -> Result<(), Halt> {
        let outbox = &mut self.out.outlet.emitter.outbox;
        let blocked = outbox.has_overflow();
        let may_emit = self.moods.iter().zip(&outbox.trees.tables).filter(|(_, r)| r.has_room());
        let deadline =
            may_emit.filter(|_| running && !blocked).filter_map(|(mood, _)| match mood.wants {
                Wants::CallAt(at) => Some(at),
                Wants::Call | Wants::Wake => None,
            });
        let deadline = deadline.min();
        let interest = if blocked { Interest::DATA | Interest::SPACE } else { Interest::DATA };
        let waited = outbox.wait_until(interest, deadline, blocked, |outbox, look| {
            Ok(outbox.post.is_raised()
                || outbox.trees.absorb(look)?
                || (blocked && outbox.drain_overflow(look)?))
        });
        waited.map_err(|fault| self.crew.halt(fault))
    }

    /// Calls one task, unless it is down.
    #[inline]
    fn call<R>(
        &mut self,
        index: usize,
        call: impl FnOnce(&mut S, &mut SpoutOutput<S>) -> Result<R>,
    ) -> Result<Option<R>, Halt> {
        let Some(spout) = &mut self.crew.tasks[index].instance else { return Ok(None) };
        self.out.outlet.emitter.enter(index);
        let result = guard(|| call(spout, &mut self.out));
        conclude(&mut self.out.outlet.emitter, result).map(Some).or_else(|mishap| {
            // The next instance would not know these ids.
            self.out.outlet.emitter.drop_anchors();
            self.tables()[index].fail_all(Failure::Failed);
            self.tables()[index].resolved.clear();
            self.out.ids[index] = Ids::new();
            (self.moods[index], self.crew.tasks[index].ended) = (Mood::default(), false);
            self.crew.fail(index, mishap).map(|()| None)
        })
    }

    fn set_active(&mut self, index: usize, active: bool) -> Result<(), Halt> {
        if self.moods[index].active != active {
            let change = if active { S::activate } else { S::deactivate };
            if self.call(index, |spout, _| change(spout))?.is_some() {
                self.moods[index] = Mood { active, ..Mood::default() };
            }
        }
        Ok(())
    }

    /// Calls `ack` and `fail` for the roots that are resolved by now.
    fn deliver_outcomes(&mut self, index: usize) -> Result<(), Halt> {
        let (gauges, executor) = (&*self.crew.site.task_gauges[index], &*self.crew.site.gauges);
        let (count, mut failed) = (self.tables()[index].resolved.len(), false);
        if count > 0 {
            self.moods[index].wants = Wants::Call;
            self.call(index, |spout, out| {
                let mut latency = executor.latency.runs();
                for _ in 0..count {
                    let resolved = &mut out.outlet.emitter.outbox.trees.tables[index].resolved;
                    let Some((ticket, outcome)) = resolved.pop_front() else { break };
                    let (id, emitted) = out.ids[index].remove(ticket);
                    executor.call.again();
                    let Err(why) = outcome else {
                        gauges.acked.add(1);
                        latency.record(out.now.saturating_sub(emitted));
                        spout.ack(id, out)?;
                        continue;
                    };
                    failed = true;
                    gauges.failed.add(1);
                    gauges.timed_out.add((why == Failure::TimedOut).into());
                    spout.fail(id, why, out)?;
                }
                Ok(())
            })?;
        }
        self.crew.tasks[index].ended &= !failed;
        gauges.pending.set(self.out.ids[index].len() as u64);
        Ok(())
    }

    /// Calls `next` for a burst, and says how many times.
    fn pump(&mut self, index: usize, pace: &Pace) -> Result<u32, Halt> {
        let due = match self.moods[index].wants {
            Wants::Call => true,
            Wants::CallAt(at) => at <= pace.now,
            Wants::Wake => false,
        };
        let outbox = &self.out.outlet.emitter.outbox;
        let may_emit = !outbox.has_overflow() && outbox.trees.tables[index].has_room();
        if !due || self.crew.tasks[index].ended || !may_emit {
            return Ok(0);
        }
        self.next_turn = index + 1;
        let (site, mut calls) = (self.crew.site, 0);
        let last = self.call(index, |spout, out| {
            let next;
            (next, calls) = call_next(spout, out, &site.post, &site.gauges.call, pace.burst)?;
            Ok(next)
        })?;
        let task = &mut self.crew.tasks[index];
        let after = |delay| Instant::now().checked_add(delay).map_or(Wants::Wake, Wants::CallAt);
        task.ended = last == Some(Next::Finished);
        let mood = &mut self.moods[index];
        let fruitless = calls == 1 && last == Some(Next::Idle);
        mood.poll = if fruitless { (2 * mood.poll).min(LONGEST_POLL) } else { Duration::ZERO }
            .max(FIRST_POLL);
        mood.wants = match last {
            Some(Next::Emitted) => return Ok(calls),
            // It is down, and the alarm is set for its rebuilding.
            None => return Ok(0),
            Some(Next::Idle) if !task.context.signal.can_be_woken() => after(mood.poll),
            Some(Next::IdleFor(delay)) => after(delay),
            Some(Next::Idle | Next::Finished) => Wants::Wake,
        };
        Ok(0)
    }

    /// Changes whenever a root is opened.
    fn progress(&mut self) -> u64 {
        self.tables().iter().fold(0, |sum, roots| sum.wrapping_add(roots.last_id()))
    }

    /// Fails the roots whose time is up, and asks for a flush if kept tuples hold a task up.
    fn sweep(&mut self) -> Result<(), Halt> {
        self.absorb(Look::Everything)?;
        let (now, progress) = (Instant::now(), self.progress());
        let tables = &mut self.out.outlet.emitter.outbox.trees.tables;
        tables.iter_mut().for_each(|roots| roots.sweep(now));
        let stalled = |(roots, task): (&Roots, &Task<S>)| roots.is_stalled(task.ended);
        if self.told_stalled != Some(progress) && tables.iter().zip(&self.crew.tasks).any(stalled) {
            self.told_stalled = Some(progress);
            self.crew.site.report(Report::Stalled);
        }
        Ok(())
    }

    fn tell_if_quiet(&mut self, orders: &Orders) {
        let finished = self.crew.tasks.iter().all(|task| task.ended);
        if finished || orders.halted {
            let settled = self.out.ids.iter().all(Ids::is_empty);
            let now = Some((Quiet { phase: orders.phase, finished, settled }, self.progress()));
            if let Some((quiet, _)) = now.filter(|_| self.told != now) {
                self.told = now;
                self.crew.site.report(Report::Quiet { executor: self.crew.site.id, quiet });
            }
        }
    }

    fn take_part_in_round(&mut self, orders: &Orders) -> Result<(), Halt> {
        let Some(round) = orders.round.as_ref().filter(|round| round.number > self.marked) else {
            return Ok(());
        };
        let outbox = &mut self.out.outlet.emitter.outbox;
        if std::mem::replace(&mut self.sent_marker, round.number) != round.number {
            outbox.mark(round.number);
        }
        if outbox.trees.all_marked(round.number) {
            self.marked = round.number;
            if let Action::Barrier { moving } = &round.action {
                self.crew.export(moving)?;
            }
            self.crew
                .site
                .report(Report::Marked { executor: self.crew.site.id, round: round.number });
        }
        Ok(())
    }
}

/// Calls `next` while it emits, up to `burst` times, and gives the last answer and the count. An emit
/// that leaves no room for the next raises the post.
///
/// Out of line, so that the spout's code has the registers to itself.
#[inline(never)]
fn call_next<S: Spout>(
    spout: &mut S,
    out: &mut SpoutOutput<S>,
    post: &Post,
    call: &CallGauge,
    burst: u32,
) -> Result<(Next, u32)> {
    let mut calls = 0;
    loop {
        calls += 1;
        let next = spout.next(out)?;
        if next != Next::Emitted || calls == burst || post.is_raised() {
            return Ok((next, calls));
        }
        call.again();
    }
}
