//! The receiving end of a channel.

use std::{
    convert::Infallible,
    fmt,
    future::poll_fn,
    marker::PhantomData,
    task::{Context, Poll},
    time::Duration,
};

use eyewall_ring::Look;
use zerocopy::{FromBytes, Immutable, KnownLayout};

use super::{
    Channel, HUB, Message, Payload, RecvError, SenderId,
    end::{End, Role},
    inbound::InboundLane,
    message::BatchCursor,
    round_robin::RoundRobin,
    selector::{Selectable, Source},
    sender::after,
};
use crate::{Error, fork::DropInOwner};

/// The receiving end of a channel. It gets each sender's messages in order.
///
/// ```
/// use eyewall_shm::{Builder, Gone, RecvError};
///
/// let channel = Builder::one_to_one().anonymous::<[u8]>()?;
/// let mut receiver = channel.receiver()?;
/// channel.sender()?.send(b"last words")?;
///
/// assert_eq!(&*receiver.recv()?, b"last words");
/// assert!(matches!(receiver.recv(), Err(RecvError::Gone { why: Gone::Closed, .. })));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Receiver<T: Payload + ?Sized = [u8]> {
    rota: DropInOwner<RoundRobin>,
    end: DropInOwner<End>,
    payload: PhantomData<fn(&T)>,
}

impl<T: Payload + ?Sized> Receiver<T> {
    pub(super) fn claim(channel: &Channel<T>, lossy: bool) -> Result<Self, Error> {
        let segment = &channel.segment;
        // Before the claim, since any sender from then on may address this receiver.
        let hub = segment.evict_dead(HUB);
        let role = Role::Receiver { lossy };
        let (end, all) = End::claim(segment, role, channel.wait, |end, lane, settings| {
            // SAFETY: a receiver's seat guards the reading ends of its lanes, and it is newly taken.
            let reader = unsafe { end.tenure.reader(lane, settings) }?;
            let bookmark = BatchCursor::new(segment.map_history(lane + 1));
            let (seat, generation, receiver) = if channel.is_broadcast() {
                (HUB, hub.first_unended(), end.generation() as u8)
            } else {
                (lane + 1, bookmark.journal.heard().wrapping_add(1), 0)
            };
            let id = SenderId { seat: seat as u32, generation };
            let sender = (id, segment.map_slot(seat), segment.map_history(seat));
            let mut inlet = InboundLane::new(reader, bookmark, sender, receiver, lossy);
            if channel.is_broadcast() { inlet.start_afresh() } else { inlet.resume::<T>() }?;
            Ok(inlet)
        })?;
        let rota = RoundRobin::new(all, channel.wait);
        Ok(Self { rota: DropInOwner::new(rota), end: DropInOwner::new(end), payload: PhantomData })
    }

    /// How many senders there are. Messages of those that have left may still be waiting.
    pub fn senders(&self) -> usize {
        self.end.peers_present()
    }

    /// The next message, waiting for it.
    ///
    /// # Errors
    ///
    /// [`RecvError::Gone`] and [`RecvError::Lagged`] are news, given once and in their place among
    /// the messages; the receiver goes on after them. [`RecvError::Corrupt`] is for a damaged
    /// segment.
    #[inline(always)]
    pub fn recv(&mut self) -> Result<Message<'_, T>, RecvError> {
        self.recv_timeout(Duration::MAX)
    }

    /// The next message, waiting no longer than `timeout`.
    ///
    /// # Errors
    ///
    /// [`RecvError::TimedOut`], and those of [`recv`](Self::recv).
    #[inline(always)]
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<Message<'_, T>, RecvError> {
        self.find(timeout)?;
        self.lend(!T::TYPED)
    }

    /// The next message, if there is one now.
    ///
    /// # Errors
    ///
    /// [`RecvError::Empty`], and those of [`recv`](Self::recv).
    #[inline(always)]
    pub fn try_recv(&mut self) -> Result<Message<'_, T>, RecvError> {
        self.try_find()?;
        self.lend(!T::TYPED)
    }

    /// The next message, from async code. Safe to cancel.
    ///
    /// # Errors
    ///
    /// Those of [`recv`](Self::recv).
    pub async fn recv_async(&mut self) -> Result<Message<'_, T>, RecvError> {
        self.find_async().await?;
        self.lend(!T::TYPED)
    }

    #[inline(always)]
    fn find(&mut self, timeout: Duration) -> Result<(), RecvError> {
        if self.rota.spin() { Ok(()) } else { self.wait(timeout) }
    }

    #[inline(never)]
    fn wait(&mut self, timeout: Duration) -> Result<(), RecvError> {
        let look = self.rota.first_look();
        let found = self.rota.rotate(look)?
            || self.end.wait(after(timeout), |look| self.rota.rotate(look))?;
        found.then_some(()).ok_or(RecvError::TimedOut)
    }

    #[inline(always)]
    fn try_find(&mut self) -> Result<(), RecvError> {
        let found = self.rota.has_record() || self.rota.ready(Look::Everything)?;
        found.then_some(()).ok_or(RecvError::Empty)
    }

    async fn find_async(&mut self) -> Result<(), RecvError> {
        poll_fn(|cx| self.end.poll(cx, |look| self.rota.ready(look))).await
    }

    #[inline(always)]
    fn lend<U: FromBytes + KnownLayout + Immutable + ?Sized>(
        &mut self,
        to_end: bool,
    ) -> Result<Message<'_, U>, RecvError> {
        Ok(Message::next::<T>(self.rota.take(), to_end)?)
    }
}

impl<T: Payload> Receiver<T> {
    /// The next typed messages that were sent in one [`Slot`](crate::Slot), waiting for them. There
    /// is at least one.
    ///
    /// # Errors
    ///
    /// Those of [`recv`](Self::recv).
    #[inline(always)]
    pub fn recv_batch(&mut self) -> Result<Message<'_, [T]>, RecvError> {
        self.recv_batch_timeout(Duration::MAX)
    }

    /// Like [`recv_batch`](Self::recv_batch), waiting no longer than `timeout`.
    ///
    /// # Errors
    ///
    /// [`RecvError::TimedOut`], and those of [`recv`](Self::recv).
    #[inline(always)]
    pub fn recv_batch_timeout(&mut self, timeout: Duration) -> Result<Message<'_, [T]>, RecvError> {
        self.find(timeout)?;
        self.lend(true)
    }

    /// Like [`recv_batch`](Self::recv_batch), if there are any now.
    ///
    /// # Errors
    ///
    /// [`RecvError::Empty`], and those of [`recv`](Self::recv).
    #[inline(always)]
    pub fn try_recv_batch(&mut self) -> Result<Message<'_, [T]>, RecvError> {
        self.try_find()?;
        self.lend(true)
    }

    /// Like [`recv_batch`](Self::recv_batch), from async code. Safe to cancel.
    ///
    /// # Errors
    ///
    /// Those of [`recv`](Self::recv).
    pub async fn recv_batch_async(&mut self) -> Result<Message<'_, [T]>, RecvError> {
        self.find_async().await?;
        self.lend(true)
    }
}

impl<T: Payload + ?Sized> Source for Receiver<T> {}

impl<T: Payload + ?Sized> Selectable for Receiver<T> {
    fn is_ready(&mut self, look: Look) -> bool {
        self.rota.has_answer(look)
    }

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        self.end.poll(cx, |look| Ok::<_, Infallible>(self.rota.has_answer(look))).map(drop)
    }
}

impl<T: Payload + ?Sized> fmt::Debug for Receiver<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receiver").field("senders", &self.senders()).finish_non_exhaustive()
    }
}
