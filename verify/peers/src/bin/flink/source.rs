//! Our spout for the files of records. It does what `RecordSource.java` does.

use std::{
    fs::File, marker::PhantomData, os::unix::fs::FileExt, path::Path, sync::OnceLock, time::Instant,
};

use eyewall_runtime::{Context, Next, Result, Spout, SpoutOutput, Tuple};

const BUFFER_BYTES: usize = 64 << 10;
const LONGEST_RECORD: usize = 1024;
const RECORDS_IN_A_CALL: usize = 256;

/// When the first spout of this process was activated.
pub static STARTED: OnceLock<Instant> = OnceLock::new();

pub struct Record<'a> {
    /// The bytes from its next field on.
    rest: &'a [u8],
}

impl<'a> Record<'a> {
    pub fn number(&mut self) -> u64 {
        let (bytes, rest) = self.rest.split_first_chunk().expect("a record is whole");
        self.rest = rest;
        u64::from_le_bytes(*bytes)
    }

    pub fn time(&mut self) -> i64 {
        self.number().cast_signed()
    }

    pub fn bytes(&mut self) -> &'a [u8] {
        let (bytes, rest) = self.rest[1..].split_at(self.rest[0].into());
        self.rest = rest;
        bytes
    }

    pub fn text(&mut self) -> Result<&'a str> {
        Ok(str::from_utf8(self.bytes())?)
    }
}

/// Takes one record, and returns what the query needs of it, if anything.
pub trait Decoder: Send + 'static {
    /// The name of its files. There is one for each task.
    const FILE: &str;
    type Out: Tuple + ?Sized;

    fn decode<'a>(record: &mut Record<'a>) -> Result<Option<<Self::Out as Tuple>::View<'a>>>;
}

pub struct Source<D> {
    file: File,
    file_len: u64,
    buffer: Box<[u8]>,
    /// The part of the buffer that has not been decoded.
    start: usize,
    end: usize,
    /// The offset in the file of the buffer's first byte.
    offset: u64,
    is_at_end: bool,
    decoder: PhantomData<D>,
}

impl<D: Decoder> Source<D> {
    pub fn open(events: &Path, task: &Context) -> Result<Self> {
        let file = File::open(events.join(format!("{}.{}", D::FILE, task.task_index())))?;
        Ok(Self {
            file_len: file.metadata()?.len(),
            file,
            buffer: vec![0; BUFFER_BYTES].into(),
            start: 0,
            end: 0,
            offset: 0,
            is_at_end: false,
            decoder: PhantomData,
        })
    }

    #[cold]
    fn refill(&mut self) -> Result {
        self.offset += self.start as u64;
        self.start = 0;
        self.end = self.file.read_at(&mut self.buffer, self.offset)?;
        self.is_at_end = self.offset + self.end as u64 == self.file_len;
        Ok(())
    }
}

impl<D: Decoder> Spout for Source<D> {
    type Out = D::Out;
    type Id = ();

    fn activate(&mut self) -> Result {
        STARTED.get_or_init(Instant::now);
        Ok(())
    }

    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        while self.end - self.start < LONGEST_RECORD && !self.is_at_end {
            self.refill()?;
        }
        if self.start == self.end {
            return Ok(Next::Finished);
        }
        let mut record = Record { rest: &self.buffer[self.start..self.end] };
        let least_left = if self.is_at_end { 1 } else { LONGEST_RECORD };
        for _ in 0..RECORDS_IN_A_CALL {
            if record.rest.len() < least_left {
                break;
            }
            if let Some(tuple) = D::decode(&mut record)? {
                out.emit(tuple);
            }
        }
        self.start = self.end - record.rest.len();
        Ok(Next::Emitted)
    }

    fn save(&self) -> Result<Option<Vec<u8>>> {
        Ok(Some((self.offset + self.start as u64).to_le_bytes().into()))
    }

    fn restore(&mut self, state: &[u8]) -> Result {
        self.offset = u64::from_le_bytes(state.try_into()?);
        Ok(())
    }
}
