//! A listener's new sessions as a `Stream`.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use futures_core::{FusedStream, Stream};

use super::{ends::Session, listener::Listener};
use crate::{
    Error, engine::Shared, protocol::NewSession, queue::Closed, queue_stream::QueueStream,
};

/// A listener's new sessions as a [`Stream`], which ends when the listener has stopped.
/// [`Listener::sessions`] makes one.
///
/// # Cancel safety
///
/// A session leaves the listener only in the poll that returns it.
#[derive(Debug)]
#[must_use = "a stream does nothing until it is polled"]
pub struct SessionStream {
    shared: Arc<Shared>,
    sessions: QueueStream<Result<NewSession, Error>>,
}

impl Listener {
    /// The new sessions as a [`Stream`]. It needs the `futures` feature.
    pub fn sessions(&self) -> SessionStream {
        let sessions = QueueStream::new(self.shared.sessions.clone());
        SessionStream { shared: Arc::clone(&self.shared), sessions }
    }
}

impl Stream for SessionStream {
    type Item = Session;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Session>> {
        let popped = ready!(self.sessions.poll_next(cx)).ok_or(Closed);
        Poll::Ready(Session::from_queue(&self.shared, popped).ok())
    }
}

impl FusedStream for SessionStream {
    fn is_terminated(&self) -> bool {
        self.sessions.has_ended
    }
}
