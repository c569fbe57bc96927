//! The memory behind a lane, which a transport can supply.

use std::{
    alloc::{self, Layout},
    fmt, process,
    ptr::NonNull,
    sync::Arc,
};

use super::{
    CapacityError, MAX_CAPACITY, MIN_CAPACITY,
    cursors::Cursors,
    record::{HEADER, Header},
    shadow::Shadow,
};
use crate::Gone;

/// A lane's control block.
#[derive(Debug, Default)]
#[repr(C)]
pub(super) struct Control {
    pub(super) writer: Cursors,
    pub(super) reader: Cursors,
}

#[cfg(not(any(eyewall_loom, target_arch = "s390x")))]
const _: () = assert!(size_of::<Control>() == Storage::CONTROL_SIZE);

/// The memory of one lane: a control block and a ring of bytes. Clones refer to the same lane.
///
/// Only a transport needs this; [`Builder::build`](super::Builder::build) makes its own. This
/// lane lies in memory of the caller's, as it would in a mapping that two processes share:
///
/// ```
/// use std::{cell::UnsafeCell, ptr::NonNull, sync::Arc};
/// use eyewall_ring::{Doorbell, lane::{Builder, Storage}};
///
/// const CAPACITY: usize = 4096;
///
/// #[repr(align(128))]
/// struct Memory(UnsafeCell<[u8; Storage::CONTROL_SIZE + CAPACITY]>);
/// // SAFETY: only the lane's ends touch the bytes.
/// unsafe impl Sync for Memory {}
///
/// let memory = Arc::new(Memory(UnsafeCell::new([0; _])));
/// let control = NonNull::new(memory.0.get()).unwrap().cast::<u8>();
/// // SAFETY: both parts are initialised and aligned, and `memory` keeps them alive.
/// let storage = unsafe {
///     Storage::from_raw(control, control.add(Storage::CONTROL_SIZE), CAPACITY, memory)?
/// };
///
/// // Between processes, each side would make both doorbells with `Doorbell::from_raw`.
/// let lane = Builder::new(CAPACITY).writer_doorbell(Doorbell::new()).reader_doorbell(Doorbell::new());
/// // SAFETY: the storage gets one writer and one reader.
/// let mut writer = unsafe { lane.attach_writer(storage.clone())? };
/// let mut reader = unsafe { lane.attach_reader(storage)? };
///
/// std::thread::spawn(move || writer.send(b"hello"));
/// assert_eq!(&*reader.recv()?, b"hello");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// The transport has three duties of its own. It lets only one writer and one reader attach at a
/// time. It notices when an end's process dies, and [marks](Self::mark_writer_gone) that end as
/// gone. And it then wakes the other end with
/// [`ring_regardless`](crate::Doorbell::ring_regardless).
#[derive(Clone)]
pub struct Storage {
    pub(super) control: NonNull<Control>,
    bytes: NonNull<u8>,
    mask: usize,
    pub(super) shadow: Shadow,
    pub(super) owner: Arc<dyn Send + Sync>,
    /// The process that made the mapping. `None` for the heap, of which a forked child has a copy.
    mapped_by: Option<u32>,
}

// SAFETY: the control block is all atomics, and the bytes are reached only through `unsafe` code
// that holds a range of them by the lane's protocol.
unsafe impl Send for Storage {}
// SAFETY: as above.
unsafe impl Sync for Storage {}

impl Storage {
    /// The size of a control block. It holds six 128-byte lines, each with one native-endian value
    /// at its start: the writer's published and written positions (`u64`) and its state (`u32`),
    /// then the reader's released and consumed positions and its state. All zeros is a new lane.
    pub const CONTROL_SIZE: usize = 768;
    /// The alignment of a control block and of a lane's bytes.
    pub const ALIGN: usize = 128;

    /// Checks that a lane can have `capacity` bytes.
    ///
    /// # Errors
    ///
    /// [`CapacityError::Invalid`] if it cannot.
    pub fn check_capacity(capacity: usize) -> Result<(), CapacityError> {
        let valid = capacity.is_power_of_two() && (MIN_CAPACITY..=MAX_CAPACITY).contains(&capacity);
        if valid { Ok(()) } else { Err(CapacityError::Invalid(capacity)) }
    }

    /// A new lane in this process's memory.
    ///
    /// # Errors
    ///
    /// [`CapacityError`] if the capacity is not allowed, or cannot be allocated.
    pub fn new(capacity: usize) -> Result<Self, CapacityError> {
        Self::check_capacity(capacity)?;
        let heap = Arc::new(Heap::new(capacity).ok_or(CapacityError::OutOfMemory(capacity))?);
        Ok(Self {
            control: NonNull::from(&heap.control),
            bytes: heap.bytes(),
            mask: capacity - 1,
            shadow: Shadow::new(capacity),
            owner: heap,
            mapped_by: None,
        })
    }

    /// A lane in memory that the caller provides, such as a shared mapping. Its contents may be
    /// anything: sequences and lengths are checked as they are read. An end that is dropped in a
    /// forked child does not touch it.
    ///
    /// # Errors
    ///
    /// [`CapacityError::Invalid`] if the capacity is not allowed.
    ///
    /// # Safety
    ///
    /// `control` must point to [`CONTROL_SIZE`](Self::CONTROL_SIZE) bytes and `bytes` to `capacity`
    /// others. Both must be initialised, aligned to [`ALIGN`](Self::ALIGN), valid for reads and
    /// writes while `owner` lives, and touched only by this lane's ends.
    #[cfg(not(any(eyewall_loom, target_arch = "s390x")))]
    pub unsafe fn from_raw(
        control: NonNull<u8>,
        bytes: NonNull<u8>,
        capacity: usize,
        owner: Arc<dyn Send + Sync>,
    ) -> Result<Self, CapacityError> {
        Self::check_capacity(capacity)?;
        Ok(Self {
            control: control.cast(),
            bytes,
            mask: capacity - 1,
            shadow: Shadow::new(capacity),
            owner,
            mapped_by: Some(process::id()),
        })
    }

    /// Whether this is a forked child, whose destructors must leave its parent's lane alone.
    pub(super) fn is_inherited(&self) -> bool {
        self.mapped_by.is_some_and(|process| process != process::id())
    }

    /// The size of the ring, in bytes.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.mask + 1
    }

    /// Records that the writer has left, for one that cannot do so itself. Ring the reader's doorbell
    /// next.
    pub fn mark_writer_gone(&self, why: Gone) {
        self.control().writer.leave(why);
    }

    /// Records that the reader has left, for one that cannot do so itself. Ring the writer's doorbell
    /// next.
    pub fn mark_reader_gone(&self, why: Gone) {
        self.control().reader.leave(why);
    }

    #[inline]
    pub(super) fn control(&self) -> &Control {
        // SAFETY: `owner` keeps the block alive, and its atomics are valid for any bits.
        unsafe { self.control.as_ref() }
    }

    /// The size of a full batch in bytes, for both ends.
    #[inline]
    pub(super) fn batch(&self) -> usize {
        self.capacity() / 4
    }

    #[inline]
    pub(super) fn offset(&self, position: u64) -> usize {
        position as usize & self.mask
    }

    /// The bytes from `position` to the end of its lap.
    #[inline]
    pub(super) fn rest_of_lap(&self, position: u64) -> usize {
        self.capacity() - self.offset(position)
    }

    #[inline]
    pub(super) fn at(&self, position: u64) -> NonNull<u8> {
        // SAFETY: the offset is masked to lie within the ring.
        unsafe { self.bytes.add(self.offset(position)) }
    }

    /// Reads the header of the record at `position`.
    ///
    /// # Safety
    ///
    /// `position` must be aligned, and the protocol must give the caller the 8 bytes there to read.
    #[inline]
    pub(super) unsafe fn header(&self, position: u64) -> Header {
        let _reading = self.shadow.read(self.offset(position), HEADER);
        // SAFETY: by the contract. Volatile, so that the value that is checked is the one used.
        Header(u64::from_le(unsafe { self.at(position).cast::<u64>().read_volatile() }))
    }

    /// Writes the header of the record at `place`.
    ///
    /// # Safety
    ///
    /// `place` must be [`at`](Self::at) an aligned position, and the protocol must give the caller
    /// the 8 bytes there to write.
    #[inline]
    pub(super) unsafe fn set_header(&self, place: NonNull<u8>, header: Header) {
        let _writing = self.shadow.write(place.addr().get() - self.bytes.addr().get(), HEADER);
        // SAFETY: by the contract.
        unsafe { place.cast::<u64>().write(header.0.to_le()) }
    }
}

impl fmt::Debug for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Storage").field("capacity", &self.capacity()).finish_non_exhaustive()
    }
}

/// A lane's memory on the heap.
struct Heap {
    control: Control,
    allocation: NonNull<u8>,
    layout: Layout,
}

// SAFETY: `Heap` only frees the allocation; `Storage` governs access to it.
unsafe impl Send for Heap {}
// SAFETY: as above.
unsafe impl Sync for Heap {}

impl Heap {
    fn new(capacity: usize) -> Option<Self> {
        // With a small alignment the allocator hands out zero pages without touching them, so that
        // a lane costs no memory until it is used. `bytes` then aligns the start.
        let layout = Layout::from_size_align(capacity + Storage::ALIGN, HEADER).ok()?;
        // SAFETY: the layout's size is not zero.
        let allocation = NonNull::new(unsafe { alloc::alloc_zeroed(layout) })?;
        Some(Self { control: Control::default(), allocation, layout })
    }

    fn bytes(&self) -> NonNull<u8> {
        let skip = self.allocation.addr().get().wrapping_neg() % Storage::ALIGN;
        // SAFETY: the allocation has `ALIGN` bytes to spare.
        unsafe { self.allocation.add(skip) }
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it with this layout, and the last `Storage` is gone.
        unsafe { alloc::dealloc(self.allocation.as_ptr(), self.layout) }
    }
}
