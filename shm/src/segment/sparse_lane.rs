//! The memory of a lane beside an arena, which the sender reserves as it comes to it.
//!
//! Such a lane has the channel's whole capacity, so that a burst of small messages can fill it. But
//! a lane that carries references to large messages needs very little of that at any time. So only
//! its first page is reserved when the segment is created. The sender reserves each *step* of the
//! lane before it writes there, and gives steps back while most of its traffic is large.
//!
//! If the memory is not there, the sender pads to the end of the lap and continues in the first
//! page. The lane then holds fewer messages, but it still works and nobody gets a SIGBUS.

use std::{ops::Range, sync::Arc};

use eyewall_ring::{
    Look,
    lane::{self, Corrupt},
};

use super::{backing, layout::PAGE, mapping::Segment};

const MAX_STEP: u64 = 64 << 10;
/// Besides its payload, a record needs room for its header, for its alignment, and for the header of
/// the padding that may follow it.
const OVERHEAD: u64 = 24;
/// Steps are given back if the large messages were at least this many times the size of the lane's
/// records. Small messages would be slowed down too much by faulting in each page again.
const MOSTLY_LARGE: u64 = 8;

#[derive(Debug)]
pub(crate) struct SparseLane {
    /// The bytes from the writer's position up to this one are reserved.
    limit: u64,
    /// The bytes of the large messages that were sent since `limit` last moved.
    large_bytes: u64,
    segment: Arc<Segment>,
    /// The offset of the lane's bytes in the file.
    offset: u64,
    capacity: u64,
    step: u64,
    /// Whether this sender has reserved each step. A predecessor may have reserved others.
    is_reserved: Box<[bool]>,
    reserved_steps: u64,
}

impl Segment {
    /// Returns `None` if the lanes were reserved with the segment. The caller must hold `writer`,
    /// the writing end of `lane`, for as long as it uses the result.
    pub(crate) fn sparse_lane(
        self: &Arc<Self>,
        lane: usize,
        writer: &lane::Writer,
    ) -> Option<SparseLane> {
        let (offset, spec) = self.layout.lane(lane).ok().filter(|_| self.layout.has_arena())?;
        let capacity = spec.capacity as u64;
        let step = (capacity / 64).clamp(PAGE, MAX_STEP);
        Some(SparseLane {
            limit: writer.position(),
            large_bytes: 0,
            segment: self.clone(),
            offset,
            capacity,
            step,
            is_reserved: vec![false; (capacity / step) as usize].into(),
            reserved_steps: 0,
        })
    }
}

impl SparseLane {
    /// Returns true if the memory is reserved for a record of `len` bytes at the position of
    /// `writer`.
    #[inline(always)]
    pub(crate) fn covers(&self, writer: &lane::Writer, len: usize) -> bool {
        self.limit.wrapping_sub(writer.position()) as i64 >= (len as u64 + OVERHEAD) as i64
    }

    /// Takes note of a large message whose reference has been written in the lane.
    pub(crate) fn count_large(&mut self, bytes: u64) {
        self.large_bytes = self.large_bytes.saturating_add(bytes);
    }

    /// Reserves the memory for a record of `len` bytes, for which `writer` is ready. Returns false if
    /// the record has to wait for the reader instead.
    #[cold]
    pub(crate) fn extend(
        &mut self,
        writer: &mut lane::Writer,
        len: usize,
        look: Look,
    ) -> Result<bool, lane::SendError> {
        let is_covered = self.reserve_for(writer, len);
        if std::mem::take(&mut self.large_bytes) >= MOSTLY_LARGE * self.step {
            self.release_unused(writer)?;
        }
        if is_covered {
            return Ok(true);
        }
        Ok(writer.end_lap(look)? && writer.ready(len, look)? && self.reserve_for(writer, len))
    }

    /// Moves `limit` past the next record. Returns false if there is no memory for that.
    fn reserve_for(&mut self, writer: &lane::Writer, len: usize) -> bool {
        // Padding takes the writer past bytes that it does not touch.
        if (self.limit.wrapping_sub(writer.position()) as i64) < 0 {
            self.limit = writer.position();
        }
        while !self.covers(writer, len) {
            let place = self.limit % self.capacity;
            let end = if place < PAGE { PAGE } else { (place + 1).next_multiple_of(self.step) };
            if place >= PAGE && !self.reserve_step(place / self.step) {
                return false;
            }
            self.limit = self.limit.wrapping_add(end - place);
        }
        true
    }

    fn reserve_step(&mut self, index: u64) -> bool {
        if self.is_reserved[index as usize] {
            return true;
        }
        let file = self.segment.file();
        let total = (self.reserved_steps + 1) * self.step;
        let is_check_due = total.is_multiple_of(backing::CGROUP_CHECK_FROM);
        let bytes = self.bytes_of(index..index + 1);
        if (is_check_due && !backing::has_memory_for(file, backing::CGROUP_CHECK_FROM))
            || backing::allocate(file, bytes.clone()).is_err()
        {
            return false;
        }
        self.segment.prefault(bytes);
        self.is_reserved[index as usize] = true;
        self.reserved_steps += 1;
        true
    }

    /// Gives back every step that lies wholly between `limit` and the reader's place in the next lap.
    fn release_unused(&mut self, writer: &mut lane::Writer) -> Result<(), Corrupt> {
        let read = writer.read_position()?;
        let in_use = read % self.step + self.limit.wrapping_sub(read);
        let steps = self.capacity / self.step;
        let first = read % self.capacity / self.step;
        // This may lie in the next lap.
        let first_unused = first + in_use.div_ceil(self.step);
        self.release(first_unused..steps);
        self.release(first_unused.saturating_sub(steps)..first);
        Ok(())
    }

    fn release(&mut self, steps: Range<u64>) {
        if steps.is_empty() {
            return;
        }
        for is_reserved in &mut self.is_reserved[steps.start as usize..steps.end as usize] {
            self.reserved_steps -= u64::from(std::mem::take(is_reserved));
        }
        backing::release(self.segment.file(), self.bytes_of(steps));
    }

    /// The place of these steps in the file, without the lane's first page.
    fn bytes_of(&self, steps: Range<u64>) -> Range<u64> {
        self.offset + (steps.start * self.step).max(PAGE)..self.offset + steps.end * self.step
    }
}
