//! A lane's writer as a `Sink`.

use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures_sink::Sink;

use super::{
    Writer,
    outgoing::{Outgoing, Stage},
};
use crate::{Gone, Look, cooperate::Cooperation, lane::SendError};

/// A [`Sink`] that copies each item into a lane as one message. [`Writer::into_sink`] makes one.
///
/// An item for which there is no room stays in the sink, which holds at most one. Flushing waits
/// until it is in the lane, not until it has been read. Closing also closes the lane, after which
/// every send fails with [`SendError::Gone`].
///
/// # Cancel safety
///
/// Once the sink has taken an item, a cancel does not lose it: the next send, flush or close carries
/// on with it, also from the middle of its fragments. Dropping the sink drops that item.
#[must_use = "a sink does nothing until it is polled"]
pub struct SendSink<B = Vec<u8>> {
    /// `None` once the sink is closed.
    writer: Option<Writer>,
    unsent: Option<Unsent<B>>,
    cooperation: Cooperation,
}

/// An item that is not wholly in the lane.
struct Unsent<B> {
    item: B,
    stage: Stage,
}

// The item is never pinned.
impl<B> Unpin for SendSink<B> {}

impl Writer {
    /// Turns the writer into a [`Sink`] of owned bytes. It needs the `futures` feature.
    ///
    /// ```
    /// use futures_util::SinkExt;
    ///
    /// let (writer, mut reader) = eyewall_ring::lane::Builder::new(4096).build()?;
    /// let mut sink = writer.into_sink();
    /// pollster::block_on(sink.send(String::from("hello")))?;
    /// assert_eq!(&*reader.recv()?, b"hello");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn into_sink<B: AsRef<[u8]>>(self) -> SendSink<B> {
        SendSink { writer: Some(self), unsent: None, cooperation: Cooperation::default() }
    }
}

impl<B: AsRef<[u8]>> Unsent<B> {
    /// Publishes as much as there is room for. Returns `None` if some of the item is left.
    fn advance(&mut self, writer: &mut Writer, look: Look) -> Option<Result<(), SendError>> {
        let mut message = Outgoing::new(0, self.item.as_ref());
        message.stage = self.stage;
        let advanced = writer.advance(&mut message, look);
        self.stage = message.stage;
        advanced.map(|is_done| is_done.then_some(())).transpose()
    }
}

impl<B: AsRef<[u8]>> Sink<B> for SendSink<B> {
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
        let writer = self.writer.as_mut().ok_or(SendError::Gone(Gone::Closed))?;
        let mut unsent = Unsent { item, stage: Stage::Unopened };
        if let Some(outcome) = unsent.advance(writer, Look::Batches) {
            return outcome;
        }
        self.unsent = Some(unsent);
        Ok(())
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), SendError>> {
        let this = self.get_mut();
        let (Some(writer), Some(unsent)) = (&mut this.writer, &mut this.unsent) else {
            return Poll::Ready(Ok(()));
        };
        let sent = ready!(writer.poll_until(cx, |writer, look| unsent.advance(writer, look)));
        this.unsent = None;
        Poll::Ready(sent)
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), SendError>> {
        let flushed = ready!(self.as_mut().poll_flush(cx));
        self.writer = None;
        Poll::Ready(flushed)
    }
}

impl<B> fmt::Debug for SendSink<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SendSink").field("writer", &self.writer).finish_non_exhaustive()
    }
}
