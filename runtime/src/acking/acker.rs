//! Reads a spout executor's ack lanes, and applies them to its tasks' pending roots.

use std::time::Instant;

use eyewall_ring::Look;

use super::{Failure, Outcome, PendingRoots, Window};
use crate::{
    TaskId,
    input::{InLane, InLanes, MALFORMED},
    record::{AckKind, Edge, Tag},
};

/// Does for one spout executor what Storm's acker tasks do for a topology. Tasks are named by their
/// index in the executor.
pub(crate) struct Acker {
    pub(crate) lanes: InLanes,
    trees: Trees,
}

struct Trees {
    first_task: TaskId,
    tables: Vec<PendingRoots>,
    window: Window,
}

impl Acker {
    pub(crate) fn new(
        lanes: InLanes,
        first_task: TaskId,
        tables: Vec<PendingRoots>,
        mut window: Window,
    ) -> Self {
        window.add(tables.iter().map(PendingRoots::in_flight).sum());
        Self { lanes, trees: Trees { first_task, tables, window } }
    }

    /// Returns an acker for task 1 with no lanes, no limits and no timeout, for a test harness.
    pub(crate) fn for_one_task() -> Self {
        let tables = vec![PendingRoots::new(1, 0, usize::MAX, None)];
        Self::new(InLanes::new(Vec::new()), 1, tables, Window::unlimited())
    }

    pub(crate) fn table(&mut self, task: usize) -> &mut PendingRoots {
        &mut self.trees.tables[task]
    }

    /// Gives up the tables, so that they can follow their tasks to other executors.
    pub(crate) fn take_tables(&mut self) -> Vec<PendingRoots> {
        std::mem::take(&mut self.trees.tables)
    }

    /// Returns whether the task may be asked for another tuple.
    #[inline]
    pub(crate) fn has_room(&self, task: usize) -> bool {
        self.trees.tables[task].has_room() && self.trees.window.has_room()
    }

    pub(crate) fn has_outcomes(&self) -> bool {
        self.trees.tables.iter().any(|table| !table.outcomes.is_empty())
    }

    pub(crate) fn needs_sweeps(&self) -> bool {
        self.trees.window.is_paused() || self.trees.tables.iter().any(|table| table.pending() > 0)
    }

    /// Returns a number that changes whenever a root is opened.
    pub(crate) fn progress(&self) -> u64 {
        self.trees.tables.iter().fold(0, |sum, table| sum.wrapping_add(table.last_id()))
    }

    /// Opens a tree, and returns the edge that holds it open until that edge is acked.
    #[inline(always)]
    pub(crate) fn open(&mut self, task: usize, key: u32, xor: u64) -> Edge {
        Edge { root: self.trees.tables[task].open(key, xor, &mut self.trees.window), xor }
    }

    /// Acks a message that has no tree, because acking is turned off.
    pub(crate) fn ack_untracked(&mut self, task: usize, key: u32) {
        self.trees.tables[task].outcomes.push(Outcome { key, failure: None });
    }

    #[inline(always)]
    pub(crate) fn apply(&mut self, task: usize, kind: AckKind, edge: Edge) {
        self.trees.tables[task].apply(kind, edge, &mut self.trees.window);
    }

    pub(crate) fn fail_all(&mut self, task: usize, why: Failure) {
        self.trees.tables[task].fail_all(why, &mut self.trees.window);
    }

    /// Fails the roots whose time is up.
    pub(crate) fn sweep(&mut self, now: Instant) {
        let mut timed_out = 0;
        for table in &mut self.trees.tables {
            let in_flight = table.in_flight();
            table.sweep(now, &mut self.trees.window);
            timed_out += in_flight - table.in_flight();
        }
        self.trees.window.after_sweep(timed_out, now);
    }

    /// Applies up to a whole lane of acks from each lane. Returns whether there were any, or a lane
    /// has just turned out to be broken.
    pub(crate) fn poll(&mut self, look: Look) -> bool {
        // A lane holds four batches, and the end of its buffer cuts one of them in two.
        const BATCHES: usize = 5;

        let mut found = false;
        for _ in 0..BATCHES {
            if self.lanes.error().is_some() || !self.lanes.poll(look) {
                break;
            }
            found = true;
            while let Some(lane) = self.lanes.next_ready() {
                if self.trees.read_batch(lane).is_none() {
                    self.lanes.set_error(MALFORMED.into());
                }
            }
        }
        found
    }
}

impl Trees {
    /// Returns `None` if a message is malformed.
    fn read_batch(&mut self, lane: &mut InLane) -> Option<()> {
        loop {
            // Nearly all messages are acks, so those get a loop that is compiled for them alone.
            if let [only] = &mut self.tables[..] {
                only.apply_young_acks(&mut lane.reader, &mut self.window);
            } else {
                while let Some(message) = lane.reader.take_tagged(AckKind::Xor as u32) {
                    self.apply(AckKind::Xor, &message)?;
                }
            }
            let Some(message) = lane.reader.take() else { return Some(()) };
            match message.tag() {
                Tag::MARKER => lane.marker = u64::from_le_bytes(*message.first_chunk()?),
                tag => self.apply(AckKind::from_tag(tag)?, &message)?,
            }
        }
    }

    #[inline(always)]
    fn apply(&mut self, kind: AckKind, message: &[u8]) -> Option<()> {
        let edge = Edge::read(message.first_chunk()?);
        let task = edge.spout_task().wrapping_sub(self.first_task) as usize;
        self.tables.get_mut(task)?.apply(kind, edge, &mut self.window);
        Some(())
    }
}

/// Simulates spout executors that feed one slow bolt and replay what times out, in virtual time.
#[test]
fn every_root_is_acked_however_many_executors_feed_a_slow_bolt() {
    use std::{collections::VecDeque, time::Duration};

    const MESSAGES_EACH: usize = 8;
    const SERVICE_TIME: Duration = Duration::from_millis(17);
    const TIMEOUT: Option<Duration> = Some(Duration::from_millis(500));

    for executors in [1, 4, 32, 200] {
        let new_acker = |seed| {
            let tables = vec![PendingRoots::new(1, 0, 1000, TIMEOUT)];
            let window = Window::new(1000, TIMEOUT, executors - 1, seed as u64);
            Acker::new(InLanes::new(Vec::new()), 1, tables, window)
        };
        let mut ackers: Vec<_> = (0..executors).map(new_acker).collect();
        let mut unsent = vec![MESSAGES_EACH; executors];
        let mut queue = VecDeque::new();
        let mut now = Instant::now();
        let mut unacked = executors * MESSAGES_EACH;

        // The bolt executes one tuple in each step, so it needs `unacked` steps at best.
        for _ in 0..10 * unacked {
            now += SERVICE_TIME;
            for (executor, acker) in ackers.iter_mut().enumerate() {
                acker.sweep(now);
                for outcome in acker.table(0).outcomes.drain(..) {
                    match outcome.failure {
                        Some(_) => unsent[executor] += 1,
                        None => unacked -= 1,
                    }
                }
                while unsent[executor] > 0 && acker.has_room(0) {
                    unsent[executor] -= 1;
                    queue.push_back((executor, acker.open(0, 0, 7)));
                }
            }
            if let Some((executor, edge)) = queue.pop_front() {
                ackers[executor].apply(0, AckKind::Xor, edge);
            }
        }
        assert_eq!(unacked, 0, "with {executors} executors");
    }
}
