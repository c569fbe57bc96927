//! The sending end of a channel.

use std::{
    convert::Infallible,
    fmt,
    future::poll_fn,
    marker::PhantomData,
    task::{Context, Poll},
    time::{Duration, Instant},
};

use eyewall_ring::{
    Look,
    lane::{Corrupt, SendError},
};

use super::{
    Channel, HUB, Payload, Slot,
    broadcast::{BroadcastWriter, Subscriber},
    end::{End, Role},
    error::damage_in_writing,
    payload::{self, Tag},
    selector::{Selectable, Source},
    unicast::UnicastWriter,
};
use crate::{Error, fork::DropInOwner};

/// Tells a channel's senders apart, a successor from its predecessor too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SenderId {
    pub(super) seat: u32,
    pub(super) generation: u32,
}

impl fmt::Display for SenderId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.seat, self.generation)
    }
}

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
    end: DropInOwner<End>,
    id: SenderId,
    sequence: u64,
    max_len: usize,
    /// The size of the last record that `try_reserve` found no room for.
    refused: usize,
    payload: PhantomData<fn(&T)>,
}

#[derive(Debug)]
enum Route {
    One(UnicastWriter),
    Many(BroadcastWriter),
}

impl Route {
    #[inline(always)]
    fn ready(&mut self, size: usize, look: Look) -> Result<bool, SendError> {
        match self {
            Self::One(link) => link.ready(size, look),
            Self::Many(fan) => Ok(fan.ready(size, look)?),
        }
    }

    fn has_answer(&mut self, size: usize, look: Look) -> bool {
        match self {
            Self::One(link) => link.has_answer(size, look),
            Self::Many(fan) => fan.ready(size, look).unwrap_or(true),
        }
    }

    fn is_drained(&mut self) -> Result<bool, SendError> {
        match self {
            Self::One(link) => link.is_drained(),
            Self::Many(fan) => Ok(fan.is_drained()?),
        }
    }
}

impl<T: Payload + ?Sized> Sender<T> {
    pub(super) fn claim(channel: &Channel<T>) -> Result<Self, Error> {
        let segment = &channel.segment;
        let hub = segment.evict_dead(HUB);
        let (end, mut writers) =
            End::claim(segment, Role::Sender, channel.wait, |end, lane, settings| {
                // SAFETY: a sender's seat guards the writing ends of its lanes, and it is newly taken.
                unsafe { end.tenure.writer(lane, settings) }
            })?;
        let route = if channel.is_broadcast() {
            let outlet = |seat| {
                Subscriber::new(
                    segment.map_slot(seat),
                    segment.map_history(seat),
                    segment.doorbell(seat),
                )
            };
            let lanes = writers.into_iter().zip(1..).map(|(writer, seat)| (writer, outlet(seat)));
            Route::Many(BroadcastWriter::new(lanes.collect(), end.generation())?)
        } else {
            let (seat, journal) = (segment.map_slot(HUB), segment.map_history(HUB));
            Route::One(UnicastWriter::new(writers.remove(0), seat, journal, hub))
        };
        Ok(Self {
            id: SenderId { seat: end.tenure.seat as u32, generation: end.generation() },
            route: DropInOwner::new(route),
            end: DropInOwner::new(end),
            sequence: 0,
            max_len: payload::max_len::<T>(channel.capacity),
            refused: T::PREFIX,
            payload: PhantomData,
        })
    }

    /// What receivers know this sender as.
    pub fn id(&self) -> SenderId {
        self.id
    }

    /// The most that one slot can hold: the bytes of a message, or the typed messages of a batch.
    pub fn max_len(&self) -> usize {
        self.max_len
    }

    /// How many receivers there are.
    pub fn receivers(&self) -> usize {
        self.end.peers_present()
    }

    /// Waits until there are `count` receivers, as a broadcast may before its first message.
    ///
    /// # Errors
    ///
    /// [`SendError::TimedOut`] if they have not come within `timeout`.
    pub fn wait_for_receivers(&self, count: usize, timeout: Duration) -> Result<(), SendError> {
        in_time(self.end.wait(after(timeout), |_| Ok(self.receivers() >= count)))
    }

    /// Reserves `len` bytes, or `len` typed messages, waiting for room.
    ///
    /// # Errors
    ///
    /// [`SendError::Gone`] says, once, that the single receiver has left or died: what it had not
    /// released stays for a successor, and so does what is sent next. [`SendError::TooLarge`],
    /// which counts in bytes, is for more than [`max_len`](Self::max_len), and
    /// [`SendError::Corrupt`] for a damaged segment.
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
        let size = self.size(len)?;
        if !self.route.ready(size, Look::Everything)? {
            self.refused = size;
            return Err(SendError::Full);
        }
        self.slot(size)
    }

    /// Like [`reserve`](Self::reserve), from async code. Safe to cancel.
    ///
    /// # Errors
    ///
    /// Those of [`reserve`](Self::reserve).
    pub async fn reserve_async(&mut self, len: usize) -> Result<Slot<'_, T>, SendError> {
        let size = self.size(len)?;
        poll_fn(|cx| self.end.poll(cx, |look| self.route.ready(size, look))).await?;
        self.slot(size)
    }

    /// Copies `message` into the channel and publishes it, waiting for room.
    ///
    /// # Errors
    ///
    /// Those of [`reserve`](Self::reserve).
    #[inline(always)]
    pub fn send(&mut self, message: &T) -> Result<(), SendError> {
        self.reserve(len_of(message)).map(|slot| publish(slot, message))
    }

    /// Like [`send`](Self::send), waiting no longer than `timeout`.
    ///
    /// # Errors
    ///
    /// [`SendError::TimedOut`], and those of [`reserve`](Self::reserve).
    pub fn send_timeout(&mut self, message: &T, timeout: Duration) -> Result<(), SendError> {
        self.reserve_timeout(len_of(message), timeout).map(|slot| publish(slot, message))
    }

    /// Like [`send`](Self::send), if there is room now.
    ///
    /// # Errors
    ///
    /// [`SendError::Full`], and those of [`reserve`](Self::reserve).
    #[inline(always)]
    pub fn try_send(&mut self, message: &T) -> Result<(), SendError> {
        self.try_reserve(len_of(message)).map(|slot| publish(slot, message))
    }

    /// Like [`send`](Self::send), from async code. A cancelled send delivers nothing.
    ///
    /// # Errors
    ///
    /// Those of [`reserve`](Self::reserve).
    pub async fn send_async(&mut self, message: &T) -> Result<(), SendError> {
        self.reserve_async(len_of(message)).await.map(|slot| publish(slot, message))
    }

    /// Publishes every committed message.
    #[inline]
    pub fn flush(&mut self) {
        match &mut *self.route {
            Route::One(link) => link.writer.flush(),
            Route::Many(fan) => fan.flush(),
        }
    }

    /// Waits until the receivers, lossy ones aside, have released every committed message.
    ///
    /// A channel goes with its last party, and what is unread goes with it. So a sender that may
    /// finish before its receiver has started calls this before it is dropped.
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
        in_time(self.end.wait(after(timeout), |_| self.route.is_drained()))
    }

    /// Like [`drain`](Self::drain), from async code. Safe to cancel.
    ///
    /// # Errors
    ///
    /// Those of [`drain`](Self::drain).
    pub async fn drain_async(&mut self) -> Result<(), SendError> {
        poll_fn(|cx| self.end.poll(cx, |_| self.route.is_drained())).await
    }

    #[inline(always)]
    fn reserve_within(&mut self, len: usize, timeout: Duration) -> Result<Slot<'_, T>, SendError> {
        let size = self.size(len)?;
        if !self.route.ready(size, Look::Batches)? {
            self.wait_for_room(size, timeout)?;
        }
        self.slot(size)
    }

    #[cold]
    fn wait_for_room(&mut self, size: usize, timeout: Duration) -> Result<(), SendError> {
        in_time(self.end.wait(after(timeout), |look| self.route.ready(size, look)))
    }

    /// The size of a record of `len` items.
    #[inline]
    fn size(&self, len: usize) -> Result<usize, SendError> {
        if len > self.max_len {
            let (len, limit) = (len.saturating_mul(T::ITEM), self.max_len * T::ITEM);
            return Err(SendError::TooLarge { len, limit });
        }
        Ok(T::PREFIX + len * T::ITEM)
    }

    /// The record that the route was found ready for.
    #[inline(always)]
    fn slot(&mut self, size: usize) -> Result<Slot<'_, T>, SendError> {
        let (writer, tag, copies) = match &mut *self.route {
            Route::One(link) => (&mut link.writer, Tag::new(self.id.generation, 0), None),
            Route::Many(fan) => {
                let (writer, tag, copies) = fan.lend();
                (writer, tag, Some(copies))
            }
        };
        let mut record = writer.try_reserve(size).map_err(damage_in_writing)?;
        if !payload::is_aligned::<T>(&record) {
            return Err(Corrupt::Sequence.into());
        }
        record.set_tag(tag.0);
        record[..8].copy_from_slice(&self.sequence.to_ne_bytes());
        Ok(Slot { record, sequence: &mut self.sequence, copies, items: PhantomData })
    }
}

#[inline]
fn len_of<T: Payload + ?Sized>(message: &T) -> usize {
    size_of_val(message) / T::ITEM
}

#[inline(always)]
fn publish<T: Payload + ?Sized>(mut slot: Slot<'_, T>, message: &T) {
    slot.record[T::PREFIX..].copy_from_slice(message.as_bytes());
    slot.publish();
}

/// The deadline for a time-out, without a look at the clock if there is none.
#[inline]
pub(super) fn after(timeout: Duration) -> Option<Instant> {
    (timeout != Duration::MAX).then(Instant::now)?.checked_add(timeout)
}

fn in_time(waited: Result<bool, SendError>) -> Result<(), SendError> {
    waited?.then_some(()).ok_or(SendError::TimedOut)
}

impl<T: Payload + ?Sized> Source for Sender<T> {}

impl<T: Payload + ?Sized> Selectable for Sender<T> {
    fn is_ready(&mut self, look: Look) -> bool {
        self.route.has_answer(self.refused, look)
    }

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let ready = |look| Ok::<_, Infallible>(self.route.has_answer(self.refused, look));
        self.end.poll(cx, ready).map(drop)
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
