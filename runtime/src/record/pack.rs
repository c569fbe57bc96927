//! A pack: a run of small untracked tuples for one task, sent as one message.
//!
//! The message holds the tuples' bytes with no gaps, then the length of each tuple as a
//! `u16`, last tuple first, and then the number of tuples as a `u64`. A tuple in a pack costs no
//! header, no position update in the lane, and no UTF-8 check of its own.

use std::ops::Range;

use zerocopy::IntoBytes;

use super::short;

const LENGTH_BYTES: usize = size_of::<u16>();
const COUNT_BYTES: usize = size_of::<u64>();

/// A pack that is being read.
#[derive(Clone, Copy)]
pub(crate) struct Pack<'a> {
    pub(crate) bytes: &'a [u8],
    lengths: &'a [[u8; LENGTH_BYTES]],
}

impl<'a> Pack<'a> {
    pub(super) fn open(message: &'a [u8]) -> Option<Self> {
        let (rest, count) = message.split_last_chunk::<COUNT_BYTES>()?;
        let count = usize::try_from(u64::from_le_bytes(*count)).ok()?;
        let (bytes, lengths) =
            rest.split_at(rest.len().checked_sub(count.checked_mul(LENGTH_BYTES)?)?);
        Some(Self { bytes, lengths: lengths.as_chunks().0 })
    }

    pub(crate) fn tuple_count(self) -> usize {
        self.lengths.len()
    }

    /// Returns the offset of the tuple with index `first`, and the length of each tuple from there
    /// on. They come from the sender, so the caller must check them against `bytes`.
    #[inline(always)]
    pub(crate) fn lengths(self, first: usize) -> (usize, impl Iterator<Item = usize> + 'a) {
        let length = |bytes: &[u8; LENGTH_BYTES]| usize::from(u16::from_le_bytes(*bytes));
        let (remaining, done) = self.lengths.split_at(self.lengths.len().saturating_sub(first));
        (done.iter().map(length).sum(), remaining.iter().rev().map(length))
    }

    /// Returns the tuples from index `first` on, or `None` for one that lies outside the pack.
    pub(crate) fn tuples(self, first: usize) -> impl Iterator<Item = Option<&'a [u8]>> {
        let (mut end, lengths) = self.lengths(first);
        lengths.map(move |len| {
            end += len;
            self.bytes.get(end - len..end)
        })
    }
}

/// Builds one pack at a time. Tuples fill the buffer from the front and their lengths from the back.
pub(crate) struct PackWriter {
    buffer: Box<[u64]>,
    /// The unused part of the buffer, in bytes.
    free: Range<usize>,
    /// The tag's bits for the input and the sending task of the tuples, or `CLOSED`.
    pub(crate) sender: u32,
}

impl PackWriter {
    /// Stands for the sender of a pack that takes no tuples. No tag has these bits.
    pub(crate) const CLOSED: u32 = u32::MAX;
    /// The size of the largest tuple that is packed.
    pub(crate) const MAX_TUPLE: usize = 256;
    /// The smallest buffer that is worth its bookkeeping. It has room for any one tuple.
    pub(crate) const MIN_CAPACITY: usize = 512;
    /// The largest buffer. Its size must fit in a `u16`.
    pub(crate) const MAX_CAPACITY: usize = 8 << 10;

    pub(crate) fn new(capacity: usize) -> Self {
        let buffer: Box<[u64]> = vec![0; capacity / 8].into();
        Self { free: 0..buffer.as_bytes().len(), buffer, sender: Self::CLOSED }
    }

    /// Returns whether a tuple of `len` bytes from this sender can be pushed.
    #[inline(always)]
    pub(crate) fn takes(&self, sender: u32, len: usize) -> bool {
        self.sender == sender && self.free.start + len + LENGTH_BYTES <= self.free.end
    }

    /// Appends a tuple of `len` bytes if `write` succeeds. There must be room for it.
    #[inline(always)]
    pub(crate) fn push<E>(
        &mut self,
        len: usize,
        write: impl FnOnce(&mut [u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let free = self.free.start + len..self.free.end - LENGTH_BYTES;
        let (front, length) = self.buffer.as_mut_bytes()[..self.free.end].split_at_mut(free.end);
        write(&mut front[self.free.start..free.start])?;
        length.copy_from_slice(&(len as u16).to_le_bytes());
        self.free = free;
        Ok(())
    }

    /// Appends a short string that has these ends. Returns false if the pack does not take it.
    #[inline(always)]
    pub(crate) fn push_short(&mut self, sender: u32, len: usize, ends: (u64, u64)) -> bool {
        let free = self.buffer.as_mut_bytes().get_mut(self.free.clone()).unwrap_or_default();
        if self.sender == sender
            && let Some((front, length)) = free.split_last_chunk_mut::<LENGTH_BYTES>()
            && let Some(front) = front.first_chunk_mut()
        {
            short::write(len, ends, front);
            *length = (len as u16).to_le_bytes();
            self.free = self.free.start + len..self.free.end - LENGTH_BYTES;
            return true;
        }
        false
    }

    /// Returns the bytes of the tuples so far.
    pub(crate) fn tuples(&self) -> &[u8] {
        &self.buffer.as_bytes()[..self.free.start]
    }

    fn lengths(&self) -> &[u8] {
        &self.buffer.as_bytes()[self.free.end..]
    }

    pub(crate) fn tuple_count(&self) -> usize {
        self.lengths().len() / LENGTH_BYTES
    }

    /// Returns the length of the message that [`write_message`](Self::write_message) makes.
    pub(crate) fn message_len(&self) -> usize {
        self.tuples().len() + self.lengths().len() + COUNT_BYTES
    }

    pub(crate) fn write_message(&self, message: &mut [u8]) {
        let (tuples, rest) = message.split_at_mut(self.tuples().len());
        let (lengths, count) = rest.split_at_mut(self.lengths().len());
        tuples.copy_from_slice(self.tuples());
        lengths.copy_from_slice(self.lengths());
        count.copy_from_slice(&(self.tuple_count() as u64).to_le_bytes());
    }

    pub(crate) fn clear(&mut self) {
        self.free = 0..self.buffer.as_bytes().len();
        self.sender = Self::CLOSED;
    }
}

#[test]
fn a_pack_gives_back_its_tuples_from_any_position() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut writer = PackWriter::new(PackWriter::MIN_CAPACITY);
    for _ in 0..100 {
        writer.clear();
        writer.sender = 7;
        let mut tuples = Vec::new();
        while let tuple = vec![random.u8(..); random.usize(..40)]
            && writer.takes(7, tuple.len())
        {
            writer.push(tuple.len(), |bytes| tuple.write_to(bytes).map_err(drop)).unwrap();
            tuples.push(tuple);
        }
        let mut message = vec![0; writer.message_len()];
        writer.write_message(&mut message);

        let pack = Pack::open(&message).unwrap();
        assert_eq!(pack.tuple_count(), tuples.len());
        for first in 0..=tuples.len() {
            assert!(pack.tuples(first).map(Option::unwrap).eq(&tuples[first..]));
        }
    }
}
