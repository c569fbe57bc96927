//! The sending end of a channel.

#[cfg(feature = "futures")]
use std::task::{Context, Poll, ready};
use std::{error::Error, fmt, mem::MaybeUninit, time::Duration};

use super::Leftovers;
#[cfg(feature = "futures")]
use crate::doorbell::Registration;
use crate::{
    Gone,
    by_value::ByValue,
    disruptor::{Multi, Producer, Producers, ReserveError, Slot},
    sync::Arc,
};

/// The sending end of a channel. Dropping the last one closes the channel.
pub struct Sender<T, P: Producers = Multi>(ByValue<Parts<T, P>>);

struct Parts<T, P: Producers> {
    producer: Producer<MaybeUninit<T>, P>,
    leftovers: Arc<Leftovers<T>>,
}

/// Why a value was not sent, with that value.
#[derive(Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum SendError<T> {
    /// There is no room now. Only [`Sender::try_send`] returns this.
    Full(T),
    /// No room came in time.
    TimedOut(T),
    /// The receiver has left, or another sender has closed the channel.
    Gone(T, Gone),
}

impl<T, P: Producers> Sender<T, P> {
    pub(super) fn new(producer: Producer<MaybeUninit<T>, P>, leftovers: Arc<Leftovers<T>>) -> Self {
        Self(ByValue::new(Parts { producer, leftovers }))
    }

    /// The number of values that the channel can hold.
    pub fn capacity(&self) -> usize {
        self.0.producer.capacity()
    }

    /// Returns the number of values that were sent and have not been received, including those
    /// that another thread is in the middle of sending.
    ///
    /// The call takes a lock, so it suits monitoring and not a check before each send.
    #[inline]
    pub fn backlog(&self) -> usize {
        self.0.producer.backlog()
    }

    /// Sends `value`, if there is room now.
    ///
    /// # Errors
    ///
    /// [`SendError::Full`], and those of [`send`](Self::send).
    #[inline]
    pub fn try_send(&mut self, value: T) -> Result<(), SendError<T>> {
        Self::put(self.0.producer.try_reserve(), value)
    }

    /// Sends `value`, waiting for room.
    ///
    /// # Errors
    ///
    /// [`SendError::Gone`] once the receiver has left or the channel is closed. Each error holds
    /// the value.
    #[inline]
    pub fn send(&mut self, value: T) -> Result<(), SendError<T>> {
        Self::put(self.0.producer.reserve(), value)
    }

    /// Sends `value`, waiting for room no longer than `timeout`.
    ///
    /// # Errors
    ///
    /// [`SendError::TimedOut`], and those of [`send`](Self::send).
    #[inline]
    pub fn send_timeout(&mut self, value: T, timeout: Duration) -> Result<(), SendError<T>> {
        Self::put(self.0.producer.reserve_timeout(timeout), value)
    }

    /// Sends `value` from async code.
    ///
    /// # Cancel safety
    ///
    /// A cancelled send delivers nothing, and drops the value. To keep the value across cancels,
    /// feed it to the sink that `into_sink` makes with the `futures` feature.
    ///
    /// # Errors
    ///
    /// Those of [`send`](Self::send).
    pub async fn send_async(&mut self, value: T) -> Result<(), SendError<T>> {
        Self::put(self.0.producer.reserve_async().await, value)
    }

    /// Sends the value in `unsent`, if there is one. It stays there while this call is pending.
    #[cfg(feature = "futures")]
    pub(super) fn poll_send(
        &mut self,
        cx: &mut Context<'_>,
        registration: &mut Option<Registration>,
        unsent: &mut Option<T>,
    ) -> Poll<Result<(), SendError<T>>> {
        if unsent.is_none() {
            return Poll::Ready(Ok(()));
        }
        let slot = ready!(self.0.producer.poll_reserve(cx, registration));
        Poll::Ready(unsent.take().map_or(Ok(()), |value| Self::put(slot, value)))
    }

    /// Closes the channel for every sender. What they have sent can still be received.
    #[inline]
    pub fn close(self) {
        self.0.into_inner().producer.close();
    }

    #[inline]
    fn put(
        slot: Result<Slot<'_, MaybeUninit<T>, P>, ReserveError>,
        value: T,
    ) -> Result<(), SendError<T>> {
        match slot {
            Ok(mut slot) => {
                slot.write(value);
                slot.publish();
                Ok(())
            }
            Err(ReserveError::TimedOut) => Err(SendError::TimedOut(value)),
            Err(ReserveError::Gone(why)) => Err(SendError::Gone(value, why)),
            // A reservation of one slot is never too large.
            Err(ReserveError::Full | ReserveError::TooLarge { .. }) => Err(SendError::Full(value)),
        }
    }
}

impl<T> Clone for Sender<T, Multi> {
    fn clone(&self) -> Self {
        Self::new(self.0.producer.clone(), self.0.leftovers.clone())
    }
}

impl<T, P: Producers> fmt::Debug for Sender<T, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sender").field("capacity", &self.capacity()).finish_non_exhaustive()
    }
}

impl<T> SendError<T> {
    /// The value that was not sent.
    pub fn into_inner(self) -> T {
        let (Self::Full(value) | Self::TimedOut(value) | Self::Gone(value, _)) = self;
        value
    }

    fn reason(&self) -> ReserveError {
        match *self {
            Self::Full(_) => ReserveError::Full,
            Self::TimedOut(_) => ReserveError::TimedOut,
            Self::Gone(_, why) => ReserveError::Gone(why),
        }
    }
}

/// Leaves the value out, so that any value can be sent with `?` or `unwrap`.
impl<T> fmt::Debug for SendError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.reason(), f)
    }
}

impl<T> fmt::Display for SendError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.reason(), f)
    }
}

impl<T> Error for SendError<T> {}
