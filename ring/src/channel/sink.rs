//! A channel's sender as a `Sink`.

use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures_sink::Sink;

use super::{Multi, Producers, SendError, Sender};
use crate::{Gone, cooperate::Cooperation, doorbell::Registration};

/// A [`Sink`] that moves each value into a channel. [`Sender::into_sink`] makes one.
///
/// A value for which there is no room stays in the sink, which holds at most one. Flushing waits
/// until it is in the channel, not until it has been received. Closing drops this sink's sender, so
/// the channel stays open for any others. Every later send fails with [`SendError::Gone`].
///
/// # Cancel safety
///
/// Once the sink has taken a value, a cancel does not lose it: the next send, flush or close sends
/// it first. Dropping the sink drops that value.
#[must_use = "a sink does nothing until it is polled"]
pub struct SendSink<T, P: Producers = Multi> {
    /// `None` once the sink is closed.
    sender: Option<Sender<T, P>>,
    unsent: Option<T>,
    /// The waker that the last poll left in the channel.
    registration: Option<Registration>,
    cooperation: Cooperation,
}

// No value is ever pinned.
impl<T, P: Producers> Unpin for SendSink<T, P> {}

impl<T, P: Producers> Sender<T, P> {
    /// Turns the sender into a [`Sink`]. It needs the `futures` feature.
    ///
    /// ```
    /// use futures_util::SinkExt;
    ///
    /// let (sender, mut receiver) = eyewall_ring::channel::bounded(4)?;
    /// let mut sink = sender.into_sink();
    /// pollster::block_on(sink.send("hello"))?;
    /// assert_eq!(receiver.recv()?, "hello");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn into_sink(self) -> SendSink<T, P> {
        SendSink {
            sender: Some(self),
            unsent: None,
            registration: None,
            cooperation: Cooperation::default(),
        }
    }
}

impl<T, P: Producers> Sink<T> for SendSink<T, P> {
    type Error = SendError<T>;

    fn poll_ready(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        ready!(self.cooperation.poll_proceed(cx));
        self.poll_flush(cx)
    }

    /// # Panics
    ///
    /// If the sink still holds a value, because `poll_ready` was not ready.
    fn start_send(mut self: Pin<&mut Self>, value: T) -> Result<(), Self::Error> {
        assert!(self.unsent.is_none(), "`start_send` was called before `poll_ready` was ready");
        let Some(sender) = &mut self.sender else {
            return Err(SendError::Gone(value, Gone::Closed));
        };
        match sender.try_send(value) {
            Err(SendError::Full(value)) => {
                self.unsent = Some(value);
                Ok(())
            }
            outcome => outcome,
        }
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        let this = self.get_mut();
        match &mut this.sender {
            Some(sender) => sender.poll_send(cx, &mut this.registration, &mut this.unsent),
            None => Poll::Ready(Ok(())),
        }
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        let flushed = ready!(self.as_mut().poll_flush(cx));
        self.sender = None;
        Poll::Ready(flushed)
    }
}

impl<T, P: Producers> fmt::Debug for SendSink<T, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SendSink").field("sender", &self.sender).finish_non_exhaustive()
    }
}
