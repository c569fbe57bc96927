//! A server that hands each session over.

use std::{fmt, net::SocketAddr, time::Duration};

use super::{builder::Builder, ends::Session};
use crate::{Counters, Engine, Error, engine::EngineOwner, queue::Closed, resolve};

/// Accepts sessions, each to be served by a thread or a task of its own.
///
/// Dropping it frees the port and ends every session at once, as the death of the process would.
/// [`close`](Self::close) is the graceful way.
///
/// ```
/// use eyewall_net::session::{Listener, Session};
///
/// let listener = Listener::bind("127.0.0.1:0")?;
/// let mut client = Session::connect(listener.local_addr())?;
///
/// let Session { mut writer, mut reader, .. } = listener.accept()?;
/// std::thread::spawn(move || while reader.recv().is_ok_and(|it| writer.send(&it).is_ok()) {});
///
/// client.writer.send(b"hello")?;
/// assert_eq!(&*client.reader.recv()?, b"hello");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Listener {
    pub(super) shared: EngineOwner,
}

impl Listener {
    /// Listens on `address`, which is a [`SocketAddr`] or text such as `localhost:6700`. Port 0 is any
    /// free one.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidAddress`], and those of [`Builder::bind`](crate::Builder::bind).
    pub fn bind(address: impl fmt::Display) -> Result<Self, Error> {
        Self::bind_with(address, Builder::new())
    }

    /// Like [`bind`](Self::bind), with settings.
    ///
    /// # Errors
    ///
    /// Those of [`bind`](Self::bind).
    pub fn bind_with(address: impl fmt::Display, settings: Builder) -> Result<Self, Error> {
        let mut settings = settings.into_server();
        settings.address = resolve(address, Duration::ZERO)?;
        let (shared, thread) = Engine::spawn(settings)?;
        Ok(Self { shared: EngineOwner::new(shared, Some(thread)) })
    }

    /// The address that it listens on.
    pub fn local_addr(&self) -> SocketAddr {
        self.shared.address
    }

    /// What it has done so far. `peers` counts the sessions that have a connection.
    pub fn counters(&self) -> Counters {
        self.shared.counters()
    }

    /// The next session, if one has begun.
    ///
    /// # Errors
    ///
    /// Those of [`accept`](Self::accept).
    pub fn try_accept(&self) -> Result<Option<Session>, Error> {
        let popped = self.shared.sessions.try_pop();
        popped.map(|popped| Session::from_queue(&self.shared, popped)).transpose()
    }

    /// The next session, waiting for one. Its client may have sent messages, or even left, already.
    ///
    /// # Errors
    ///
    /// [`Error::Stopped`] if the kernel has failed the engine.
    pub fn accept(&self) -> Result<Session, Error> {
        let popped = self.shared.sessions.pop(Duration::MAX).unwrap_or(Err(Closed));
        Session::from_queue(&self.shared, popped)
    }

    /// The next session, waiting no longer than `timeout`.
    ///
    /// # Errors
    ///
    /// Those of [`accept`](Self::accept).
    pub fn accept_timeout(&self, timeout: Duration) -> Result<Option<Session>, Error> {
        let popped = self.shared.sessions.pop(timeout);
        popped.map(|popped| Session::from_queue(&self.shared, popped)).transpose()
    }

    /// The next session, from async code.
    ///
    /// # Cancel safety
    ///
    /// A cancelled call has taken no session.
    ///
    /// # Errors
    ///
    /// Those of [`accept`](Self::accept).
    pub async fn accept_async(&self) -> Result<Session, Error> {
        Session::from_queue(&self.shared, self.shared.sessions.pop_async().await)
    }

    /// Ends every session at what is now committed, and waits until the clients have received that.
    ///
    /// # Errors
    ///
    /// [`Error::TimedOut`] if a client stays away, and [`Error::Undelivered`] if one has dropped its
    /// reader early. The listener stops in any case.
    pub fn close(self, timeout: Duration) -> Result<(), Error> {
        self.shared.close(timeout)?.wait()
    }

    /// Like [`close`](Self::close), from async code.
    ///
    /// # Cancel safety
    ///
    /// A cancel drops the listener, so what has not been sent by then never is.
    ///
    /// # Errors
    ///
    /// Those of [`close`](Self::close).
    pub async fn close_async(self, timeout: Duration) -> Result<(), Error> {
        self.shared.close(timeout)?.wait_async().await
    }
}

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Listener").field("address", &self.local_addr()).finish_non_exhaustive()
    }
}
