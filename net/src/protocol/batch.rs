//! The frames of one write to a socket. Long payloads stay in their lanes.

use std::io::IoSlice;

use super::frame::{Frame, HEADER, LanePosition};
use crate::BATCH;

/// A payload up to this long is cheaper to copy than to give a slice of its own.
const SHORT: usize = 512;
const MAX_LONG: usize = 32;
/// A batch takes no more frames once it has this many bytes.
const MAX_BYTES: usize = 8 * BATCH;

/// A payload that is left in its lane.
#[derive(Debug)]
struct Long {
    /// How many of the batch's own bytes come before it.
    after: usize,
    at: LanePosition,
    len: usize,
}

#[derive(Debug)]
pub(super) struct Batch {
    bytes: Vec<u8>,
    long: Vec<Long>,
    len: usize,
}

impl Batch {
    pub(super) fn new() -> Self {
        let bytes = Vec::with_capacity(BATCH + 4 * HEADER + SHORT);
        Self { bytes, long: Vec::with_capacity(MAX_LONG), len: 0 }
    }

    pub(super) fn clear(&mut self) {
        self.bytes.clear();
        self.long.clear();
        self.len = 0;
    }

    pub(super) fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub(super) fn is_full(&self) -> bool {
        self.len >= MAX_BYTES || self.bytes.len() >= BATCH || self.long.len() == MAX_LONG
    }

    pub(super) fn push(&mut self, frame: Frame) {
        self.bytes.extend_from_slice(&frame.encode());
        self.len += HEADER;
    }

    /// Adds a data frame with the bytes that its lane holds `at`.
    pub(super) fn push_data(&mut self, at: LanePosition, payload: &[u8], urgent: bool) {
        let len = payload.len();
        self.push(Frame::Data { at, len, urgent });
        self.len += len;
        if len <= SHORT {
            self.bytes.extend_from_slice(payload);
        } else {
            self.long.push(Long { after: self.bytes.len(), at, len });
        }
    }

    /// Passes the whole batch to `sink`. `payload` finds each long payload in its lane.
    pub(super) fn with_slices<'a>(
        &'a self,
        payload: impl Fn(LanePosition, usize) -> &'a [u8],
        sink: impl FnOnce(&[IoSlice<'_>]),
    ) {
        if self.long.is_empty() {
            return sink(&[IoSlice::new(&self.bytes)]);
        }
        let mut slices = [IoSlice::new(&[]); 2 * MAX_LONG + 1];
        let mut start = 0;
        for (long, pair) in self.long.iter().zip(slices.chunks_exact_mut(2)) {
            pair[0] = IoSlice::new(&self.bytes[start..long.after]);
            pair[1] = IoSlice::new(payload(long.at, long.len));
            start = long.after;
        }
        let last = 2 * self.long.len();
        slices[last] = IoSlice::new(&self.bytes[start..]);
        sink(&slices[..=last]);
    }
}
