//! A model of the ring through which io_uring is given its buffers, over the shipped source. A
//! thread plays the kernel.

extern crate self as io_uring;

#[path = "../../../../net/src/driver/buffers.rs"]
mod buffers;

use std::{io, slice, sync::Mutex};

use buffers::Buffers;
use loom::{
    cell::Cell,
    sync::{
        atomic::{AtomicU16, Ordering},
        mpsc,
    },
    thread,
};

const BATCH: usize = 8;
const COUNT: u16 = 2;

/// Loom cannot watch a mapping, so these stand beside the one that the kernel shares.
#[derive(Default)]
struct Shadow {
    tail: AtomicU16,
    entries: [Cell<()>; COUNT as usize],
    buffers: [Cell<()>; COUNT as usize],
}

loom::lazy_static! {
    static ref SHADOW: Shadow = Shadow::default();
}

/// What that file takes from the rest of its crate.
mod sync {
    pub(crate) use loom::sync::atomic::Ordering;

    pub(crate) struct AtomicU16;

    impl AtomicU16 {
        pub(crate) unsafe fn from_ptr(_: *mut u16) -> &'static super::AtomicU16 {
            &super::SHADOW.tail
        }
    }
}

/// What it takes from the `io_uring` crate.
mod types {
    #[repr(C, align(16))]
    pub(crate) struct BufRingEntry {
        address: u64,
        len: u32,
        id: u16,
        tail: u16,
    }

    impl BufRingEntry {
        fn shadow(&self) -> &'static super::Cell<()> {
            let index = std::ptr::from_ref(self).addr() / size_of::<Self>();
            &super::SHADOW.entries[index % usize::from(super::COUNT)]
        }

        fn written(&mut self) -> &mut Self {
            self.shadow().set(());
            self
        }

        pub(crate) fn set_addr(&mut self, address: u64) {
            self.written().address = address;
        }

        pub(crate) fn set_len(&mut self, len: u32) {
            self.written().len = len;
        }

        pub(crate) fn set_bid(&mut self, id: u16) {
            self.written().id = id;
        }

        pub(crate) fn read(&self) -> (u64, u32, u16) {
            self.shadow().get();
            (self.address, self.len, self.id)
        }

        pub(crate) unsafe fn tail(ring: *const Self) -> *const u16 {
            // SAFETY: the caller gives the ring's first entry.
            unsafe { &raw const (*ring).tail }
        }
    }
}

/// Notes where the ring is.
struct Submitter<'a>(&'a Mutex<u64>);

impl Submitter<'_> {
    unsafe fn register_buf_ring_with_flags(
        &self,
        ring: u64,
        _: u16,
        _: u16,
        _: u16,
    ) -> io::Result<()> {
        *self.0.lock().unwrap() = ring;
        Ok(())
    }
}

/// The kernel's side of its `nth` receive: waits for a buffer, fills it with `nth`, and names it.
fn receive(ring: u64, nth: u16) -> u16 {
    while SHADOW.tail.load(Ordering::Acquire) == nth {
        thread::yield_now();
    }
    // SAFETY: the ring has `COUNT` entries, and loom checks that this one is the kernel's.
    let entry = unsafe { &*(ring as *const types::BufRingEntry).add(usize::from(nth % COUNT)) };
    let (address, len, id) = entry.read();
    SHADOW.buffers[usize::from(id)].set(());
    // SAFETY: the entry describes a buffer, and loom checks that nobody is reading it.
    unsafe { slice::from_raw_parts_mut(address as *mut u8, len as usize) }.fill(nth as u8);
    id
}

#[test]
fn the_kernel_refills_a_buffer_only_once_it_has_been_read() {
    loom_rig::model(3, || {
        let ring = Mutex::new(0);
        // SAFETY: they outlive the kernel's thread.
        let mut buffers = unsafe { Buffers::register(&Submitter(&ring), COUNT) }.unwrap();
        let (ring, (complete, completions)) = (ring.into_inner().unwrap(), mpsc::channel());
        let kernel = thread::spawn(move || {
            (0..2 * COUNT).for_each(|nth| complete.send(receive(ring, nth)).unwrap());
        });
        for nth in 0..2 * COUNT {
            let id = completions.recv().unwrap();
            SHADOW.buffers[usize::from(id)].get();
            // SAFETY: a completion has named it.
            assert_eq!(unsafe { buffers.filled(id, BATCH) }, [nth as u8; BATCH]);
            buffers.give_back(id);
        }
        kernel.join().unwrap();
    });
}
