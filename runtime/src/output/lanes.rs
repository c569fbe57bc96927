//! An executor's outbound lanes, and backpressure: what happens when one of them is full.

use std::{rc::Rc, sync::Arc, time::Instant};

use eyewall_ring::{
    Look,
    lane::{Outgoing, Slot, Writer},
};

use super::{
    error::EmitError,
    overflow::Overflow,
    target::{DynFill, Fill, Target, copy, once},
};
use crate::{
    Timestamp, TupleError,
    graph::Rank,
    metrics::{ExecutorMetrics, Waiting},
    record::{AlignedBuffer, Tag},
    scheduler::Scheduler,
    sync::Interrupts,
};

/// The reader's rank for a lane that carries acks. A wait for such a lane steps no other executor,
/// because acks are read during every wait.
pub(crate) const ACK_RANK: Rank = Rank::MAX;

/// No round has this number. Like any whole message, its marker makes the reader discard the part
/// of a large tuple that a dead writer left behind.
const RESET_MARKER: u64 = 0;

/// One outbound lane.
pub(crate) struct OutLane {
    writer: Writer,
    /// Caches `is_unflushed && set_aside == 0`, which is all that the hot path needs to know.
    takes_fast_path: bool,
    /// True while the lane is in `OutLanes::unflushed`.
    is_unflushed: bool,
    /// How many messages in the overflow may go to this lane. Later ones must queue behind them.
    set_aside: u32,
    reader_rank: Rank,
    /// For each load-aware input of the reading bolt, the targets that may take a tuple instead.
    alternatives: Vec<(usize, Rc<[Target]>)>,
}

impl OutLane {
    pub(crate) fn new(writer: Writer, reader_rank: Rank) -> Self {
        Self {
            writer,
            takes_fast_path: false,
            is_unflushed: false,
            set_aside: 0,
            reader_rank,
            alternatives: Vec::new(),
        }
    }

    fn update_fast_path(&mut self) {
        self.takes_fast_path = self.is_unflushed && self.set_aside == 0;
    }
}

pub(crate) struct OutLanes {
    lanes: Vec<OutLane>,
    /// The lanes that were written since their last flush.
    unflushed: Vec<u16>,
    overflow: Overflow,
    /// The lanes that still need a `RESET_MARKER`.
    pending_resets: Vec<u16>,
    /// Holds a message that is too large to be written in place.
    scratch: AlignedBuffer,
    error: Option<EmitError>,
    scheduler: Rc<Scheduler>,
    pub(crate) interrupts: Arc<Interrupts>,
    pub(super) metrics: Arc<ExecutorMetrics>,
}

impl OutLanes {
    pub(crate) fn new(
        lanes: Vec<OutLane>,
        overflow_bytes: usize,
        scheduler: Rc<Scheduler>,
        interrupts: Arc<Interrupts>,
        metrics: Arc<ExecutorMetrics>,
    ) -> Self {
        Self {
            unflushed: Vec::with_capacity(lanes.len()),
            lanes,
            overflow: Overflow::new(overflow_bytes),
            pending_resets: Vec::new(),
            scratch: AlignedBuffer::default(),
            error: None,
            scheduler,
            interrupts,
            metrics,
        }
    }

    /// Lets any of the `targets`, which belong to one input, take a tuple whose own lane is full.
    pub(super) fn make_interchangeable(&mut self, input: usize, targets: Rc<[Target]>) {
        for same_lane in targets.chunk_by(|a, b| a.lane == b.lane) {
            self.lanes[usize::from(same_lane[0].lane)].alternatives.push((input, targets.clone()));
        }
    }

    /// Adds a message of `len` bytes to a lane's batch. A failure is kept for `take_error`.
    #[inline(always)]
    pub(super) fn send(&mut self, target: Target, len: usize, fill: impl Fill) {
        let lane = &mut self.lanes[usize::from(target.lane)];
        if lane.takes_fast_path
            && let Some(slot) = lane.writer.reserve_in_batch(len)
        {
            if let Err(error) = commit(slot, target.tag, fill) {
                self.defer_error(error.into());
            }
        } else {
            self.send_slowly(target, len, &mut once(fill));
        }
    }

    #[cold]
    pub(super) fn send_slowly(&mut self, target: Target, len: usize, fill: DynFill<'_>) {
        if !self.try_send(target, len, fill)
            && let Err(error) = self.wait_and_send(target, len, fill)
        {
            self.defer_error(error);
        }
    }

    /// Sends the message or sets it aside. Returns false if neither is possible without a wait.
    pub(super) fn try_send(&mut self, target: Target, len: usize, fill: DynFill<'_>) -> bool {
        self.place(target, len, fill).unwrap_or_else(|error| {
            self.defer_error(error);
            true
        })
    }

    fn place(&mut self, target: Target, len: usize, fill: DynFill<'_>) -> Result<bool, EmitError> {
        let lane = &mut self.lanes[usize::from(target.lane)];
        if len > lane.writer.max_in_place() {
            return Ok(false);
        }
        let with_room = if self.overflow.is_empty() {
            self.find_room(target, len, Look::Batches)?
        } else {
            (lane.set_aside == 0 && lane.writer.ready(len, Look::Batches)?).then_some(target)
        };
        if let Some(target) = with_room {
            commit(self.writer(target.lane).try_reserve(len)?, target.tag, fill)?;
        } else if self.overflow.has_room(len) {
            self.overflow.push(target, len, fill)?;
            self.count_set_aside(target, 1);
            self.interrupts.request_yield();
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn wait_and_send(
        &mut self,
        target: Target,
        len: usize,
        fill: DynFill<'_>,
    ) -> Result<(), EmitError> {
        self.wait_for_empty_overflow()?;
        if len > self.lanes[usize::from(target.lane)].writer.max_in_place() {
            return self.send_in_fragments(target, len, fill);
        }
        let mut with_room = target;
        self.wait(target.lane, &mut |lanes, look| {
            let found = lanes.find_room(target, len, look)?;
            with_room = found.unwrap_or(target);
            Ok(found.is_some())
        })?;
        Ok(commit(self.writer(with_room.lane).try_reserve(len)?, with_room.tag, fill)?)
    }

    fn wait_for_empty_overflow(&mut self) -> Result<(), EmitError> {
        while let Some((oldest, _)) = self.overflow.front() {
            // A spout task may have been skipped because of the overflow, and needs another step.
            self.interrupts.request_yield();
            self.wait(oldest.lane, &mut |lanes, look| lanes.send_oldest(look))?;
        }
        Ok(())
    }

    /// Waits until all that was set aside is in the lanes.
    pub(super) fn empty_overflow(&mut self) {
        if let Err(error) = self.wait_for_empty_overflow() {
            self.defer_error(error);
        }
    }

    fn send_in_fragments(
        &mut self,
        target: Target,
        len: usize,
        fill: DynFill<'_>,
    ) -> Result<(), EmitError> {
        let alternatives = self.alternatives(target).unwrap_or_default();
        let emptiest = alternatives.iter().min_by_key(|other| self.load(other.lane));
        let target = emptiest.map_or(target, |other| redirect(target, *other));

        let mut scratch = std::mem::take(&mut self.scratch);
        let range = scratch.grow(len);
        fill(scratch.get_mut(range.clone()))?;
        let mut message = Outgoing::new(target.tag, scratch.get(range));
        self.wait(target.lane, &mut |lanes, look| {
            Ok(lanes.writer(target.lane).advance(&mut message, look)?)
        })?;
        scratch.clear();
        self.scratch = scratch;
        Ok(())
    }

    /// Waits until `is_done`, which needs room in `lane`, or until the run is aborted.
    fn wait(
        &mut self,
        lane: u16,
        is_done: &mut dyn FnMut(&mut Self, Look) -> Result<bool, EmitError>,
    ) -> Result<(), EmitError> {
        if is_done(self, Look::Batches)? {
            return Ok(());
        }
        self.flush();
        self.metrics.start_waiting(Waiting::ForRoom, Instant::now());
        let reader_rank = self.lanes[usize::from(lane)].reader_rank;
        let result = self.scheduler.clone().wait_for_room(reader_rank, |look| {
            if self.interrupts.is_aborted() {
                return Some(Err(EmitError::Aborted));
            }
            is_done(self, look).map(|is_done| is_done.then_some(())).transpose()
        });
        self.metrics.start_running(Instant::now());
        result
    }

    /// Returns `target` if its lane has room for `len` bytes, or else an alternative that has.
    fn find_room(
        &mut self,
        target: Target,
        len: usize,
        look: Look,
    ) -> Result<Option<Target>, EmitError> {
        if self.lanes[usize::from(target.lane)].writer.ready(len, look)? {
            return Ok(Some(target));
        }
        for &other in self.alternatives(target).as_deref().unwrap_or_default() {
            if self.lanes[usize::from(other.lane)].writer.ready(len, look)? {
                return Ok(Some(redirect(target, other)));
            }
        }
        Ok(None)
    }

    fn alternatives(&self, target: Target) -> Option<Rc<[Target]>> {
        let tag = Tag(target.tag);
        if tag.kind() == Tag::MARKER {
            return None;
        }
        let mut inputs = self.lanes[usize::from(target.lane)].alternatives.iter();
        inputs.find(|(input, _)| *input == tag.input()).map(|(_, targets)| targets.clone())
    }

    fn count_set_aside(&mut self, target: Target, change: i32) {
        for target in self.alternatives(target).as_deref().unwrap_or(&[target]) {
            let lane = &mut self.lanes[usize::from(target.lane)];
            lane.set_aside = lane.set_aside.wrapping_add_signed(change);
            lane.update_fast_path();
        }
    }

    /// Returns a lane's writer, and notes that the lane will need a flush.
    fn writer(&mut self, index: u16) -> &mut Writer {
        let lane = &mut self.lanes[usize::from(index)];
        if !lane.is_unflushed {
            lane.is_unflushed = true;
            lane.update_fast_path();
            self.unflushed.push(index);
        }
        &mut lane.writer
    }

    /// Sends the oldest message that was set aside. Returns false if there is none, or no room.
    fn send_oldest(&mut self, look: Look) -> Result<bool, EmitError> {
        let Some((target, bytes)) = self.overflow.front() else { return Ok(false) };
        let len = bytes.len();
        let Some(with_room) = self.find_room(target, len, look)? else { return Ok(false) };
        self.writer(with_room.lane);
        let slot = self.lanes[usize::from(with_room.lane)].writer.try_reserve(len)?;
        let (_, bytes) = self.overflow.front().expect("the message is still there");
        commit(slot, with_room.tag, copy(bytes))?;
        self.overflow.pop();
        self.count_set_aside(target, -1);
        Ok(true)
    }

    /// Schedules a reset for every lane, after the death of the previous writer.
    pub(crate) fn reset_all(&mut self) {
        self.pending_resets = (0..self.lanes.len() as u16).collect();
    }

    /// Nothing else may be sent while this is true.
    pub(crate) fn is_resetting(&self) -> bool {
        !self.pending_resets.is_empty()
    }

    /// Resets every lane that has room. Waiting for the lanes in turn could deadlock: one reader
    /// may be blocked on another, which needs its reset before it takes a further large tuple.
    fn send_resets(&mut self, look: Look) -> Result<(), EmitError> {
        let marker = RESET_MARKER.to_le_bytes();
        for index in (0..self.pending_resets.len()).rev() {
            let writer = self.writer(self.pending_resets[index]);
            if writer.ready(marker.len(), look)? {
                commit(writer.try_reserve(marker.len())?, Tag::MARKER, copy(&marker))?;
                self.pending_resets.swap_remove(index);
            }
        }
        Ok(())
    }

    /// Returns whether messages are waiting for room. The executor then takes no new work.
    #[inline]
    pub(crate) fn is_backed_up(&self) -> bool {
        !self.overflow.is_empty() || self.is_resetting()
    }

    /// Sends the waiting messages that there is room for. Returns true if the executor has no more
    /// reason to wait: all have gone, or there is an error to report.
    pub(crate) fn send_waiting(&mut self, look: Look) -> bool {
        if !self.is_backed_up() {
            return true;
        }
        let result = self.send_resets(look).and_then(|()| {
            while self.send_oldest(look)? {}
            Ok(())
        });
        if let Err(error) = result {
            self.defer_error(error);
        }
        self.flush();
        !self.is_backed_up() || self.has_error()
    }

    /// Puts a round's marker behind all that has been sent, in every lane.
    pub(super) fn send_marker(&mut self, round: u64) {
        let marker = round.to_le_bytes();
        for lane in 0..self.lanes.len() as u16 {
            self.send_slowly(Target::new(lane, Tag::MARKER), marker.len(), &mut copy(&marker));
        }
        self.flush();
    }

    /// Puts a watermark behind all that has been sent, in every lane to a bolt.
    pub(super) fn send_watermark(&mut self, tag: u32, watermark: Timestamp) {
        let bytes = watermark.to_le_bytes();
        for lane in 0..self.lanes.len() as u16 {
            if self.lanes[usize::from(lane)].reader_rank != ACK_RANK {
                self.send_slowly(Target::new(lane, tag), bytes.len(), &mut copy(&bytes));
            }
        }
        self.flush();
    }

    /// Publishes every lane's batch.
    pub(super) fn flush(&mut self) {
        self.flush_where(|_| true);
    }

    pub(super) fn flush_ack_lanes(&mut self) {
        self.flush_where(|lane| lane.reader_rank == ACK_RANK);
    }

    fn flush_where(&mut self, should_flush: impl Fn(&OutLane) -> bool) {
        self.unflushed.retain(|&index| {
            let lane = &mut self.lanes[usize::from(index)];
            if should_flush(lane) {
                lane.writer.flush();
                lane.is_unflushed = false;
                lane.update_fast_path();
            }
            lane.is_unflushed
        });
    }

    /// Returns how full a lane is, from 0 to 1024.
    pub(super) fn load(&self, lane: u16) -> usize {
        let writer = &self.lanes[usize::from(lane)].writer;
        writer.backlog() * 1024 / writer.capacity()
    }

    /// Keeps the first error of a call, and ends the burst after that call.
    #[cold]
    pub(crate) fn defer_error(&mut self, error: EmitError) {
        self.error.get_or_insert(error);
        self.interrupts.request_yield();
    }

    #[inline]
    pub(crate) fn has_error(&self) -> bool {
        self.error.is_some()
    }

    pub(crate) fn take_error(&mut self) -> Option<EmitError> {
        self.error.take()
    }
}

/// Readdresses a message to the lane and the task of `other`.
fn redirect(target: Target, other: Target) -> Target {
    Target::new(other.lane, Tag(target.tag).redirected(Tag(other.tag)).0)
}

#[inline(always)]
fn commit(mut slot: Slot<'_>, tag: u32, fill: impl Fill) -> Result<(), TupleError> {
    fill(&mut slot)?;
    slot.set_tag(tag);
    slot.commit();
    Ok(())
}
