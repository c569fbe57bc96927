//! An endpoint's events as a `Stream`.

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use futures_core::{FusedStream, Stream};

use super::handle::Endpoint;
use crate::{Event, queue_stream::QueueStream};

/// An endpoint's events as a [`Stream`], which ends when the endpoint has stopped and the last
/// event has been taken. [`Endpoint::events`] makes one.
///
/// # Cancel safety
///
/// An event leaves the queue only in the poll that returns it, so a cancelled `next` loses nothing.
#[derive(Debug)]
#[must_use = "a stream does nothing until it is polled"]
pub struct EventStream(QueueStream<Event>);

impl Endpoint {
    /// The events that [`next_event`](Self::next_event) would return, as a [`Stream`] that can
    /// outlive the endpoint. It needs the `futures` feature.
    pub fn events(&self) -> EventStream {
        EventStream(QueueStream::new(self.shared.events.clone()))
    }
}

impl Stream for EventStream {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Event>> {
        self.0.poll_next(cx)
    }
}

impl FusedStream for EventStream {
    fn is_terminated(&self) -> bool {
        self.0.has_ended
    }
}
