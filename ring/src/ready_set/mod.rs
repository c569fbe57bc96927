//! Finds the ready lanes among many, at a cost that follows the active ones.
//!
//! A lane is either *active* or not. The owner polls the active lanes. When one has been idle, the
//! owner registers a waker with its doorbell, polls it once more, and then leaves it alone. The next
//! ring of that doorbell marks the lane's key and rings the set's doorbell, and the owner's next poll
//! makes the lane active again. So a lane's ends do nothing for the set while the lane is busy.

mod marks;
mod member;

use std::fmt;

use self::{marks::Marks, member::Member};
use crate::{Doorbell, Interest, Look, doorbell::RequestId};

/// Lets one thread wait on thousands of lanes, and look only at those that were active lately.
///
/// It is to lanes what `epoll` is to sockets. Each lane keeps a doorbell of its own, and is
/// [inserted](Self::insert) under a key. Wait on the set's doorbell, and call [`poll`](Self::poll) as
/// the condition:
///
/// ```
/// use eyewall_ring::{Doorbell, Interest, ReadySet, Wait, lane};
///
/// let doorbell = Doorbell::new();
/// let mut set = ReadySet::new(doorbell.clone());
/// let (mut writers, mut readers) = (Vec::new(), Vec::new());
/// for key in 0..1000 {
///     let (writer, reader) = lane::Builder::new(256).build()?;
///     set.insert(key, reader.doorbell(), Interest::DATA);
///     writers.push(writer);
///     readers.push(reader);
/// }
///
/// std::thread::scope(|scope| {
///     scope.spawn(|| writers[700].send(b"hello"));
///     doorbell.wait_until(Wait::Adaptive, Interest::DATA, None, |look| {
///         let ready = set.poll(look, |key, look| readers[key].ready(look) != Ok(false));
///         (!ready.is_empty()).then_some(())
///     });
/// });
/// assert_eq!(set.ready(), [700]);
/// assert_eq!(&*readers[700].try_recv()?, b"hello");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// For up to about 16 lanes it is cheaper to give them all one doorbell, and to look at each.
pub struct ReadySet {
    doorbell: Doorbell,
    marks: Marks,
    /// Indexed by key.
    slots: Vec<Slot>,
    /// The keys of the slots that are active, each once.
    active: Vec<usize>,
    ready: Vec<usize>,
    /// Used only within a poll, and kept for its allocation.
    armed: Vec<Armed>,
}

#[derive(Default)]
struct Slot {
    member: Option<Member>,
    is_active: bool,
}

/// An idle lane whose doorbell the current poll has armed.
struct Armed {
    key: usize,
    look: Look,
    unconfirmed: Option<RequestId>,
}

impl ReadySet {
    /// The greatest key.
    pub const MAX_KEY: usize = (1 << 24) - 1;

    /// An empty set, which rings `doorbell` when a lane may have become ready. Other lanes and
    /// conditions of your own can share that doorbell.
    pub fn new(doorbell: Doorbell) -> Self {
        Self {
            doorbell,
            marks: Marks::default(),
            slots: Vec::new(),
            active: Vec::new(),
            ready: Vec::new(),
            armed: Vec::new(),
        }
    }

    /// The doorbell to wait on. The wait's interest must include that of each lane that is to end it.
    pub fn doorbell(&self) -> &Doorbell {
        &self.doorbell
    }

    /// Adds the lane end that waits on `doorbell`, in place of any that has this key. The next poll
    /// looks at it. Keys should be small, like indices: the set's memory follows the greatest one.
    ///
    /// A lane that rings the set's own doorbell can be inserted too, and every poll looks at it. That
    /// is the way for a lane from another process, whose rings cannot reach the set otherwise.
    ///
    /// # Panics
    ///
    /// If `key` is greater than [`MAX_KEY`](Self::MAX_KEY).
    pub fn insert(&mut self, key: usize, doorbell: &Doorbell, interest: Interest) {
        assert!(key <= Self::MAX_KEY, "a ready set's keys end at {}, not {key}", Self::MAX_KEY);
        if self.slots.len() <= key {
            self.slots.resize_with(key + 1, Slot::default);
        }
        let mark = self.marks.mark_for(key);
        let member = Member::new(doorbell.clone(), interest, mark, &self.doorbell);
        self.slots[key].member = Some(member);
        self.activate(key);
    }

    /// Takes a lane out of the set, if it is in. No later poll looks at it.
    pub fn remove(&mut self, key: usize) {
        if let Some(slot) = self.slots.get_mut(key) {
            slot.member = None;
        }
    }

    /// Changes what a lane is waited for, if it is in the set. The next poll looks at it.
    pub fn set_interest(&mut self, key: usize, interest: Interest) {
        if let Some(Slot { member: Some(member), .. }) = self.slots.get_mut(key) {
            member.set_interest(interest);
            self.activate(key);
        }
    }

    /// Has the next poll look at a lane, if it is in the set. Call it when the lane may have become
    /// ready by your own doing, so that nobody rings for it.
    #[inline]
    pub fn activate(&mut self, key: usize) {
        activate(&mut self.slots, &mut self.active, key);
    }

    /// Returns the keys of the lanes that are ready, in no particular order.
    ///
    /// `is_ready` is given a key and how closely to look, and says whether that lane needs
    /// attention. It is called only for lanes that were rung or ready lately, and for some of them
    /// twice. A lane is reported by every poll for as long as it is ready, so one whose other end
    /// has left should be removed.
    ///
    /// If the set's doorbell was armed before this call, as in [`Doorbell::wait_until`] or after
    /// [`Doorbell::register`], it rings when another lane becomes ready. An owner that never waits
    /// should poll with [`Look::Everything`] now and then. Only such polls find unfinished batches
    /// and set idle lanes aside.
    pub fn poll(&mut self, look: Look, mut is_ready: impl FnMut(usize, Look) -> bool) -> &[usize] {
        self.marks.drain(|key| activate(&mut self.slots, &mut self.active, key));
        self.ready.clear();
        self.armed.clear();
        let mut has_removed = false;
        for &key in &self.active {
            let Some(member) = &mut self.slots[key].member else {
                has_removed = true;
                continue;
            };
            if is_ready(key, look) {
                member.record_ready();
                self.ready.push(key);
            } else if let Some(look) = member.record_idle(look, &self.doorbell) {
                self.armed.push(Armed { key, look, unconfirmed: None });
            }
        }
        if has_removed || !self.armed.is_empty() {
            self.arm_idle_lanes();
            self.set_idle_lanes_aside(&mut is_ready);
        }
        &self.ready
    }

    /// What the last [`poll`](Self::poll) returned.
    pub fn ready(&self) -> &[usize] {
        &self.ready
    }

    /// Arms all doorbells first, so that they can share one heavy fence.
    fn arm_idle_lanes(&mut self) {
        let member_and_waker = |key: usize| {
            let member = self.slots[key].member.as_ref().expect("an idle lane is a member");
            (member, member.waker.as_ref().expect("only a lane with a waker is armed"))
        };
        for Armed { key, look, unconfirmed } in &mut self.armed {
            let (member, waker) = member_and_waker(*key);
            *unconfirmed = member.doorbell.register_unconfirmed(member.interest(), *look, waker);
        }
        let mut ran_heavy_fence = false;
        for armed in &self.armed {
            if let Some(request) = armed.unconfirmed {
                let (member, waker) = member_and_waker(armed.key);
                member.doorbell.confirm_or_wake(request, &mut ran_heavy_fence, waker);
            }
        }
    }

    /// Takes the last look at each lane that was armed. A lane that was armed only for batches stays
    /// active, because a message that is committed and never flushed would not ring for it.
    fn set_idle_lanes_aside(&mut self, is_ready: &mut dyn FnMut(usize, Look) -> bool) {
        self.armed.retain(|armed| {
            let has_become_ready = is_ready(armed.key, armed.look);
            if has_become_ready {
                self.ready.push(armed.key);
            }
            !has_become_ready && armed.look == Look::Everything
        });
        // No call of `is_ready` follows, so its panic cannot leave the two out of step.
        for armed in &self.armed {
            self.slots[armed.key].is_active = false;
        }
        self.active.retain(|&key| {
            let slot = &mut self.slots[key];
            slot.is_active &= slot.member.is_some();
            slot.is_active
        });
    }
}

#[inline]
fn activate(slots: &mut [Slot], active: &mut Vec<usize>, key: usize) {
    if let Some(slot) = slots.get_mut(key)
        && slot.member.is_some()
        && !slot.is_active
    {
        slot.is_active = true;
        active.push(key);
    }
}

impl fmt::Debug for ReadySet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReadySet").field("active", &self.active.len()).finish_non_exhaustive()
    }
}
