//! The calls that receive a message.

use std::time::{Duration, Instant};

use super::{Message, Next, Reader};
use crate::{Interest, Look, cooperate::cooperate, lane::RecvError};

impl Reader {
    /// The next message, if there is one now.
    ///
    /// # Errors
    ///
    /// [`RecvError::Empty`], and those of [`recv`](Self::recv).
    #[inline]
    pub fn try_recv(&mut self) -> Result<Message<'_>, RecvError> {
        self.recv_with(|reader| reader.find(Look::Everything)?.ok_or(RecvError::Empty))
    }

    /// The next message, waiting for it.
    ///
    /// # Errors
    ///
    /// [`RecvError::Gone`] once the writer has left and all that it committed has been read,
    /// [`RecvError::TooLarge`] in place of a message that is over this end's
    /// [limit](crate::lane::Builder::max_message), and [`RecvError::Corrupt`] if the lane is damaged.
    #[inline]
    pub fn recv(&mut self) -> Result<Message<'_>, RecvError> {
        self.recv_with(|reader| reader.wait(None))
    }

    /// The next message, waiting no longer than `timeout`.
    ///
    /// # Errors
    ///
    /// [`RecvError::TimedOut`], and those of [`recv`](Self::recv).
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<Message<'_>, RecvError> {
        self.recv_with(|reader| reader.wait(Instant::now().checked_add(timeout)))
    }

    /// The next message, from async code.
    ///
    /// # Cancel safety
    ///
    /// A cancelled call loses nothing. The reader keeps the fragments of a large message that have
    /// come so far, and the next call carries on with them.
    ///
    /// # Errors
    ///
    /// Those of [`recv`](Self::recv).
    pub async fn recv_async(&mut self) -> Result<Message<'_>, RecvError> {
        cooperate().await;
        let next = match self.next(Look::Everything)? {
            Some(next) => next,
            None => {
                let doorbell = self.settings.own.clone();
                doorbell
                    .wait_until_async(Interest::DATA, |look| self.find(look).transpose())
                    .await?
            }
        };
        Ok(self.lend(next))
    }

    /// Whether there is a message now, for a caller that does its own waiting. If so,
    /// [`take`](Self::take) returns it and the rest of its batch.
    ///
    /// # Errors
    ///
    /// Those of [`recv`](Self::recv).
    #[inline]
    pub fn ready(&mut self, look: Look) -> Result<bool, RecvError> {
        Ok(self.next(look)?.is_some())
    }

    /// The next message of the batch that [`ready`](Self::ready) found, which is at most a quarter
    /// of the lane or one message. `None` does not mean that the lane is empty.
    #[inline(always)]
    pub fn take(&mut self) -> Option<Message<'_>> {
        let assembled = || (self.last_fragment != 0).then_some(Next::Assembled);
        let next = self.peek().or_else(assembled)?;
        Some(self.lend(next))
    }

    /// Like `take`, if the message lies in place and has this tag.
    #[inline(always)]
    pub(crate) fn take_in_place_with(&mut self, tag: u32) -> Option<Message<'_>> {
        let header = self.peek_header().filter(|header| header.tag() == tag)?;
        Some(self.lend(Next::InPlace(header)))
    }

    #[inline]
    fn recv_with(
        &mut self,
        find: impl FnOnce(&mut Self) -> Result<Next, RecvError>,
    ) -> Result<Message<'_>, RecvError> {
        let next = self.peek().map_or_else(|| find(self), Ok)?;
        Ok(self.lend(next))
    }

    fn wait(&mut self, deadline: Option<Instant>) -> Result<Next, RecvError> {
        if let Some(next) = self.find(Look::Batches)? {
            return Ok(next);
        }
        let doorbell = self.settings.own.clone();
        let wait = self.settings.wait;
        let poll = |look| self.find(look).transpose();
        doorbell.wait_until(wait, Interest::DATA, deadline, poll).ok_or(RecvError::TimedOut)?
    }
}
