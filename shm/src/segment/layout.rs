//! Where everything lies in a segment. `docs/shm.md` describes the same format.

use std::{fs::File, io::ErrorKind, os::unix::fs::FileExt};

use eyewall_ring::lane::Storage;
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use crate::{Error, error::During};

pub(super) const MAGIC: [u8; 8] = *b"EYEWALL\0";
const VERSION: u32 = 1;

/// The padding between values that different parties write.
pub(super) const LINE: u64 = 128;
const PAGE: u64 = 4096;
pub(super) const SEAT: u64 = 8;
pub(super) const JOURNAL: u64 = 3 * LINE;
pub(super) const CONTROL: u64 = Storage::CONTROL_SIZE as u64;
/// The offset of the count of parties that have joined.
pub(super) const PARTIES: u64 = size_of::<Header>() as u64;

const MAX_LANES: usize = 1 << 20;
const MAX_DOORBELLS: usize = 1 << 16;

/// One lane of a [`Mesh`](crate::Mesh).
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LaneSpec {
    pub(crate) capacity: usize,
    pub(crate) writer_doorbell: usize,
    pub(crate) reader_doorbell: usize,
}

impl LaneSpec {
    /// A lane of `capacity` bytes, a power of two, whose ends sleep on these doorbells of the mesh.
    pub fn new(capacity: usize, writer_doorbell: usize, reader_doorbell: usize) -> Self {
        Self { capacity, writer_doorbell, reader_doorbell }
    }

    fn check(&self, doorbells: usize) -> Result<(), Error> {
        Storage::check_capacity(self.capacity)?;
        Error::check_range("the writer's doorbell", self.writer_doorbell, 0..doorbells)?;
        Error::check_range("the reader's doorbell", self.reader_doorbell, 0..doorbells)
    }
}

/// What a segment is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Mesh = 1,
    ManyToOne = 2,
    OneToMany = 3,
}

/// The type of a channel's messages. All zeros in a mesh.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Schema {
    /// Zero for byte messages.
    pub(crate) size: u32,
    pub(crate) align: u32,
    /// UTF-8, padded with zeros.
    pub(crate) name: [u8; 208],
}

/// The start of a segment, which never changes. Parties work from a private copy.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Header {
    magic: [u8; 8],
    version: u32,
    kind: u32,
    size: u64,
    doorbells: u32,
    lanes: u32,
    schema: Schema,
    checksum: u64,
}

impl Header {
    /// FNV-1a over all that precedes the checksum.
    fn sum(&self) -> u64 {
        let step = |sum: u64, &byte: &u8| (sum ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        self.as_bytes()[..size_of::<Self>() - 8].iter().fold(0xcbf2_9ce4_8422_2325, step)
    }
}

/// A row of the table of lanes, which never changes either.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Row {
    offset: u64,
    capacity: u32,
    writer_doorbell: u16,
    reader_doorbell: u16,
}

impl Row {
    fn spec(self) -> LaneSpec {
        let Self { capacity, writer_doorbell, reader_doorbell, .. } = self;
        LaneSpec::new(capacity as usize, writer_doorbell.into(), reader_doorbell.into())
    }
}

/// An array in the segment.
#[derive(Clone, Copy, Debug)]
pub(super) struct Region {
    start: u64,
    stride: u64,
    pub(super) count: usize,
}

impl Region {
    fn after(end: u64, stride: u64, count: usize) -> Self {
        Self { start: end.next_multiple_of(LINE), stride, count }
    }

    fn end(self) -> u64 {
        self.start + self.stride * self.count as u64
    }

    pub(super) fn at(self, index: usize) -> u64 {
        assert!(index < self.count);
        self.start + self.stride * index as u64
    }
}

/// A checked header and rows, and the offsets that follow from them. Every region and every lane
/// lies within `size`, apart from all the others.
#[derive(Debug)]
pub(crate) struct Layout {
    pub(crate) kind: Kind,
    pub(crate) schema: Schema,
    pub(crate) size: u64,
    rows: Region,
    /// A private copy of the rows, so that later damage cannot make two lanes share their bytes.
    table: Vec<Row>,
    pub(super) seats: Region,
    pub(super) doorbells: Region,
    pub(super) journals: Region,
    pub(super) controls: Region,
}

impl Layout {
    fn new(kind: Kind, schema: Schema, doorbells: usize, lanes: usize) -> Result<Self, Error> {
        Error::check_range("the number of lanes", lanes, 0..MAX_LANES + 1)?;
        Error::check_range("the number of doorbells", doorbells, 0..MAX_DOORBELLS + 1)?;
        let (seats, journals) =
            if kind == Kind::Mesh { (2 * lanes, 0) } else { (lanes + 1, lanes + 1) };
        let rows = Region::after(PARTIES + LINE, size_of::<Row>() as u64, lanes);
        let seats = Region::after(rows.end(), SEAT, seats);
        let doorbells = Region::after(seats.end(), LINE, doorbells);
        let journals = Region::after(doorbells.end(), JOURNAL, journals);
        let controls = Region::after(journals.end(), CONTROL, lanes);
        let (size, table) = (controls.end(), Vec::new());
        Ok(Self { kind, schema, size, rows, table, seats, doorbells, journals, controls })
    }

    /// Reads and checks the header and the rows of `file`.
    pub(crate) fn read(file: &File) -> Result<Self, Error> {
        let metadata = file.metadata().during("examine the segment")?;
        let mut header = Header::new_zeroed();
        let len = metadata.len().min(size_of::<Header>() as u64) as usize;
        if metadata.is_file() {
            read_at(file, &mut header.as_mut_bytes()[..len], 0)?;
        }
        if header.magic != MAGIC {
            return Err(Error::WrongMagic);
        }
        if header.version != VERSION {
            return Err(Error::WrongVersion { found: header.version, expected: VERSION });
        }
        if header.checksum != header.sum() {
            return Err(Error::Corrupt("its header fails its checksum"));
        }
        let kinds = [Kind::Mesh, Kind::ManyToOne, Kind::OneToMany];
        let kind = kinds.into_iter().find(|&kind| kind as u32 == header.kind);
        let (doorbells, lanes) = (header.doorbells as usize, header.lanes as usize);
        let layout = kind
            .and_then(|kind| Self::new(kind, header.schema, doorbells, lanes).ok())
            .filter(|layout| layout.size <= header.size)
            .ok_or(Error::Corrupt("its header describes no possible segment"))?;
        if header.size != metadata.len() {
            return Err(Error::Corrupt("the file is not of the size that its header gives"));
        }
        let mut table = vec![Row::new_zeroed(); lanes];
        read_at(file, table.as_mut_bytes(), layout.rows.start)?;
        let mut end = layout.controls.end();
        for row in &table {
            let follows = row.offset >= end && row.offset.is_multiple_of(LINE);
            end = row.offset.saturating_add(row.capacity.into());
            if !follows || end > header.size || row.spec().check(doorbells).is_err() {
                return Err(Error::Corrupt("a lane's row is out of range"));
            }
        }
        Ok(Self { size: header.size, table, ..layout })
    }

    /// The offset of a lane's bytes, and its specification.
    pub(crate) fn lane(&self, lane: usize) -> Result<(u64, LaneSpec), Error> {
        Error::check_range("the lane's index", lane, 0..self.lanes())?;
        Ok((self.table[lane].offset, self.table[lane].spec()))
    }

    pub(crate) fn lanes(&self) -> usize {
        self.rows.count
    }
}

fn read_at(file: &File, bytes: &mut [u8], offset: u64) -> Result<(), Error> {
    match file.read_exact_at(bytes, offset) {
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
            Err(Error::Corrupt("the file has been cut short"))
        }
        result => result.during("read the segment"),
    }
}

/// A segment that is yet to be made.
pub(crate) struct Plan {
    layout: Layout,
}

impl Plan {
    pub(crate) fn new(
        kind: Kind,
        schema: Schema,
        doorbells: usize,
        lanes: &[LaneSpec],
    ) -> Result<Self, Error> {
        let mut layout = Layout::new(kind, schema, doorbells, lanes.len())?;
        let place = |spec: &LaneSpec| {
            spec.check(doorbells)?;
            let offset = layout.size.next_multiple_of((spec.capacity as u64).clamp(LINE, PAGE));
            layout.size = offset + spec.capacity as u64;
            Ok(Row {
                offset,
                capacity: spec.capacity as u32,
                writer_doorbell: spec.writer_doorbell as u16,
                reader_doorbell: spec.reader_doorbell as u16,
            })
        };
        layout.table = lanes.iter().map(place).collect::<Result<_, Error>>()?;
        Ok(Self { layout })
    }

    pub(super) fn size(&self) -> u64 {
        self.layout.size
    }

    /// Writes all of the segment that is not zero.
    pub(super) fn write(&self, file: &File) -> Result<(), Error> {
        let Layout { kind, schema, size, rows, doorbells, .. } = self.layout;
        let mut header = Header {
            magic: MAGIC,
            version: VERSION,
            kind: kind as u32,
            size,
            doorbells: doorbells.count as u32,
            lanes: rows.count as u32,
            schema,
            checksum: 0,
        };
        header.checksum = header.sum();
        file.write_all_at(self.layout.table.as_bytes(), rows.start)
            .and_then(|()| file.write_all_at(header.as_bytes(), 0))
            .during("write the segment's header")
    }
}
