//! A channel's ends as a `Stream` and a `Sink` of owned messages.

use std::{
    borrow::Borrow,
    fmt,
    pin::Pin,
    task::{Context, Poll, ready},
};

use eyewall_ring::{__private::Cooperation, Gone, lane::SendError};
use futures_core::{FusedStream, Stream};
use futures_sink::Sink;

use crate::{end::RecvError, receive::Receiver, record::Payload, send::Sender};

/// A channel's messages as a [`Stream`]. [`Receiver::into_stream`] makes one.
///
/// Each message is copied out of the channel: bytes into a vector, and a typed message by `Clone`.
/// [`RecvError::Gone`] and [`RecvError::Lagged`] are items, and the stream continues after them,
/// because a successor may follow any sender. It ends only after [`RecvError::Corrupt`].
///
/// # Cancel safety
///
/// A message leaves the channel only in the poll that returns it, so a cancelled `next` loses
/// nothing.
#[must_use = "a stream does nothing until it is polled"]
pub struct RecvStream<T: Payload + ?Sized = [u8]> {
    receiver: Receiver<T>,
    cooperation: Cooperation,
    has_ended: bool,
}

impl<T: Payload + ToOwned + ?Sized> Receiver<T> {
    /// Turns the receiver into a [`Stream`] of owned messages. It needs the `futures` feature.
    ///
    /// ```
    /// use futures_util::{SinkExt, StreamExt};
    ///
    /// let channel = eyewall_shm::Builder::one_to_one().anonymous::<[u8]>()?;
    /// let mut sink = channel.sender()?.into_sink();
    /// let mut stream = channel.receiver()?.into_stream();
    /// pollster::block_on(sink.send(vec![1, 2, 3]))?;
    /// assert_eq!(pollster::block_on(stream.next()), Some(Ok(vec![1, 2, 3])));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn into_stream(self) -> RecvStream<T> {
        RecvStream { receiver: self, cooperation: Cooperation::default(), has_ended: false }
    }
}

impl<T: Payload + ?Sized> RecvStream<T> {
    /// Returns the receiver, with every message that the stream has not returned.
    pub fn into_inner(self) -> Receiver<T> {
        self.receiver
    }
}

impl<T: Payload + ToOwned + ?Sized> Stream for RecvStream<T> {
    type Item = Result<T::Owned, RecvError>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Self { receiver, cooperation, has_ended } = self.get_mut();
        if *has_ended {
            return Poll::Ready(None);
        }
        ready!(cooperation.poll_proceed(cx));
        let inbox = &mut receiver.inbox;
        let found = ready!(inbox.poll_find(cx));
        let item = found.and_then(|()| Ok(T::to_owned(&*inbox.lend::<T>(T::FORMAT)?)));
        *has_ended = matches!(item, Err(RecvError::Corrupt(_)));
        Poll::Ready(Some(item))
    }
}

impl<T: Payload + ToOwned + ?Sized> FusedStream for RecvStream<T> {
    fn is_terminated(&self) -> bool {
        self.has_ended
    }
}

/// A [`Sink`] that copies each item into a channel as one message. [`Sender::into_sink`] makes one.
///
/// An item for which there is no room stays in the sink, which holds at most one. Flushing waits
/// until it is in the channel, not until it has been read. An error means that one item was not
/// sent, and the sink can be used again. Closing drops the sender, after which every send fails with
/// [`SendError::Gone`].
///
/// # Cancel safety
///
/// Once the sink has taken an item, a cancel does not lose it: the next send, flush or close carries
/// on with it. Dropping the sink drops that item.
#[must_use = "a sink does nothing until it is polled"]
pub struct SendSink<T: Payload + ?Sized = [u8], B = Vec<u8>> {
    /// This is `None` once the sink is closed.
    sender: Option<Sender<T>>,
    unsent: Option<B>,
    cooperation: Cooperation,
}

// The item is never pinned.
impl<T: Payload + ?Sized, B> Unpin for SendSink<T, B> {}

impl<T: Payload + ?Sized> Sender<T> {
    /// Turns the sender into a [`Sink`] of owned messages. It needs the `futures` feature.
    pub fn into_sink<B: Borrow<T>>(self) -> SendSink<T, B> {
        SendSink { sender: Some(self), unsent: None, cooperation: Cooperation::default() }
    }
}

impl<T: Payload + ?Sized, B: Borrow<T>> Sink<B> for SendSink<T, B> {
    type Error = SendError;

    fn poll_ready(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), SendError>> {
        ready!(self.cooperation.poll_proceed(cx));
        self.poll_flush(cx)
    }

    /// # Panics
    ///
    /// If the sink still holds an item, because `poll_ready` was not ready.
    fn start_send(mut self: Pin<&mut Self>, item: B) -> Result<(), SendError> {
        assert!(self.unsent.is_none(), "`start_send` was called before `poll_ready` was ready");
        let sender = self.sender.as_mut().ok_or(SendError::Gone(Gone::Closed))?;
        match sender.try_send(item.borrow()) {
            Err(SendError::Full) => self.unsent = Some(item),
            outcome => return outcome,
        }
        Ok(())
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), SendError>> {
        let this = self.get_mut();
        let (Some(sender), Some(item)) = (&mut this.sender, &this.unsent) else {
            return Poll::Ready(Ok(()));
        };
        let sent = ready!(sender.poll_send(cx, item.borrow()));
        this.unsent = None;
        Poll::Ready(sent)
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), SendError>> {
        let flushed = ready!(self.as_mut().poll_flush(cx));
        self.sender = None;
        Poll::Ready(flushed)
    }
}

impl<T: Payload + ?Sized> fmt::Debug for RecvStream<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RecvStream").field("receiver", &self.receiver).finish_non_exhaustive()
    }
}

impl<T: Payload + ?Sized, B> fmt::Debug for SendSink<T, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SendSink").field("sender", &self.sender).finish_non_exhaustive()
    }
}
