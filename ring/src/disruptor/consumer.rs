//! The handle of one stage, and the batches that are borrowed from it.

use std::{
    fmt,
    marker::PhantomData,
    ops::{Deref, DerefMut},
    time::Duration,
};

use super::{ConsumerCore, Deadline, Exclusive, RecvError, Shared, Slots, Stage};

/// One stage of a ring. Poll it, or give it to [`Ring::spawn`](super::Ring::spawn).
///
/// Dropping a consumer closes it. If the ring is still open that breaks the ring, unless the
/// consumer is a [reader that joined](super::Ring::reader).
///
/// ```
/// use eyewall_ring::disruptor::Builder;
///
/// let mut graph = Builder::new(64).single_producer(|| 1)?;
/// let mut double = graph.consumer_mut(&[])?;
/// let mut report = graph.consumer(&[double.stage()])?;
/// let (mut producer, _) = graph.start()?;
/// producer.reserve_batch(3)?.publish();
///
/// let mut batch = double.recv()?;
/// batch[..2].iter_mut().for_each(|event| *event *= 2);
/// batch.consume_first(2);
///
/// assert_eq!(*report.recv()?, [2, 2]);
/// assert_eq!(double.recv()?.sequence(), 2);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Consumer<T, A = Shared> {
    pub(crate) core: ConsumerCore,
    pub(crate) slots: Slots<T>,
    access: PhantomData<A>,
}

impl<T, A> Consumer<T, A> {
    pub(super) fn new(core: ConsumerCore, slots: Slots<T>) -> Self {
        Self { core, slots, access: PhantomData }
    }

    /// Names this stage, so that another can follow it.
    pub fn stage(&self) -> Stage<'_> {
        Stage(&self.core.cursor)
    }

    /// Returns the number of published events that this stage has not consumed yet, including those
    /// that an earlier stage still holds.
    ///
    /// With many producers, it also counts the slots that are reserved, and those of a dropped claim
    /// until this stage has skipped them. So a backlog does not promise that
    /// [`try_recv`](Self::try_recv) succeeds.
    #[inline]
    pub fn backlog(&self) -> usize {
        self.core.backlog()
    }

    /// Returns the next events, if there are any now.
    ///
    /// # Errors
    ///
    /// [`RecvError::Empty`], and those of [`recv`](Self::recv).
    #[inline]
    pub fn try_recv(&mut self) -> Result<Batch<'_, T, A>, RecvError> {
        self.core.acquire(Deadline::Now)?;
        Ok(self.next_batch())
    }

    /// Returns the next events, waiting for at least one.
    ///
    /// # Errors
    ///
    /// [`RecvError::Gone`] or [`RecvError::Broken`], once nothing more can come.
    #[inline]
    pub fn recv(&mut self) -> Result<Batch<'_, T, A>, RecvError> {
        self.core.acquire(Deadline::Never)?;
        Ok(self.next_batch())
    }

    /// Returns the next events, waiting no longer than `timeout`.
    ///
    /// # Errors
    ///
    /// [`RecvError::TimedOut`], and those of [`recv`](Self::recv).
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<Batch<'_, T, A>, RecvError> {
        self.core.acquire_timeout(timeout)?;
        Ok(self.next_batch())
    }

    /// Returns the next events, from async code.
    ///
    /// # Cancel safety
    ///
    /// A cancelled call has consumed no event.
    ///
    /// # Errors
    ///
    /// Those of [`recv`](Self::recv).
    pub async fn recv_async(&mut self) -> Result<Batch<'_, T, A>, RecvError> {
        self.core.acquire_async().await?;
        Ok(self.next_batch())
    }

    #[inline]
    fn next_batch(&mut self) -> Batch<'_, T, A> {
        let len = self.core.batch_len().min(self.slots.rest_of_lap(self.core.position()));
        Batch { consumer: self, len, events: PhantomData }
    }
}

/// One or more consecutive events, borrowed from the ring as a slice.
///
/// A batch ends at the [cap](super::Builder::max_batch), at the end of the ring and before a
/// cancelled claim. Dropping it consumes nothing, and the same events come again. So a stage that
/// fails half way never lets through what it has not finished.
#[must_use = "the events come again until they are consumed"]
pub struct Batch<'a, T, A = Shared> {
    consumer: &'a mut Consumer<T, A>,
    len: usize,
    events: PhantomData<&'a mut [T]>,
}

impl<T, A> Batch<'_, T, A> {
    /// The sequence of the first event.
    #[inline]
    pub fn sequence(&self) -> u64 {
        self.consumer.core.position()
    }

    /// Passes the events on to the stages behind this one, or back to the producers.
    #[inline]
    pub fn consume(self) {
        self.consumer.core.release(self.len);
    }

    /// Passes on the first `count` events, or all if there are fewer. The others come again, with
    /// any that have arrived since.
    #[inline]
    pub fn consume_first(self, count: usize) {
        self.consumer.core.release(self.len.min(count));
        self.consumer.core.forget_available();
    }
}

impl<T, A> Deref for Batch<'_, T, A> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: the slots lie within a lap, and every dependency has released them. Until they are
        // consumed no producer can claim them, and no `&mut` stage of the graph can reach them.
        unsafe { self.consumer.slots.get(self.sequence(), self.len) }
    }
}

impl<T> DerefMut for Batch<'_, T, Exclusive> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`, and each other stage is either done with them or waits for us.
        unsafe { self.consumer.slots.get_mut(self.sequence(), self.len) }
    }
}

impl<T, A> fmt::Debug for Consumer<T, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Consumer").field("sequence", &self.core.position()).finish_non_exhaustive()
    }
}

impl<T, A> fmt::Debug for Batch<'_, T, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch")
            .field("sequence", &self.sequence())
            .field("len", &self.len)
            .finish_non_exhaustive()
    }
}
