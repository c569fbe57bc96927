//! The side that sends requests.

use std::{
    fmt,
    time::{Duration, Instant},
};

use eyewall_ring::{
    Interest, Look, Wait,
    lane::{Reader, RecvError, SendError},
};

use super::{
    body::{self, BODY, Body},
    pending::{Pending, RequestId},
};
use crate::{
    Error, SessionEnd,
    session::{Builder, Handle, Outlet, Session},
    settings::Pattern,
};

/// While replies keep coming, the deadlines are checked once in this many.
const REPLIES_PER_CLOCK: u32 = 256;

/// Why a request was not sent, or has no reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CallError {
    /// No reply came in time. The server may still act on the request, and a late reply is discarded.
    #[error("timed out waiting for the reply")]
    TimedOut,
    /// The server received the request and dropped it.
    #[error("the server dropped the request without a reply")]
    Unanswered,
    /// The request was not sent, because earlier ones are in the way. Receive their outcomes first.
    #[error("earlier requests are still in flight: receive their outcomes first")]
    Full,
    /// The request was not sent, because it is longer than the server allows.
    #[error("a request of {len} bytes is over the limit of {limit}")]
    TooLarge {
        /// Its length in bytes.
        len: usize,
        /// The most that is allowed.
        limit: usize,
    },
    /// The session is over. The server may have acted on a request that was sent before that.
    #[error(transparent)]
    Ended(SessionEnd),
}

/// A request's outcome. If it is `Ok`, the reply is the reader's next message.
type Outcome = (RequestId, Result<(), CallError>);

/// Sends requests to a [`Server`](super::Server). The [module](super) has an example.
#[derive(Debug)]
pub struct Client {
    outlet: Outlet,
    reader: Reader,
    handle: Handle,
    wait: Wait,
    pending: Pending,
    /// The request of an async call that may have been cancelled.
    call: Option<RequestId>,
    replies_since_clock: u32,
    /// When the engine is to wake an async call.
    alarm: Option<Instant>,
    /// The rule that the server has broken, after which nothing that it sends is read.
    violation: Option<&'static str>,
}

impl Client {
    /// Begins a session with the server at `address`, as [`Session::connect`] does.
    ///
    /// # Errors
    ///
    /// Those of that function.
    pub fn connect(address: impl fmt::Display) -> Result<Self, Error> {
        Self::connect_with(address, Builder::new())
    }

    /// Like [`connect`](Self::connect), with settings.
    ///
    /// # Errors
    ///
    /// Those of [`connect`](Self::connect).
    pub fn connect_with(address: impl fmt::Display, settings: Builder) -> Result<Self, Error> {
        let wait = settings.wait_strategy();
        Ok(Self::new(Session::connect_with(address, settings.pattern(Pattern::Request))?, wait))
    }

    /// Like [`connect_with`](Self::connect_with), from async code.
    ///
    /// # Cancel safety
    ///
    /// As for [`Session::connect_async`].
    ///
    /// # Errors
    ///
    /// Those of [`connect`](Self::connect).
    pub async fn connect_async(
        address: impl fmt::Display,
        settings: Builder,
    ) -> Result<Self, Error> {
        let wait = settings.wait_strategy();
        Ok(Self::new(
            Session::connect_async(address, settings.pattern(Pattern::Request)).await?,
            wait,
        ))
    }

    fn new(Session { writer, reader, handle }: Session, wait: Wait) -> Self {
        Self {
            outlet: Outlet::new(writer, &handle),
            reader,
            handle,
            wait,
            pending: Pending::default(),
            call: None,
            replies_since_clock: 0,
            alarm: None,
            violation: None,
        }
    }

    /// Tells about the session.
    pub fn handle(&self) -> &Handle {
        &self.handle
    }

    /// Sends a request and waits for its reply.
    ///
    /// # Errors
    ///
    /// [`CallError::Full`] while requests from [`send`](Self::send) are in flight. Also
    /// [`CallError::TooLarge`], [`CallError::Unanswered`] and [`CallError::Ended`].
    pub fn call(&mut self, request: &[u8]) -> Result<Body<'_>, CallError> {
        self.call_timeout(request, Duration::MAX)
    }

    /// Like [`call`](Self::call), but waits no longer than `timeout`.
    ///
    /// # Errors
    ///
    /// [`CallError::TimedOut`], and those of [`call`](Self::call).
    pub fn call_timeout(
        &mut self,
        request: &[u8],
        timeout: Duration,
    ) -> Result<Body<'_>, CallError> {
        self.begin_call(request, timeout)?;
        let (_, outcome) = self.wait_for_outcome();
        outcome.map(|()| self.reply())
    }

    /// Like [`call`](Self::call), from async code.
    ///
    /// # Cancel safety
    ///
    /// A cancel is like a time-out: the server may act on the request, and its reply is discarded.
    ///
    /// # Errors
    ///
    /// Those of [`call`](Self::call).
    pub async fn call_async(&mut self, request: &[u8]) -> Result<Body<'_>, CallError> {
        self.call = Some(self.begin_call(request, Duration::MAX)?);
        let (_, outcome) = self.wait_for_outcome_async().await;
        outcome.map(|()| self.reply())
    }

    /// Sends a request without waiting, so async code can use it too. [`recv`](Self::recv) returns its
    /// outcome. A request that the lane has no room for moves on during that call.
    ///
    /// # Errors
    ///
    /// [`CallError::Full`] past [`MAX_IN_FLIGHT`](super::MAX_IN_FLIGHT), or if the lane is full and
    /// as much again is waiting. Also [`CallError::TooLarge`] and [`CallError::Ended`].
    #[inline]
    pub fn send(&mut self, request: &[u8], timeout: Duration) -> Result<RequestId, CallError> {
        self.abandon_call();
        if self.outlet.is_blocked() && self.pending.oldest().is_none() {
            // These have all had their outcome, and would only be in the way.
            self.outlet.discard_waiting();
        }
        let id = self.pending.next_id().ok_or(CallError::Full)?;
        self.outlet.send(BODY, &id.0.to_le_bytes(), request).map_err(|error| match error {
            SendError::TooLarge { len, limit } => CallError::TooLarge { len, limit },
            SendError::Gone(gone) => CallError::Ended(self.handle.cause(gone)),
            _ => CallError::Full,
        })?;
        self.pending.open(Instant::now().checked_add(timeout));
        Ok(id)
    }

    /// The next outcome, if there is one now. Outcomes come in the order in which the server replies.
    #[inline]
    pub fn try_recv(&mut self) -> Option<(RequestId, Result<Body<'_>, CallError>)> {
        self.abandon_call();
        let (id, outcome) = self.poll()?;
        Some((id, outcome.map(|()| self.reply())))
    }

    /// The next outcome, waiting for it. It is `None` if no request is in flight.
    #[inline]
    pub fn recv(&mut self) -> Option<(RequestId, Result<Body<'_>, CallError>)> {
        self.abandon_call();
        self.pending.oldest()?;
        let (id, outcome) = self.wait_for_outcome();
        Some((id, outcome.map(|()| self.reply())))
    }

    /// Like [`recv`](Self::recv), from async code. Time-outs work under any executor.
    ///
    /// # Cancel safety
    ///
    /// A cancelled call loses no outcome.
    pub async fn recv_async(&mut self) -> Option<(RequestId, Result<Body<'_>, CallError>)> {
        self.abandon_call();
        self.pending.oldest()?;
        let (id, outcome) = self.wait_for_outcome_async().await;
        Some((id, outcome.map(|()| self.reply())))
    }

    /// Gives up the requests in flight and ends the session, so that the server need not wait for it
    /// to expire after this process has exited.
    ///
    /// # Errors
    ///
    /// Those of [`Session::close`].
    pub fn close(self, timeout: Duration) -> Result<(), Error> {
        self.into_handle().close(timeout)
    }

    /// Like [`close`](Self::close), from async code.
    ///
    /// # Cancel safety
    ///
    /// As for [`Session::close_async`].
    ///
    /// # Errors
    ///
    /// Those of [`Session::close`].
    pub async fn close_async(self, timeout: Duration) -> Result<(), Error> {
        self.into_handle().close_async(timeout).await
    }

    fn into_handle(self) -> Handle {
        self.handle
    }

    fn begin_call(&mut self, request: &[u8], timeout: Duration) -> Result<RequestId, CallError> {
        self.abandon_call();
        if self.pending.oldest().is_some() {
            return Err(CallError::Full);
        }
        self.send(request, timeout)
    }

    #[inline]
    fn abandon_call(&mut self) {
        if let Some(id) = self.call.take() {
            self.pending.finish(id);
        }
    }

    #[inline]
    fn reply(&mut self) -> Body<'_> {
        Body(self.reader.take().expect("the reply was kept in the lane"))
    }

    fn interest(&self) -> Interest {
        if self.outlet.is_blocked() { Interest::DATA | Interest::SPACE } else { Interest::DATA }
    }

    #[inline]
    fn wait_for_outcome(&mut self) -> Outcome {
        loop {
            if let Some(outcome) = self.poll() {
                return outcome;
            }
            let doorbell = self.reader.doorbell().clone();
            let deadline = self.pending.earliest_deadline();
            if let Some(outcome) =
                doorbell.wait_until(self.wait, self.interest(), deadline, |_| self.poll_reply())
            {
                return outcome;
            }
        }
    }

    async fn wait_for_outcome_async(&mut self) -> Outcome {
        let doorbell = self.reader.doorbell().clone();
        let interest = self.interest();
        let poll = |_| {
            // An alarm that rings after this moment is still to wake the task.
            let now = Instant::now();
            let outcome = self.poll();
            if outcome.is_none()
                && let Some(deadline) = self.pending.earliest_deadline()
                && self.alarm.is_none_or(|alarm| alarm <= now || alarm > deadline)
            {
                self.alarm = Some(deadline);
                self.handle.ring_at(deadline, &doorbell);
            }
            outcome
        };
        doorbell.wait_until_async(interest, poll).await
    }

    /// The next outcome, if there is one now.
    #[inline]
    fn poll(&mut self) -> Option<Outcome> {
        if self.replies_since_clock < REPLIES_PER_CLOCK
            && let Some(outcome) = self.poll_reply()
        {
            self.replies_since_clock += 1;
            return Some(outcome);
        }
        self.replies_since_clock = 0;
        match self.pending.pop_expired(Instant::now()) {
            Some(id) => Some((id, Err(CallError::TimedOut))),
            None => self.poll_reply(),
        }
    }

    /// The next outcome that is not a time-out.
    #[inline]
    fn poll_reply(&mut self) -> Option<Outcome> {
        self.outlet.advance();
        let cause = loop {
            if let Some(rule) = self.violation {
                break SessionEnd::Violation(rule);
            }
            match self.reader.ready(Look::Everything) {
                Ok(true) => {}
                Ok(false) => return None,
                Err(RecvError::Gone(gone)) => break self.handle.cause(gone),
                Err(_) => self.violation = Some("a reply that is too long"),
            }
            let Some(message) = self.reader.take() else { continue };
            let Some(id) = body::number(&message).map(RequestId) else {
                self.violation = Some("a reply with no number");
                continue;
            };
            // A reply to a request that has had its outcome is dropped.
            if self.pending.finish(id) {
                if message.tag() != BODY {
                    return Some((id, Err(CallError::Unanswered)));
                }
                message.keep();
                return Some((id, Ok(())));
            }
        };
        let id = self.pending.oldest()?;
        self.pending.finish(id);
        Some((id, Err(CallError::Ended(cause))))
    }
}
