//! The one queue through which all other threads reach the driver.

use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use crate::{
    ControlError,
    coordinator::Event,
    protocol::{Request, Response},
};

const CAPACITY: usize = 1024;

pub(super) enum Input {
    Event(Event),
    /// A request, with the channel for its response.
    Request(Request, SyncSender<Response>),
}

/// Senders wait while the queue is full, so the driver's own thread must never post to it.
#[derive(Clone)]
pub(super) struct Inbox(SyncSender<Input>);

impl Inbox {
    pub(super) fn new() -> (Self, Receiver<Input>) {
        let (sender, receiver) = sync_channel(CAPACITY);
        (Self(sender), receiver)
    }

    /// Returns false if the run has ended.
    pub(super) fn post(&self, event: Event) -> bool {
        self.0.send(Input::Event(event)).is_ok()
    }

    /// Makes a request, and waits for the response.
    pub(super) fn ask(&self, request: Request) -> Response {
        let (reply, response) = sync_channel(1);
        self.0.send(Input::Request(request, reply)).map_err(|_| ControlError::Ended)?;
        response.recv().unwrap_or(Err(ControlError::Ended))
    }
}
