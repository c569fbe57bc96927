//! The format of one task's snapshot, which is written and read a block at a time.
//!
//! It starts with the 8 bytes `EYESNAPS`, the format's version, the task's index and its component's
//! task count. Each block then has its kind, its length and its payload. A CRC-32 of all the other
//! bytes so far follows the header and every block. All numbers are little-endian `u32`s.

use std::io::{self, ErrorKind, Read, Write};

use serde::{Deserialize, Serialize};

use crate::{
    Key, limits,
    progress::SavedTime,
    protocol::{self, FileSummary},
};

const MAGIC: [u8; 8] = *b"EYESNAPS";
const VERSION: u32 = 1;

const END: u32 = 0;
const SAVED: u32 = 1;
const MAP: u32 = 2;
const ENTRIES: u32 = 3;

/// Returns whether what a task saved at a stop is a snapshot, rather than bytes of its own.
pub(crate) fn is_snapshot(state: &[u8]) -> bool {
    state.starts_with(&MAGIC)
}

/// Which of its component's tasks a task is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TaskIndex {
    pub(crate) index: u32,
    pub(crate) count: u32,
}

impl TaskIndex {
    /// Returns whether a fields grouping sends `key` to this task.
    pub(crate) fn owns(self, key: Key) -> bool {
        key.task_index(self.count as usize) == self.index as usize
    }

    /// Returns whether some key belongs to both tasks. Each has an equal range of the keys' hashes.
    pub(crate) fn overlaps(self, other: Self) -> bool {
        let starts_before_end_of = |a: Self, b: Self| {
            u64::from(a.index) * u64::from(b.count) < (u64::from(b.index) + 1) * u64::from(a.count)
        };
        starts_before_end_of(self, other) && starts_before_end_of(other, self)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Block {
    /// What the task's `save` returned.
    Saved(Vec<u8>),
    /// Begins one keyed state.
    Map(MapHeader),
    /// Keys and values of the last map, in turn, as MessagePack.
    Entries(Vec<u8>),
    End(Trailer),
}

/// It is stored as MessagePack with the names of its fields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct MapHeader {
    pub(crate) name: String,
    pub(crate) key_type: String,
    pub(crate) value_type: String,
}

/// It is stored as MessagePack with the names of its fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Trailer {
    /// True if all of the state is keyed, and every key belongs to the task, or if it is that of a
    /// spout that can rescale.
    pub(crate) is_splittable: bool,
    /// True if the state was once shared out among another number of tasks.
    pub(crate) was_split: bool,
    /// This is there if the task is in event time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) time: Option<SavedTime>,
}

/// Why a snapshot cannot be read, in words that follow "it".
#[derive(Debug, thiserror::Error)]
pub(crate) enum ReadError {
    #[error("is damaged")]
    Damaged,
    #[error("has format version {0}, and this release reads {VERSION}")]
    Version(u32),
    #[error("cannot be read: {0}")]
    Io(io::Error),
}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::UnexpectedEof | ErrorKind::InvalidData => Self::Damaged,
            _ => Self::Io(error),
        }
    }
}

/// The length and the checksum of the bytes so far.
#[derive(Default)]
struct Digest {
    bytes: u64,
    checksum: crc32fast::Hasher,
    is_splittable: bool,
}

impl Digest {
    fn add(&mut self, bytes: &[u8]) {
        self.bytes += bytes.len() as u64;
        self.checksum.update(bytes);
    }

    /// Returns the checksum to store next. It is not itself added to the checksum, which would then
    /// no longer depend on what came before.
    fn seal(&mut self) -> [u8; 4] {
        self.bytes += 4;
        self.summary().checksum.to_le_bytes()
    }

    fn summary(&self) -> FileSummary {
        let checksum = self.checksum.clone().finalize();
        FileSummary { bytes: self.bytes, checksum, is_splittable: self.is_splittable }
    }
}

pub(crate) struct SnapshotWriter<W> {
    sink: W,
    digest: Digest,
}

impl<W: Write> SnapshotWriter<W> {
    pub(crate) fn new(sink: W, task: TaskIndex) -> io::Result<Self> {
        let mut writer = Self { sink, digest: Digest::default() };
        let numbers = [VERSION, task.index, task.count].map(u32::to_le_bytes);
        writer.write_sealed(&MAGIC, numbers.as_flattened())?;
        Ok(writer)
    }

    pub(crate) fn write(&mut self, block: &Block) -> io::Result<()> {
        let (kind, payload) = match block {
            Block::Saved(bytes) => (SAVED, bytes),
            Block::Map(header) => (MAP, &protocol::encode(header)?),
            Block::Entries(bytes) => (ENTRIES, bytes),
            Block::End(trailer) => {
                self.digest.is_splittable = trailer.is_splittable;
                (END, &protocol::encode(trailer)?)
            }
        };
        let (len, limit) = (payload.len(), limits::STATE_BYTES);
        if len > limit {
            let cause = format!("a value of {len} bytes is over the limit of {limit}");
            return Err(io::Error::other(cause));
        }
        self.write_sealed([kind, len as u32].map(u32::to_le_bytes).as_flattened(), payload)
    }

    fn write_sealed(&mut self, head: &[u8], body: &[u8]) -> io::Result<()> {
        for bytes in [head, body] {
            self.digest.add(bytes);
            self.sink.write_all(bytes)?;
        }
        self.sink.write_all(&self.digest.seal())
    }

    /// Call this after the end block.
    pub(crate) fn finish(self) -> (W, FileSummary) {
        (self.sink, self.digest.summary())
    }
}

/// Checks every block before it hands that out.
pub(crate) struct SnapshotReader<R> {
    source: R,
    digest: Digest,
    task: TaskIndex,
}

impl<R: Read> SnapshotReader<R> {
    pub(crate) fn new(source: R) -> Result<Self, ReadError> {
        let task = TaskIndex { index: 0, count: 0 };
        let mut reader = Self { source, digest: Digest::default(), task };
        let magic = reader.read_array()?;
        let version = reader.read_u32()?;
        reader.task = TaskIndex { index: reader.read_u32()?, count: reader.read_u32()? };
        reader.check_seal()?;
        if magic != MAGIC {
            Err(ReadError::Damaged)
        } else if version != VERSION {
            Err(ReadError::Version(version))
        } else if reader.task.index >= reader.task.count {
            Err(ReadError::Damaged)
        } else {
            Ok(reader)
        }
    }

    /// Returns the task that wrote the snapshot.
    pub(crate) fn task(&self) -> TaskIndex {
        self.task
    }

    /// Returns the next block. Nothing is read past the end block.
    pub(crate) fn read(&mut self) -> Result<Block, ReadError> {
        let kind = self.read_u32()?;
        let len = self.read_u32()?;
        if len as usize > limits::STATE_BYTES {
            return Err(ReadError::Damaged);
        }
        // The length has not been checked yet, so memory is taken only as the bytes arrive.
        let mut payload = Vec::with_capacity(len.min(1 << 20) as usize);
        (&mut self.source).take(len.into()).read_to_end(&mut payload)?;
        self.digest.add(&payload);
        self.check_seal()?;
        match kind {
            SAVED => Ok(Block::Saved(payload)),
            MAP => Ok(Block::Map(protocol::decode(&payload)?)),
            ENTRIES => Ok(Block::Entries(payload)),
            END => {
                let trailer: Trailer = protocol::decode(&payload)?;
                self.digest.is_splittable = trailer.is_splittable;
                Ok(Block::End(trailer))
            }
            _ => Err(ReadError::Damaged),
        }
    }

    /// Reads and checks the remaining blocks.
    pub(crate) fn skip_to_end(&mut self) -> Result<(), ReadError> {
        while !matches!(self.read()?, Block::End(_)) {}
        Ok(())
    }

    /// Describes what has been read. After the end block it equals the writer's summary.
    pub(crate) fn summary(&self) -> FileSummary {
        self.digest.summary()
    }

    fn read_array<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.source.read_exact(&mut bytes)?;
        self.digest.add(&bytes);
        Ok(bytes)
    }

    fn read_u32(&mut self) -> io::Result<u32> {
        self.read_array().map(u32::from_le_bytes)
    }

    fn check_seal(&mut self) -> Result<(), ReadError> {
        let mut stored = [0; 4];
        self.source.read_exact(&mut stored)?;
        if stored == self.digest.seal() { Ok(()) } else { Err(ReadError::Damaged) }
    }
}

#[test]
fn a_task_overlaps_every_task_that_held_one_of_its_keys() {
    for (old_count, new_count) in [(1, 7), (7, 1), (3, 5), (4, 8), (4096, 4095)] {
        for key in (0..20_000_u32).map(Key::of) {
            let [old, new] = [old_count, new_count]
                .map(|count| TaskIndex { index: key.task_index(count as usize) as u32, count });
            assert!(new.overlaps(old), "{old:?} and {new:?}");
        }
    }
    let task = |index, count| TaskIndex { index, count };
    assert!(!task(0, 2).overlaps(task(1, 2)) && !task(2, 4).overlaps(task(0, 2)));
}
