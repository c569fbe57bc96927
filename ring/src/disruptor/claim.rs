//! Slots that a producer has reserved and not yet published.

use std::{
    fmt,
    marker::PhantomData,
    ops::{Deref, DerefMut},
};

use super::{Producers, Single, producer_core::ProducerParts};

/// Consecutive reserved slots. They still hold the events of the previous lap.
///
/// Dropping the claim publishes nothing. With many producers the stages then skip its sequences,
/// and they cannot get past it until it is published or dropped.
///
/// ```
/// use eyewall_ring::disruptor::Builder;
///
/// let mut graph = Builder::new(64).single_producer(|| 0)?;
/// let mut consumer = graph.consumer(&[])?;
/// let (mut producer, _) = graph.start()?;
///
/// let mut claim = producer.reserve_batch(8)?;
/// claim.iter_mut().zip([1, 2, 3]).for_each(|(slot, number)| *slot = number);
/// claim.truncate(3);
/// claim.publish();
///
/// assert_eq!(*consumer.recv()?, [1, 2, 3]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "a claim sends nothing until it is published"]
pub struct Claim<'a, T, P: Producers = Single> {
    producer: &'a mut ProducerParts<T, P>,
    start: u64,
    len: usize,
    events: PhantomData<&'a mut [T]>,
}

impl<'a, T, P: Producers> Claim<'a, T, P> {
    /// Call it when `producer` has just claimed `len` slots.
    #[inline]
    pub(super) fn new(producer: &'a mut ProducerParts<T, P>, len: usize) -> Self {
        let start = producer.core.start();
        // The processor's own prefetcher serves a batch better without this.
        if len == 1 {
            producer.slots.prefetch_after(start);
        }
        Self { producer, start, len, events: PhantomData }
    }

    /// The sequence of the first slot.
    #[inline]
    pub fn sequence(&self) -> u64 {
        self.start
    }

    /// The slots, in two parts. The second is empty unless they go round the end of the ring.
    #[inline]
    pub fn as_mut_slices(&mut self) -> (&mut [T], &mut [T]) {
        // SAFETY: every stage has released these slots and no other producer can claim them. They
        // stay ours while the producer is borrowed, until `publish` or `drop`.
        unsafe { self.producer.slots.get_wrapping(self.start, self.len) }
    }

    /// The slots, in order.
    #[inline]
    pub fn iter_mut(&mut self) -> impl DoubleEndedIterator<Item = &mut T> {
        let (first, second) = self.as_mut_slices();
        first.iter_mut().chain(second)
    }

    /// Gives up all but the first `len` slots, if there are more.
    #[inline]
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    /// Makes the events available to the stages.
    #[inline]
    pub fn publish(self) {
        let mut claim = std::mem::ManuallyDrop::new(self);
        let Self { start, len, .. } = *claim;
        claim.producer.core.publish(start, len);
    }
}

impl<T, P: Producers> Drop for Claim<'_, T, P> {
    #[inline]
    fn drop(&mut self) {
        self.producer.core.cancel();
    }
}

/// One reserved slot: a [`Claim`] that dereferences to its event.
#[must_use = "a slot sends nothing until it is published"]
pub struct Slot<'a, T, P: Producers = Single>(pub(super) Claim<'a, T, P>);

impl<T, P: Producers> Slot<'_, T, P> {
    /// The event's sequence.
    #[inline]
    pub fn sequence(&self) -> u64 {
        self.0.sequence()
    }

    /// Makes the event available to the stages.
    #[inline]
    pub fn publish(self) {
        self.0.publish();
    }
}

impl<T, P: Producers> Deref for Slot<'_, T, P> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: as in `Claim::as_mut_slices`.
        unsafe { &self.0.producer.slots.get(self.0.start, 1)[0] }
    }
}

impl<T, P: Producers> DerefMut for Slot<'_, T, P> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as in `Claim::as_mut_slices`.
        unsafe { &mut self.0.producer.slots.get_mut(self.0.start, 1)[0] }
    }
}

impl<T, P: Producers> fmt::Debug for Claim<'_, T, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Claim")
            .field("sequence", &self.start)
            .field("len", &self.len)
            .finish_non_exhaustive()
    }
}

impl<T, P: Producers> fmt::Debug for Slot<'_, T, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Slot").field("sequence", &self.sequence()).finish_non_exhaustive()
    }
}
