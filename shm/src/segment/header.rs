//! The parts of a segment that never change, as they lie in its file.

use std::fmt;

use eyewall_ring::lane::Storage;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::Error;

pub(super) const MAGIC: [u8; 8] = *b"EYEWALL\0";

/// What a segment is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Mesh = 1,
    ManyToOne = 2,
    OneToMany = 3,
    RequestReply = 4,
}

impl Kind {
    pub(super) fn from_number(number: u32) -> Option<Self> {
        let kinds = [Self::Mesh, Self::ManyToOne, Self::OneToMany, Self::RequestReply];
        kinds.into_iter().find(|&kind| kind as u32 == number)
    }
}

/// Describes a message type. It is all zeros where a segment has no such type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Schema {
    /// The type's size, or zero for byte messages.
    pub(crate) size: u32,
    pub(crate) align: u32,
    /// UTF-8, padded with zeros.
    pub(crate) name: [u8; 208],
}

impl Schema {
    pub(crate) fn name(&self) -> String {
        String::from_utf8_lossy(&self.name).trim_end_matches('\0').into()
    }
}

impl fmt::Display for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.size {
            0 => write!(f, "{:?} (bytes of any length)", self.name()),
            size => write!(f, "{:?} ({size} bytes, aligned to {})", self.name(), self.align),
        }
    }
}

/// The start of every segment.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Header {
    pub(super) magic: [u8; 8],
    pub(super) version: u32,
    pub(super) kind: u32,
    /// The size of the file when it was created.
    pub(super) size: u64,
    pub(super) doorbells: u32,
    pub(super) lanes: u32,
    pub(super) schema: Schema,
    pub(super) checksum: u64,
}

/// The fields that layout 2 adds to the header.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Extension {
    /// The initial size of the arena, which ends the file. Zero if there is no arena.
    pub(super) arena: u64,
    pub(super) reserved: [u64; 3],
    pub(super) reply_schema: Schema,
    pub(super) checksum: u64,
}

/// Computes the FNV-1a hash of a header or an extension, without its last field.
pub(super) fn checksum(block: &(impl IntoBytes + Immutable)) -> u64 {
    let bytes = block.as_bytes();
    let step = |sum: u64, &byte: &u8| (sum ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    bytes[..bytes.len() - 8].iter().fold(0xcbf2_9ce4_8422_2325, step)
}

/// A row of the table of lanes.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Row {
    pub(super) offset: u64,
    pub(super) capacity: u32,
    pub(super) writer_doorbell: u16,
    pub(super) reader_doorbell: u16,
}

impl Row {
    pub(super) fn spec(self) -> LaneSpec {
        let Self { capacity, writer_doorbell, reader_doorbell, .. } = self;
        LaneSpec::new(capacity as usize, writer_doorbell.into(), reader_doorbell.into())
    }
}

/// Describes one lane of a [`Mesh`](crate::Mesh): its size, and the doorbells of its two ends.
///
/// Give all the ends that one thread serves the same doorbell, so that it can wait for them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LaneSpec {
    pub(crate) capacity: usize,
    pub(crate) writer_doorbell: usize,
    pub(crate) reader_doorbell: usize,
}

impl LaneSpec {
    /// Describes a lane of `capacity` bytes, a power of two from 64 B to 1 GiB. Its writer and its
    /// reader sleep on the mesh's doorbells with these indices.
    pub fn new(capacity: usize, writer_doorbell: usize, reader_doorbell: usize) -> Self {
        Self { capacity, writer_doorbell, reader_doorbell }
    }

    pub(super) fn check(&self, doorbells: usize) -> Result<(), Error> {
        Storage::check_capacity(self.capacity)?;
        Error::check_range("the writer's doorbell", self.writer_doorbell, 0..doorbells)?;
        Error::check_range("the reader's doorbell", self.reader_doorbell, 0..doorbells)
    }
}
