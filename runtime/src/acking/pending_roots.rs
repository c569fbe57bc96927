//! One spout task's pending tuple trees.
//!
//! A root's id holds its task (16 bits), the table's incarnation (8) and a count (40), whose low
//! bits are the root's slot. So there is no hash map, and a late ack finds a different id in the
//! slot and is ignored.

use std::time::{Duration, Instant};

use eyewall_ring::lane::Reader;

use super::{Failure, Window};
use crate::{
    TaskId,
    record::{AckKind, Edge},
};

const COUNT_MASK: u64 = (1 << 40) - 1;
const INITIAL_SLOTS: usize = 32;

#[derive(Clone, Copy, Default)]
struct Root {
    /// This is 0 in a vacant slot.
    id: u64,
    /// The XOR of every edge that was created and is not yet acked.
    xor: u64,
    /// When a sweep first saw the root, or 0 if none has. Counting from then means that an emit
    /// reads no clock, and that no timeout is early.
    first_seen: u64,
    /// Where the spout's own id for the message is stored.
    key: u32,
    kept: bool,
}

/// How a tree ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Outcome {
    pub(crate) key: u32,
    /// This is `None` if the tree was acked.
    pub(crate) failure: Option<Failure>,
}

pub(crate) struct PendingRoots {
    /// The length is a power of two, and at most three quarters of the slots are in use.
    slots: Vec<Root>,
    last_id: u64,
    pending: usize,
    /// How many of the pending roots have a tuple that a bolt keeps.
    kept: usize,
    max_pending: usize,
    /// In nanoseconds, or `u64::MAX` if roots never time out.
    timeout: u64,
    /// In nanoseconds since `origin`, like `Root::first_seen`.
    last_sweep: u64,
    origin: Instant,
    /// The outcomes that the spout has not been told yet, oldest first.
    pub(crate) outcomes: Vec<Outcome>,
}

impl PendingRoots {
    pub(crate) fn new(
        task: TaskId,
        incarnation: u8,
        max_pending: usize,
        timeout: Option<Duration>,
    ) -> Self {
        Self {
            slots: vec![Root::default(); INITIAL_SLOTS],
            last_id: u64::from(task) << 48 | u64::from(incarnation) << 40,
            pending: 0,
            kept: 0,
            max_pending,
            timeout: timeout.map_or(u64::MAX, |timeout| timeout.as_nanos() as u64),
            last_sweep: 0,
            origin: Instant::now(),
            outcomes: Vec::new(),
        }
    }

    /// Returns how often to sweep. A timeout is late by at most two such periods.
    pub(crate) fn sweep_period(timeout: Option<Duration>) -> Duration {
        timeout.map_or(Duration::MAX, |timeout| timeout / 32).min(Duration::from_millis(50))
    }

    pub(super) fn pending(&self) -> usize {
        self.pending
    }

    /// Returns how many roots count against the window.
    pub(super) fn in_flight(&self) -> usize {
        self.pending - self.kept
    }

    pub(super) fn last_id(&self) -> u64 {
        self.last_id
    }

    #[inline]
    pub(super) fn has_room(&self) -> bool {
        self.pending < self.max_pending
    }

    /// Returns whether the spout cannot go on until kept tuples are acked or time out.
    pub(crate) fn is_stalled(&self, spout_has_finished: bool) -> bool {
        if self.kept == 0 {
            return false;
        }
        if !spout_has_finished {
            return !self.has_room();
        }
        self.slots.iter().any(|root| root.id != 0 && root.kept && self.age(root) > self.timeout / 2)
    }

    #[inline]
    fn slot_of(&self, id: u64) -> usize {
        id as usize & (self.slots.len() - 1)
    }

    #[inline]
    fn age(&self, root: &Root) -> u64 {
        if root.first_seen == 0 { 0 } else { self.last_sweep - root.first_seen }
    }

    /// Opens a tree and returns its root's id. The tree cannot complete before `xor` is acked.
    #[inline(always)]
    pub(super) fn open(&mut self, key: u32, xor: u64, window: &mut Window) -> u64 {
        if 4 * self.pending >= 3 * self.slots.len() {
            self.grow();
        }
        self.pending += 1;
        window.add(1);
        loop {
            let id = self.last_id & !COUNT_MASK | self.last_id.wrapping_add(1) & COUNT_MASK;
            self.last_id = id;
            let slot = self.slot_of(id);
            if self.slots[slot].id == 0 {
                self.slots[slot] = Root { id, xor, first_seen: 0, key, kept: false };
                return id;
            }
        }
    }

    /// Doubles the table. Roots in different slots stay in different slots, so none collide.
    #[cold]
    fn grow(&mut self) {
        let doubled = vec![Root::default(); 2 * self.slots.len()];
        let old = std::mem::replace(&mut self.slots, doubled);
        for root in old.into_iter().filter(|root| root.id != 0) {
            let slot = self.slot_of(root.id);
            self.slots[slot] = root;
        }
    }

    /// Applies what a bolt has reported, unless the root is no longer pending.
    #[inline(always)]
    pub(super) fn apply(&mut self, kind: AckKind, edge: Edge, window: &mut Window) {
        let slot = self.slot_of(edge.root);
        let root = &mut self.slots[slot];
        if root.id != edge.root || root.id == 0 {
            return;
        }
        match kind {
            AckKind::Xor => {
                root.xor ^= edge.xor;
                if root.xor == 0 {
                    self.resolve(slot, None, window);
                }
            }
            AckKind::Fail => self.resolve(slot, Some(Failure::Failed), window),
            AckKind::Kept if root.kept => {}
            AckKind::Kept => {
                root.kept = true;
                self.kept += 1;
                window.complete(self.age(&self.slots[slot]));
            }
            AckKind::ResetTimeout => root.first_seen = 0,
        }
    }

    /// Does what `apply` does for the next acks in a lane, for as long as they are for roots that no
    /// sweep has seen and no bolt keeps. Under load that is nearly all, and they are counted together.
    #[inline(never)]
    pub(super) fn apply_young_acks(&mut self, reader: &mut Reader, window: &mut Window) {
        let slots = &mut self.slots[..];
        let Some(mask) = slots.len().checked_sub(1) else { return };
        let mut outcomes = std::mem::take(&mut self.outcomes);
        let outcomes_before = outcomes.len();
        while let Some(message) = reader.take_tagged(AckKind::Xor as u32) {
            let edge = message.first_chunk().map_or(Edge::empty(0), Edge::read);
            let root = &mut slots[edge.root as usize & mask];
            if root.id != edge.root || root.id == 0 || root.kept || root.first_seen != 0 {
                message.keep();
                break;
            }
            drop(message);
            if root.xor == edge.xor {
                root.id = 0;
                outcomes.push(Outcome { key: root.key, failure: None });
            } else {
                root.xor ^= edge.xor;
            }
        }
        let completed = outcomes.len() - outcomes_before;
        self.outcomes = outcomes;
        self.pending -= completed;
        window.complete_young(completed);
    }

    #[inline(always)]
    fn resolve(&mut self, slot: usize, failure: Option<Failure>, window: &mut Window) {
        let root = self.slots[slot];
        self.slots[slot].id = 0;
        self.pending -= 1;
        if root.kept {
            self.kept -= 1;
        } else if failure.is_none() {
            window.complete(self.age(&root));
        } else {
            window.remove();
        }
        self.outcomes.push(Outcome { key: root.key, failure });
    }

    /// Fails the roots whose time is up.
    pub(super) fn sweep(&mut self, now: Instant, window: &mut Window) {
        // The 1 keeps a root that is seen at the origin apart from one that was never seen.
        self.last_sweep = now.saturating_duration_since(self.origin).as_nanos() as u64 + 1;
        let (now, timeout) = (self.last_sweep, self.timeout);
        self.fail_where(Failure::TimedOut, window, |root| {
            if root.first_seen == 0 {
                root.first_seen = now;
            }
            now - root.first_seen >= timeout
        });
    }

    pub(super) fn fail_all(&mut self, why: Failure, window: &mut Window) {
        self.fail_where(why, window, |_| true);
    }

    /// Visits the roots roughly from oldest to newest, so that their replays keep that order.
    fn fail_where(
        &mut self,
        why: Failure,
        window: &mut Window,
        mut should_fail: impl FnMut(&mut Root) -> bool,
    ) {
        if self.pending == 0 {
            return;
        }
        for step in 1..=self.slots.len() as u64 {
            let slot = self.slot_of(self.last_id.wrapping_add(step));
            if self.slots[slot].id != 0 && should_fail(&mut self.slots[slot]) {
                self.resolve(slot, Some(why), window);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(32);

    fn table(incarnation: u8, timeout: Duration) -> (PendingRoots, Window) {
        (PendingRoots::new(3, incarnation, 1000, Some(timeout)), Window::unlimited())
    }

    #[test]
    fn a_late_ack_never_reaches_the_slots_next_root() {
        let (mut roots, ref mut window) = table(0, TIMEOUT);
        let old = roots.open(0, 7, window);
        roots.fail_all(Failure::TimedOut, window);
        let new = loop {
            let root = roots.open(1, 7, window);
            if roots.slot_of(root) == roots.slot_of(old) {
                break root;
            }
            roots.apply(AckKind::Xor, Edge { root, xor: 7 }, window);
        };
        roots.outcomes.clear();
        roots.apply(AckKind::Xor, Edge { root: old, xor: 7 }, window);
        roots.apply(AckKind::Fail, Edge::empty(old), window);
        assert!(roots.outcomes.is_empty());
        roots.apply(AckKind::Xor, Edge { root: new, xor: 7 }, window);
        assert_eq!(roots.outcomes, [Outcome { key: 1, failure: None }]);
    }

    #[test]
    fn an_ack_for_another_incarnation_is_ignored() {
        let (mut first, ref mut window) = table(0, TIMEOUT);
        let old = first.open(0, 7, window);
        let (mut restarted, ref mut window) = table(1, TIMEOUT);
        restarted.open(0, 7, window);
        restarted.apply(AckKind::Xor, Edge { root: old, xor: 7 }, window);
        assert_eq!(restarted.pending(), 1);
    }

    #[test]
    fn young_acks_have_the_effect_that_they_have_one_by_one() {
        let (mut writer, mut reader) = eyewall_ring::lane::Builder::new(4096).build().unwrap();
        let [mut singly, mut together] =
            [(); 2].map(|()| (table(0, TIMEOUT).0, Window::new(100_000, Some(TIMEOUT), 0, 0)));
        let mut random = fastrand::Rng::with_seed(1);
        let mut ids = vec![0];
        for key in 0..2000 {
            let edges = [(); 8].map(|()| Edge {
                root: ids[random.usize(ids.len().saturating_sub(12)..ids.len())],
                xor: random.u64(1..8),
            });
            for (roots, window) in [&mut singly, &mut together] {
                roots.open(key, 7, window);
                match key % 16 {
                    0 => roots.sweep(roots.origin + Duration::from_millis(key.into()), window),
                    8 => roots.apply(AckKind::Kept, Edge::empty(roots.last_id), window),
                    _ => {}
                }
            }
            ids.push(singly.0.last_id);
            for edge in edges {
                singly.0.apply(AckKind::Xor, edge, &mut singly.1);
                let mut slot = writer.reserve(Edge::SIZE).unwrap();
                edge.write(&mut slot);
                slot.publish();
            }
            let (roots, window) = &mut together;
            while let Ok(edge) = reader.try_recv().map(|ack| Edge::read(&ack.as_chunks().0[0])) {
                roots.apply(AckKind::Xor, edge, window);
                roots.apply_young_acks(&mut reader, window);
            }
            assert_eq!(roots.in_flight(), singly.0.in_flight());
            assert_eq!(window.has_room(), singly.1.has_room());
        }
        assert!(singly.0.outcomes.len() > 500 && singly.0.outcomes == together.0.outcomes);
    }

    #[test]
    fn a_timeout_is_never_early_and_less_than_a_tenth_late() {
        for timeout in [Duration::from_millis(100), Duration::from_secs(1), TIMEOUT] {
            let (mut roots, ref mut window) = table(0, timeout);
            let start = roots.origin;
            let period = PendingRoots::sweep_period(Some(timeout));
            roots.open(0, 7, window);
            let mut age = Duration::ZERO;
            while roots.outcomes.is_empty() {
                age += period;
                roots.sweep(start + age, window);
            }
            assert!(timeout <= age && age <= timeout.mul_f64(1.1), "{age:?} for {timeout:?}");
        }
    }

    #[test]
    fn the_table_holds_more_roots_than_its_limit() {
        let (mut roots, ref mut window) = table(0, TIMEOUT);
        let ids: Vec<_> = (0..5000).map(|key| roots.open(key, 7, window)).collect();
        assert!(!roots.has_room());
        for root in ids {
            roots.apply(AckKind::Xor, Edge { root, xor: 7 }, window);
        }
        assert!(roots.outcomes.iter().map(|outcome| outcome.key).eq(0..5000));
    }
}
