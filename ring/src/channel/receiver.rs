//! The receiving end of a channel.

#[cfg(feature = "futures")]
use std::task::{Context, Poll, ready};
use std::{fmt, mem::MaybeUninit, time::Duration};

use super::{Leftovers, RecvError};
#[cfg(feature = "futures")]
use crate::doorbell::Registration;
use crate::{
    by_value::ByValue,
    disruptor::{Consumer, Deadline, Exclusive},
    sync::Arc,
};

/// The receiving end of a channel. Dropping it tells the senders, and drops what they had sent.
///
/// It is not an iterator, because an iterator could not tell a close from a sender's panic. Where the
/// difference does not matter, make one like this:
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

    /// Returns the number of values that were sent and have not been received, including those
    /// that another thread is in the middle of sending.
    #[inline]
    pub fn backlog(&self) -> usize {
        self.0.consumer.backlog()
    }

    /// The next value, if there is one now.
    ///
    /// # Errors
    ///
    /// [`RecvError::Empty`], and those of [`recv`](Self::recv).
    #[inline]
    pub fn try_recv(&mut self) -> Result<T, RecvError> {
        self.0.consumer.core.acquire(Deadline::Now).map(|()| self.0.take())
    }

    /// The next value, waiting for it.
    ///
    /// # Errors
    ///
    /// [`RecvError::Gone`] once the senders have left and all that they sent has been received.
    #[inline]
    pub fn recv(&mut self) -> Result<T, RecvError> {
        self.0.consumer.core.acquire(Deadline::Never).map(|()| self.0.take())
    }

    /// The next value, waiting no longer than `timeout`.
    ///
    /// # Errors
    ///
    /// [`RecvError::TimedOut`], and those of [`recv`](Self::recv).
    #[inline]
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<T, RecvError> {
        self.0.consumer.core.acquire_timeout(timeout).map(|()| self.0.take())
    }

    /// The next value, from async code.
    ///
    /// # Cancel safety
    ///
    /// A cancelled call has taken no value out of the channel.
    ///
    /// # Errors
    ///
    /// Those of [`recv`](Self::recv).
    pub async fn recv_async(&mut self) -> Result<T, RecvError> {
        self.0.consumer.core.acquire_async().await.map(|()| self.0.take())
    }

    #[cfg(feature = "futures")]
    pub(super) fn poll_recv(
        &mut self,
        cx: &mut Context<'_>,
        registration: &mut Option<Registration>,
    ) -> Poll<Result<T, RecvError>> {
        ready!(self.0.consumer.core.poll_acquire(cx, registration))?;
        Poll::Ready(Ok(self.0.take()))
    }
}

impl<T> Parts<T> {
    /// Call it after an `acquire` that succeeded.
    #[inline]
    fn take(&mut self) -> T {
        let Consumer { core, slots, .. } = &mut self.consumer;
        // SAFETY: a sender wrote and published the slot, we are its only stage, and the next line
        // moves past it before anything can panic.
        let value = unsafe { slots.get(core.position(), 1)[0].assume_init_read() };
        core.release(1);
        value
    }
}

impl<T> Drop for Parts<T> {
    /// Drops the unread values now and not with the last sender, because a value may hold something
    /// that another thread waits for. `Leftovers` drops a value that is being sent at this moment,
    /// and the values after one whose destructor panics.
    fn drop(&mut self) {
        if std::mem::needs_drop::<T>() {
            self.consumer.core.leave();
            while self.consumer.core.acquire(Deadline::Now).is_ok() {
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
