//! The bytes that wait to be written to a child.

use std::io::{self, Write};

#[derive(Default)]
pub(super) struct Outbox {
    /// Messages are appended to this. Only its end is sure to be unsent.
    pub(super) bytes: Vec<u8>,
    /// How many of `bytes` have been sent.
    sent: usize,
    /// How many bytes were sent before those.
    removed: u64,
}

impl Outbox {
    pub(super) fn is_empty(&self) -> bool {
        self.sent == self.bytes.len()
    }

    /// Returns the place in the child's input that the next message will have.
    pub(super) fn position(&self) -> u64 {
        self.removed + self.bytes.len() as u64
    }

    /// Returns how many bytes have been sent in all.
    pub(super) fn total_sent(&self) -> u64 {
        self.removed + self.sent as u64
    }

    /// Writes once, unless there is nothing to send.
    pub(super) fn send_to(&mut self, mut pipe: impl Write) -> io::Result<()> {
        if !self.is_empty() {
            self.sent += pipe.write(&self.bytes[self.sent..])?;
        }
        if self.sent >= self.bytes.len() / 2 {
            self.removed += self.sent as u64;
            self.bytes.drain(..std::mem::take(&mut self.sent));
        }
        Ok(())
    }
}
