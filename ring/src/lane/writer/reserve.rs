//! The calls that reserve room for a message.

use std::time::{Duration, Instant};

use super::{Slot, Writer};
use crate::{
    Look,
    lane::{SendError, record::Kind},
};

impl Writer {
    /// Reserves `len` bytes to write a message in, if there is room now.
    ///
    /// # Errors
    ///
    /// [`SendError::Full`], and those of [`reserve`](Self::reserve).
    #[inline(always)]
    pub fn try_reserve(&mut self, len: usize) -> Result<Slot<'_>, SendError> {
        if !self.has_room(len) && !self.make_room(len, Look::Everything)? {
            return Err(SendError::Full);
        }
        Ok(self.slot(Kind::Message, len))
    }

    /// Reserves `len` bytes, waiting for room.
    ///
    /// # Errors
    ///
    /// [`SendError::TooLarge`] for more than [`max_in_place`](Self::max_in_place),
    /// [`SendError::Gone`] once it [notices](Self::check_reader) that the reader has left, and
    /// [`SendError::Corrupt`] if the lane is damaged.
    #[inline]
    pub fn reserve(&mut self, len: usize) -> Result<Slot<'_>, SendError> {
        if !self.has_room(len) {
            self.wait(None, |writer, look| writer.make_room(len, look))?;
        }
        Ok(self.slot(Kind::Message, len))
    }

    /// Reserves `len` bytes, waiting no longer than `timeout`.
    ///
    /// # Errors
    ///
    /// [`SendError::TimedOut`], and those of [`reserve`](Self::reserve).
    pub fn reserve_timeout(
        &mut self,
        len: usize,
        timeout: Duration,
    ) -> Result<Slot<'_>, SendError> {
        if !self.has_room(len) {
            let deadline = Instant::now().checked_add(timeout);
            self.wait(deadline, |writer, look| writer.make_room(len, look))?;
        }
        Ok(self.slot(Kind::Message, len))
    }

    /// Reserves `len` bytes from async code.
    ///
    /// # Cancel safety
    ///
    /// A cancelled call has reserved nothing.
    ///
    /// # Errors
    ///
    /// Those of [`reserve`](Self::reserve).
    pub async fn reserve_async(&mut self, len: usize) -> Result<Slot<'_>, SendError> {
        self.wait_async(|writer, look| writer.ready(len, look)).await?;
        Ok(self.slot(Kind::Message, len))
    }

    /// Reserves `len` bytes, if that needs no look at the reader.
    #[inline(always)]
    pub(crate) fn reserve_known_room(&mut self, len: usize) -> Option<Slot<'_>> {
        if self.has_room(len) { Some(self.slot(Kind::Message, len)) } else { None }
    }
}
