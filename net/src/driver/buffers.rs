//! The buffers that io_uring receives into, and the ring through which it is given them.

use std::{io, slice};

use io_uring::{Submitter, types::BufRingEntry};
use memmap2::{MmapMut, MmapRaw};

use crate::{
    BATCH,
    sync::{AtomicU16, Ordering},
};

pub(super) const GROUP: u16 = 0;

/// Both mappings are reached through raw pointers alone, because the kernel shares them.
pub(super) struct Buffers {
    entries: MmapRaw,
    bytes: MmapRaw,
    count: u16,
    tail: u16,
}

impl Buffers {
    /// Gives the ring `count` buffers, a power of two.
    ///
    /// # Safety
    ///
    /// They must not be dropped while a receive is under way on that ring.
    pub(super) unsafe fn register(ring: &Submitter<'_>, count: u16) -> io::Result<Self> {
        let entries = MmapMut::map_anon(usize::from(count) * size_of::<BufRingEntry>())?.into();
        let bytes = MmapMut::map_anon(usize::from(count) * BATCH)?.into();
        let mut buffers = Self { entries, bytes, count, tail: 0 };
        for id in 0..count {
            buffers.give_back(id);
        }
        let address = buffers.entries.as_ptr() as u64;
        // SAFETY: the mapping is page-aligned and holds `count` entries. The kernel reads it, and
        // writes to the buffers, only for a receive.
        unsafe { ring.register_buf_ring_with_flags(address, count, GROUP, 0) }?;
        Ok(buffers)
    }

    /// The first `len` bytes of a buffer.
    ///
    /// # Safety
    ///
    /// A completion must have named it, and it must not have been given back since.
    pub(super) unsafe fn filled(&self, id: u16, len: usize) -> &[u8] {
        assert!(len <= BATCH);
        // SAFETY: the bytes lie within the buffer, which the kernel has finished with.
        unsafe { slice::from_raw_parts(self.start(id), len) }
    }

    pub(super) fn give_back(&mut self, id: u16) {
        let entries = self.entries.as_mut_ptr().cast::<BufRingEntry>();
        // SAFETY: the index is within the ring, and the kernel does not read an entry at the tail.
        let entry = unsafe { &mut *entries.add(usize::from(self.tail % self.count)) };
        entry.set_addr(self.start(id) as u64);
        entry.set_len(BATCH as u32);
        entry.set_bid(id);
        self.tail = self.tail.wrapping_add(1);
        // SAFETY: the tail is an aligned field of the first entry, which only we write.
        let tail = unsafe { AtomicU16::from_ptr(BufRingEntry::tail(entries).cast_mut()) };
        // Release: publishes the entry, and our last read of its buffer, to the kernel's acquire.
        tail.store(self.tail, Ordering::Release);
    }

    fn start(&self, id: u16) -> *mut u8 {
        assert!(id < self.count);
        self.bytes.as_mut_ptr().wrapping_add(usize::from(id) * BATCH)
    }
}
