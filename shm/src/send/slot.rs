//! Messages that are being written.

use std::{
    fmt,
    marker::PhantomData,
    ops::{Deref, DerefMut},
};

use eyewall_ring::lane;
use zerocopy::FromBytes;

use super::{Payload, broadcast::Copies};

/// Room in the channel, to write in place: the bytes of one message, or a batch of typed messages.
///
/// It starts out as whatever was there before. Dropping it sends nothing, and neither does dying.
#[must_use = "a slot sends nothing until it is committed or published"]
pub struct Slot<'a, T: Payload + ?Sized = [u8]> {
    pub(super) record: lane::Slot<'a>,
    /// The sender's next sequence number.
    pub(super) sequence: &'a mut u64,
    pub(super) copies: Option<Copies<'a>>,
    pub(super) items: PhantomData<&'a mut T>,
}

impl<T: Payload + ?Sized> Slot<'_, T> {
    /// The sequence number that the slot's first message will have.
    #[inline]
    pub fn sequence(&self) -> u64 {
        *self.sequence
    }

    /// Shortens the slot to `len` bytes or typed messages, if it is longer.
    #[inline]
    pub fn truncate(&mut self, len: usize) {
        self.record.truncate(T::PREFIX + len.min(self.len()) * T::ITEM);
    }

    /// Sends it, and shows it to the receivers at once.
    #[inline(always)]
    pub fn publish(self) {
        self.finish(|record| record.publish());
    }

    /// Sends it as part of a batch, which is faster. The receivers see the batch when a quarter of
    /// the lane has filled, at a [`flush`](crate::Sender::flush), or else after
    /// [`Wait::NAP`](crate::Wait::NAP). They get it even if the sender dies first.
    #[inline(always)]
    pub fn commit(self) {
        self.finish(|record| record.commit());
    }

    #[inline(always)]
    fn finish(self, finish: fn(lane::Slot<'_>)) {
        let messages =
            if T::TYPED { ((self.record.len() - T::PREFIX) / T::ITEM) as u64 } else { 1 };
        if messages == 0 {
            return;
        }
        *self.sequence += messages;
        if self.copies.is_none_or(|copies| copies.deliver(&self.record, messages, finish)) {
            finish(self.record);
        }
    }
}

impl<T: Payload + ?Sized> Deref for Slot<'_, T> {
    type Target = [T::Item];

    #[inline]
    fn deref(&self) -> &[T::Item] {
        <[T::Item]>::ref_from_bytes(&self.record[T::PREFIX..]).expect("reserving checked it")
    }
}

impl<T: Payload + ?Sized> DerefMut for Slot<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T::Item] {
        <[T::Item]>::mut_from_bytes(&mut self.record[T::PREFIX..]).expect("reserving checked it")
    }
}

impl<T: Payload + ?Sized> fmt::Debug for Slot<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Slot")
            .field("sequence", self.sequence)
            .field("len", &self.len())
            .finish_non_exhaustive()
    }
}
