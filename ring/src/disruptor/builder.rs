//! The settings of a ring, and the allocation of its slots.

use std::sync::Arc;

use super::{
    BuildError, Graph, MAX_CAPACITY, Multi, Producers, Single, Slots, available::AvailableBuffer,
    cursor::Cursor, registry::ConsumerRegistry, sequencer::Sequencer, status::Status,
};
use crate::Wait;

/// Makes a ring.
///
/// ```
/// use eyewall_ring::{Wait, disruptor::Builder};
///
/// let graph = Builder::new(1024).wait(Wait::Spin).max_batch(64).multi_producer(String::new)?;
/// # Ok::<(), eyewall_ring::disruptor::BuildError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Builder {
    capacity: usize,
    wait: Wait,
    max_batch: usize,
    first_sequence: u64,
}

impl Builder {
    /// Starts to describe a ring of `capacity` slots, which must be a power of two.
    pub fn new(capacity: usize) -> Self {
        Self { capacity, wait: Wait::default(), max_batch: capacity.div_ceil(4), first_sequence: 0 }
    }

    /// Sets how producers and stages wait.
    ///
    /// With [`Wait::Spin`] or [`Wait::Yield`] nobody sleeps, so publishing wakes nobody. A
    /// future on such a ring spins too: it wakes itself each time it is pending.
    #[must_use]
    pub fn wait(self, wait: Wait) -> Self {
        Self { wait, ..self }
    }

    /// Sets the most events that a stage takes at once. The default is a quarter of the ring, so
    /// that the stages behind it can work at the same time.
    #[must_use]
    pub fn max_batch(self, events: usize) -> Self {
        Self { max_batch: events, ..self }
    }

    /// Sets the sequence of the first event, for example to continue from a journal. The default is
    /// 0, and sequences wrap round after `u64::MAX`.
    #[must_use]
    pub fn first_sequence(self, sequence: u64) -> Self {
        Self { first_sequence: sequence, ..self }
    }

    /// Makes a ring for one producer, and fills each slot with an event from `make`.
    ///
    /// # Errors
    ///
    /// If the capacity or the cap on a batch is out of range, or there is no memory.
    pub fn single_producer<T>(
        self,
        make: impl FnMut() -> T,
    ) -> Result<Graph<T, Single>, BuildError> {
        self.graph(make)
    }

    /// Makes a ring for any number of producers, and fills each slot with an event from `make`.
    ///
    /// # Errors
    ///
    /// As for [`single_producer`](Self::single_producer).
    pub fn multi_producer<T>(self, make: impl FnMut() -> T) -> Result<Graph<T, Multi>, BuildError> {
        self.graph(make)
    }

    pub(crate) fn graph<T, P: Producers>(
        self,
        make: impl FnMut() -> T,
    ) -> Result<Graph<T, P>, BuildError> {
        let Self { capacity, wait, max_batch, first_sequence } = self;
        if !capacity.is_power_of_two() || capacity > MAX_CAPACITY {
            return Err(BuildError::Capacity(capacity));
        }
        if !(1..=capacity).contains(&max_batch) {
            return Err(BuildError::MaxBatch { len: max_batch, limit: capacity });
        }
        let out_of_memory = BuildError::OutOfMemory(capacity);
        let slots = Slots::new(capacity, make).ok_or(out_of_memory)?;
        let available = if P::MULTI {
            Some(AvailableBuffer::new(capacity, first_sequence).ok_or(out_of_memory)?)
        } else {
            None
        };
        let sequencer = Sequencer {
            head: Cursor::new(first_sequence, wait),
            available,
            status: Status::new(),
            registry: ConsumerRegistry::new(),
            prefetcher: slots.prefetcher(),
            capacity,
            max_batch,
        };
        Ok(Graph::new(Arc::new(sequencer), slots))
    }
}
