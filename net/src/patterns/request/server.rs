//! The side that answers requests.

use std::{
    fmt,
    net::SocketAddr,
    time::{Duration, Instant},
};

use eyewall_ring::{
    Doorbell, Gone, Interest,
    lane::{RecvError, SendError},
};

use super::body::{self, BODY, Body, UNANSWERED};
use crate::{
    Error,
    session::{Builder, Handle, Multiplexer, Outlet, SessionId, Step},
    settings::Pattern,
};

/// Answers the requests of any number of [`Client`](super::Client)s from one thread or task.
///
/// As with a [`session::Server`](crate::session::Server), a reply never waits, and a client that does
/// not read its replies holds up only its own requests. The [module](super) has an example.
#[derive(Debug)]
pub struct Server {
    sessions: Multiplexer,
    doorbell: Doorbell,
}

/// The way to answer one request. Dropping it tells the client that there will be no reply.
#[derive(Debug)]
pub struct Responder<'a> {
    request: Deferred,
    outlet: &'a mut Outlet,
    handle: &'a Handle,
    is_settled: bool,
}

/// A request that is to be answered later, with [`Server::reply`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Deferred {
    session: SessionId,
    number: u64,
}

impl Responder<'_> {
    /// Tells who the client is.
    pub fn handle(&self) -> &Handle {
        self.handle
    }

    /// Sends the reply, without waiting.
    ///
    /// # Errors
    ///
    /// [`SendError::Gone`] if the client has left. [`SendError::TooLarge`] for more than the
    /// [limit](Builder::max_message) less 8 bytes, and the client is then told that there is no reply.
    #[inline]
    pub fn reply(mut self, reply: &[u8]) -> Result<(), SendError> {
        self.outlet.send(BODY, &self.request.number.to_le_bytes(), reply)?;
        self.is_settled = true;
        Ok(())
    }

    /// Leaves the request open. If it is never answered, it times out at the client.
    #[must_use = "the client waits until this is passed to `Server::reply`"]
    pub fn defer(mut self) -> Deferred {
        self.is_settled = true;
        self.request
    }
}

impl Drop for Responder<'_> {
    #[inline]
    fn drop(&mut self) {
        if !self.is_settled {
            // This fails only if the client has left.
            let _ = self.outlet.send(UNANSWERED, &self.request.number.to_le_bytes(), &[]);
        }
    }
}

impl Server {
    /// Listens on `address`, as [`Listener::bind`](crate::session::Listener::bind) does.
    ///
    /// # Errors
    ///
    /// Those of that function.
    pub fn bind(address: impl fmt::Display) -> Result<Self, Error> {
        Self::bind_with(address, Builder::new())
    }

    /// Like [`bind`](Self::bind), with settings.
    ///
    /// # Errors
    ///
    /// Those of [`bind`](Self::bind).
    pub fn bind_with(address: impl fmt::Display, settings: Builder) -> Result<Self, Error> {
        let sessions =
            Multiplexer::bind(address, settings.pattern(Pattern::Request), Interest::DATA)?;
        Ok(Self { doorbell: sessions.waiter().doorbell, sessions })
    }

    /// The address that it listens on.
    pub fn local_addr(&self) -> SocketAddr {
        self.sessions.listener.local_addr()
    }

    /// As [for a server of sessions](crate::session::Server::doorbell).
    pub fn doorbell(&self) -> &Doorbell {
        &self.doorbell
    }

    /// The next request, if there is one now.
    ///
    /// # Errors
    ///
    /// [`RecvError::Empty`], and those of [`recv`](Self::recv).
    #[inline]
    pub fn try_recv(&mut self) -> Result<(Body<'_>, Responder<'_>), RecvError> {
        let request = self.poll().ok_or(RecvError::Empty)??;
        Ok(self.take(request))
    }

    /// The next request, waiting for it.
    ///
    /// # Errors
    ///
    /// [`RecvError::Gone`] if the kernel has failed the engine. No client can cause an error.
    #[inline]
    pub fn recv(&mut self) -> Result<(Body<'_>, Responder<'_>), RecvError> {
        self.recv_timeout(Duration::MAX)
    }

    /// The next request, waiting no longer than `timeout`.
    ///
    /// # Errors
    ///
    /// [`RecvError::TimedOut`], and those of [`recv`](Self::recv).
    #[inline]
    pub fn recv_timeout(
        &mut self,
        timeout: Duration,
    ) -> Result<(Body<'_>, Responder<'_>), RecvError> {
        let request = self.poll().or_else(|| {
            let deadline = Instant::now().checked_add(timeout);
            self.sessions.waiter().wait(deadline, || self.poll())
        });
        Ok(self.take(request.ok_or(RecvError::TimedOut)??))
    }

    /// The next request, from async code.
    ///
    /// # Cancel safety
    ///
    /// A cancelled call loses nothing.
    ///
    /// # Errors
    ///
    /// Those of [`recv`](Self::recv).
    pub async fn recv_async(&mut self) -> Result<(Body<'_>, Responder<'_>), RecvError> {
        let request = self.sessions.waiter().wait_async(|| self.poll()).await?;
        Ok(self.take(request))
    }

    /// Answers a request that was [deferred](Responder::defer). The client takes only the first reply.
    ///
    /// # Errors
    ///
    /// Those of [`session::Server::send`](crate::session::Server::send).
    pub fn reply(&mut self, request: Deferred, reply: &[u8]) -> Result<(), SendError> {
        self.sessions.send(request.session, BODY, &request.number.to_le_bytes(), reply)
    }

    /// Ends every session, and waits until the clients have received the replies that were sent.
    ///
    /// # Errors
    ///
    /// Those of [`Listener::close`](crate::session::Listener::close).
    pub fn close(self, timeout: Duration) -> Result<(), Error> {
        self.sessions.close(timeout)
    }

    /// Like [`close`](Self::close), from async code.
    ///
    /// # Cancel safety
    ///
    /// A cancel drops the server, so what has not been sent by then never is.
    ///
    /// # Errors
    ///
    /// Those of [`close`](Self::close).
    pub async fn close_async(self, timeout: Duration) -> Result<(), Error> {
        self.sessions.close_async(timeout).await
    }

    /// Finds the next request, and leaves it in its lane.
    #[inline]
    fn poll(&mut self) -> Option<Result<Deferred, RecvError>> {
        loop {
            let session = match self.sessions.step()? {
                Step::Message(session) => session,
                Step::Opened(_) | Step::Ended(..) => continue,
                Step::Stopped => return Some(Err(RecvError::Gone(Gone::Died))),
            };
            let (message, ..) = self.sessions.take(session);
            let number = body::number(&message);
            message.keep();
            match number {
                Some(number) => return Some(Ok(Deferred { session, number })),
                None => self.sessions.expel(session, "a request with no number"),
            }
        }
    }

    #[inline]
    fn take(&mut self, request: Deferred) -> (Body<'_>, Responder<'_>) {
        let (message, outlet, handle) = self.sessions.take(request.session);
        (Body(message), Responder { request, outlet, handle, is_settled: false })
    }
}
