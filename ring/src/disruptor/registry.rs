//! The stages of a ring, and which of them the producers must not lap.

use std::sync::Arc;

use super::cursor::Cursor;
use crate::{
    asymmetric_fence::{AsymmetricFence, Scope},
    sync::{AtomicU64, Mutex, Ordering, fence, lock},
};

#[derive(Debug)]
pub(super) struct ConsumerRegistry {
    members: Mutex<Vec<Member>>,
    /// Counts changes to the members. It changes only under their lock, which publishes them.
    version: AtomicU64,
    barrier: AsymmetricFence,
}

#[derive(Debug)]
struct Member {
    cursor: Arc<Cursor>,
    /// No stage of the graph follows it. The others are never behind such a one.
    is_gate: bool,
}

impl ConsumerRegistry {
    pub(super) fn new() -> Self {
        let barrier = AsymmetricFence::new(Scope::Process);
        Self { members: Mutex::new(Vec::new()), version: AtomicU64::new(0), barrier }
    }

    fn change<R>(&self, change: impl FnOnce(&mut Vec<Member>) -> R) -> R {
        let mut members = lock(&self.members);
        // Relaxed: see `version`.
        self.version.fetch_add(1, Ordering::Relaxed);
        change(&mut members)
    }

    /// Adds a stage to a ring that has not started. It takes over from its leaders as a gate.
    pub(super) fn add(&self, cursor: Arc<Cursor>, leaders: &[Arc<Cursor>]) {
        self.change(|members| {
            for member in members.iter_mut() {
                member.is_gate &= !leaders.iter().any(|leader| Arc::ptr_eq(leader, &member.cursor));
            }
            members.push(Member { cursor, is_gate: true });
        });
    }

    /// Adds a gate to a running ring, at the position of `leader`. False if the system refuses.
    ///
    /// A producer that misses the new version read its gates before the barrier. None of them was
    /// ahead of the leader, so it will not go a lap past the position that is read after it. The
    /// barrier also shows the newcomer every stamp that those gates had passed.
    pub(super) fn admit(&self, cursor: &Arc<Cursor>, leader: &Cursor) -> bool {
        self.change(|members| {
            // SeqCst: with `heavy`, pairs with `light` in `is_still`.
            fence(Ordering::SeqCst);
            let fenced = self.barrier.heavy();
            if fenced {
                cursor.sequence.set(leader.sequence.get());
                members.push(Member { cursor: cursor.clone(), is_gate: true });
            }
            fenced
        })
    }

    pub(super) fn remove(&self, cursor: &Cursor) {
        self.change(|members| members.retain(|member| !std::ptr::eq(&*member.cursor, cursor)));
    }

    pub(super) fn cursors(&self) -> Vec<Arc<Cursor>> {
        lock(&self.members).iter().map(|member| member.cursor.clone()).collect()
    }

    /// The version, and the gates as they are in it.
    #[cold]
    pub(super) fn gates(&self) -> (u64, Vec<Arc<Cursor>>) {
        let members = lock(&self.members);
        let gates = members.iter().filter(|member| member.is_gate);
        // Relaxed: see `version`.
        (self.version.load(Ordering::Relaxed), gates.map(|gate| gate.cursor.clone()).collect())
    }

    /// Whether the positions that were just read from the gates of `version` can be relied on.
    pub(super) fn is_still(&self, version: u64) -> bool {
        self.barrier.light();
        // Relaxed: see `version` and `admit`.
        self.version.load(Ordering::Relaxed) == version
    }
}
