//! The encodings that people save text in: UTF-8 with or without a byte order mark, and UTF-16 with one.

use std::io::{self, Read};

use memchr::memrchr;

/// A byte that never occurs in UTF-8. It stands in for invalid UTF-16, so that the check for valid
/// UTF-8 finds the fault on the right line. U+FFFD would not do, since valid text may contain it.
const INVALID: u8 = 0xff;

const BYTE_ORDER_MARKS: [(&[u8], Encoding); 3] = [
    (b"\xef\xbb\xbf", Encoding::Utf8),
    (b"\xff\xfe", Encoding::Utf16Le),
    (b"\xfe\xff", Encoding::Utf16Be),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Encoding {
    Utf8,
    Utf16Le,
    Utf16Be,
}

impl Encoding {
    /// Whether `start` is too short to tell the encoding from, because it may be part of a mark.
    pub(crate) fn is_undecided(start: &[u8]) -> bool {
        BYTE_ORDER_MARKS.iter().any(|(mark, _)| mark.len() > start.len() && mark.starts_with(start))
    }

    /// Returns the encoding of the text that begins with `start`, and the length of its mark.
    pub(crate) fn detect(start: &[u8]) -> io::Result<(Self, usize)> {
        // Latin letters in these encodings are valid UTF-8 too, so no later check would notice.
        if let [1..=255, 0, _, 0, ..] | [0, _, 0, 1..=255, ..] | [0xff, 0xfe, 0, 0, ..] = start {
            let cause = "it looks like UTF-32, or UTF-16 with no byte order mark; save it as UTF-8";
            return Err(io::Error::new(io::ErrorKind::InvalidData, cause));
        }
        let marked = BYTE_ORDER_MARKS.into_iter().find(|(mark, _)| start.starts_with(mark));
        Ok(marked.map_or((Self::Utf8, 0), |(mark, encoding)| (encoding, mark.len())))
    }

    pub(crate) fn name(self) -> &'static str {
        if self == Self::Utf8 { "UTF-8" } else { "UTF-16" }
    }

    /// Returns the bytes of a line feed, which is one code unit.
    pub(crate) fn newline(self) -> &'static [u8] {
        match self {
            Self::Utf8 => b"\n",
            Self::Utf16Le => b"\n\0",
            Self::Utf16Be => b"\0\n",
        }
    }

    /// Returns the position just after the last line feed. `bytes` must start with a whole code unit.
    pub(crate) fn end_of_last_line(self, bytes: &[u8]) -> Option<usize> {
        if self == Self::Utf8 {
            return Some(memrchr(b'\n', bytes)? + 1);
        }
        Some(2 * bytes.chunks_exact(2).rposition(|unit| unit == self.newline())? + 2)
    }

    /// Converts text to UTF-8. The result is invalid wherever the input is.
    pub(crate) fn to_utf8(self, bytes: Vec<u8>) -> Vec<u8> {
        let read_unit = match self {
            Self::Utf8 => return bytes,
            Self::Utf16Le => u16::from_le_bytes,
            Self::Utf16Be => u16::from_be_bytes,
        };
        let (units, odd_byte) = bytes.as_chunks();
        let mut converted = Vec::with_capacity(units.len());
        for character in char::decode_utf16(units.iter().copied().map(read_unit)) {
            match character {
                Ok(character) => converted.extend(character.encode_utf8(&mut [0; 4]).bytes()),
                Err(_) => converted.push(INVALID),
            }
        }
        if !odd_byte.is_empty() {
            converted.push(INVALID);
        }
        converted
    }
}

/// Reads all of `source` as unchecked UTF-8. If the text is longer than `limit`, so is the result,
/// but the rest of it may be left unread.
pub(crate) fn read_to_utf8(source: impl Read, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    // UTF-16 takes at most twice the bytes of UTF-8, plus those of its mark.
    source.take(2 * limit as u64 + 4).read_to_end(&mut bytes)?;
    let (encoding, mark_len) = Encoding::detect(&bytes)?;
    bytes.drain(..mark_len);
    Ok(encoding.to_utf8(bytes))
}
