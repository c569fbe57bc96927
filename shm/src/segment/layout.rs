//! Where everything lies in a segment. `docs/shm-layout.md` describes the same format.

use std::{fs::File, io::ErrorKind, ops::Range, os::unix::fs::FileExt};

use eyewall_ring::lane::Storage;
use zerocopy::{FromBytes, FromZeros, IntoBytes};

use super::header::{Extension, Header, Kind, LaneSpec, MAGIC, Row, Schema, checksum};
use crate::{
    Error,
    error::During,
    protocol::{LatestMessage, OwnerSlot, SlotHistory},
};

/// The newest layout version. Every older one can be read and written too.
pub(crate) const NEWEST_VERSION: u32 = 2;

/// The index of the slot of a channel's single end.
pub(crate) const HUB: usize = 0;

/// The distance that is kept between values that different parties write.
const LINE: u64 = 128;
pub(super) const PAGE: u64 = 4096;
const SLOT: u64 = 8;
const HISTORY: u64 = 3 * LINE;
const CONTROL: u64 = Storage::CONTROL_SIZE as u64;
const LATEST: u64 = 73 * LINE;
/// The offset of the count of parties that have joined.
pub(super) const PARTIES: u64 = size_of::<Header>() as u64;
const EXTENSION: u64 = PARTIES + LINE;

const _: () = assert!(size_of::<OwnerSlot>() as u64 == SLOT);
const _: () = assert!(size_of::<SlotHistory>() as u64 == HISTORY);
const _: () = assert!(size_of::<LatestMessage>() as u64 == LATEST);

const MAX_LANES: usize = 1 << 20;
const MAX_DOORBELLS: usize = 1 << 16;

const IMPOSSIBLE: Error = Error::Corrupt("its header describes no possible segment");

/// What a segment holds, apart from its lanes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Description {
    pub(crate) version: u32,
    pub(crate) kind: Kind,
    pub(crate) schema: Schema,
    pub(crate) reply_schema: Schema,
    pub(crate) doorbells: usize,
    /// The initial size of the arena, or zero if there is none.
    pub(crate) arena: usize,
}

/// An array in the segment.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Region {
    start: u64,
    stride: u64,
    pub(crate) count: usize,
}

impl Region {
    fn after(end: u64, stride: u64, count: usize) -> Self {
        Self { start: end.next_multiple_of(LINE), stride, count }
    }

    fn end(self) -> u64 {
        self.start + self.stride * self.count as u64
    }

    /// The offset in the file of the element with this index.
    pub(crate) fn at(self, index: usize) -> u64 {
        assert!(index < self.count);
        self.start + self.stride * index as u64
    }
}

/// A checked description of a segment, and the offsets that follow from it. The regions, the lanes
/// and the initial arena all lie within `size`, and none overlaps another.
#[derive(Debug)]
pub(crate) struct Layout {
    pub(crate) description: Description,
    /// The size of the file when it was created. Only an arena makes it grow.
    pub(crate) size: u64,
    rows: Region,
    /// A private copy of the rows, so that later damage cannot make two lanes overlap.
    table: Vec<Row>,
    pub(crate) slots: Region,
    pub(crate) doorbells: Region,
    pub(crate) histories: Region,
    pub(crate) controls: Region,
    /// This has one element in a broadcast of layout 2, and none otherwise.
    pub(super) latest: Region,
}

impl Layout {
    /// Lays out a new segment.
    pub(crate) fn plan(description: Description, lanes: &[LaneSpec]) -> Result<Self, Error> {
        let mut layout = Self::without_lanes(description, lanes.len())?;
        for spec in lanes {
            spec.check(description.doorbells)?;
            let offset = layout.size.next_multiple_of((spec.capacity as u64).clamp(LINE, PAGE));
            layout.size = offset + spec.capacity as u64;
            layout.table.push(Row {
                offset,
                capacity: spec.capacity as u32,
                writer_doorbell: spec.writer_doorbell as u16,
                reader_doorbell: spec.reader_doorbell as u16,
            });
        }
        if description.arena != 0 {
            layout.size = layout.size.next_multiple_of(PAGE) + description.arena as u64;
        }
        Ok(layout)
    }

    /// Places the regions that come before the lanes' bytes.
    fn without_lanes(description: Description, lanes: usize) -> Result<Self, Error> {
        let Description { version, kind, doorbells, .. } = description;
        Error::check_range("the number of lanes", lanes, 0..MAX_LANES + 1)?;
        Error::check_range("the number of doorbells", doorbells, 0..MAX_DOORBELLS + 1)?;
        let slots = match kind {
            Kind::Mesh => 2 * lanes,
            Kind::ManyToOne | Kind::OneToMany => lanes + 1,
            Kind::RequestReply => lanes / 2 + 1,
        };
        let histories = if kind == Kind::Mesh { 0 } else { slots };
        let extension = if version > 1 { size_of::<Extension>() as u64 } else { 0 };
        let has_latest = version > 1 && kind == Kind::OneToMany;

        let rows = Region::after(EXTENSION + extension, size_of::<Row>() as u64, lanes);
        let slots = Region::after(rows.end(), SLOT, slots);
        let doorbells = Region::after(slots.end(), LINE, doorbells);
        let histories = Region::after(doorbells.end(), HISTORY, histories);
        let controls = Region::after(histories.end(), CONTROL, lanes);
        let latest = Region::after(controls.end(), LATEST, has_latest.into());
        Ok(Self {
            description,
            size: latest.end(),
            rows,
            table: Vec::new(),
            slots,
            doorbells,
            histories,
            controls,
            latest,
        })
    }

    /// Reads and checks the layout of `file`. If its version is unknown, the error names
    /// `expected_version` as the one that this program uses.
    pub(crate) fn read(file: &File, expected_version: u32) -> Result<Self, Error> {
        let header = read_header(file, expected_version)?;
        let description = read_description(file, &header)?;
        let mut layout =
            Self::without_lanes(description, header.lanes as usize).map_err(|_| IMPOSSIBLE)?;
        let has_arena = description.arena != 0;
        let lanes_end = header.size.checked_sub(description.arena as u64).ok_or(IMPOSSIBLE)?;
        let is_arena_placed = layout.latest.count == 1 && lanes_end.is_multiple_of(PAGE);
        if layout.size > lanes_end || (has_arena && !is_arena_placed) {
            return Err(IMPOSSIBLE);
        }
        let file_size = file.metadata().during("examine the segment")?.len();
        if file_size < header.size || (file_size > header.size && !has_arena) {
            return Err(Error::Corrupt("the file is not of the size that its header gives"));
        }

        layout.table = vec![Row::new_zeroed(); layout.lanes()];
        read_bytes(file, layout.table.as_mut_bytes(), layout.rows.start)?;
        let mut end = layout.size;
        for row in &layout.table {
            let follows = row.offset >= end && row.offset.is_multiple_of(LINE);
            end = row.offset.saturating_add(row.capacity.into());
            if !follows || end > lanes_end || row.spec().check(description.doorbells).is_err() {
                return Err(Error::Corrupt("a lane's row is out of range"));
            }
        }
        layout.size = header.size;
        Ok(layout)
    }

    /// Writes every part of a new segment that is not zero. The header goes last.
    pub(super) fn write(&self, file: &File) -> Result<(), Error> {
        let Description { version, kind, schema, reply_schema, doorbells, arena } =
            self.description;
        let write =
            |bytes: &[u8], offset| file.write_all_at(bytes, offset).during("write the header");
        write(self.table.as_bytes(), self.rows.start)?;
        if version > 1 {
            let mut extension =
                Extension { arena: arena as u64, reserved: [0; 3], reply_schema, checksum: 0 };
            extension.checksum = checksum(&extension);
            write(extension.as_bytes(), EXTENSION)?;
        }
        let mut header = Header {
            magic: MAGIC,
            version,
            kind: kind as u32,
            size: self.size,
            doorbells: doorbells as u32,
            lanes: self.lanes() as u32,
            schema,
            checksum: 0,
        };
        header.checksum = checksum(&header);
        write(header.as_bytes(), 0)
    }

    /// Returns the offset of a lane's bytes, and its specification.
    pub(crate) fn lane(&self, lane: usize) -> Result<(u64, LaneSpec), Error> {
        Error::check_range("the lane's index", lane, 0..self.lanes())?;
        Ok((self.table[lane].offset, self.table[lane].spec()))
    }

    pub(crate) fn lanes(&self) -> usize {
        self.rows.count
    }

    pub(crate) fn kind(&self) -> Kind {
        self.description.kind
    }

    /// The number of ends that a channel has besides its hub.
    pub(crate) fn spokes(&self) -> usize {
        self.slots.count.saturating_sub(1)
    }

    /// The capacity that a channel's creator chose.
    pub(crate) fn capacity(&self) -> usize {
        match self.description.arena {
            0 => self.table.first().map_or(0, |row| row.capacity as usize),
            arena => arena,
        }
    }

    pub(crate) fn has_arena(&self) -> bool {
        self.description.arena != 0
    }

    /// The parts of the file that are reserved when it is created, in order. Of a lane beside an
    /// arena, that is only the first page.
    pub(super) fn reserved_parts(&self) -> Vec<Range<u64>> {
        if !self.has_arena() {
            return std::iter::once(0..self.size).collect();
        }
        let first_pages = self.table.iter().map(|row| row.offset..row.offset + PAGE);
        let arena = self.arena_offset()..self.size;
        std::iter::once(0..self.latest.end()).chain(first_pages).chain([arena]).collect()
    }

    pub(super) fn arena_offset(&self) -> u64 {
        self.size - self.description.arena as u64
    }

    /// The size to which the arena may grow. It allows a backlog of the channel's capacity for each
    /// receiver, and leaves room for the sender.
    pub(super) fn max_arena(&self) -> u64 {
        self.description.arena as u64 * (self.lanes() as u64 + 3)
    }
}

fn read_header(file: &File, expected_version: u32) -> Result<Header, Error> {
    let metadata = file.metadata().during("examine the segment")?;
    let mut header = Header::new_zeroed();
    if metadata.is_file() {
        let len = metadata.len().min(size_of::<Header>() as u64) as usize;
        read_bytes(file, &mut header.as_mut_bytes()[..len], 0)?;
    }
    if header.magic != MAGIC {
        return Err(Error::WrongMagic);
    }
    if !(1..=NEWEST_VERSION).contains(&header.version) {
        return Err(Error::WrongVersion { found: header.version, expected: expected_version });
    }
    if header.checksum != checksum(&header) {
        return Err(Error::Corrupt("its header fails its checksum"));
    }
    Ok(header)
}

fn read_description(file: &File, header: &Header) -> Result<Description, Error> {
    let mut extension = Extension::new_zeroed();
    if header.version > 1 {
        extension = read_value(file, EXTENSION)?;
        if extension.checksum != checksum(&extension) {
            return Err(Error::Corrupt("its header's extension fails its checksum"));
        }
    }
    let arena = usize::try_from(extension.arena).map_err(|_| IMPOSSIBLE)?;
    if arena != 0 {
        Storage::check_capacity(arena).map_err(|_| IMPOSSIBLE)?;
    }
    Ok(Description {
        version: header.version,
        kind: Kind::from_number(header.kind).ok_or(IMPOSSIBLE)?,
        schema: header.schema,
        reply_schema: extension.reply_schema,
        doorbells: header.doorbells as usize,
        arena,
    })
}

/// Copies a value out of a segment's file.
pub(crate) fn read_value<T: FromBytes + IntoBytes>(file: &File, offset: u64) -> Result<T, Error> {
    let mut value = T::new_zeroed();
    read_bytes(file, value.as_mut_bytes(), offset)?;
    Ok(value)
}

pub(super) fn read_bytes(file: &File, bytes: &mut [u8], offset: u64) -> Result<(), Error> {
    match file.read_exact_at(bytes, offset) {
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
            Err(Error::Corrupt("the file has been cut short"))
        }
        result => result.during("read the segment"),
    }
}
