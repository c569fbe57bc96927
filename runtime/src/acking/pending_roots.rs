//! One spout task's pending tuple trees.
//!
//! A root's id is its task (16 bits), the table's incarnation (8) and a count (40), whose low bits
//! are its slot. So there is no hash map, and a late ack finds a different id and is ignored.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use super::{Edge, Notice};
use crate::{Failure, TaskId};

const COUNT: u64 = (1 << 40) - 1;
/// The window that a spout starts with.
const FIRST_WINDOW: usize = 16;

#[derive(Clone, Copy, Default)]
struct Root {
    /// 0 for a vacant slot.
    id: u64,
    /// The XOR of every edge that was made and not yet acked.
    xor: u64,
    /// When a sweep first saw it, or 0. So emitting reads no clock, and no time-out is early.
    seen: u64,
    ticket: u32,
    kept: bool,
}

pub(crate) struct Roots {
    /// A power of two, and at most half full.
    slots: Vec<Root>,
    last_id: u64,
    pending: usize,
    /// How many of those are kept by a bolt.
    kept: usize,
    /// How many may be pending and not kept. It shrinks as roots near their time-out, so that a slow
    /// bolt's queue does not make every replay time out in turn.
    window: usize,
    limit: usize,
    /// In nanoseconds since `origin`, like `swept` and `Root::seen`.
    timeout: u64,
    swept: u64,
    origin: Instant,
    /// The tickets that the spout has yet to hear of.
    pub(crate) resolved: VecDeque<(u32, Result<(), Failure>)>,
}

impl Roots {
    pub(crate) fn new(
        task: TaskId,
        incarnation: u8,
        limit: usize,
        timeout: Option<Duration>,
    ) -> Self {
        Self {
            slots: vec![Root::default(); 2 * FIRST_WINDOW],
            last_id: u64::from(task) << 48 | u64::from(incarnation) << 40,
            pending: 0,
            kept: 0,
            window: if timeout.is_some() { FIRST_WINDOW.min(limit) } else { limit },
            limit,
            timeout: timeout.map_or(u64::MAX, |timeout| timeout.as_nanos() as u64),
            swept: 0,
            origin: Instant::now(),
            resolved: VecDeque::new(),
        }
    }

    pub(super) fn pending(&self) -> usize {
        self.pending
    }

    /// Changes whenever a root is opened.
    pub(super) fn last_id(&self) -> u64 {
        self.last_id
    }

    /// Whether the spout may be asked for another tuple.
    #[inline]
    pub(super) fn has_room(&self) -> bool {
        self.pending < self.limit && self.pending - self.kept < self.window
    }

    /// Whether nothing but an ack of kept tuples, or their time-out, can let the spout go on.
    pub(super) fn is_stalled(&self, finished: bool) -> bool {
        let old = |root: &Root| root.id != 0 && root.kept && self.age(root) > self.timeout / 2;
        self.kept > 0
            && if finished { self.slots.iter().any(old) } else { self.pending >= self.limit }
    }

    #[inline]
    fn slot(&self, id: u64) -> usize {
        id as usize & (self.slots.len() - 1)
    }

    /// Opens a tree that `guard` holds open until it is XORed in again.
    #[inline]
    pub(crate) fn open(&mut self, ticket: u32, guard: u64) -> u64 {
        if 2 * self.pending >= self.slots.len() {
            self.grow();
        }
        loop {
            self.last_id = self.last_id & !COUNT | self.last_id.wrapping_add(1) & COUNT;
            let slot = self.slot(self.last_id);
            if self.slots[slot].id == 0 {
                self.slots[slot] =
                    Root { id: self.last_id, xor: guard, seen: 0, ticket, kept: false };
                self.pending += 1;
                return self.last_id;
            }
        }
    }

    /// Ids in different slots stay in different slots when there are twice as many.
    #[cold]
    fn grow(&mut self) {
        let slots = vec![Root::default(); 2 * self.slots.len()];
        for root in
            std::mem::replace(&mut self.slots, slots).into_iter().filter(|root| root.id != 0)
        {
            let slot = self.slot(root.id);
            self.slots[slot] = root;
        }
    }

    #[inline(always)]
    pub(crate) fn apply(&mut self, notice: Notice, edge: Edge) {
        let slot = self.slot(edge.root);
        let root = &mut self.slots[slot];
        if root.id != edge.root || root.id == 0 {
            return;
        }
        match notice {
            Notice::Xor => {
                root.xor ^= edge.xor;
                if root.xor == 0 {
                    self.adapt_window(slot);
                    self.resolve(slot, Ok(()));
                }
            }
            Notice::Fail => self.resolve(slot, Err(Failure::Failed)),
            Notice::Kept => {
                self.adapt_window(slot);
                self.kept += usize::from(!std::mem::replace(&mut self.slots[slot].kept, true));
            }
            Notice::Extend => root.seen = 0,
        }
    }

    fn age(&self, root: &Root) -> u64 {
        if root.seen == 0 { 0 } else { self.swept - root.seen }
    }

    /// Learns from a root that has come through the queues.
    #[inline(always)]
    fn adapt_window(&mut self, slot: usize) {
        let root = &self.slots[slot];
        if root.kept {
            return;
        }
        if self.age(root) < self.timeout / 4 {
            self.window += usize::from(self.window < self.limit);
        } else if self.age(root) > self.timeout / 2 {
            self.window = (self.window.min(self.pending - self.kept) - 1).max(1);
        }
    }

    #[inline(always)]
    fn resolve(&mut self, slot: usize, outcome: Result<(), Failure>) {
        let root = &mut self.slots[slot];
        root.id = 0;
        self.pending -= 1;
        if root.kept {
            self.kept -= 1;
        }
        self.resolved.push_back((root.ticket, outcome));
    }

    /// How often to sweep. A time-out is late by at most two of these.
    pub(super) fn sweep_period(timeout: Option<Duration>) -> Duration {
        timeout.map_or(Duration::MAX, |timeout| timeout / 32).min(Duration::from_millis(50))
    }

    /// Fails the roots whose time is up.
    pub(super) fn sweep(&mut self, now: Instant) {
        self.swept = (now - self.origin).as_nanos() as u64 + 1;
        let queued = self.pending - self.kept;
        self.fail_where(Failure::TimedOut, |roots, slot| {
            let root = &mut roots.slots[slot];
            root.seen = if root.seen == 0 { roots.swept } else { root.seen };
            roots.swept - root.seen >= roots.timeout
        });
        if self.pending - self.kept < queued {
            self.window = (self.window.min(queued) / 2).max(1);
        }
    }

    pub(super) fn fail_all(&mut self, why: Failure) {
        self.fail_where(why, |_, _| true);
    }

    /// Oldest first, roughly, so that replays keep their order.
    fn fail_where(&mut self, why: Failure, mut doomed: impl FnMut(&mut Self, usize) -> bool) {
        if self.pending == 0 {
            return;
        }
        for step in 1..=self.slots.len() as u64 {
            let slot = self.slot(self.last_id.wrapping_add(step));
            if self.slots[slot].id != 0 && doomed(self, slot) {
                self.resolve(slot, Err(why));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(32);

    fn roots() -> Roots {
        Roots::new(3, 0, 1000, Some(TIMEOUT))
    }

    #[test]
    fn a_late_notice_never_reaches_the_slots_next_root() {
        let mut roots = roots();
        let old = roots.open(0, 7);
        roots.fail_all(Failure::TimedOut);
        let new = loop {
            let root = roots.open(1, 7);
            if roots.slot(root) == roots.slot(old) {
                break root;
            }
            roots.apply(Notice::Xor, Edge { root, xor: 7 });
        };
        roots.resolved.clear();
        roots.apply(Notice::Xor, Edge { root: old, xor: 7 });
        roots.apply(Notice::Fail, Edge { root: old, xor: 0 });
        assert!(roots.resolved.is_empty());
        roots.apply(Notice::Xor, Edge { root: new, xor: 7 });
        assert_eq!(roots.resolved, [(1, Ok(()))]);
    }

    #[test]
    fn another_incarnations_notice_is_ignored() {
        let old = roots().open(0, 7);
        let mut restarted = Roots::new(3, 1, 1000, Some(TIMEOUT));
        restarted.open(0, 7);
        restarted.apply(Notice::Xor, Edge { root: old, xor: 7 });
        assert_eq!(restarted.pending(), 1);
    }

    #[test]
    fn a_time_out_is_never_early_and_less_than_a_tenth_late() {
        for timeout in [Duration::from_millis(100), Duration::from_secs(1), TIMEOUT] {
            let mut roots = Roots::new(3, 0, 1000, Some(timeout));
            let (start, period) = (roots.origin, Roots::sweep_period(Some(timeout)));
            roots.open(0, 7);
            let sweeps = (1..).find(|&sweeps| {
                roots.sweep(start + period * sweeps);
                !roots.resolved.is_empty()
            });
            let age = period * sweeps.unwrap();
            assert!(timeout <= age && age <= timeout.mul_f64(1.1), "{age:?} for {timeout:?}");
        }
    }

    #[test]
    fn the_table_takes_an_overshoot() {
        let mut roots = roots();
        let ids: Vec<_> = (0..5000).map(|ticket| roots.open(ticket, 7)).collect();
        assert!(!roots.has_room());
        ids.iter().for_each(|&root| roots.apply(Notice::Xor, Edge { root, xor: 7 }));
        assert!(roots.resolved.iter().map(|(ticket, _)| *ticket).eq(0..5000));
    }
}
