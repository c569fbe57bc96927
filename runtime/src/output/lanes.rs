//! An executor's outbound lanes, and the waiting when one is full.

use std::{sync::Arc, time::Instant};

use eyewall_ring::{
    Interest, Look,
    lane::{Outgoing, SendError, Slot, Writer},
};

use super::{Aligned, ExecutorGauges, Patience, Post, Reason, Tag, Trees, overflow::Overflow};
use crate::{BoxError, TupleError};

/// Why something could not be sent. It is remembered until the task's call returns.
#[derive(Debug)]
pub(crate) enum Fault {
    /// The run is being aborted, for a reason that has been reported.
    Aborted,
    /// The task's own doing.
    Task(BoxError),
    /// A lane is closed or corrupt.
    Lane(String),
}

impl From<SendError> for Fault {
    fn from(error: SendError) -> Self {
        match error {
            SendError::TooLarge { .. } => Self::Task(error.into()),
            _ => Self::Lane(error.to_string()),
        }
    }
}

impl From<TupleError> for Fault {
    fn from(error: TupleError) -> Self {
        Self::Task(error.into())
    }
}

/// Fills a message. The slow path takes it so, that it need not be compiled for every tuple type.
type WriteOnce<'a> = &'a mut dyn FnMut(&mut [u8]) -> Result<(), TupleError>;

pub(crate) struct Outbox {
    lanes: Vec<Writer>,
    overflow: Overflow,
    /// For a message that is too large for its lane.
    scratch: Aligned,
    pub(crate) fault: Option<Fault>,
    /// A spout's, whose ack lanes must be kept empty during every wait.
    pub(crate) trees: Trees,
    pub(super) post: Arc<Post>,
    pub(super) gauges: Arc<ExecutorGauges>,
    patience: Patience,
}

impl Outbox {
    pub(crate) fn new(
        lanes: Vec<Writer>,
        overflow_bytes: usize,
        trees: Trees,
        post: Arc<Post>,
        gauges: Arc<ExecutorGauges>,
        patience: Patience,
    ) -> Self {
        let (overflow, scratch) = (Overflow::new(overflow_bytes), Aligned::default());
        Self { lanes, overflow, scratch, fault: None, trees, post, gauges, patience }
    }

    /// Adds a message of `len` bytes, which `write` fills, to a lane's batch.
    #[inline(always)]
    pub(super) fn send(
        &mut self,
        lane: usize,
        tag: u32,
        len: usize,
        write: impl FnOnce(&mut [u8]) -> Result<(), TupleError>,
    ) {
        if self.overflow.is_empty()
            && let Some(slot) = self.lanes[lane].reserve_in_batch(len)
        {
            return fill(slot, tag, write).unwrap_or_else(|error| self.remember(error.into()));
        }
        let mut write = Some(write);
        self.send_slowly(lane, tag, len, &mut |bytes| write.take().map_or(Ok(()), |w| w(bytes)));
    }

    #[cold]
    fn send_slowly(&mut self, lane: usize, tag: u32, len: usize, write: WriteOnce<'_>) {
        if self.fault.is_none()
            && let Err(fault) = self.wait_and_send(lane, tag, len, write)
        {
            self.remember(fault);
        }
    }

    fn wait_and_send(
        &mut self,
        lane: usize,
        tag: u32,
        len: usize,
        write: WriteOnce<'_>,
    ) -> Result<(), Fault> {
        let in_place = len <= self.lanes[lane].max_in_place();
        if in_place && self.overflow.is_empty() && self.lanes[lane].ready(len, Look::Batches)? {
            return put(&mut self.lanes[lane], tag, len, write);
        }
        if in_place && self.overflow.has_room(len) {
            self.interrupt();
            return Ok(self.overflow.push(lane, tag, len, write)?);
        }
        if self.has_overflow() {
            // Another task may have been passed over for it, and must not be slept on.
            self.interrupt();
            self.block_until(&mut |outbox, look| outbox.drain_overflow(look))?;
        }
        if in_place {
            self.block_until(&mut |outbox, look| Ok(outbox.lanes[lane].ready(len, look)?))?;
            return put(&mut self.lanes[lane], tag, len, write);
        }
        let mut scratch = std::mem::take(&mut self.scratch);
        let range = scratch.grow(len);
        write(scratch.get_mut(range.clone()))?;
        let mut message = Outgoing::new(tag, scratch.get(range));
        self.block_until(&mut |outbox, look| Ok(outbox.lanes[lane].advance(&mut message, look)?))?;
        scratch.clear();
        self.scratch = scratch;
        Ok(())
    }

    /// Backpressure: waits until `ready`, or until the run is aborted.
    fn block_until(
        &mut self,
        ready: &mut dyn FnMut(&mut Self, Look) -> Result<bool, Fault>,
    ) -> Result<(), Fault> {
        if ready(self, Look::Batches)? {
            return Ok(());
        }
        let interest =
            if self.trees.lanes() > 0 { Interest::SPACE | Interest::DATA } else { Interest::SPACE };
        self.wait_until(interest, None, true, |outbox, look| {
            if outbox.post.is_aborted() {
                return Err(Fault::Aborted);
            }
            outbox.trees.absorb(look)?;
            ready(outbox, look)
        })
    }

    /// Publishes every batch, and waits until `ready` or the deadline.
    pub(super) fn wait_until(
        &mut self,
        interest: Interest,
        deadline: Option<Instant>,
        blocked: bool,
        mut ready: impl FnMut(&mut Self, Look) -> Result<bool, Fault>,
    ) -> Result<(), Fault> {
        self.flush();
        let (post, gauges, wait) = (self.post.clone(), self.gauges.clone(), self.patience.policy());
        let stopwatch = if blocked { &gauges.blocked } else { &gauges.idle };
        let began = stopwatch.press();
        let poll = |look| ready(self, look).map(|ready| ready.then_some(())).transpose();
        let outcome = post.doorbell.wait_until(wait, interest, deadline, poll);
        self.patience.learn(stopwatch.press() - began);
        outcome.unwrap_or(Ok(()))
    }

    #[inline]
    pub(super) fn has_overflow(&self) -> bool {
        !self.overflow.is_empty()
    }

    /// Sends what was set aside as far as there is room, and says whether that was all.
    pub(super) fn drain_overflow(&mut self, look: Look) -> Result<bool, Fault> {
        while let Some((lane, tag, bytes)) = self.overflow.front() {
            if !self.lanes[lane].ready(bytes.len(), look)? {
                return Ok(false);
            }
            put(&mut self.lanes[lane], tag, bytes.len(), copy(bytes))?;
            self.overflow.pop();
        }
        Ok(true)
    }

    pub(super) fn flush(&mut self) {
        self.lanes.iter_mut().for_each(Writer::flush);
    }

    pub(super) fn flush_lane(&mut self, lane: usize) {
        self.lanes[lane].flush();
    }

    /// Puts a round's marker behind all that has been sent, in every lane.
    pub(super) fn mark(&mut self, round: u64) {
        for lane in 0..self.lanes.len() {
            self.send(lane, Tag::MARKER, size_of::<u64>(), copy(&round.to_le_bytes()));
        }
        self.flush();
    }

    /// How full a lane is, from 0 to 1024.
    pub(super) fn load(&self, lane: usize) -> usize {
        self.lanes[lane].backlog() * 1024 / self.lanes[lane].capacity()
    }

    /// Makes the executor come up for air when the current call returns.
    #[cold]
    pub(crate) fn interrupt(&self) {
        if !self.post.is_raised() {
            self.post.raise(Reason::Other);
        }
    }

    #[cold]
    pub(super) fn remember(&mut self, fault: Fault) {
        self.fault.get_or_insert(fault);
        self.interrupt();
    }
}

/// Writes a message that the lane is ready for.
fn put(
    writer: &mut Writer,
    tag: u32,
    len: usize,
    write: impl FnOnce(&mut [u8]) -> Result<(), TupleError>,
) -> Result<(), Fault> {
    Ok(fill(writer.try_reserve(len)?, tag, write)?)
}

#[inline(always)]
fn fill(
    mut slot: Slot<'_>,
    tag: u32,
    write: impl FnOnce(&mut [u8]) -> Result<(), TupleError>,
) -> Result<(), TupleError> {
    write(&mut slot)?;
    slot.set_tag(tag);
    slot.commit();
    Ok(())
}

/// Fills a message with bytes that exist already.
#[inline(always)]
pub(super) fn copy(source: &[u8]) -> impl Fn(&mut [u8]) -> Result<(), TupleError> {
    move |bytes| {
        bytes.copy_from_slice(source);
        Ok(())
    }
}
