//! Makes an endpoint from its settings.

use std::{fmt, net::SocketAddr, sync::Arc, time::Duration};

use eyewall_ring::Wait;

use super::handle::Endpoint;
use crate::{
    Engine, Error, Event,
    engine::EngineOwner,
    settings::{Settings, connection_setters},
};

/// Makes an [`Endpoint`].
///
/// ```
/// let endpoint = eyewall_net::Builder::new("worker-1")
///     .listen(([127, 0, 0, 1], 0))
///     .identity("word-count, version 3")
///     .secret(b"not on the command line")
///     .bind()?;
/// assert_ne!(endpoint.local_addr().port(), 0);
/// # Ok::<(), eyewall_net::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Builder {
    settings: Settings,
}

impl Builder {
    /// An endpoint that its peers know as `name`, which has 1 to [`MAX_NAME`](crate::MAX_NAME) bytes.
    pub fn new(name: impl Into<String>) -> Self {
        Self { settings: Settings::new(name) }
    }

    /// The address to listen on; port 0 is any free one. The default is `127.0.0.1:0`. For text,
    /// write `text.parse::<SocketAddr>()?`.
    pub fn listen(mut self, address: impl Into<SocketAddr>) -> Self {
        self.settings.address = address.into();
        self
    }

    /// How long to keep trying an address that is in use, since the kernel holds the port of a
    /// killed process for a moment. The default is 1 s. Give zero to search for a free port.
    pub fn bind_timeout(mut self, timeout: Duration) -> Self {
        self.settings.bind_timeout = timeout;
        self
    }

    connection_setters!();

    /// How the endpoint's own thread waits. Each lane's builder says how its user does, and the
    /// time-out of [`Engine::turn`] how a driven engine does.
    pub fn wait(mut self, wait: Wait) -> Self {
        self.settings.wait = wait;
        self
    }

    /// The number of 64 KiB buffers to receive into: a power of two up to 32,768. The default is 8.
    pub fn receive_buffers(mut self, count: usize) -> Self {
        self.settings.receive_buffers = count;
        self
    }

    /// The number of 64 KiB batches that may be on their way, shared out evenly among the connected
    /// peers, each of which gets at least 1 KiB. The default is 32.
    pub fn transfer_limit(mut self, batches: usize) -> Self {
        self.settings.transfer_limit = batches;
        self
    }

    /// Fixes the size of each socket's two buffers in the kernel, which otherwise tunes them.
    pub fn socket_buffer(mut self, bytes: usize) -> Self {
        self.settings.socket_buffer = Some(bytes);
        self
    }

    /// How long a peer may be silent before its connection is dropped, from 20 ms to a day. An idle
    /// peer sends four heartbeats in that time. The default is 10 s.
    pub fn silence_timeout(mut self, timeout: Duration) -> Self {
        self.settings.silence_timeout = timeout;
        self
    }

    /// How long a dial and a handshake may take, from 20 ms to a day. The default is 5 s.
    pub fn handshake_timeout(mut self, timeout: Duration) -> Self {
        self.settings.handshake_timeout = timeout;
        self
    }

    /// Hands each event to `callback`, and none to [`Endpoint::next_event`]. It runs on the thread
    /// that drives the endpoint, so it must not wait. A panic in it is caught and logged.
    ///
    /// One thread can wait for events and messages at once, if the callback rings the
    /// [`Doorbell`](crate::Doorbell) that its readers share:
    ///
    /// ```
    /// use eyewall_net::{Builder, Doorbell, Event, Interest, Wait};
    ///
    /// let (doorbell, (sender, events)) = (Doorbell::new(), std::sync::mpsc::channel());
    /// let bell = doorbell.clone();
    /// let forward = move |event| {
    ///     let _ = sender.send(event);
    ///     bell.ring();
    /// };
    /// let server = Builder::new("server").on_event(forward).bind()?;
    /// let client = Builder::new("client").bind()?;
    /// client.connect("server", server.local_addr())?;
    ///
    /// let event = doorbell.wait_until(Wait::Sleep, Interest::DATA, None, |_| events.try_recv().ok());
    /// assert!(matches!(event, Some(Event::Connected { peer, .. }) if peer == "client"));
    /// # Ok::<(), eyewall_net::Error>(())
    /// ```
    pub fn on_event(mut self, callback: impl Fn(Event) + Send + Sync + 'static) -> Self {
        self.settings.on_event = Some(Arc::new(callback));
        self
    }

    /// Listens, and starts the endpoint's own thread.
    ///
    /// # Errors
    ///
    /// [`Error::AddressInUse`] if the port is taken, [`Error::Insecure`] for plain text beyond
    /// loopback, [`Error::InvalidName`] or [`Error::Setting`] for a value that is not allowed, and
    /// [`Error::Driver`] or [`Error::Io`] for what the system refuses.
    pub fn bind(self) -> Result<Endpoint, Error> {
        let (shared, thread) = Engine::spawn(self.settings)?;
        Ok(Endpoint::new(EngineOwner::new(shared, Some(thread))))
    }

    /// Listens, and leaves it to this thread to drive the [`Engine`].
    ///
    /// # Errors
    ///
    /// As for [`bind`](Self::bind).
    pub fn bind_driven(self) -> Result<(Endpoint, Engine), Error> {
        let engine = Engine::new(self.wait(Wait::Spin).settings)?;
        Ok((Endpoint::new(EngineOwner::new(engine.shared(), None)), engine))
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut builder = f.debug_struct("Builder");
        builder
            .field("name", &self.settings.name)
            .field("address", &self.settings.address)
            .finish_non_exhaustive()
    }
}
