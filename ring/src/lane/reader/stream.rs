//! A lane's reader as a `Stream`.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures_core::{FusedStream, Stream};

use super::Reader;
use crate::{Gone, Look, cooperate::Cooperation, lane::RecvError};

/// A lane's messages as a [`Stream`]. [`Reader::into_stream`] makes one.
///
/// Each message is copied into a new vector, without its tag. The stream ends when the writer has
/// closed and all its messages have been read. If the writer left in another way, or the lane is
/// damaged, that error is the last item. It goes on after [`RecvError::TooLarge`].
///
/// # Cancel safety
///
/// A message leaves the lane only in the poll that returns it, so a cancelled `next` loses nothing.
#[derive(Debug)]
#[must_use = "a stream does nothing until it is polled"]
pub struct RecvStream {
    reader: Reader,
    cooperation: Cooperation,
    has_ended: bool,
}

impl Reader {
    /// Turns the reader into a [`Stream`] of owned messages. It needs the `futures` feature.
    ///
    /// ```
    /// use futures_util::StreamExt;
    ///
    /// let (mut writer, reader) = eyewall_ring::lane::Builder::new(4096).build()?;
    /// std::thread::spawn(move || writer.send(b"hello"));
    /// let messages: Vec<_> = pollster::block_on(reader.into_stream().collect());
    /// assert_eq!(messages, [Ok(b"hello".to_vec())]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn into_stream(self) -> RecvStream {
        RecvStream { reader: self, cooperation: Cooperation::default(), has_ended: false }
    }
}

impl RecvStream {
    /// The reader, with every message that the stream has not returned.
    pub fn into_inner(self) -> Reader {
        self.reader
    }
}

impl Stream for RecvStream {
    type Item = Result<Vec<u8>, RecvError>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Self { reader, cooperation, has_ended } = self.get_mut();
        if *has_ended {
            return Poll::Ready(None);
        }
        ready!(cooperation.poll_proceed(cx));
        let next = match reader.next(Look::Everything).transpose() {
            Some(next) => next,
            None => ready!(reader.poll_until(cx, |reader, look| reader.find(look).transpose())),
        };
        *has_ended = matches!(next, Err(RecvError::Gone(_) | RecvError::Corrupt(_)));
        Poll::Ready(match next {
            Ok(next) => Some(Ok(reader.lend(next).to_vec())),
            Err(RecvError::Gone(Gone::Closed)) => None,
            Err(error) => Some(Err(error)),
        })
    }
}

impl FusedStream for RecvStream {
    fn is_terminated(&self) -> bool {
        self.has_ended
    }
}
