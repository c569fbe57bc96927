//! A claimed end: its slot, its doorbell, and the watch on its peers.

use std::{
    ops::Range,
    sync::Arc,
    task::{Context, Poll},
    thread,
    time::{Duration, Instant},
};

use eyewall_ring::{Doorbell, Interest, Look, Wait, lane};

use super::identity::{Role, SenderId};
use crate::{
    Error,
    protocol::ExitReason,
    segment::{HUB, Kind, OwnerGuard, Segment},
    wake::{TaskWaiter, Watch},
};

/// A claimed end. Drop its lanes before it, so that its slot is vacant when its peers are woken.
#[derive(Debug)]
pub(crate) struct End {
    task_waiter: TaskWaiter,
    doorbell: Doorbell,
    wait: Wait,
    interest: Interest,
    _watch: Watch,
    guard: Arc<OwnerGuard>,
    peers: Peers,
}

/// The slots at the other ends of an end's lanes. Dropping this wakes their holders.
#[derive(Debug)]
struct Peers {
    slots: Range<usize>,
    doorbells: Box<[Doorbell]>,
}

impl End {
    /// Claims a free slot for `role`, and calls `open` for each of its peers. `open` is given the
    /// end and the index of the peer's slot, and opens the lanes between the two.
    pub(crate) fn claim<L>(
        segment: &Arc<Segment>,
        role: Role,
        wait: Wait,
        open: impl Fn(&Self, usize) -> Result<L, Error>,
    ) -> Result<(Self, Vec<L>), Error> {
        let is_broadcast = segment.layout.kind() == Kind::OneToMany;
        let (name, is_hub, interest) = match role {
            Role::Sender => ("sender", is_broadcast, Interest::SPACE),
            Role::Receiver | Role::LossyReceiver => ("receiver", !is_broadcast, Interest::DATA),
            Role::Client => ("client", false, Interest::DATA | Interest::SPACE),
            Role::Server => ("server", true, Interest::DATA),
        };
        let hub = HUB..HUB + 1;
        let spokes = HUB + 1..segment.layout.spokes() + 1;
        let (mut candidates, peers) = if is_hub { (hub, spokes) } else { (spokes, hub) };
        let limit = candidates.len();
        let guard = candidates
            .find_map(|slot| OwnerGuard::claim(segment, slot, role == Role::LossyReceiver))
            .ok_or(Error::Taken { end: name, limit })?;
        let doorbell = segment.doorbell(guard.slot);
        let end = Self {
            task_waiter: TaskWaiter::new(doorbell.clone()),
            _watch: Watch::start(segment, peers.clone(), doorbell.clone())?,
            doorbell,
            wait,
            interest,
            guard,
            peers: Peers {
                doorbells: peers.clone().map(|slot| segment.doorbell(slot)).collect(),
                slots: peers,
            },
        };
        let lanes = end.peer_slots().map(|peer| open(&end, peer)).collect::<Result<_, _>>()?;
        end.peers.wake();
        Ok((end, lanes))
    }

    /// Opens the writing end of `lane`, whose reader holds the slot `peer`.
    ///
    /// # Safety
    ///
    /// This end's slot must be the one that guards that lane end, which it may open only once.
    pub(crate) unsafe fn writer(&self, lane: usize, peer: usize) -> Result<lane::Writer, Error> {
        let settings = lane_settings(&self.doorbell, self.peer_doorbell(peer));
        // SAFETY: the contract is the same.
        unsafe { self.guard.writer(lane, &settings) }
    }

    /// Opens the reading end of `lane`, whose writer holds the slot `peer`.
    ///
    /// # Safety
    ///
    /// As for [`writer`](Self::writer).
    pub(crate) unsafe fn reader(&self, lane: usize, peer: usize) -> Result<lane::Reader, Error> {
        let settings = lane_settings(self.peer_doorbell(peer), &self.doorbell);
        // SAFETY: the contract is the same.
        unsafe { self.guard.reader(lane, &settings) }
    }

    pub(crate) fn segment(&self) -> &Arc<Segment> {
        &self.guard.segment
    }

    pub(crate) fn id(&self) -> SenderId {
        SenderId { slot: self.guard.slot as u32, generation: self.guard.owner.generation() }
    }

    pub(crate) fn peer_slots(&self) -> Range<usize> {
        self.peers.slots.clone()
    }

    pub(crate) fn peer_doorbell(&self, peer: usize) -> &Doorbell {
        &self.peers.doorbells[peer - self.peers.slots.start]
    }

    /// The index of the lane between this end and the slot `peer`. One of the two is a spoke.
    pub(crate) fn lane_to(&self, peer: usize) -> usize {
        peer.max(self.guard.slot) - 1
    }

    /// The number of the peers' slots that are held.
    pub(crate) fn peers_present(&self) -> usize {
        let is_held = |&slot: &usize| self.segment().slot(slot).get().holder().is_some();
        self.peer_slots().filter(is_held).count()
    }

    /// Returns false while messages are so far apart that a wait should sleep at once.
    #[inline]
    pub(crate) fn is_worth_spinning(&self) -> bool {
        !self.doorbell.is_lightly_loaded()
    }

    /// Waits until `ready` returns true or fails. Returns false if the deadline passes first.
    #[inline]
    pub(crate) fn wait<E>(
        &self,
        deadline: Option<Instant>,
        mut ready: impl FnMut(Look) -> Result<bool, E>,
    ) -> Result<bool, E> {
        let poll = |look| match ready(look) {
            Ok(false) => None,
            outcome => Some(outcome),
        };
        self.doorbell.wait_until(self.wait, self.interest, deadline, poll).unwrap_or(Ok(false))
    }

    /// The async form of [`wait`](Self::wait).
    pub(crate) fn poll<E>(
        &mut self,
        cx: &mut Context<'_>,
        mut ready: impl FnMut(Look) -> Result<bool, E>,
    ) -> Poll<Result<(), E>> {
        if ready(Look::Everything)? {
            return Poll::Ready(Ok(()));
        }
        if !self.task_waiter.redirect(cx.waker()) {
            let ticket = self.doorbell.arm(self.interest, Look::Everything);
            if ready(Look::Everything)? {
                return Poll::Ready(Ok(()));
            }
            self.task_waiter.sleep(ticket, cx.waker());
        }
        Poll::Pending
    }

    /// Like [`poll`](Self::poll), for a condition that cannot fail.
    pub(crate) fn poll_until(
        &mut self,
        cx: &mut Context<'_>,
        mut is_ready: impl FnMut(Look) -> bool,
    ) -> Poll<()> {
        self.poll(cx, |look| Ok::<_, std::convert::Infallible>(is_ready(look))).map(drop)
    }
}

impl Drop for End {
    fn drop(&mut self) {
        let OwnerGuard { segment, slot, owner } = &*self.guard;
        let reason = if thread::panicking() { ExitReason::Panicked } else { ExitReason::Closed };
        segment.map_history(*slot).record_exit(*owner, reason);
    }
}

impl Peers {
    fn wake(&self) {
        for doorbell in &self.doorbells {
            doorbell.ring();
        }
    }
}

impl Drop for Peers {
    fn drop(&mut self) {
        self.wake();
    }
}

/// A channel's lanes stay open for successors and carry no fragments. The capacity is ignored.
fn lane_settings(writer: &Doorbell, reader: &Doorbell) -> lane::Builder {
    lane::Builder::new(0)
        .keep_open(true)
        .max_message(0)
        .writer_doorbell(writer.clone())
        .reader_doorbell(reader.clone())
}

/// Turns a time-out into a deadline. It does not read the clock for `Duration::MAX`.
#[inline]
pub(crate) fn deadline_after(timeout: Duration) -> Option<Instant> {
    if timeout == Duration::MAX { None } else { Instant::now().checked_add(timeout) }
}
