//! A server that serves all of its sessions from one thread or task.

use std::{
    fmt,
    net::SocketAddr,
    time::{Duration, Instant},
};

use eyewall_ring::{
    Doorbell, Gone, Interest,
    lane::{Message, RecvError, SendError},
};

use super::{
    builder::Builder,
    handle::Handle,
    multiplexer::{Multiplexer, SessionId, Step},
    outlet::Outlet,
};
use crate::{Counters, Error, SessionEnd};

/// Serves all sessions from one thread or task, at a cost that follows the active ones.
///
/// A send never waits, so no client can hold up another. What a session's lane has no room for stays
/// in the server, and moves on during later calls of [`recv`](Self::recv). Meanwhile that session's
/// own messages are not received.
///
/// A session ends when its client's last message has been received. Dropping the server ends every
/// session at once; [`close`](Self::close) is the graceful way. The [module](super) has an example.
#[derive(Debug)]
pub struct Server {
    sessions: Multiplexer,
    doorbell: Doorbell,
}

/// What a [`Server`] has received. For each session these come in the order given here.
#[derive(Debug)]
#[non_exhaustive]
pub enum Incoming<'a> {
    /// A session has begun.
    Opened(Responder<'a>),
    /// A session's next message, in its lane.
    Message(Message<'a>, Responder<'a>),
    /// A session has ended.
    Ended(SessionId, SessionEnd),
}

/// Sends to the session that something came from.
#[derive(Debug)]
pub struct Responder<'a> {
    id: SessionId,
    outlet: &'a mut Outlet,
    handle: &'a Handle,
}

impl Responder<'_> {
    /// The session's id, for a later [`Server::send`].
    pub fn id(&self) -> SessionId {
        self.id
    }

    /// Tells who the client is.
    pub fn handle(&self) -> &Handle {
        self.handle
    }

    /// Like [`Server::send`]. The first message that is sent through a responder is never `Full`.
    ///
    /// # Errors
    ///
    /// Those of [`Server::send`].
    #[inline]
    pub fn send(&mut self, bytes: &[u8]) -> Result<(), SendError> {
        self.outlet.send(0, &[], bytes)
    }
}

impl Server {
    /// Listens on `address`, as [`Listener::bind`](super::Listener::bind) does.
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
        let sessions = Multiplexer::bind(address, settings, Interest::DATA)?;
        Ok(Self { doorbell: sessions.waiter().doorbell, sessions })
    }

    /// The address that it listens on.
    pub fn local_addr(&self) -> SocketAddr {
        self.sessions.listener.local_addr()
    }

    /// What it has done so far. `peers` counts the sessions that have a connection.
    pub fn counters(&self) -> Counters {
        self.sessions.listener.counters()
    }

    /// The doorbell that rings when [`try_recv`](Self::try_recv) may have work to do. Lanes and
    /// conditions of your own can share it. Wait on it for both data and space, and call `try_recv`
    /// as the condition.
    pub fn doorbell(&self) -> &Doorbell {
        &self.doorbell
    }

    /// Tells about a session, unless it has ended.
    pub fn handle(&self, id: SessionId) -> Option<&Handle> {
        self.sessions.handle(id)
    }

    /// What has come in, if anything has.
    ///
    /// # Errors
    ///
    /// [`RecvError::Empty`], and those of [`recv`](Self::recv).
    #[inline]
    pub fn try_recv(&mut self) -> Result<Incoming<'_>, RecvError> {
        let step = self.sessions.step().ok_or(RecvError::Empty)?;
        self.incoming(step)
    }

    /// What comes in next, waiting for it.
    ///
    /// # Errors
    ///
    /// [`RecvError::Gone`] if the kernel has failed the engine. No client can cause an error.
    #[inline]
    pub fn recv(&mut self) -> Result<Incoming<'_>, RecvError> {
        self.recv_timeout(Duration::MAX)
    }

    /// What comes in next, waiting no longer than `timeout`.
    ///
    /// # Errors
    ///
    /// [`RecvError::TimedOut`], and those of [`recv`](Self::recv).
    #[inline]
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<Incoming<'_>, RecvError> {
        let step = self.sessions.step().or_else(|| {
            let deadline = Instant::now().checked_add(timeout);
            self.sessions.waiter().wait(deadline, || self.sessions.step())
        });
        self.incoming(step.ok_or(RecvError::TimedOut)?)
    }

    /// What comes in next, from async code.
    ///
    /// # Cancel safety
    ///
    /// A cancelled call loses nothing.
    ///
    /// # Errors
    ///
    /// Those of [`recv`](Self::recv).
    pub async fn recv_async(&mut self) -> Result<Incoming<'_>, RecvError> {
        let step = self.sessions.waiter().wait_async(|| self.sessions.step()).await;
        self.incoming(step)
    }

    /// Sends `bytes` to a session, without waiting.
    ///
    /// # Errors
    ///
    /// [`SendError::Full`] if the client is so far behind that its lane is full and as much again
    /// waits in the server. [`SendError::Gone`] if the session has ended, and
    /// [`SendError::TooLarge`] for more than the [limit](Builder::max_message).
    pub fn send(&mut self, id: SessionId, bytes: &[u8]) -> Result<(), SendError> {
        self.sessions.send(id, 0, &[], bytes)
    }

    /// Closes a session, and returns whether it was open. What is in its lane is still delivered, but
    /// not what waits for room. No [`Incoming::Ended`] follows.
    pub fn disconnect(&mut self, id: SessionId) -> bool {
        self.sessions.remove(id)
    }

    /// Ends every session, and waits until the clients have received all that was sent to them.
    ///
    /// # Errors
    ///
    /// Those of [`Listener::close`](super::Listener::close).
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

    #[inline]
    fn incoming(&mut self, step: Step) -> Result<Incoming<'_>, RecvError> {
        Ok(match step {
            Step::Message(id) => {
                let (message, outlet, handle) = self.sessions.take(id);
                Incoming::Message(message, Responder { id, outlet, handle })
            }
            Step::Opened(id) => {
                let (outlet, handle) = self.sessions.outlet_and_handle(id);
                Incoming::Opened(Responder { id, outlet, handle })
            }
            Step::Ended(id, cause) => Incoming::Ended(id, cause),
            Step::Stopped => return Err(RecvError::Gone(Gone::Died)),
        })
    }
}
