//! Reads text as people save it: UTF-8 with or without a byte order mark, or UTF-16 with one.

use std::io::{self, Read};

/// A byte that UTF-8 never has. It stands in for broken UTF-16, so that whoever checks the text
/// finds the fault on its line.
const INVALID: u8 = 0xff;

/// Yields the text of `source` as UTF-8, unchecked and without its byte order mark.
pub(crate) struct Decoder<R> {
    source: R,
    encoding: Option<Encoding>,
    /// A terminal gives its end of file only once.
    ended: bool,
    /// Read from the source, and not yet decoded.
    raw: Vec<u8>,
    /// Decoded, and not yet handed out.
    decoded: io::Cursor<Vec<u8>>,
}

#[derive(Clone, Copy)]
enum Encoding {
    Utf8,
    Utf16(fn([u8; 2]) -> u16),
}

const MARKS: [(&[u8], Encoding); 3] = [
    (b"\xef\xbb\xbf", Encoding::Utf8),
    (b"\xff\xfe", Encoding::Utf16(u16::from_le_bytes)),
    (b"\xfe\xff", Encoding::Utf16(u16::from_be_bytes)),
];

impl<R: Read> Decoder<R> {
    pub(crate) fn new(source: R) -> Self {
        Self {
            source,
            encoding: None,
            ended: false,
            raw: Vec::new(),
            decoded: io::Cursor::default(),
        }
    }

    pub(crate) fn encoding(&self) -> &'static str {
        if matches!(self.encoding, Some(Encoding::Utf16(_))) { "UTF-16" } else { "UTF-8" }
    }

    /// Reads once more, and says whether anything came.
    fn fill(&mut self) -> io::Result<bool> {
        let mut block = [0; 8192];
        let len = if self.ended { 0 } else { self.source.read(&mut block)? };
        self.ended = len == 0;
        self.raw.extend(&block[..len]);
        Ok(len > 0)
    }

    /// Reads no further than it takes to tell, since the source may be a terminal.
    fn sniff(&mut self) -> io::Result<Encoding> {
        let undecided =
            |raw: &[u8]| MARKS.iter().any(|(m, _)| m.len() > raw.len() && m.starts_with(raw));
        while undecided(&self.raw) && self.fill()? {}
        // Latin letters in these are valid UTF-8 too, so no later check would notice.
        if let [1..=255, 0, _, 0, ..] | [0, _, 0, 1..=255, ..] | [0xff, 0xfe, 0, 0, ..] =
            self.raw[..]
        {
            let cause = "it looks like UTF-32, or UTF-16 with no byte order mark; save it as UTF-8";
            return Err(io::Error::new(io::ErrorKind::InvalidData, cause));
        }
        let mark = MARKS.into_iter().find(|(mark, _)| self.raw.starts_with(mark));
        let (mark, encoding) = mark.unwrap_or((b"", Encoding::Utf8));
        self.raw.drain(..mark.len());
        if let Encoding::Utf8 = encoding {
            self.decoded = io::Cursor::new(std::mem::take(&mut self.raw));
        }
        self.encoding = Some(encoding);
        Ok(encoding)
    }

    /// Decodes all whole characters of `raw`, after reading until there is one or the source ends.
    fn decode(&mut self, unit: fn([u8; 2]) -> u16) -> io::Result<()> {
        let mut decoded = Vec::new();
        loop {
            let mut units = self.raw.as_chunks().0;
            if units.last().is_some_and(|&last| (0xd800..0xdc00).contains(&unit(last))) {
                units = &units[..units.len() - 1];
            }
            for character in char::decode_utf16(units.iter().copied().map(unit)) {
                match character {
                    Ok(character) => decoded.extend(character.encode_utf8(&mut [0; 4]).bytes()),
                    Err(_) => decoded.push(INVALID),
                }
            }
            self.raw.drain(..2 * units.len());
            if !decoded.is_empty() {
                break;
            }
            if !self.fill()? {
                decoded.extend(self.raw.drain(..).map(|_| INVALID));
                break;
            }
        }
        self.decoded = io::Cursor::new(decoded);
        Ok(())
    }
}

impl<R: Read> Read for Decoder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let encoding = self.encoding.map_or_else(|| self.sniff(), Ok)?;
        match (self.decoded.read(buffer)?, encoding) {
            (0, Encoding::Utf8) if !self.ended => self.source.read(buffer),
            (0, Encoding::Utf16(unit)) => {
                self.decode(unit).and_then(|()| self.decoded.read(buffer))
            }
            (len, _) => Ok(len),
        }
    }
}
