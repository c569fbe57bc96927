//! The receiving end of a channel.

use std::{fmt, mem::MaybeUninit, time::Duration};

use super::{Leftovers, RecvError};
use crate::{
    by_value::ByValue,
    disruptor::{Consumer, Deadline, Exclusive},
    sync::Arc,
};

/// The receiving end of a channel. Dropping it tells the senders, and drops what they had sent.
///
/// It is not an iterator, which could not tell a close from a sender's panic. Where that does not
/// matter:
///
/// ```
/// let (mut sender, mut receiver) = eyewall_ring::channel::bounded(4)?;
/// std::thread::spawn(move || (1..=3).try_for_each(|number| sender.send(number)));
/// assert_eq!(std::iter::from_fn(|| receiver.recv().ok()).sum::<u32>(), 6);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Receiver<T>(ByValue<Parts<T>>);

struct Parts<T> {
    consumer: Consumer<MaybeUninit<T>, Exclusive>,
    _leftovers: Arc<Leftovers<T>>,
}

impl<T> Receiver<T> {
    pub(super) fn new(
        consumer: Consumer<MaybeUninit<T>, Exclusive>,
        leftovers: Arc<Leftovers<T>>,
    ) -> Self {
        Self(ByValue::new(Parts { consumer, _leftovers: leftovers }))
    }

    /// The next value, if there is one now.
    ///
    /// # Errors
    ///
    /// [`RecvError::Empty`], and those of [`recv`](Self::recv).
    #[inline]
    pub fn try_recv(&mut self) -> Result<T, RecvError> {
        self.0.consumer.follower.find(Deadline::None).map(|()| self.0.take())
    }

    /// The next value, waiting for it.
    ///
    /// # Errors
    ///
    /// [`RecvError::Gone`] once the senders have left and all that they sent has been received.
    #[inline]
    pub fn recv(&mut self) -> Result<T, RecvError> {
        self.0.consumer.follower.find(Deadline::ENDLESS).map(|()| self.0.take())
    }

    /// The next value, waiting no longer than `timeout`.
    ///
    /// # Errors
    ///
    /// [`RecvError::TimedOut`], and those of [`recv`](Self::recv).
    #[inline]
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<T, RecvError> {
        self.0.consumer.follower.find_within(timeout).map(|()| self.0.take())
    }

    /// The next value, from async code. Safe to cancel.
    ///
    /// # Errors
    ///
    /// Those of [`recv`](Self::recv).
    pub async fn recv_async(&mut self) -> Result<T, RecvError> {
        self.0.consumer.follower.find_async().await.map(|()| self.0.take())
    }
}

impl<T> Parts<T> {
    /// Follows a `find` that succeeded.
    #[inline]
    fn take(&mut self) -> T {
        let Consumer { follower, slots, .. } = &mut self.consumer;
        // SAFETY: a sender wrote and published the slot, we are its only stage, and the next line
        // moves past it before anything can panic.
        let value = unsafe { slots.get(follower.position(), 1)[0].assume_init_read() };
        follower.release(1);
        value
    }
}

impl<T> Drop for Parts<T> {
    /// A value may hold what somebody waits for, so it is not left until the senders go. `Leftovers`
    /// sees to one that is sent meanwhile, and to those after one that panics.
    fn drop(&mut self) {
        if std::mem::needs_drop::<T>() {
            self.consumer.follower.leave();
            while self.consumer.follower.find(Deadline::None).is_ok() {
                drop(self.take());
            }
        }
    }
}

impl<T> fmt::Debug for Receiver<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receiver").finish_non_exhaustive()
    }
}
