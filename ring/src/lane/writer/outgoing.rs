//! Sending a message that is already in memory, in fragments if it is too long for the lane.

use std::time::{Duration, Instant};

use super::Writer;
use crate::{
    Look,
    lane::{
        SendError,
        record::{HEADER, Kind},
    },
};

/// A message on its way into a lane, for [`Writer::advance`] or [`Writer::advance_async`].
///
/// If the writer turns to another message before this one is whole, the reader discards the part
/// that it has, and the next `advance` starts this one again.
///
/// ```
/// use eyewall_ring::{Look, lane::{self, Outgoing, RecvError}};
///
/// // One thread passes a message that is longer than the whole lane.
/// let (mut writer, mut reader) = lane::Builder::new(256).build()?;
/// let mut message = Outgoing::new(7, &[1; 1000]);
/// while !writer.advance(&mut message, Look::Everything)? {
///     assert_eq!(reader.try_recv().unwrap_err(), RecvError::Empty);
/// }
/// let whole = reader.try_recv()?;
/// assert_eq!((whole.tag(), whole.len()), (7, 1000));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Outgoing<'a> {
    tag: u32,
    bytes: &'a [u8],
    pub(super) stage: Stage,
}

/// How much of a message is in the lane.
#[derive(Clone, Copy, Debug)]
pub(super) enum Stage {
    Unopened,
    /// `sent` bytes have gone in fragments, after which the writer stood at `head`.
    Open {
        sent: usize,
        head: u64,
    },
    Done,
}

/// How much of a message is in the lane, kept apart from the message's bytes.
#[derive(Debug)]
pub struct Progress(Stage);

impl Default for Progress {
    fn default() -> Self {
        Self(Stage::Unopened)
    }
}

impl<'a> Outgoing<'a> {
    /// A message with these bytes and this tag.
    #[inline]
    pub fn new(tag: u32, bytes: &'a [u8]) -> Self {
        Self { tag, bytes, stage: Stage::Unopened }
    }

    pub(crate) fn swap_stage(&mut self, progress: &mut Progress) {
        std::mem::swap(&mut self.stage, &mut progress.0);
    }
}

impl Writer {
    /// Copies `bytes` into the lane and publishes them, waiting for room. A message that does not
    /// fit [in place](Self::max_in_place) goes in fragments, as the reader takes them.
    ///
    /// # Errors
    ///
    /// [`SendError::TooLarge`] for more than the [limit](crate::lane::Builder::max_message),
    /// [`SendError::Gone`] if the reader has left, and [`SendError::Corrupt`] if the lane is
    /// damaged.
    #[inline]
    pub fn send(&mut self, bytes: &[u8]) -> Result<(), SendError> {
        self.send_until(bytes, || None)
    }

    /// Like [`send`](Self::send), but gives up after `timeout`, having delivered nothing.
    ///
    /// # Errors
    ///
    /// [`SendError::TimedOut`], and those of [`send`](Self::send).
    pub fn send_timeout(&mut self, bytes: &[u8], timeout: Duration) -> Result<(), SendError> {
        self.send_until(bytes, || Instant::now().checked_add(timeout))
    }

    /// Like [`send`](Self::send), if there is room now. The message must fit
    /// [in place](Self::max_in_place).
    ///
    /// # Errors
    ///
    /// [`SendError::Full`], and those of [`send`](Self::send).
    #[inline]
    pub fn try_send(&mut self, bytes: &[u8]) -> Result<(), SendError> {
        self.check_reader()?;
        let mut slot = self.try_reserve(bytes.len())?;
        slot.copy_from_slice(bytes);
        slot.publish();
        Ok(())
    }

    /// Like [`send`](Self::send), from async code.
    ///
    /// # Cancel safety
    ///
    /// A cancelled send delivers nothing. If the message goes in fragments, the reader discards
    /// those that it has, and a new call starts from the first. To carry on where a cancel left off,
    /// use [`advance_async`](Self::advance_async).
    ///
    /// # Errors
    ///
    /// Those of [`send`](Self::send).
    pub async fn send_async(&mut self, bytes: &[u8]) -> Result<(), SendError> {
        self.advance_async(&mut Outgoing::new(0, bytes)).await
    }

    /// Publishes the rest of `message` from async code, waiting for room.
    ///
    /// # Cancel safety
    ///
    /// `message` remembers how much of it is in the lane, so the next call with it carries on from
    /// there. Until a call finishes, the reader gets nothing of it. A call with a finished message
    /// does nothing.
    ///
    /// ```
    /// use eyewall_ring::lane::{self, Outgoing};
    /// use std::{pin::pin, task::{Context, Waker}};
    ///
    /// let (mut writer, mut reader) = lane::Builder::new(256).build()?;
    /// let mut message = Outgoing::new(0, &[7; 10_000]);
    /// // Each future is polled once and dropped, as by a `select!` whose other branch wins.
    /// let mut cx = Context::from_waker(Waker::noop());
    /// while pin!(writer.advance_async(&mut message)).poll(&mut cx)?.is_pending() {
    ///     assert!(reader.try_recv().is_err());
    /// }
    /// assert_eq!(reader.try_recv()?.len(), 10_000);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [`send`](Self::send).
    pub async fn advance_async(&mut self, message: &mut Outgoing<'_>) -> Result<(), SendError> {
        self.wait_async(|writer, look| writer.advance(message, look)).await
    }

    #[inline]
    fn send_until(
        &mut self,
        bytes: &[u8],
        deadline: impl FnOnce() -> Option<Instant>,
    ) -> Result<(), SendError> {
        let mut message = Outgoing::new(0, bytes);
        if self.advance(&mut message, Look::Batches)? {
            return Ok(());
        }
        self.wait(deadline(), |writer, look| writer.advance(&mut message, look))
    }

    /// Publishes as much of `message` as there is room for, and returns whether that was all.
    /// This is [`send`](Self::send) for a caller that does its own waiting.
    ///
    /// # Errors
    ///
    /// Those of [`send`](Self::send).
    #[inline]
    pub fn advance(&mut self, message: &mut Outgoing<'_>, look: Look) -> Result<bool, SendError> {
        if matches!(message.stage, Stage::Done) {
            return Ok(true);
        }
        self.check_reader()?;
        let done = if message.bytes.len() > self.max_in_place() {
            self.advance_in_fragments(message, look)?
        } else {
            self.put(Kind::Message, message.tag, message.bytes, look)?
        };
        if done {
            message.stage = Stage::Done;
        }
        Ok(done)
    }

    #[cold]
    fn advance_in_fragments(
        &mut self,
        message: &mut Outgoing<'_>,
        look: Look,
    ) -> Result<bool, SendError> {
        let len = message.bytes.len();
        let limit = self.settings.max_message;
        if len > limit {
            return Err(SendError::TooLarge { len, limit: limit.max(self.max_in_place()) });
        }
        let mut sent = match message.stage {
            // If another record came in between, the reader has discarded the earlier fragments.
            Stage::Open { sent, head } if head == self.head => sent,
            _ => {
                if !self.put(Kind::Large, message.tag, &(len as u64).to_le_bytes(), look)? {
                    return Ok(false);
                }
                0
            }
        };
        for fragment in message.bytes[sent..].chunks(self.capacity() / 4 - HEADER) {
            if !self.put(Kind::Fragment, 0, fragment, look)? {
                break;
            }
            sent += fragment.len();
        }
        message.stage = Stage::Open { sent, head: self.head };
        Ok(sent == len)
    }

    /// Publishes one record, and returns false if there is no room for it.
    #[inline]
    fn put(&mut self, kind: Kind, tag: u32, bytes: &[u8], look: Look) -> Result<bool, SendError> {
        let ready = self.ready(bytes.len(), look)?;
        if ready {
            let mut slot = self.slot(kind, bytes.len());
            slot.set_tag(tag);
            slot.copy_from_slice(bytes);
            slot.publish();
        }
        Ok(ready)
    }
}
