//! What only Eyewall's other crates may use. They ask for this exact version, since any release may
//! change these items.
//!
//! Every hidden item of this crate is here. That includes the hidden methods of public types, which
//! forward to the crate's own.

use std::{
    task::{Context, Poll},
    time::Duration,
};

use crate::{
    Doorbell, Interest, Look,
    lane::{Corrupt, Message, Outgoing, Reader, SendError, Slot, Writer},
};
pub use crate::{
    cooperate::{Cooperation, cooperate},
    doorbell::Ticket,
    lane::writer::Progress,
    text::text,
};

/// For a thread that sleeps in a loop of its own.
impl Doorbell {
    /// Announces that this thread is about to sleep. Check the condition once more, with the same
    /// `look`, and then call [`sleep`](Self::sleep).
    ///
    /// With [`Look::Batches`] only a flush is sure to end the sleep, so give it a time-out.
    #[doc(hidden)]
    pub fn arm(&self, interest: Interest, look: Look) -> Ticket {
        self.arm_thread(interest, look)
    }

    /// Sleeps until the bell rings or `timeout` passes. It may also return for no reason.
    #[doc(hidden)]
    pub fn sleep(&self, ticket: Ticket, timeout: Option<Duration>) {
        self.sleep_on(ticket, timeout);
    }

    /// The futex word, for a caller that sleeps on several at once in place of calling `sleep`.
    #[doc(hidden)]
    #[cfg(not(eyewall_loom))]
    pub fn word_ptr(&self) -> *const u32 {
        self.word().as_ptr()
    }

    /// Whether the last waits were long and few messages came between them. A waiter should then
    /// neither spin nor nap, but arm the doorbell with [`Look::Everything`] at once.
    #[doc(hidden)]
    #[inline]
    pub fn is_lightly_loaded(&self) -> bool {
        self.has_light_traffic()
    }

    /// Takes note of how long a wait took, for [`is_lightly_loaded`](Self::is_lightly_loaded).
    #[doc(hidden)]
    #[inline]
    pub fn record_wait(&self, waited: Duration) {
        self.record_duration(waited);
    }
}

impl Reader {
    /// Like [`take`](Self::take), if the message lies in place and has this tag.
    #[doc(hidden)]
    #[inline(always)]
    pub fn take_tagged(&mut self, tag: u32) -> Option<Message<'_>> {
        self.take_in_place_with(tag)
    }

    /// The tag of the message that [`take`](Self::take) would return, if it lies in place.
    #[doc(hidden)]
    #[inline]
    pub fn next_tag(&self) -> Option<u32> {
        self.peek_tag()
    }

    /// The cheapest look, for a spin loop: whether a finished batch holds anything unread. If that
    /// starts with a message in place, [`take`](Self::take) returns it. Only [`ready`](Self::ready)
    /// finds anything else, such as that the writer has left.
    #[doc(hidden)]
    #[inline]
    pub fn glance(&mut self) -> bool {
        self.poll_published()
    }

    /// Call this before each [`glance`](Self::glance) for a single message. Its bytes then come
    /// together with the writer's position, and not after it.
    #[doc(hidden)]
    #[inline]
    pub fn prefetch(&self) {
        self.prefetch_next_record();
    }

    /// Whether all has been read that the last look at the writer found. It does not look again.
    #[doc(hidden)]
    #[inline]
    pub fn has_caught_up(&self) -> bool {
        self.has_read_all_found()
    }

    /// Whether the writer has committed another record after the message that
    /// [`take`](Self::take) would return. It consumes nothing, and padding does not count.
    ///
    /// # Errors
    ///
    /// [`Corrupt`] if the writer's position is impossible.
    #[doc(hidden)]
    pub fn is_followed(&mut self) -> Result<bool, Corrupt> {
        self.has_record_after_next()
    }

    /// Whether this reader holds a large message, or part of one.
    #[doc(hidden)]
    pub fn is_assembling(&self) -> bool {
        self.has_assembly()
    }

    /// While set, the lane looks empty from its next large message on. A thread that reads many
    /// lanes can bound its memory in this way, by assembling one message at a time.
    #[doc(hidden)]
    pub fn defer_large(&mut self, defer: bool) {
        self.set_large_deferred(defer);
    }

    /// Whether [`try_recv`](Self::try_recv) would return anything but `Empty`. Unlike
    /// [`ready`](Self::ready), it leaves every error for that call to report.
    #[doc(hidden)]
    pub fn is_ready(&mut self, look: Look) -> bool {
        self.has_outcome(look)
    }

    /// The async form of [`is_ready`](Self::is_ready).
    #[doc(hidden)]
    pub fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        self.poll_until(cx, |reader, look| reader.is_ready(look).then_some(()))
    }
}

impl Outgoing<'_> {
    /// Exchanges the message's progress with `progress`. An owner of the bytes can so keep both
    /// between calls, which it could not do with a message that borrows them.
    #[doc(hidden)]
    pub fn swap_progress(&mut self, progress: &mut Progress) {
        self.swap_stage(progress);
    }
}

impl Writer {
    /// The cheapest reservation: `len` bytes, if the current batch has room for them. `None` does
    /// not mean that the lane is full.
    #[doc(hidden)]
    #[inline(always)]
    pub fn reserve_in_batch(&mut self, len: usize) -> Option<Slot<'_>> {
        self.reserve_known_room(len)
    }

    /// The end of the last committed record, counted in bytes since the lane was made.
    #[doc(hidden)]
    #[inline]
    pub fn position(&self) -> u64 {
        self.head()
    }

    /// The [position](Self::position) up to which the reader has finished with the records.
    ///
    /// # Errors
    ///
    /// [`Corrupt`] if the reader's position is impossible.
    #[doc(hidden)]
    pub fn read_position(&mut self) -> Result<u64, Corrupt> {
        self.follow_reader()
    }

    /// Fills the rest of the lap with padding, so that the next record goes at the start of the
    /// lane. It writes only the padding's header. Returns false if the reader is still in the way.
    ///
    /// # Errors
    ///
    /// [`SendError::Corrupt`] if the reader's position is impossible.
    #[doc(hidden)]
    pub fn end_lap(&mut self, look: Look) -> Result<bool, SendError> {
        self.pad_rest_of_lap(look)
    }

    /// Whether the last reservation that found the lane full would now get another answer.
    #[doc(hidden)]
    pub fn is_ready(&mut self, look: Look) -> bool {
        self.ready(self.last_refused(), look) != Ok(false)
    }

    /// The async form of [`is_ready`](Self::is_ready).
    #[doc(hidden)]
    pub fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        self.poll_until(cx, |writer, look| writer.is_ready(look).then_some(()))
    }
}
