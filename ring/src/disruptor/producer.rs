//! The handle that reserves slots.

#[cfg(feature = "futures")]
use std::task::{Context, Poll, ready};
use std::{fmt, time::Duration};

use super::{
    Claim, Deadline, Multi, ProducerCore, Producers, ReserveError, Single, Slot, Slots,
    producer_core::ProducerParts,
};
use crate::by_value::ByValue;
#[cfg(feature = "futures")]
use crate::doorbell::Registration;

/// Writes events into a ring. Dropping the last producer closes the ring, which the stages drain.
///
/// ```
/// use eyewall_ring::disruptor::Builder;
///
/// let mut graph = Builder::new(64).multi_producer(String::new)?;
/// let mut consumer = graph.consumer(&[])?;
/// let (mut first, _) = graph.start()?;
/// let mut second = first.clone();
///
/// let mut slot = first.reserve()?;
/// slot.push_str("half wr");
/// drop(slot);
///
/// let mut slot = second.reserve()?;
/// "whole".clone_into(&mut slot);
/// slot.publish();
///
/// assert_eq!(*consumer.recv()?, ["whole"]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Producer<T, P: Producers = Single>(pub(super) ByValue<ProducerParts<T, P>>);

impl<T, P: Producers> Producer<T, P> {
    pub(super) fn new(core: ProducerCore<P>, slots: Slots<T>) -> Self {
        Self(ByValue::new(ProducerParts { core, slots }))
    }

    /// The number of slots in the ring.
    pub fn capacity(&self) -> usize {
        self.0.slots.rest_of_lap(0)
    }

    /// Returns the number of events that the slowest stage or reader has not consumed yet.
    ///
    /// With many producers, it also counts the slots that are reserved, and those of a dropped claim
    /// until the stages have skipped them. The figure may be out of date as soon as it is returned.
    /// The call takes a lock, so it suits monitoring and not a check before each event.
    ///
    /// ```
    /// use eyewall_ring::disruptor::Builder;
    ///
    /// let mut graph = Builder::new(64).single_producer(|| 0)?;
    /// let mut consumer = graph.consumer(&[])?;
    /// let (mut producer, _) = graph.start()?;
    ///
    /// producer.reserve_batch(5)?.publish();
    /// consumer.recv()?.consume_first(2);
    /// assert_eq!(producer.backlog(), 3);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn backlog(&self) -> usize {
        self.0.core.backlog()
    }

    /// Reserves the next slot, if it is free now.
    ///
    /// # Errors
    ///
    /// [`ReserveError::Full`], and those of [`reserve`](Self::reserve).
    #[inline]
    pub fn try_reserve(&mut self) -> Result<Slot<'_, T, P>, ReserveError> {
        self.try_reserve_batch(1).map(Slot)
    }

    /// Reserves the next slot, waiting for it.
    ///
    /// # Errors
    ///
    /// [`ReserveError::Gone`] once a stage has left or the ring is closed.
    #[inline]
    pub fn reserve(&mut self) -> Result<Slot<'_, T, P>, ReserveError> {
        self.reserve_batch(1).map(Slot)
    }

    /// Reserves the next slot, waiting no longer than `timeout`.
    ///
    /// # Errors
    ///
    /// [`ReserveError::TimedOut`], and those of [`reserve`](Self::reserve).
    #[inline]
    pub fn reserve_timeout(&mut self, timeout: Duration) -> Result<Slot<'_, T, P>, ReserveError> {
        self.reserve_batch_timeout(1, timeout).map(Slot)
    }

    /// Reserves the next slot from async code.
    ///
    /// # Cancel safety
    ///
    /// A cancelled call has reserved nothing.
    ///
    /// # Errors
    ///
    /// Those of [`reserve`](Self::reserve).
    pub async fn reserve_async(&mut self) -> Result<Slot<'_, T, P>, ReserveError> {
        self.reserve_batch_async(1).await.map(Slot)
    }

    /// One step of `reserve_async`, for a sink.
    #[cfg(feature = "futures")]
    pub(crate) fn poll_reserve(
        &mut self,
        cx: &mut Context<'_>,
        registration: &mut Option<Registration>,
    ) -> Poll<Result<Slot<'_, T, P>, ReserveError>> {
        ready!(self.0.core.poll_claim(cx, registration, 1))?;
        Poll::Ready(Ok(Slot(Claim::new(&mut self.0, 1))))
    }

    /// Reserves `len` consecutive slots, if they are free now.
    ///
    /// # Errors
    ///
    /// [`ReserveError::Full`], and those of [`reserve_batch`](Self::reserve_batch).
    #[inline]
    pub fn try_reserve_batch(&mut self, len: usize) -> Result<Claim<'_, T, P>, ReserveError> {
        self.0.core.claim(len, Deadline::Now)?;
        Ok(Claim::new(&mut self.0, len))
    }

    /// Reserves `len` consecutive slots, waiting for them.
    ///
    /// # Errors
    ///
    /// [`ReserveError::TooLarge`] for more slots than the ring has, and [`ReserveError::Gone`] once
    /// a stage has left or the ring is closed.
    #[inline]
    pub fn reserve_batch(&mut self, len: usize) -> Result<Claim<'_, T, P>, ReserveError> {
        self.0.core.claim(len, Deadline::Never)?;
        Ok(Claim::new(&mut self.0, len))
    }

    /// Reserves `len` consecutive slots, waiting no longer than `timeout`.
    ///
    /// # Errors
    ///
    /// [`ReserveError::TimedOut`], and those of [`reserve_batch`](Self::reserve_batch).
    #[inline]
    pub fn reserve_batch_timeout(
        &mut self,
        len: usize,
        timeout: Duration,
    ) -> Result<Claim<'_, T, P>, ReserveError> {
        self.0.core.claim_timeout(len, timeout)?;
        Ok(Claim::new(&mut self.0, len))
    }

    /// Reserves `len` consecutive slots from async code.
    ///
    /// # Cancel safety
    ///
    /// A cancelled call has reserved nothing.
    ///
    /// # Errors
    ///
    /// Those of [`reserve_batch`](Self::reserve_batch).
    pub async fn reserve_batch_async(
        &mut self,
        len: usize,
    ) -> Result<Claim<'_, T, P>, ReserveError> {
        self.0.core.claim_async(len).await?;
        Ok(Claim::new(&mut self.0, len))
    }

    /// Closes the ring for every producer. Slots that others have reserved can still be published,
    /// and the stages wait for them; no more can be reserved.
    #[inline]
    pub fn close(self) {
        self.0.into_inner().core.close();
    }
}

impl<T> Clone for Producer<T, Multi> {
    fn clone(&self) -> Self {
        Self::new(self.0.core.clone(), self.0.slots.clone())
    }
}

impl<T, P: Producers> fmt::Debug for Producer<T, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Producer").field("capacity", &self.capacity()).finish_non_exhaustive()
    }
}
