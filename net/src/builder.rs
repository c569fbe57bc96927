//! The settings of an endpoint.

use std::{
    fmt,
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use eyewall_ring::Wait;

use crate::{Driver, Endpoint, Engine, Error, Event, MAX_NAME, address::is_loopback};

const DRIVER_VARIABLE: &str = "EYEWALL_NET_DRIVER";
/// The most entries that the kernel allows a ring of buffers.
const MAX_RECEIVE_BUFFERS: usize = 1 << 15;
const MIN_TIMEOUT: Duration = Duration::from_millis(20);
const MAX_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);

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
    pub(crate) name: String,
    pub(crate) address: SocketAddr,
    pub(crate) bind_timeout: Duration,
    pub(crate) identity: Vec<u8>,
    pub(crate) secret: Vec<u8>,
    #[cfg(feature = "tls")]
    pub(crate) tls: Option<crate::Tls>,
    insecure: bool,
    driver: Option<Driver>,
    pub(crate) wait: Wait,
    pub(crate) receive_buffers: usize,
    pub(crate) transfer_limit: usize,
    pub(crate) socket_buffer: Option<usize>,
    pub(crate) silence_timeout: Duration,
    pub(crate) handshake_timeout: Duration,
    pub(crate) on_event: Option<Arc<dyn Fn(Event) + Send + Sync>>,
}

impl Builder {
    /// An endpoint that its peers know as `name`, which has 1 to [`MAX_NAME`] bytes.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            address: (Ipv4Addr::LOCALHOST, 0).into(),
            bind_timeout: Duration::from_secs(1),
            identity: Vec::new(),
            secret: Vec::new(),
            #[cfg(feature = "tls")]
            tls: None,
            insecure: false,
            driver: None,
            wait: Wait::default(),
            receive_buffers: 8,
            transfer_limit: 32,
            socket_buffer: None,
            silence_timeout: Duration::from_secs(10),
            handshake_timeout: Duration::from_secs(5),
            on_event: None,
        }
    }

    /// The address to listen on; port 0 is any free one. The default is `127.0.0.1:0`. For text,
    /// write `text.parse::<SocketAddr>()?`.
    pub fn listen(self, address: impl Into<SocketAddr>) -> Self {
        Self { address: address.into(), ..self }
    }

    /// How long to keep trying an address that is in use, since the kernel holds the port of a
    /// killed process for a moment. The default is 1 s. Give zero to search for a free port.
    pub fn bind_timeout(self, timeout: Duration) -> Self {
        Self { bind_timeout: timeout, ..self }
    }

    /// What application this is, in any number of bytes. A peer with another identity is refused.
    pub fn identity(self, identity: impl AsRef<[u8]>) -> Self {
        Self { identity: identity.as_ref().to_vec(), ..self }
    }

    /// A secret that each peer must prove it has. It is never sent or logged. Make it 16 random
    /// bytes or more: whoever sees a plain handshake can test guesses against it.
    pub fn secret(self, secret: impl AsRef<[u8]>) -> Self {
        Self { secret: secret.as_ref().to_vec(), ..self }
    }

    /// Puts every connection under mutual TLS.
    #[cfg(feature = "tls")]
    pub fn tls(self, tls: crate::Tls) -> Self {
        Self { tls: Some(tls), ..self }
    }

    /// Allows plain text beyond loopback, where whoever is on the path can read and change it.
    pub fn insecure(self, insecure: bool) -> Self {
        Self { insecure, ..self }
    }

    /// Demands a driver, whatever `EYEWALL_NET_DRIVER` says.
    pub fn driver(self, driver: Driver) -> Self {
        Self { driver: Some(driver), ..self }
    }

    /// How the endpoint's own thread waits. Each lane's builder says how its user does, and the
    /// time-out of [`Engine::turn`] how a driven engine does.
    pub fn wait(self, wait: Wait) -> Self {
        Self { wait, ..self }
    }

    /// The number of 64 KiB buffers to receive into: a power of two up to 32,768. The default is 8.
    pub fn receive_buffers(self, count: usize) -> Self {
        Self { receive_buffers: count, ..self }
    }

    /// The number of 64 KiB batches that may be on their way, shared out evenly among the connected
    /// peers, each of which gets at least 1 KiB. The default is 32.
    pub fn transfer_limit(self, batches: usize) -> Self {
        Self { transfer_limit: batches, ..self }
    }

    /// Fixes the size of each socket's two buffers in the kernel, which otherwise tunes them.
    pub fn socket_buffer(self, bytes: usize) -> Self {
        Self { socket_buffer: Some(bytes), ..self }
    }

    /// How long a peer may be silent before its connection is dropped, from 20 ms to a day. An idle
    /// peer sends four heartbeats in that time. The default is 10 s.
    pub fn silence_timeout(self, timeout: Duration) -> Self {
        Self { silence_timeout: timeout, ..self }
    }

    /// How long a dial and a handshake may take, from 20 ms to a day. The default is 5 s.
    pub fn handshake_timeout(self, timeout: Duration) -> Self {
        Self { handshake_timeout: timeout, ..self }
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
    pub fn on_event(self, callback: impl Fn(Event) + Send + Sync + 'static) -> Self {
        Self { on_event: Some(Arc::new(callback)), ..self }
    }

    /// Listens, and starts the endpoint's own thread.
    ///
    /// # Errors
    ///
    /// [`Error::AddressInUse`] if the port is taken, [`Error::Insecure`] for plain text beyond
    /// loopback, [`Error::InvalidName`] or [`Error::Setting`] for a value that is not allowed, and
    /// [`Error::Driver`] or [`Error::Io`] for what the system refuses.
    pub fn bind(self) -> Result<Endpoint, Error> {
        Endpoint::spawn(self)
    }

    /// Listens, and leaves it to this thread to drive the [`Engine`].
    ///
    /// # Errors
    ///
    /// As for [`bind`](Self::bind).
    pub fn bind_driven(self) -> Result<(Endpoint, Engine), Error> {
        let engine = Engine::new(self.wait(Wait::Spin))?;
        Ok((Endpoint::new(engine.shared()), engine))
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        check_name(&self.name)?;
        let buffers = self.receive_buffers;
        let valid = buffers.is_power_of_two() && buffers <= MAX_RECEIVE_BUFFERS;
        require(valid, "receive_buffers", buffers, "a power of two up to 32768")?;
        require(self.transfer_limit > 0, "transfer_limit", self.transfer_limit, "at least 1")?;
        if let Some(bytes) = self.socket_buffer {
            require(
                (1..=1 << 30).contains(&bytes),
                "socket_buffer",
                bytes,
                "from 1 byte to 1 GiB",
            )?;
        }
        for (name, timeout) in [
            ("silence_timeout", self.silence_timeout),
            ("handshake_timeout", self.handshake_timeout),
        ] {
            let valid = (MIN_TIMEOUT..=MAX_TIMEOUT).contains(&timeout);
            require(valid, name, timeout, "from 20 ms to a day")?;
        }
        if self.keeps_to_loopback() && !is_loopback(self.address.ip()) {
            return Err(Error::Insecure(self.address));
        }
        Ok(())
    }

    pub(crate) fn keeps_to_loopback(&self) -> bool {
        #[cfg(feature = "tls")]
        if self.tls.is_some() {
            return false;
        }
        !self.insecure
    }

    pub(crate) fn demanded_driver(&self) -> Result<Option<Driver>, Error> {
        let variable = std::env::var_os(DRIVER_VARIABLE).filter(|value| !value.is_empty());
        let (None, Some(value)) = (self.driver, variable) else {
            return Ok(self.driver);
        };
        let driver = [Driver::IoUring, Driver::Epoll].into_iter().find(|it| value == it.name());
        require(driver.is_some(), DRIVER_VARIABLE, value, "io_uring or epoll")?;
        Ok(driver)
    }
}

pub(crate) fn check_name(name: &str) -> Result<(), Error> {
    if (1..=MAX_NAME).contains(&name.len()) {
        Ok(())
    } else {
        Err(Error::InvalidName(name.to_owned()))
    }
}

fn require(
    valid: bool,
    name: &'static str,
    value: impl fmt::Debug,
    expected: &'static str,
) -> Result<(), Error> {
    if valid { Ok(()) } else { Err(Error::Setting { name, value: format!("{value:?}"), expected }) }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut builder = f.debug_struct("Builder");
        builder.field("name", &self.name).field("address", &self.address).finish_non_exhaustive()
    }
}
