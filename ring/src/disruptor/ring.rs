//! A ring that has started: its threads, and the readers that join it.

use std::{fmt, io, sync::Arc};

use super::{
    Batch, BuildError, Consumer, ConsumerCore, Exclusive, HandlerError, JoinError, RecvError,
    Slots, Thread, consumer_core::Role, cursor::Cursor, sequencer::Sequencer, thread::StageThread,
};
use crate::Gone;

/// A ring that has started. It runs stages on threads, and lets readers join.
///
/// To shut down, drop or [close](super::Producer::close) the producers and call
/// [`join`](Self::join). If the `Ring` is dropped instead, its threads run on by themselves.
pub struct Ring<T> {
    sequencer: Arc<Sequencer>,
    slots: Slots<T>,
    /// The `&mut` stage that comes after all other such stages.
    last_exclusive: Option<Arc<Cursor>>,
    threads: Vec<StageThread>,
}

impl<T> Ring<T> {
    pub(super) fn new(
        sequencer: Arc<Sequencer>,
        slots: Slots<T>,
        last_exclusive: Option<Arc<Cursor>>,
    ) -> Self {
        Self { sequencer, slots, last_exclusive, threads: Vec::new() }
    }

    /// Adds a reader behind all `&mut` stages. It sees every event that is reserved after this
    /// call, and those that a `&mut` stage has yet to consume.
    ///
    /// Like any stage, it holds the producers back if it is slow. Dropping it, even in a panic,
    /// takes it out of the ring and disturbs nobody.
    ///
    /// ```
    /// use eyewall_ring::disruptor::Builder;
    ///
    /// let mut graph = Builder::new(64).single_producer(|| ())?;
    /// let consumer = graph.consumer(&[])?;
    /// let (mut producer, ring) = graph.start()?;
    /// producer.reserve_batch(5)?.publish();
    ///
    /// let mut reader = ring.reader()?;
    /// producer.reserve()?.publish();
    /// assert_eq!(reader.recv()?.sequence(), 5);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`BuildError::BarrierRefused`], if a seccomp filter has been installed since the ring was made.
    pub fn reader(&self) -> Result<Consumer<T>, BuildError>
    where
        T: Sync,
    {
        let Sequencer { head, registry, .. } = &*self.sequencer;
        let cursor = Arc::new(Cursor::new(0, head.wait));
        if !registry.add_reader(&cursor, self.last_exclusive.as_deref().unwrap_or(head)) {
            return Err(BuildError::BarrierRefused);
        }
        let dependencies = self.last_exclusive.iter().cloned().collect();
        let core = ConsumerCore::new(self.sequencer.clone(), cursor, dependencies, Role::Reader);
        Ok(Consumer::new(core, self.slots.clone()))
    }

    /// Waits until this ring's threads have ended, which they do when they have drained a ring that
    /// is closed or broken. It does not close the ring.
    ///
    /// # Errors
    ///
    /// If a handler failed or panicked, the first such thread in the order of spawning. Otherwise,
    /// if a thread was stopped by a failure elsewhere, that thread.
    pub fn join(self) -> Result<(), JoinError> {
        let mut first_failed = None;
        let mut first_stopped = None;
        for thread in self.threads {
            match thread.join() {
                Ok(()) => {}
                Err(error @ JoinError::Stopped { .. }) => {
                    first_stopped = first_stopped.or(Some(error))
                }
                Err(error) => first_failed = first_failed.or(Some(error)),
            }
        }
        first_failed.or(first_stopped).map_or(Ok(()), Err)
    }
}

impl<T: Send + 'static> Ring<T> {
    /// Runs a stage on a thread of its own. `handler` gets each event, its sequence, and whether it
    /// is the last of its batch.
    ///
    /// A batch moves on when the handler has succeeded on all of it. If the handler fails or
    /// panics, none of that batch does, and the consumer is dropped.
    ///
    /// # Errors
    ///
    /// If the thread cannot be started, named or pinned. The consumer is dropped then too.
    pub fn spawn(
        &mut self,
        thread: impl Into<Thread>,
        consumer: Consumer<T>,
        mut handler: impl FnMut(&T, u64, bool) -> Result<(), HandlerError> + Send + 'static,
    ) -> io::Result<()> {
        self.run(thread.into(), consumer, move |batch| {
            handle_each(batch.sequence(), batch.iter(), &mut handler)
        })
    }

    /// Like [`spawn`](Self::spawn), for a stage that may change the events.
    ///
    /// # Errors
    ///
    /// As for `spawn`.
    pub fn spawn_mut(
        &mut self,
        thread: impl Into<Thread>,
        consumer: Consumer<T, Exclusive>,
        mut handler: impl FnMut(&mut T, u64, bool) -> Result<(), HandlerError> + Send + 'static,
    ) -> io::Result<()> {
        self.run(thread.into(), consumer, move |batch| {
            handle_each(batch.sequence(), batch.iter_mut(), &mut handler)
        })
    }

    fn run<A: Send + 'static>(
        &mut self,
        thread: Thread,
        mut consumer: Consumer<T, A>,
        mut handle: impl FnMut(&mut Batch<'_, T, A>) -> Result<(), HandlerFailure> + Send + 'static,
    ) -> io::Result<()> {
        self.threads.push(thread.start(move |thread| {
            loop {
                let mut batch = match consumer.recv() {
                    Ok(batch) => batch,
                    Err(RecvError::Gone(Gone::Closed)) => return Ok(()),
                    Err(cause) => return Err(JoinError::Stopped { thread, cause }),
                };
                if let Err(HandlerFailure { sequence, cause }) = handle(&mut batch) {
                    return Err(JoinError::Failed { thread, sequence, cause });
                }
                batch.consume();
            }
        })?);
        Ok(())
    }
}

/// A handler's error, and the sequence of the event that caused it.
struct HandlerFailure {
    sequence: u64,
    cause: HandlerError,
}

/// Calls `handler` for each event of a batch. The last event is handled outside the loop, so that
/// the loop has no branch for the end of the batch.
#[inline]
fn handle_each<E>(
    mut sequence: u64,
    mut events: impl DoubleEndedIterator<Item = E>,
    handler: &mut impl FnMut(E, u64, bool) -> Result<(), HandlerError>,
) -> Result<(), HandlerFailure> {
    let last = events.next_back();
    for event in events {
        handler(event, sequence, false).map_err(|cause| HandlerFailure { sequence, cause })?;
        sequence = sequence.wrapping_add(1);
    }
    if let Some(event) = last {
        handler(event, sequence, true).map_err(|cause| HandlerFailure { sequence, cause })?;
    }
    Ok(())
}

impl<T> fmt::Debug for Ring<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ring").field("threads", &self.threads.len()).finish_non_exhaustive()
    }
}
