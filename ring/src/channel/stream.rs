//! A channel's receiver as a `Stream`.

use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures_core::{FusedStream, Stream};

use super::{Receiver, RecvError};
use crate::{Gone, cooperate::Cooperation, doorbell::Registration};

/// A channel's values as a [`Stream`]. [`Receiver::into_stream`] makes one.
///
/// The stream ends when the senders have closed and all their values have been received. If a sender
/// panicked, that error is the last item.
///
/// # Cancel safety
///
/// A value leaves the channel only in the poll that returns it, so a cancelled `next` loses nothing.
#[must_use = "a stream does nothing until it is polled"]
pub struct RecvStream<T> {
    receiver: Receiver<T>,
    /// The waker that the last poll left in the channel.
    registration: Option<Registration>,
    cooperation: Cooperation,
    has_ended: bool,
}

// No value is ever pinned.
impl<T> Unpin for RecvStream<T> {}

impl<T> Receiver<T> {
    /// Turns the receiver into a [`Stream`]. It needs the `futures` feature.
    ///
    /// ```
    /// use futures_util::StreamExt;
    ///
    /// let (mut sender, receiver) = eyewall_ring::channel::bounded(4)?;
    /// std::thread::spawn(move || (1..=3).try_for_each(|number| sender.send(number)));
    /// let numbers: Vec<_> = pollster::block_on(receiver.into_stream().collect());
    /// assert_eq!(numbers, [Ok(1), Ok(2), Ok(3)]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn into_stream(self) -> RecvStream<T> {
        RecvStream {
            receiver: self,
            registration: None,
            cooperation: Cooperation::default(),
            has_ended: false,
        }
    }
}

impl<T> RecvStream<T> {
    /// Returns the receiver, with every value that the stream has not returned.
    pub fn into_inner(self) -> Receiver<T> {
        self.receiver
    }
}

impl<T> Stream for RecvStream<T> {
    type Item = Result<T, RecvError>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Self { receiver, registration, cooperation, has_ended } = self.get_mut();
        if *has_ended {
            return Poll::Ready(None);
        }
        ready!(cooperation.poll_proceed(cx));
        let received = ready!(receiver.poll_recv(cx, registration));
        *has_ended = received.is_err();
        Poll::Ready(match received {
            Err(RecvError::Gone(Gone::Closed)) => None,
            received => Some(received),
        })
    }
}

impl<T> FusedStream for RecvStream<T> {
    fn is_terminated(&self) -> bool {
        self.has_ended
    }
}

impl<T> fmt::Debug for RecvStream<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RecvStream").field("has_ended", &self.has_ended).finish_non_exhaustive()
    }
}
