//! The contents of a window that keeps its tuples.

use std::marker::PhantomData;

use eyewall_runtime::{Result, TimeDomain, Timestamp, Tuple};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use serde_bytes::ByteBuf;
use smallvec::SmallVec;
use zerocopy::IntoBytes;

const HEADER_WORDS: usize = 2;

/// Tuples in one allocation. Each is its time, its length and its encoding, padded to whole words.
/// The numbers are little-endian.
pub(super) struct Stored<T: ?Sized> {
    words: Vec<u64>,
    tuple: PhantomData<fn(&T)>,
}

impl<T: ?Sized> Default for Stored<T> {
    fn default() -> Self {
        Self { words: Vec::new(), tuple: PhantomData }
    }
}

impl<T: Tuple + ?Sized> Stored<T> {
    #[inline]
    pub(super) fn push(&mut self, time: Timestamp, tuple: &T::View<'_>) -> Result {
        let len = T::size(tuple);
        let start = self.words.len();
        self.words.resize(start + HEADER_WORDS + len.div_ceil(8), 0);
        let (header, body) = self.words[start..].split_at_mut(HEADER_WORDS);
        header.copy_from_slice(&[time.cast_unsigned().to_le(), (len as u64).to_le()]);
        Ok(T::write(tuple, &mut body.as_mut_bytes()[..len])?)
    }

    pub(super) fn append(&mut self, other: &Self) {
        self.words.extend_from_slice(&other.words);
    }

    /// Returns the tuples in order. In event time that order must not depend on their arrival.
    #[inline]
    pub(super) fn in_order(&self, domain: TimeDomain) -> Result<SmallVec<[T::View<'_>; 4]>> {
        let mut timed = SmallVec::<[(Timestamp, &[u8]); 8]>::new();
        let mut rest = &self.words[..];
        while let Some((&[time, len], body)) = rest.split_first_chunk() {
            let len = u64::from_le(len) as usize;
            let (tuple, after) =
                body.split_at_checked(len.div_ceil(8)).ok_or("a saved window is damaged")?;
            timed.push((u64::from_le(time).cast_signed(), &tuple.as_bytes()[..len]));
            rest = after;
        }
        if domain == TimeDomain::Event {
            timed.sort_unstable();
        }
        let mut tuples = SmallVec::with_capacity(timed.len());
        for &(_, bytes) in &timed {
            tuples.push(T::read(bytes)?);
        }
        Ok(tuples)
    }
}

impl<T: ?Sized> Serialize for Stored<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.words.as_bytes())
    }
}

impl<'de, T: Tuple + ?Sized> Deserialize<'de> for Stored<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = ByteBuf::deserialize(deserializer)?;
        let words = bytes.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word)).collect();
        let stored = Self { words, tuple: PhantomData };
        // The tuples' type may have changed, and that should show at the start.
        stored.in_order(TimeDomain::Processing).map_err(D::Error::custom)?;
        Ok(stored)
    }
}
