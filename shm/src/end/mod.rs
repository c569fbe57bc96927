//! What senders and receivers have in common: a seat, a doorbell, and an eye on their peers.

use std::{
    ops::Range,
    sync::Arc,
    task::{Context, Poll},
    thread,
    time::Instant,
};

use eyewall_ring::{Doorbell, Interest, Look, Wait, lane};

use super::{HUB, waker_thread::WakerThread, watcher::Watch};
use crate::{
    Error,
    protocol::ExitReason,
    segment::{Kind, OwnerGuard, Segment},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Sender,
    Receiver { lossy: bool },
}

/// A claimed end. Drop its lanes first: the seat is then vacated before the peers are woken.
#[derive(Debug)]
pub(super) struct End {
    relay: WakerThread,
    doorbell: Doorbell,
    wait: Wait,
    interest: Interest,
    _watch: Watch,
    pub(super) tenure: Arc<OwnerGuard>,
    peers: Peers,
}

/// The seats at the other ends of an end's lanes. They are woken when it comes and when it goes.
#[derive(Debug)]
struct Peers {
    seats: Range<usize>,
    doorbells: Box<[Doorbell]>,
}

impl End {
    /// Takes a free seat for `role`, and opens each of its lanes with `open`, which is given the
    /// end, the lane's index and its settings.
    pub(super) fn claim<L>(
        segment: &Arc<Segment>,
        role: Role,
        wait: Wait,
        open: impl Fn(&Self, usize, &lane::Builder) -> Result<L, Error>,
    ) -> Result<(Self, Vec<L>), Error> {
        let (hub, spokes) = (HUB..HUB + 1, HUB + 1..segment.layout.lanes() + 1);
        let is_hub = (role == Role::Sender) == (segment.layout.kind == Kind::OneToMany);
        let (seats, peers) = if is_hub { (hub, spokes) } else { (spokes, hub) };
        let (name, interest) = match role {
            Role::Sender => ("sender", Interest::SPACE),
            Role::Receiver { .. } => ("receiver", Interest::DATA),
        };
        let tenure = (seats.clone())
            .find_map(|seat| {
                OwnerGuard::claim(segment, seat, role == Role::Receiver { lossy: true })
            })
            .ok_or(Error::Taken { end: name, limit: seats.len() })?;
        let doorbell = segment.doorbell(tenure.seat);
        let end = Self {
            relay: WakerThread::new(doorbell.clone()),
            _watch: Watch::start(segment, peers.clone(), doorbell.clone())?,
            doorbell,
            wait,
            interest,
            tenure,
            peers: Peers {
                doorbells: peers.clone().map(|seat| segment.doorbell(seat)).collect(),
                seats: peers,
            },
        };
        let lanes = end.peers.seats.clone().zip(&end.peers.doorbells).map(|(peer, theirs)| {
            let (ours, theirs) = (end.doorbell.clone(), theirs.clone());
            let (writer, reader) =
                if role == Role::Sender { (ours, theirs) } else { (theirs, ours) };
            let settings = lane::Builder::new(0).keep_open(true).max_message(0);
            let lane = peer.max(end.tenure.seat) - 1;
            open(&end, lane, &settings.writer_doorbell(writer).reader_doorbell(reader))
        });
        let lanes = lanes.collect::<Result<_, _>>()?;
        end.peers.wake();
        Ok((end, lanes))
    }

    pub(super) fn generation(&self) -> u32 {
        self.tenure.occupancy.generation()
    }

    /// How many of the peers' seats are held.
    pub(super) fn peers_present(&self) -> usize {
        let is_held = |&seat: &usize| self.tenure.segment.seat(seat).get().holder().is_some();
        self.peers.seats.clone().filter(is_held).count()
    }

    /// Waits until `ready` says so or fails. `Ok(false)` means that the deadline has passed.
    #[inline]
    pub(super) fn wait<E>(
        &self,
        deadline: Option<Instant>,
        mut ready: impl FnMut(Look) -> Result<bool, E>,
    ) -> Result<bool, E> {
        let poll = |look| Some(ready(look)).filter(|ready| !matches!(ready, Ok(false)));
        self.doorbell.wait_until(self.wait, self.interest, deadline, poll).unwrap_or(Ok(false))
    }

    /// The async form of `wait`.
    pub(super) fn poll<E>(
        &mut self,
        cx: &mut Context<'_>,
        mut ready: impl FnMut(Look) -> Result<bool, E>,
    ) -> Poll<Result<(), E>> {
        if ready(Look::Everything)? {
            return Poll::Ready(Ok(()));
        }
        if !self.relay.redirect(cx.waker()) {
            let ticket = self.doorbell.arm(self.interest, Look::Everything);
            if ready(Look::Everything)? {
                return Poll::Ready(Ok(()));
            }
            self.relay.sleep(ticket, cx.waker());
        }
        Poll::Pending
    }
}

impl Drop for End {
    fn drop(&mut self) {
        let OwnerGuard { segment, seat, occupancy } = &*self.tenure;
        let fate = if thread::panicking() { ExitReason::Panicked } else { ExitReason::Closed };
        segment.map_history(*seat).record_exit(*occupancy, fate);
    }
}

impl Peers {
    fn wake(&self) {
        self.doorbells.iter().for_each(|doorbell| doorbell.ring());
    }
}

impl Drop for Peers {
    fn drop(&mut self) {
        self.wake();
    }
}
