//! Finds the frames in bytes that arrive in pieces of any size. It keeps no payload.

use super::frame::{Frame, HEADER, Violation};

/// A frame without a payload, or the next part of one that has.
#[derive(Debug)]
pub(super) struct Piece<'a> {
    pub(super) frame: Frame,
    /// Where `payload` lies within the frame's.
    pub(super) offset: usize,
    pub(super) payload: &'a [u8],
}

impl Piece<'_> {
    pub(super) fn is_last(&self) -> bool {
        self.offset + self.payload.len() == self.frame.payload()
    }
}

#[derive(Debug, Default)]
pub(super) struct Decoder {
    header: [u8; HEADER],
    filled: usize,
    /// The frame whose payload is arriving, and how much of it has.
    current: Option<(Frame, usize)>,
}

impl Decoder {
    pub(super) fn is_within_frame(&self) -> bool {
        self.filled != 0 || self.current.is_some()
    }

    /// Takes the next piece off the front of `input`. `None` means that `input` is used up.
    pub(super) fn next<'a>(
        &mut self,
        input: &mut &'a [u8],
    ) -> Result<Option<Piece<'a>>, Violation> {
        let (frame, offset) = match self.current {
            Some(current) => current,
            None => {
                let part = take(input, HEADER - self.filled);
                self.header[self.filled..][..part.len()].copy_from_slice(part);
                self.filled += part.len();
                if self.filled < HEADER {
                    return Ok(None);
                }
                self.filled = 0;
                (Frame::decode(self.header)?, 0)
            }
        };
        let piece = Piece { frame, offset, payload: take(input, frame.payload() - offset) };
        self.current = (!piece.is_last()).then_some((frame, offset + piece.payload.len()));
        Ok((piece.is_last() || !piece.payload.is_empty()).then_some(piece))
    }
}

/// Takes up to `most` bytes off the front of `input`.
pub(super) fn take<'a>(input: &mut &'a [u8], most: usize) -> &'a [u8] {
    let (taken, rest) = input.split_at(most.min(input.len()));
    *input = rest;
    taken
}
