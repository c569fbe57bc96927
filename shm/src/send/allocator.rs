//! Finds room in the arena for a broadcast's large messages.
//!
//! Allocation is next-fit: blocks are cut from one free extent, and when that runs out the
//! allocator looks for the next gap between the extents that are in use. While every receiver keeps
//! its order in the queue, that makes the arena a ring.
//!
//! A lossy receiver may keep its blocks for ever, so the arena grows around them. In case it cannot
//! grow, its last part is a *reserve* that is large enough for any message. Lossy receivers miss the
//! messages that are written there, so they can never hold the sender back. A lossy receiver adds
//! the reserve when it joins, and a broadcast that has never had one does without.

use std::ptr::NonNull;

use eyewall_ring::lane::Corrupt;

use crate::{protocol::Extent, record::Format, segment::Arena};

#[derive(Debug)]
pub(super) struct Allocator {
    arena: Arena,
    capacity: u64,
    /// Blocks start and end at multiples of this.
    align: u64,
    /// The next block is cut from the start of this extent.
    free: Extent,
    /// Whether `free` lies outside the reserve.
    is_shared: bool,
    /// The extents that are in use. The caller fills this in before each search.
    pub(super) in_use: Vec<Extent>,
}

impl Allocator {
    pub(super) fn new(arena: Arena, capacity: usize, format: Format) -> Self {
        Self {
            arena,
            capacity: capacity as u64,
            align: Extent::UNIT.max(format.align as u64),
            free: Extent::default(),
            is_shared: true,
            in_use: Vec::new(),
        }
    }

    /// The size of the block for a payload of `bytes`.
    pub(super) fn block_size(&self, bytes: u64) -> u64 {
        bytes.max(1).next_multiple_of(self.align)
    }

    /// The most that a receiver may hold already, if it is to be sent a block of `size`.
    pub(super) fn backlog_limit(&self, size: u64) -> u64 {
        self.capacity.saturating_sub(size)
    }

    /// Returns true if a block of `size` can be cut without a search.
    pub(super) fn has_room(&self, size: u64) -> bool {
        self.free.len() >= size
    }

    /// Returns true if lossy receivers may be given the next block.
    pub(super) fn is_shared(&self) -> bool {
        self.is_shared
    }

    /// Looks for room outside the reserve.
    pub(super) fn search(&mut self, size: u64) -> bool {
        let shared_end = self.arena.size().saturating_sub(self.capacity / 2).max(self.capacity);
        let Some(gap) = self.find_gap(size, shared_end) else { return false };
        self.free = gap;
        self.is_shared = true;
        true
    }

    /// Extends the arena so that a block of `size` fits after everything that is in use.
    pub(super) fn grow(&mut self, size: u64) -> bool {
        let used_end = self.in_use.iter().map(|extent| extent.end).max().unwrap_or(0);
        // Growing takes system calls, so small blocks get room for several.
        let wanted = self.align + size.max(self.capacity / 8) + self.capacity / 2;
        self.arena.grow_to(used_end.saturating_add(wanted)).is_ok() && self.search(size)
    }

    /// Looks for room for one block, which may lie in the reserve.
    pub(super) fn search_reserve(&mut self, size: u64) -> bool {
        let Some(gap) = self.find_gap(size, self.arena.size()) else { return false };
        self.free = Extent::new(gap.start, size);
        self.is_shared = false;
        true
    }

    /// Returns the first gap of at least `size` that ends after the last block, or else the first
    /// such gap in the arena. Only the bytes before `limit` count.
    fn find_gap(&mut self, size: u64, limit: u64) -> Option<Extent> {
        self.in_use.sort_unstable();
        let mut first = None;
        let mut start = 0;
        for used in self.in_use.iter().chain([&Extent::new(limit, 0)]) {
            let end = used.start.min(limit) / self.align * self.align;
            let ahead = start.max(self.free.start);
            if end.saturating_sub(ahead) >= size {
                return Some(Extent { start: ahead, end });
            }
            if first.is_none() && end.saturating_sub(start) >= size {
                first = Some(Extent { start, end });
            }
            start = start.max(used.end.min(limit).next_multiple_of(self.align));
        }
        first
    }

    /// The place of a payload of `len` bytes in the next block.
    pub(super) fn next_payload(&self, len: usize) -> Extent {
        Extent::new(self.free.start, len as u64)
    }

    /// The address of a payload of `len` bytes in the next block, for which there must be room.
    pub(super) fn lend(&mut self, len: usize) -> Result<NonNull<[u8]>, Corrupt> {
        assert!(self.has_room(self.block_size(len as u64)));
        self.arena.bytes(self.next_payload(len)).ok_or(Corrupt::State)
    }

    /// Cuts off the next block, for a payload of `len` bytes.
    pub(super) fn allocate(&mut self, len: usize) -> Extent {
        let block = Extent::new(self.free.start, self.block_size(len as u64));
        self.free.start = block.end;
        if !self.is_shared {
            self.free.end = block.end;
        }
        block
    }
}
