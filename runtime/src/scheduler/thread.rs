//! The loop of one thread, and the wait of an emit whose lane is full.

use std::{
    cell::{Cell, OnceCell, RefCell},
    rc::{Rc, Weak},
    sync::Arc,
    time::{Duration, Instant},
};

use eyewall_ring::{Doorbell, Interest, Look, Wait};

use super::{
    gate::Gate,
    step::{Executor, Step},
};
use crate::{
    acking::Acker,
    graph::Rank,
    metrics::{ExecutorMetrics, Waiting},
    sync::Interrupts,
};

/// A busy executor gets as many steps in a row as its rank, up to this many, so that the thread
/// empties its lanes while they are in the cache before it fills them again.
const MAX_STEPS_BY_RANK: Rank = 4;
/// A bolt gets further steps, up to this many in all, while its turn is shorter than `SHORT_TURN`.
/// A step reads only a batch from each lane, which is little where the lanes are many and small.
const MAX_STEPS_IN_A_SHORT_TURN: Rank = 8;
const SHORT_TURN: Duration = Duration::from_millis(3);

/// Runs the executors of one thread.
pub(crate) struct Scheduler {
    doorbell: Doorbell,
    wait: Wait,
    /// Sorted by rank, so that one pass takes a tuple through all the bolts on this thread.
    slots: OnceCell<Vec<Slot>>,
    ackers: RefCell<Vec<WatchedAcker>>,
    last_close_look: Cell<Instant>,
    pub(crate) gate: Gate,
}

/// The acker of a spout's executor on this thread.
struct WatchedAcker {
    acker: Weak<RefCell<Acker>>,
    interrupts: Arc<Interrupts>,
}

struct Slot {
    rank: Rank,
    /// It is borrowed for the length of a step.
    executor: RefCell<Box<dyn Executor>>,
    metrics: Arc<ExecutorMetrics>,
    last_step: Cell<Step>,
}

impl Scheduler {
    pub(crate) fn new(doorbell: Doorbell, wait: Wait) -> Rc<Self> {
        Rc::new(Self {
            doorbell,
            wait,
            slots: OnceCell::new(),
            ackers: RefCell::default(),
            last_close_look: Cell::new(Instant::now()),
            gate: Gate::default(),
        })
    }

    /// Has `acker` polled during every wait for room, for as long as it lives. Acks flow against
    /// the ranks, so a bolt whose ack lane is full would otherwise deadlock with a blocked spout.
    pub(crate) fn watch_acks(&self, acker: &Rc<RefCell<Acker>>, interrupts: Arc<Interrupts>) {
        self.ackers.borrow_mut().push(WatchedAcker { acker: Rc::downgrade(acker), interrupts });
    }

    /// Runs the executors until all have exited.
    pub(crate) fn run(
        &self,
        executors: impl IntoIterator<Item = (Rank, Box<dyn Executor>, Arc<ExecutorMetrics>)>,
    ) {
        let slots = self.slots.get_or_init(|| {
            let slot = |(rank, executor, metrics)| Slot {
                rank,
                executor: RefCell::new(executor),
                metrics,
                last_step: Cell::new(Step::Worked),
            };
            let mut slots: Vec<_> = executors.into_iter().map(slot).collect();
            slots.sort_by_key(|slot| slot.rank);
            slots
        });
        loop {
            let now = Instant::now();
            if run_pass(slots, now, self.choose_look(now)) {
                continue;
            }
            if slots.iter().all(|slot| slot.last_step.get() == Step::Exited) {
                return;
            }
            // Work that this thread has made for itself is no reason to wait, and must not count as
            // a short wait in the doorbell's history.
            if slots.iter().any(|slot| slot.is_runnable(Look::Batches)) {
                continue;
            }
            let interest = if slots.iter().any(Slot::waits_for_room) {
                Interest::DATA | Interest::SPACE
            } else {
                Interest::DATA
            };
            let poll = |look| slots.iter().any(|slot| slot.is_runnable(look)).then_some(());
            self.doorbell.wait_until(self.wait, interest, first_deadline(slots), poll);
        }
    }

    /// Waits, in the middle of a step, until `poll` finds room in a lane whose reader has the rank
    /// `reader_rank`. Meanwhile it steps this thread's executors of at least that rank.
    ///
    /// The ranks on a thread's stack therefore rise, so no executor is entered twice. Nor can the
    /// threads deadlock: of all the readers that they wait for, the one with the highest rank is on
    /// no stack, and its thread is willing to step it.
    pub(crate) fn wait_for_room<T>(
        &self,
        reader_rank: Rank,
        mut poll: impl FnMut(Look) -> Option<T>,
    ) -> T {
        let slots = self.slots.get().map_or(&[][..], Vec::as_slice);
        let (others, helpers) =
            slots.split_at(slots.partition_point(|slot| slot.rank < reader_rank));
        let interest = if helpers.is_empty() && self.ackers.borrow().is_empty() {
            Interest::SPACE
        } else {
            Interest::SPACE | Interest::DATA
        };
        loop {
            // The inner `None` says that there is no room yet, but that a helper can run.
            let poll_all = |look| {
                self.unblock_peers(others, look);
                match poll(look) {
                    Some(value) => Some(Some(value)),
                    None => helpers.iter().any(|slot| slot.is_runnable(look)).then_some(None),
                }
            };
            let deadline = first_deadline(helpers);
            if let Some(Some(value)) =
                self.doorbell.wait_until(self.wait, interest, deadline, poll_all)
            {
                return value;
            }
            loop {
                let now = Instant::now();
                let look = self.choose_look(now);
                let may_have_more = run_pass(helpers, now, look);
                self.unblock_peers(others, look);
                if let Some(value) = poll(look) {
                    return value;
                }
                if !may_have_more {
                    break;
                }
            }
        }
    }

    /// Does for the executors that cannot be stepped now what other threads may be waiting for.
    fn unblock_peers(&self, slots: &[Slot], look: Look) {
        // A reader takes no large tuple until the lane with a dead writer's fragments is reset.
        for mut executor in slots.iter().filter_map(|slot| slot.executor.try_borrow_mut().ok()) {
            executor.send_resets(look);
        }
        for WatchedAcker { acker, interrupts } in &*self.ackers.borrow() {
            if acker.upgrade().is_some_and(|acker| acker.borrow_mut().poll(look)) {
                interrupts.request_yield();
            }
        }
    }

    /// A thread that never sleeps must still find its senders' unfinished batches now and then.
    fn choose_look(&self, now: Instant) -> Look {
        if now - self.last_close_look.get() < Wait::NAP {
            return Look::Batches;
        }
        self.last_close_look.set(now);
        Look::Everything
    }
}

/// Steps each executor that can run, and returns whether any of them may have more to do.
fn run_pass(slots: &[Slot], mut now: Instant, look: Look) -> bool {
    let mut may_have_more = false;
    for slot in slots {
        if slot.deadline().is_some_and(|deadline| deadline <= now) || slot.is_runnable(look) {
            let began = now;
            for steps in 1.. {
                now = slot.step(now, look);
                if slot.last_step.get() != Step::Worked
                    || is_turn_over(slot.rank, steps, now - began)
                {
                    break;
                }
            }
            may_have_more |= slot.last_step.get() == Step::Worked;
        }
    }
    may_have_more
}

/// Returns whether a busy executor must give way after this many steps in a row.
fn is_turn_over(rank: Rank, steps: Rank, took: Duration) -> bool {
    let is_bolt = rank > 0;
    if is_bolt && took < SHORT_TURN {
        steps >= MAX_STEPS_IN_A_SHORT_TURN
    } else {
        steps >= rank.min(MAX_STEPS_BY_RANK)
    }
}

fn first_deadline(slots: &[Slot]) -> Option<Instant> {
    slots.iter().filter_map(Slot::deadline).min()
}

impl Slot {
    /// Makes one step, and returns the time at which it ended.
    fn step(&self, now: Instant, look: Look) -> Instant {
        self.metrics.start_running(now);
        self.last_step.set(self.executor.borrow_mut().step(now, look));
        let now = Instant::now();
        let waiting = if self.waits_for_room() { Waiting::ForRoom } else { Waiting::ForWork };
        self.metrics.start_waiting(waiting, now);
        now
    }

    /// The answer is remembered, because `has_work` may take in the work that it reports.
    fn is_runnable(&self, look: Look) -> bool {
        let is_idle = matches!(self.last_step.get(), Step::Idle { .. });
        if is_idle && self.executor.borrow_mut().has_work(look) {
            self.last_step.set(Step::Worked);
        }
        self.last_step.get() == Step::Worked
    }

    fn waits_for_room(&self) -> bool {
        matches!(self.last_step.get(), Step::Idle { waiting: Waiting::ForRoom, .. })
    }

    fn deadline(&self) -> Option<Instant> {
        match self.last_step.get() {
            Step::Idle { deadline, .. } => deadline,
            Step::Worked | Step::Exited => None,
        }
    }
}

#[test]
fn only_a_quick_bolt_gets_more_steps_in_a_row_than_its_rank() {
    let steps = |rank, step: Duration| (1..).find(|&n| is_turn_over(rank, n, n * step));
    let [quick, slow] = [Duration::from_micros(100), Duration::from_millis(100)];
    assert_eq!([0, 1, 9].map(|rank| steps(rank, quick)), [1, 8, 8].map(Some));
    assert_eq!([0, 1, 2, 9].map(|rank| steps(rank, slow)), [1, 1, 2, 4].map(Some));
}
