//! One side of a session, and how a client begins one.

use std::{fmt, sync::Arc, time::Duration};

use eyewall_ring::lane::{Reader, Writer};

use super::{builder::Builder, handle::Handle};
use crate::{
    Engine, Error,
    engine::{Command, Shared},
    protocol::{NewSession, SERVER_NAME},
    queue::Closed,
    settings::check_dial,
};

/// One side of a session. Its parts can be moved to different threads or tasks.
///
/// Dropping the writer ends the other side's reader after the last committed message, and dropping
/// the reader ends the other side's writer. The session ends when both lanes have. That goes on in
/// the background, so a process that is about to exit calls [`close`](Self::close).
#[derive(Debug)]
#[non_exhaustive]
pub struct Session {
    /// Writes to the other side.
    pub writer: Writer,
    /// Reads from the other side.
    pub reader: Reader,
    /// Tells about the session.
    pub handle: Handle,
}

impl Session {
    /// Begins a session with the server at `address`, which is a [`SocketAddr`](std::net::SocketAddr)
    /// or text such as `example.org:6700`. The client listens on no port. It has a thread of its own,
    /// which ends with the session.
    ///
    /// # Errors
    ///
    /// [`Error::Refused`] as soon as either side refuses the other, and [`Error::Io`] if no server has
    /// answered within the [time-out](Builder::connect_timeout). Also [`Error::InvalidAddress`],
    /// [`Error::Insecure`], [`Error::Setting`] and [`Error::Driver`].
    pub fn connect(address: impl fmt::Display) -> Result<Self, Error> {
        Self::connect_with(address, Builder::new())
    }

    /// Like [`connect`](Self::connect), with settings.
    ///
    /// # Errors
    ///
    /// Those of [`connect`](Self::connect).
    pub fn connect_with(address: impl fmt::Display, settings: Builder) -> Result<Self, Error> {
        let dial = Dial::start(&address.to_string(), settings)?;
        let popped = dial.shared.sessions.pop(Duration::MAX).unwrap_or(Err(Closed));
        dial.finish(popped)
    }

    /// Like [`connect_with`](Self::connect_with), from async code.
    ///
    /// # Cancel safety
    ///
    /// A cancel stops the dialling. If the server had accepted the session already, it expires there.
    ///
    /// # Errors
    ///
    /// Those of [`connect`](Self::connect).
    pub async fn connect_async(
        address: impl fmt::Display,
        settings: Builder,
    ) -> Result<Self, Error> {
        let dial = Dial::start(&address.to_string(), settings)?;
        let popped = dial.shared.sessions.pop_async().await;
        dial.finish(popped)
    }

    /// Ends the session, and waits until the other side has received all that was committed.
    ///
    /// # Errors
    ///
    /// [`Error::TimedOut`], after which delivery goes on in the background, and the other errors of
    /// [`Handle::flush`].
    pub fn close(self, timeout: Duration) -> Result<(), Error> {
        self.into_handle().close(timeout)
    }

    /// Like [`close`](Self::close), from async code.
    ///
    /// # Cancel safety
    ///
    /// A cancel drops the session, so delivery goes on in the background.
    ///
    /// # Errors
    ///
    /// Those of [`close`](Self::close).
    pub async fn close_async(self, timeout: Duration) -> Result<(), Error> {
        self.into_handle().close_async(timeout).await
    }

    /// Makes a session from what was taken from an engine's queue of them.
    pub(super) fn from_queue(
        shared: &Arc<Shared>,
        popped: Result<Result<NewSession, Error>, Closed>,
    ) -> Result<Self, Error> {
        let NewSession { writer, reader, peer, address, identity, max_message, status } =
            popped.map_err(|Closed| Error::Stopped)??;
        let handle =
            Handle { shared: shared.clone(), peer, address, identity, max_message, status };
        Ok(Self { writer, reader, handle })
    }

    fn into_handle(self) -> Handle {
        self.handle
    }
}

/// A client's engine before it has a session. Dropping this stops the engine.
struct Dial {
    shared: Arc<Shared>,
    is_finished: bool,
}

impl Dial {
    fn start(address: &str, settings: Builder) -> Result<Self, Error> {
        let settings = settings.into_client();
        let address = check_dial(address, settings.keeps_to_loopback())?;
        // The thread is not joined, since it ends by itself when the session does.
        let (shared, _thread) = Engine::spawn(settings)?;
        shared.command(Command::Connect(SERVER_NAME.into(), address))?;
        Ok(Self { shared, is_finished: false })
    }

    fn finish(
        mut self,
        popped: Result<Result<NewSession, Error>, Closed>,
    ) -> Result<Session, Error> {
        self.is_finished = true;
        Session::from_queue(&self.shared, popped)
    }
}

impl Drop for Dial {
    fn drop(&mut self) {
        if !self.is_finished {
            // An error here means that the engine has stopped already.
            let _ = self.shared.command(Command::Stop);
        }
    }
}
