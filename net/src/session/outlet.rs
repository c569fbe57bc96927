//! A writer that never waits, for a thread that has other work than one lane.

use std::collections::VecDeque;

use eyewall_ring::{
    __private::Progress,
    Look,
    lane::{Outgoing, SendError, Writer},
};

use super::handle::Handle;

/// What a waiting message is counted as beside its bytes, so that empty ones are bounded too.
const OVERHEAD: usize = 64;

/// Keeps the messages that the lane has no room for, up to the lane's capacity and one message more.
#[derive(Debug)]
pub(crate) struct Outlet {
    pub(crate) writer: Writer,
    max_message: usize,
    waiting: VecDeque<Waiting>,
    waiting_bytes: usize,
}

#[derive(Debug)]
struct Waiting {
    tag: u32,
    bytes: Vec<u8>,
    progress: Progress,
}

impl Outlet {
    pub(crate) fn new(writer: Writer, handle: &Handle) -> Self {
        let max_message = handle.max_message.max(writer.max_in_place());
        Self { writer, max_message, waiting: VecDeque::new(), waiting_bytes: 0 }
    }

    /// Whether any message waits for room.
    #[inline]
    pub(crate) fn is_blocked(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Sends `header` and `body` as one message. An error gives the lengths without the header.
    #[inline]
    pub(crate) fn send(&mut self, tag: u32, header: &[u8], body: &[u8]) -> Result<(), SendError> {
        self.writer.check_reader()?;
        let len = header.len() + body.len();
        if !self.is_blocked()
            && let Ok(mut slot) = self.writer.try_reserve(len)
        {
            slot[..header.len()].copy_from_slice(header);
            slot[header.len()..].copy_from_slice(body);
            slot.set_tag(tag);
            slot.publish();
            return Ok(());
        }
        self.send_later(tag, header, body)
    }

    #[cold]
    fn send_later(&mut self, tag: u32, header: &[u8], body: &[u8]) -> Result<(), SendError> {
        let limit = self.max_message - header.len();
        if body.len() > limit {
            return Err(SendError::TooLarge { len: body.len(), limit });
        }
        self.advance();
        if self.waiting_bytes >= self.writer.capacity() {
            return Err(SendError::Full);
        }
        let bytes = [header, body].concat();
        self.waiting_bytes += bytes.len() + OVERHEAD;
        self.waiting.push_back(Waiting { tag, bytes, progress: Progress::default() });
        self.advance();
        Ok(())
    }

    /// Gives up the messages that wait for room. The reader discards any part of one that it has.
    pub(crate) fn discard_waiting(&mut self) {
        self.waiting.clear();
        self.waiting_bytes = 0;
    }

    /// Moves the waiting messages into the lane as far as there is room. If the reader has left they
    /// are discarded, like those in the lane.
    pub(crate) fn advance(&mut self) {
        while let Some(Waiting { tag, bytes, progress }) = self.waiting.front_mut() {
            let mut message = Outgoing::new(*tag, bytes);
            message.swap_progress(progress);
            if self.writer.advance(&mut message, Look::Everything) == Ok(false) {
                return message.swap_progress(progress);
            }
            self.waiting_bytes -= bytes.len() + OVERHEAD;
            self.waiting.pop_front();
        }
    }
}
