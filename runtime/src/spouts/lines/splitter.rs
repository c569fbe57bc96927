//! Cuts a stream of bytes into chunks of whole lines. It does no I/O.

use std::{io, mem};

use memchr::memchr_iter;

use super::position::Cursor;
use crate::config::encoding::Encoding;

/// Whole lines as UTF-8, which has not been checked yet.
pub(super) struct Chunk {
    pub(super) text: Vec<u8>,
    pub(super) encoding: Encoding,
    /// Where to go on from if none of these lines is emitted, and if all are.
    pub(super) start: Cursor,
    pub(super) end: Cursor,
}

#[derive(Default)]
pub(super) struct Splitter {
    /// `None` until enough bytes have come to tell.
    encoding: Option<Encoding>,
    /// The bytes after the cursor.
    pending: Vec<u8>,
    /// How many of the pending bytes are known to hold no line end.
    searched: usize,
    cursor: Cursor,
}

impl Splitter {
    /// Goes on at `cursor`, in a file that begins with `head`.
    pub(super) fn resume(cursor: Cursor, head: &[u8]) -> io::Result<Self> {
        let encoding = if cursor.offset == 0 { None } else { Some(Encoding::detect(head)?.0) };
        Ok(Self { encoding, cursor, ..Self::default() })
    }

    pub(super) fn cursor(&self) -> Cursor {
        self.cursor
    }

    /// Returns the offset in the stream of the next byte to be pushed.
    pub(super) fn next_offset(&self) -> u64 {
        self.cursor.offset + self.pending.len() as u64
    }

    pub(super) fn has_unfinished_line(&self) -> bool {
        !self.pending.is_empty()
    }

    /// Returns a lower bound on the length in UTF-8 of the unfinished line, without its line end.
    pub(super) fn unfinished_len(&self) -> usize {
        let unit_len = self.encoding.map_or(usize::MAX, |encoding| encoding.newline().len());
        (self.pending.len() / unit_len).saturating_sub(1)
    }

    /// Leaves out a run of zeros at the start of the stream, and returns the rest of `bytes`.
    pub(super) fn skip_leading_zeros<'a>(&mut self, bytes: &'a [u8]) -> &'a [u8] {
        let is_in_leading_zeros = match self.encoding {
            // Fewer zeros could be part of a character in UTF-16 or UTF-32, which `push` refuses.
            None => bytes.starts_with(&[0; 4]),
            Some(encoding) => encoding == Encoding::Utf8 && self.cursor.lines_before == 0,
        };
        if !is_in_leading_zeros || !self.pending.is_empty() {
            return bytes;
        }
        let zeros = bytes.iter().take_while(|&&byte| byte == 0).count();
        self.encoding = Some(Encoding::Utf8);
        self.cursor.offset += zeros as u64;
        &bytes[zeros..]
    }

    /// Adds bytes, and returns the lines that they complete.
    pub(super) fn push(&mut self, bytes: &[u8]) -> io::Result<Option<Chunk>> {
        self.pending.extend_from_slice(bytes);
        if self.encoding.is_none() && Encoding::is_undecided(&self.pending) {
            return Ok(None);
        }
        let encoding = self.detect_encoding()?;
        let searched = self.searched;
        let found = encoding.end_of_last_line(&self.pending[searched..]);
        let chunk = found.map(|end| self.cut(searched + end, encoding));
        self.searched = self.pending.len() - self.pending.len() % encoding.newline().len();
        Ok(chunk)
    }

    /// Returns the last line of the stream, if it has no line end.
    pub(super) fn finish(&mut self) -> io::Result<Option<Chunk>> {
        if self.pending.is_empty() {
            return Ok(None);
        }
        let encoding = self.detect_encoding()?;
        self.searched = 0;
        Ok(Some(self.cut(self.pending.len(), encoding)))
    }

    fn detect_encoding(&mut self) -> io::Result<Encoding> {
        if let Some(encoding) = self.encoding {
            return Ok(encoding);
        }
        let (encoding, mark_len) = Encoding::detect(&self.pending)?;
        self.pending.drain(..mark_len);
        self.cursor.offset += mark_len as u64;
        self.encoding = Some(encoding);
        Ok(encoding)
    }

    /// Takes the first `len` pending bytes, less the lines that an earlier run has emitted.
    fn cut(&mut self, len: usize, encoding: Encoding) -> Chunk {
        let rest = self.pending.split_off(len);
        let mut text = encoding.to_utf8(mem::replace(&mut self.pending, rest));
        let start = self.cursor;
        let is_mid_line = !text.ends_with(b"\n");
        let lines_before = start.lines_before + count_newlines(&text) + u64::from(is_mid_line);
        self.cursor = Cursor {
            offset: start.offset + len as u64,
            lines_before,
            lines_emitted: lines_before.max(start.lines_emitted),
            is_mid_line,
        };

        let to_skip = start.lines_emitted.saturating_sub(start.lines_before) as usize;
        let skipped = text.split_inclusive(|&byte| byte == b'\n').take(to_skip);
        let skipped_len: usize = skipped.map(<[u8]>::len).sum();
        text.drain(..skipped_len);
        Chunk { text, encoding, start, end: self.cursor }
    }
}

pub(super) fn count_newlines(bytes: &[u8]) -> u64 {
    memchr_iter(b'\n', bytes).count() as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Pushes `bytes` in random pieces, and returns the chunks.
    fn split(mut splitter: Splitter, mut bytes: &[u8], random: &mut fastrand::Rng) -> Vec<Chunk> {
        let mut chunks = Vec::new();
        while !bytes.is_empty() {
            let (piece, rest) = bytes.split_at(random.usize(1..=bytes.len().min(12)));
            chunks.extend(splitter.push(piece).unwrap());
            bytes = rest;
        }
        chunks.extend(splitter.finish().unwrap());
        chunks
    }

    fn text_of(chunks: &[Chunk]) -> String {
        String::from_utf8(chunks.iter().flat_map(|chunk| chunk.text.clone()).collect()).unwrap()
    }

    #[test]
    fn a_stream_in_any_pieces_resumes_after_any_line() {
        // In UTF-16, the bytes of a line feed also occur across the two characters of "ਊĀ".
        let lines = ["a\n", "\n", "é𝄞\r\n", "ਊĀਊ\n", "b\n", "last"];
        let marked = format!("\u{feff}{}", lines.concat());
        let utf16 = |unit: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(unit).collect();
        let streams: [Vec<u8>; 4] = [
            lines.concat().into(),
            marked.clone().into(),
            utf16(u16::to_le_bytes),
            utf16(u16::to_be_bytes),
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for stream in streams.iter().cycle().take(200) {
            let chunks = split(Splitter::default(), stream, &mut random);
            assert_eq!(text_of(&chunks), lines.concat());
            for chunk in chunks {
                for lines_emitted in chunk.start.lines_before..=chunk.end.lines_before {
                    let cursor = Cursor { lines_emitted, ..chunk.start };
                    let resumed = Splitter::resume(cursor, stream).unwrap();
                    let rest = split(resumed, &stream[cursor.offset as usize..], &mut random);
                    assert_eq!(text_of(&rest), lines[lines_emitted as usize..].concat());
                }
            }
        }
    }
}
