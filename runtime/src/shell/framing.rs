//! Splits a child's output into messages. Each is followed by a line that says `end`.

use std::{
    io::{self, Read},
    ops::Range,
};

use memchr::memchr;

use crate::config::keys;

/// The most that one read takes, which is what a pipe holds.
const READ_BYTES: usize = 64 << 10;
/// How much of a wrong message an error quotes.
const QUOTED_BYTES: usize = 200;

/// What follows each message to a child.
pub(super) const END: &[u8] = b"\nend\n";

/// A child has written something that the protocol does not allow.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum ProtocolError {
    #[error(
        "its child wrote {0} to standard output, which carries only the protocol's messages; print \
         to standard error instead"
    )]
    Stray(String),
    #[error(
        "its child wrote {quote} to standard output, which is not one of the protocol's messages: \
         {cause}"
    )]
    Malformed { quote: String, cause: String },
    #[error(
        "its child wrote a message that is over the limit of {limit} bytes ({})",
        keys::SUBPROCESS_MAX_MESSAGE
    )]
    TooLarge { limit: usize },
}

/// Quotes the start of some output, on one line.
pub(super) fn quote(bytes: &[u8]) -> String {
    let bytes = bytes.trim_ascii();
    let shown = &bytes[..bytes.len().min(QUOTED_BYTES)];
    let mut quoted = String::from('`');
    for character in String::from_utf8_lossy(shown).chars() {
        if character.is_control() {
            quoted.extend(character.escape_default());
        } else {
            quoted.push(character);
        }
    }
    quoted + if shown.len() < bytes.len() { "...`" } else { "`" }
}

pub(crate) struct Deframer {
    /// Only the first `filled` bytes are output.
    buffer: Vec<u8>,
    filled: usize,
    /// Where the next message begins.
    start: usize,
    /// Where the last line begins, which is not known to be complete.
    line: usize,
    /// There is no line feed from `line` up to here.
    searched: usize,
    limit: usize,
}

impl Deframer {
    pub(crate) fn new(limit: usize) -> Self {
        Self { buffer: Vec::new(), filled: 0, start: 0, line: 0, searched: 0, limit }
    }

    /// Reads once, and returns the number of bytes. The places of earlier messages become invalid.
    pub(crate) fn read_from(&mut self, mut source: impl Read) -> io::Result<usize> {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.filled, 0);
            self.filled -= self.start;
            self.line -= self.start;
            self.searched -= self.start;
            self.start = 0;
        }
        let end = self.filled + READ_BYTES;
        if self.buffer.len() < end {
            self.buffer.resize(end, 0);
        } else if self.buffer.len() > 16 * end {
            self.buffer.truncate(end);
            self.buffer.shrink_to_fit();
        }
        let len = source.read(&mut self.buffer[self.filled..end])?;
        self.filled += len;
        Ok(len)
    }

    /// Returns the place of the next message, if all of it has been read.
    pub(crate) fn next_message(&mut self) -> Result<Option<Range<usize>>, ProtocolError> {
        let output = &self.buffer[..self.filled];
        let unread = output[self.start..].trim_ascii_start();
        self.start = output.len() - unread.len();
        self.line = self.line.max(self.start);
        self.searched = self.searched.max(self.start);
        // This does not wait for an `end`, which stray output may never be followed by.
        if unread.first().is_some_and(|&first| first != b'{') {
            let line = &unread[..memchr(b'\n', unread).unwrap_or(unread.len())];
            return Err(ProtocolError::Stray(quote(line)));
        }

        let too_large = ProtocolError::TooLarge { limit: self.limit };
        while let Some(offset) = memchr(b'\n', &output[self.searched..]) {
            let line = self.line..self.searched + offset;
            self.line = line.end + 1;
            self.searched = self.line;
            if matches!(&output[line.clone()], b"end" | b"end\r") {
                let message = self.start..line.start - 1;
                self.start = self.line;
                return if message.len() > self.limit { Err(too_large) } else { Ok(Some(message)) };
            }
        }
        self.searched = output.len();
        if unread.len() > self.limit + END.len() { Err(too_large) } else { Ok(None) }
    }

    pub(crate) fn bytes(&self, message: Range<usize>) -> &[u8] {
        &self.buffer[message]
    }

    /// Makes the message that was just returned the next one again.
    pub(super) fn put_back(&mut self, message: Range<usize>) {
        self.start = message.start;
        self.line = message.start;
        self.searched = message.start;
    }
}
