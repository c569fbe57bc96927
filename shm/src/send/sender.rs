//! The public sender, for every shape of channel.

use std::{
    fmt,
    future::poll_fn,
    marker::PhantomData,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use eyewall_ring::{
    __private::cooperate,
    Look, Wait,
    lane::{Corrupt, SendError},
};

use super::{
    broadcast::BroadcastWriter,
    slot::{Block, Slot, Target},
    unicast::UnicastWriter,
};
use crate::{
    Error,
    end::{End, Role, Selectable, SenderId, Source, damage_in_writing, deadline_after},
    fork::DropInOwner,
    record::{Payload, Tag},
    segment::{HUB, Kind, Segment},
};

/// The sending end of a channel. It numbers its messages from 0.
///
/// While a channel's single receiver is away, messages wait for it, and a full lane holds the
/// sender back. A broadcast goes to the receivers that are there, and never fails for want of one.
///
/// ```
/// let channel = eyewall_shm::Builder::one_to_one().anonymous::<u32>()?;
/// let (mut sender, mut receiver) = (channel.sender()?, channel.receiver()?);
///
/// let mut batch = sender.reserve(3)?;
/// batch.copy_from_slice(&[10, 20, 30]);
/// batch.publish();
///
/// assert_eq!(*receiver.recv()?, 10);
/// let rest = receiver.recv_batch()?;
/// assert_eq!((rest.sequence(), &*rest), (1, &[20, 30][..]));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// A call that fails has sent nothing.
pub struct Sender<T: Payload + ?Sized = [u8]> {
    route: DropInOwner<Route>,
    pub(crate) end: DropInOwner<End>,
    id: SenderId,
    sequence: u64,
    max_len: usize,
    /// The size of the last payload that `try_reserve` found no room for.
    refused: usize,
    payload: PhantomData<fn(&T)>,
}

#[derive(Debug)]
enum Route {
    Unicast(UnicastWriter),
    Broadcast(BroadcastWriter),
}

impl Route {
    /// Returns true if a payload of `bytes` can be reserved now.
    #[inline(always)]
    fn ready<T: Payload + ?Sized>(&mut self, bytes: usize, look: Look) -> Result<bool, SendError> {
        match self {
            Self::Unicast(unicast) => unicast.ready(T::FORMAT.prefix() + bytes, look),
            Self::Broadcast(broadcast) => Ok(broadcast.ready(bytes, look)?),
        }
    }

    /// Returns true if `ready` would return anything but `Ok(false)`. It reports nothing.
    fn has_outcome<T: Payload + ?Sized>(&mut self, bytes: usize, look: Look) -> bool {
        match self {
            Self::Unicast(unicast) => unicast.has_outcome(T::FORMAT.prefix() + bytes, look),
            Self::Broadcast(broadcast) => broadcast.ready(bytes, look) != Ok(false),
        }
    }

    fn is_drained(&mut self) -> Result<bool, SendError> {
        match self {
            Self::Unicast(unicast) => unicast.is_drained(),
            Self::Broadcast(broadcast) => Ok(broadcast.is_drained()?),
        }
    }
}

impl<T: Payload + ?Sized> Sender<T> {
    pub(crate) fn claim(segment: &Arc<Segment>, wait: Wait) -> Result<Self, Error> {
        let hub = segment.evict_dead(HUB);
        let (end, mut writers) = End::claim(segment, Role::Sender, wait, |end, peer| {
            // SAFETY: a sender's slot guards the writing ends of its lanes, and it is newly claimed.
            unsafe { end.writer(end.lane_to(peer), peer) }
        })?;
        let route = if segment.layout.kind() == Kind::OneToMany {
            Route::Broadcast(BroadcastWriter::new(&end, writers, T::FORMAT)?)
        } else {
            let slot = segment.map_slot(HUB);
            let history = segment.map_history(HUB);
            Route::Unicast(UnicastWriter::new(writers.remove(0), slot, history, hub))
        };
        Ok(Self {
            id: end.id(),
            route: DropInOwner::new(route),
            end: DropInOwner::new(end),
            sequence: 0,
            max_len: T::FORMAT.max_len(segment.layout.capacity()),
            refused: 0,
            payload: PhantomData,
        })
    }

    /// Returns the id by which receivers know this sender.
    pub fn id(&self) -> SenderId {
        self.id
    }

    /// Returns the most that one slot can hold: the bytes of a message, or the typed messages of a
    /// batch.
    pub fn max_len(&self) -> usize {
        self.max_len
    }

    /// Returns the number of receivers.
    pub fn receivers(&self) -> usize {
        self.end.peers_present()
    }

    /// Waits until there are `count` receivers. A broadcast may want to before its first message.
    ///
    /// # Errors
    ///
    /// [`SendError::TimedOut`] if they have not come within `timeout`.
    pub fn wait_for_receivers(&self, count: usize, timeout: Duration) -> Result<(), SendError> {
        in_time(self.end.wait(deadline_after(timeout), |_| Ok(self.receivers() >= count)))
    }

    /// Reserves `len` bytes, or `len` typed messages, waiting for room.
    ///
    /// # Errors
    ///
    /// - [`SendError::Gone`], once, if the single receiver has left or died. What it had not
    ///   released stays for a successor, and so does what is sent next.
    /// - [`SendError::TooLarge`] for more than [`max_len`](Self::max_len). It counts in bytes.
    /// - [`SendError::Corrupt`] if the segment is damaged.
    #[inline(always)]
    pub fn reserve(&mut self, len: usize) -> Result<Slot<'_, T>, SendError> {
        self.reserve_within(len, Duration::MAX)
    }

    /// Like [`reserve`](Self::reserve), waiting no longer than `timeout`.
    ///
    /// # Errors
    ///
    /// [`SendError::TimedOut`], and those of [`reserve`](Self::reserve).
    pub fn reserve_timeout(
        &mut self,
        len: usize,
        timeout: Duration,
    ) -> Result<Slot<'_, T>, SendError> {
        self.reserve_within(len, timeout)
    }

    /// Like [`reserve`](Self::reserve), if there is room now.
    ///
    /// # Errors
    ///
    /// [`SendError::Full`], and those of [`reserve`](Self::reserve).
    #[inline(always)]
    pub fn try_reserve(&mut self, len: usize) -> Result<Slot<'_, T>, SendError> {
        let size = self.payload_size(len)?;
        if !self.route.ready::<T>(size, Look::Everything)? {
            self.refused = size;
            return Err(SendError::Full);
        }
        self.slot(size)
    }

    /// Like [`reserve`](Self::reserve), from async code.
    ///
    /// # Cancel safety
    ///
    /// A cancelled call has reserved nothing.
    ///
    /// # Errors
    ///
    /// Those of [`reserve`](Self::reserve).
    pub async fn reserve_async(&mut self, len: usize) -> Result<Slot<'_, T>, SendError> {
        cooperate().await;
        let size = self.payload_size(len)?;
        poll_fn(|cx| self.end.poll(cx, |look| self.route.ready::<T>(size, look))).await?;
        self.slot(size)
    }

    /// Copies `message` into the channel and publishes it, waiting for room.
    ///
    /// # Errors
    ///
    /// Those of [`reserve`](Self::reserve).
    #[inline(always)]
    pub fn send(&mut self, message: &T) -> Result<(), SendError> {
        publish(self.reserve(len_of(message))?, message);
        Ok(())
    }

    /// Like [`send`](Self::send), waiting no longer than `timeout`.
    ///
    /// # Errors
    ///
    /// [`SendError::TimedOut`], and those of [`reserve`](Self::reserve).
    pub fn send_timeout(&mut self, message: &T, timeout: Duration) -> Result<(), SendError> {
        publish(self.reserve_timeout(len_of(message), timeout)?, message);
        Ok(())
    }

    /// Like [`send`](Self::send), if there is room now.
    ///
    /// # Errors
    ///
    /// [`SendError::Full`], and those of [`reserve`](Self::reserve).
    #[inline(always)]
    pub fn try_send(&mut self, message: &T) -> Result<(), SendError> {
        publish(self.try_reserve(len_of(message))?, message);
        Ok(())
    }

    /// Like [`send`](Self::send), from async code.
    ///
    /// # Cancel safety
    ///
    /// A cancelled call has sent nothing. It has lost no progress either: however large the message
    /// is, the call waits until all of it fits and then copies it in one step.
    ///
    /// # Errors
    ///
    /// Those of [`reserve`](Self::reserve).
    pub async fn send_async(&mut self, message: &T) -> Result<(), SendError> {
        publish(self.reserve_async(len_of(message)).await?, message);
        Ok(())
    }

    /// Publishes every committed message.
    #[inline]
    pub fn flush(&mut self) {
        match &mut *self.route {
            Route::Unicast(unicast) => unicast.writer.flush(),
            Route::Broadcast(broadcast) => broadcast.flush(),
        }
    }

    /// Waits until the receivers, lossy ones aside, have released every committed message.
    ///
    /// A channel and its unread messages are removed when its last party leaves. So a sender that
    /// may finish before its receiver has started should call this before it is dropped.
    ///
    /// # Errors
    ///
    /// [`SendError::Gone`] if the single receiver leaves first. Calling again waits for its
    /// successor. [`SendError::Corrupt`] for a damaged segment.
    pub fn drain(&mut self) -> Result<(), SendError> {
        self.drain_timeout(Duration::MAX)
    }

    /// Like [`drain`](Self::drain), waiting no longer than `timeout`.
    ///
    /// # Errors
    ///
    /// [`SendError::TimedOut`], and those of [`drain`](Self::drain).
    pub fn drain_timeout(&mut self, timeout: Duration) -> Result<(), SendError> {
        in_time(self.end.wait(deadline_after(timeout), |_| self.route.is_drained()))
    }

    /// Like [`drain`](Self::drain), from async code.
    ///
    /// # Cancel safety
    ///
    /// Cancelling only stops the wait. The messages stay in the channel.
    ///
    /// # Errors
    ///
    /// Those of [`drain`](Self::drain).
    pub async fn drain_async(&mut self) -> Result<(), SendError> {
        cooperate().await;
        poll_fn(|cx| self.end.poll(cx, |_| self.route.is_drained())).await
    }

    #[inline(always)]
    fn reserve_within(&mut self, len: usize, timeout: Duration) -> Result<Slot<'_, T>, SendError> {
        let size = self.payload_size(len)?;
        if !self.route.ready::<T>(size, Look::Batches)? {
            self.wait_for_room(size, timeout)?;
        }
        self.slot(size)
    }

    #[cold]
    fn wait_for_room(&mut self, size: usize, timeout: Duration) -> Result<(), SendError> {
        in_time(self.end.wait(deadline_after(timeout), |look| self.route.ready::<T>(size, look)))
    }

    /// Sends `message` once there is room for it.
    #[cfg(feature = "futures")]
    pub(crate) fn poll_send(
        &mut self,
        cx: &mut Context<'_>,
        message: &T,
    ) -> Poll<Result<(), SendError>> {
        let size = self.payload_size(len_of(message))?;
        std::task::ready!(self.end.poll(cx, |look| self.route.ready::<T>(size, look)))?;
        publish(self.slot(size)?, message);
        Poll::Ready(Ok(()))
    }

    /// Checks that a slot can hold `len` items, and returns their size in bytes.
    #[inline]
    fn payload_size(&self, len: usize) -> Result<usize, SendError> {
        let item = T::FORMAT.item;
        if len > self.max_len {
            let limit = self.max_len * item;
            return Err(SendError::TooLarge { len: len.saturating_mul(item), limit });
        }
        Ok(len * item)
    }

    /// Reserves the payload of `size` bytes for which the route has just been found ready.
    #[inline(always)]
    fn slot(&mut self, size: usize) -> Result<Slot<'_, T>, SendError> {
        let sequence = &mut self.sequence;
        let (writer, tag, copies) = match &mut *self.route {
            Route::Unicast(unicast) => (&mut unicast.writer, Tag::new(self.id.generation, 0), None),
            Route::Broadcast(writer) => {
                if writer.is_large(size) {
                    let bytes = writer.lend_block(size)?;
                    let target = Target::Arena(Block { writer, bytes });
                    return Ok(Slot { target, sequence, items: PhantomData });
                }
                let (writer, tag, copies) = writer.lend_lane();
                (writer, tag, Some(copies))
            }
        };
        let mut record =
            writer.try_reserve(T::FORMAT.prefix() + size).map_err(damage_in_writing)?;
        if !T::FORMAT.is_aligned(&record) {
            return Err(Corrupt::Sequence.into());
        }
        record.set_tag(tag.0);
        record[..8].copy_from_slice(&sequence.to_ne_bytes());
        Ok(Slot { target: Target::Lane { record, copies }, sequence, items: PhantomData })
    }
}

/// The number of items in `message`.
#[inline]
fn len_of<T: Payload + ?Sized>(message: &T) -> usize {
    size_of_val(message) / T::FORMAT.item
}

#[inline(always)]
fn publish<T: Payload + ?Sized>(mut slot: Slot<'_, T>, message: &T) {
    slot.payload_mut().copy_from_slice(message.as_bytes());
    slot.publish();
}

/// Turns a wait that ran out of time into an error.
fn in_time(waited: Result<bool, SendError>) -> Result<(), SendError> {
    if waited? { Ok(()) } else { Err(SendError::TimedOut) }
}

impl<T: Payload + ?Sized> Source for Sender<T> {}

impl<T: Payload + ?Sized> Selectable for Sender<T> {
    fn is_ready(&mut self, look: Look) -> bool {
        self.route.has_outcome::<T>(self.refused, look)
    }

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        self.end.poll_until(cx, |look| self.route.has_outcome::<T>(self.refused, look))
    }
}

impl<T: Payload + ?Sized> fmt::Debug for Sender<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sender")
            .field("id", &self.id)
            .field("sequence", &self.sequence)
            .finish_non_exhaustive()
    }
}
