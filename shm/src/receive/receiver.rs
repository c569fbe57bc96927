//! The public receiver, for every shape of channel.

use std::{
    fmt,
    future::poll_fn,
    marker::PhantomData,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use eyewall_ring::{__private::cooperate, Look, Wait};

use super::{inbox::Inbox, latest::Latest, message::Message};
use crate::{
    Error,
    end::{RecvError, Selectable, Source, deadline_after},
    record::Payload,
    segment::Segment,
};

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
    pub(crate) inbox: Inbox,
    payload: PhantomData<fn(&T)>,
}

impl<T: Payload + ?Sized> Receiver<T> {
    pub(crate) fn claim(segment: &Arc<Segment>, wait: Wait, is_lossy: bool) -> Result<Self, Error> {
        Ok(Self { inbox: Inbox::claim(segment, T::FORMAT, wait, is_lossy)?, payload: PhantomData })
    }

    /// Returns the number of senders. Messages of those that have left may still be waiting.
    pub fn senders(&self) -> usize {
        self.inbox.end.peers_present()
    }

    /// Waits for the next message.
    ///
    /// # Errors
    ///
    /// [`RecvError::Gone`] and [`RecvError::Lagged`] are reported once, in their place among the
    /// messages, and the receiver continues after them. [`RecvError::Corrupt`] is for a damaged
    /// segment.
    #[inline(always)]
    pub fn recv(&mut self) -> Result<Message<'_, T>, RecvError> {
        self.recv_timeout(Duration::MAX)
    }

    /// Like [`recv`](Self::recv), waiting no longer than `timeout`.
    ///
    /// # Errors
    ///
    /// [`RecvError::TimedOut`], and those of [`recv`](Self::recv).
    #[inline(always)]
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<Message<'_, T>, RecvError> {
        self.inbox.find(timeout)?;
        self.inbox.lend(T::FORMAT)
    }

    /// Like [`recv`](Self::recv), if there is a message now.
    ///
    /// # Errors
    ///
    /// [`RecvError::Empty`], and those of [`recv`](Self::recv).
    #[inline(always)]
    pub fn try_recv(&mut self) -> Result<Message<'_, T>, RecvError> {
        self.inbox.try_find()?;
        self.inbox.lend(T::FORMAT)
    }

    /// Like [`recv`](Self::recv), from async code.
    ///
    /// # Cancel safety
    ///
    /// A cancelled call has taken nothing from the channel.
    ///
    /// # Errors
    ///
    /// Those of [`recv`](Self::recv).
    pub async fn recv_async(&mut self) -> Result<Message<'_, T>, RecvError> {
        self.find_async().await?;
        self.inbox.lend(T::FORMAT)
    }

    /// Returns the newest message and skips all before it. If this receiver has had the newest, it
    /// waits for another.
    ///
    /// In a broadcast that may be a message which a lossy receiver missed, or the last one that was
    /// sent before the receiver joined. It is not one that [`RecvError::Lagged`] has reported. Where
    /// there are several senders, calls return the newest message of each in turn.
    ///
    /// ```
    /// let channel = eyewall_shm::Builder::one_to_many(4).capacity(64).anonymous::<u64>()?;
    /// let (mut sender, mut slow) = (channel.sender()?, channel.lossy_receiver()?);
    /// for price in 100..130 {
    ///     sender.send(&price)?;
    /// }
    /// let newest = slow.recv_latest()?;
    /// assert_eq!((*newest, newest.skipped()), (129, 29));
    ///
    /// let mut late = channel.receiver()?;
    /// assert_eq!(*late.recv_latest()?, 129);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// A broadcast of [layout 1](crate::Builder::layout_version) does not keep its last message.
    /// There a new receiver, or one that has been cut off, waits for the next.
    ///
    /// # Errors
    ///
    /// [`RecvError::Gone`] and [`RecvError::Corrupt`], as for [`recv`](Self::recv).
    pub fn recv_latest(&mut self) -> Result<Latest<'_, T>, RecvError> {
        self.recv_latest_timeout(Duration::MAX)
    }

    /// Like [`recv_latest`](Self::recv_latest), waiting no longer than `timeout`.
    ///
    /// # Errors
    ///
    /// [`RecvError::TimedOut`], and those of [`recv_latest`](Self::recv_latest).
    pub fn recv_latest_timeout(&mut self, timeout: Duration) -> Result<Latest<'_, T>, RecvError> {
        let Inbox { lanes, end } = &mut self.inbox;
        let mut newest = None;
        end.wait(deadline_after(timeout), |_| {
            newest = lanes.skip_to_newest(T::FORMAT)?;
            Ok::<_, RecvError>(newest.is_some())
        })?;
        Ok(Latest::borrow(&mut lanes.current, newest.ok_or(RecvError::TimedOut)?)?)
    }

    /// Like [`recv_latest`](Self::recv_latest), if there is a new message now.
    ///
    /// # Errors
    ///
    /// [`RecvError::Empty`], and those of [`recv_latest`](Self::recv_latest).
    pub fn try_recv_latest(&mut self) -> Result<Latest<'_, T>, RecvError> {
        let lanes = &mut self.inbox.lanes;
        let newest = lanes.skip_to_newest(T::FORMAT)?.ok_or(RecvError::Empty)?;
        Ok(Latest::borrow(&mut lanes.current, newest)?)
    }

    /// Like [`recv_latest`](Self::recv_latest), from async code.
    ///
    /// # Cancel safety
    ///
    /// A cancelled call has not taken the newest message. It may have skipped older ones. The next
    /// call counts those, or reports them as [`RecvError::Lagged`] if it is a plain receive.
    ///
    /// # Errors
    ///
    /// Those of [`recv_latest`](Self::recv_latest).
    pub async fn recv_latest_async(&mut self) -> Result<Latest<'_, T>, RecvError> {
        cooperate().await;
        let Inbox { lanes, end } = &mut self.inbox;
        let mut newest = None;
        poll_fn(|cx| {
            end.poll(cx, |_| {
                newest = lanes.skip_to_newest(T::FORMAT)?;
                Ok::<_, RecvError>(newest.is_some())
            })
        })
        .await?;
        Ok(Latest::borrow(&mut lanes.current, newest.ok_or(RecvError::Empty)?)?)
    }

    async fn find_async(&mut self) -> Result<(), RecvError> {
        cooperate().await;
        poll_fn(|cx| self.inbox.poll_find(cx)).await
    }
}

impl<T: Payload> Receiver<T> {
    /// Waits for the next typed messages that were sent in one [`Slot`](crate::Slot). There is at
    /// least one.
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
        self.inbox.find(timeout)?;
        self.inbox.lend_batch(T::FORMAT)
    }

    /// Like [`recv_batch`](Self::recv_batch), if there are any now.
    ///
    /// # Errors
    ///
    /// [`RecvError::Empty`], and those of [`recv`](Self::recv).
    #[inline(always)]
    pub fn try_recv_batch(&mut self) -> Result<Message<'_, [T]>, RecvError> {
        self.inbox.try_find()?;
        self.inbox.lend_batch(T::FORMAT)
    }

    /// Like [`recv_batch`](Self::recv_batch), from async code.
    ///
    /// # Cancel safety
    ///
    /// A cancelled call has taken nothing from the channel.
    ///
    /// # Errors
    ///
    /// Those of [`recv`](Self::recv).
    pub async fn recv_batch_async(&mut self) -> Result<Message<'_, [T]>, RecvError> {
        self.find_async().await?;
        self.inbox.lend_batch(T::FORMAT)
    }
}

impl<T: Payload + ?Sized> Source for Receiver<T> {}

impl<T: Payload + ?Sized> Selectable for Receiver<T> {
    fn is_ready(&mut self, look: Look) -> bool {
        self.inbox.lanes.has_outcome(look)
    }

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let Inbox { lanes, end } = &mut self.inbox;
        end.poll_until(cx, |look| lanes.has_outcome(look))
    }
}

impl<T: Payload + ?Sized> fmt::Debug for Receiver<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receiver").field("senders", &self.senders()).finish_non_exhaustive()
    }
}
