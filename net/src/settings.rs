//! The settings of an endpoint, with their defaults and their checks.

use std::{
    fmt,
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use eyewall_ring::{Wait, lane::MAX_CAPACITY};

use crate::{
    Driver, Error, Event, MAX_NAME, MAX_PEERS,
    address::{Address, is_loopback},
};

const DRIVER_VARIABLE: &str = "EYEWALL_NET_DRIVER";
/// The most entries that the kernel allows a ring of buffers.
const MAX_RECEIVE_BUFFERS: usize = 1 << 15;
const MIN_TIMEOUT: Duration = Duration::from_millis(20);
const MAX_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);

const MIN_SESSION_CAPACITY: usize = 4096;

pub(crate) type EventCallback = Arc<dyn Fn(Event) + Send + Sync>;

/// Whom an endpoint talks to.
#[derive(Clone, Debug)]
pub(crate) enum Role {
    Peer,
    Server(SessionSettings),
    Client(SessionSettings),
}

/// What a session's messages mean. Its number is sent in the handshake, and both sides must agree.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Pattern {
    Plain = 0,
    Request = 1,
    Work = 2,
    Topics = 3,
}

/// Each field is described by the method of [`session::Builder`](crate::session::Builder) that sets it.
#[derive(Clone, Debug)]
pub(crate) struct SessionSettings {
    pub(crate) pattern: Pattern,
    pub(crate) capacity: usize,
    pub(crate) max_message: usize,
    pub(crate) timeout: Duration,
    pub(crate) max_sessions: usize,
    pub(crate) max_memory: u64,
    pub(crate) client_name: Option<String>,
    pub(crate) connect_timeout: Duration,
}

impl Role {
    pub(crate) fn session(&self) -> Option<&SessionSettings> {
        match self {
            Self::Peer => None,
            Self::Server(settings) | Self::Client(settings) => Some(settings),
        }
    }
}

impl Default for SessionSettings {
    fn default() -> Self {
        Self {
            pattern: Pattern::Plain,
            capacity: 256 << 10,
            max_message: 1 << 20,
            timeout: Duration::from_secs(30),
            max_sessions: 1024,
            max_memory: 4 << 30,
            client_name: None,
            connect_timeout: Duration::from_secs(5),
        }
    }
}

impl SessionSettings {
    /// How many sessions both limits allow.
    pub(crate) fn session_limit(&self) -> usize {
        self.count_that_fits(self.max_sessions)
    }

    /// The limit for a session that replaces another, which counts until the application drops it.
    pub(crate) fn replacement_limit(&self) -> usize {
        self.count_that_fits(2 * self.max_sessions)
    }

    /// How many of `count` sessions `max_memory` allows.
    fn count_that_fits(&self, count: usize) -> usize {
        // Four capacities are the two lanes, the messages that wait for room, and what a full socket
        // has refused. One large message may be on its way in each direction.
        let memory = 4 * self.capacity as u64 + 2 * self.max_message as u64;
        (self.max_memory / memory).min(count as u64) as usize
    }

    /// Checks the settings that a server decides for its clients.
    pub(crate) fn check_terms(&self) -> Result<(), Error> {
        let valid = self.capacity.is_power_of_two()
            && (MIN_SESSION_CAPACITY..=MAX_CAPACITY).contains(&self.capacity);
        require(valid, "capacity", self.capacity, "a power of two from 4 KiB to 1 GiB")?;
        require(self.max_message <= 1 << 30, "max_message", self.max_message, "at most 1 GiB")?;
        check_timeout("session_timeout", self.timeout)
    }

    fn check(&self) -> Result<(), Error> {
        self.check_terms()?;
        let valid = (1..=MAX_PEERS).contains(&self.max_sessions);
        require(valid, "max_sessions", self.max_sessions, "from 1 to 4096")?;
        check_timeout("connect_timeout", self.connect_timeout)?;
        self.client_name.as_deref().map_or(Ok(()), check_name)
    }
}

/// Each field is described by the method of [`Builder`](crate::Builder) that sets it.
#[derive(Clone)]
pub(crate) struct Settings {
    pub(crate) name: String,
    pub(crate) role: Role,
    pub(crate) address: SocketAddr,
    pub(crate) bind_timeout: Duration,
    pub(crate) identity: Vec<u8>,
    pub(crate) secret: Vec<u8>,
    #[cfg(feature = "tls")]
    pub(crate) tls: Option<crate::Tls>,
    pub(crate) insecure: bool,
    pub(crate) driver: Option<Driver>,
    pub(crate) wait: Wait,
    pub(crate) receive_buffers: usize,
    pub(crate) transfer_limit: usize,
    pub(crate) socket_buffer: Option<usize>,
    pub(crate) silence_timeout: Duration,
    pub(crate) handshake_timeout: Duration,
    pub(crate) on_event: Option<EventCallback>,
}

impl Settings {
    pub(crate) fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            role: Role::Peer,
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

    pub(crate) fn check(&self) -> Result<(), Error> {
        check_name(&self.name)?;
        if let Some(session) = self.role.session() {
            session.check()?;
        }
        if let Role::Server(session) = &self.role {
            let expected = "at least four capacities and twice max_message";
            require(session.session_limit() > 0, "max_memory", session.max_memory, expected)?;
        }
        let buffers = self.receive_buffers;
        let valid = buffers.is_power_of_two() && buffers <= MAX_RECEIVE_BUFFERS;
        require(valid, "receive_buffers", buffers, "a power of two up to 32768")?;
        require(self.transfer_limit > 0, "transfer_limit", self.transfer_limit, "at least 1")?;
        if let Some(bytes) = self.socket_buffer {
            let valid = (1..=1 << 30).contains(&bytes);
            require(valid, "socket_buffer", bytes, "from 1 byte to 1 GiB")?;
        }
        check_timeout("silence_timeout", self.silence_timeout)?;
        check_timeout("handshake_timeout", self.handshake_timeout)?;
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

    /// The driver that the builder or the environment demands, if either does.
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

/// Defines the methods that the builders of endpoints and of sessions share. The builder must keep
/// its [`Settings`] in a field called `settings`.
macro_rules! connection_setters {
    () => {
        /// What application this is, in any number of bytes. A connection from another is refused.
        pub fn identity(mut self, identity: impl AsRef<[u8]>) -> Self {
            self.settings.identity = identity.as_ref().to_vec();
            self
        }

        /// A secret that the other side must prove it has. It is never sent or logged. Make it 16 random
        /// bytes or more: whoever sees a plain handshake can test guesses against it.
        pub fn secret(mut self, secret: impl AsRef<[u8]>) -> Self {
            self.settings.secret = secret.as_ref().to_vec();
            self
        }

        /// Puts every connection under mutual TLS.
        #[cfg(feature = "tls")]
        pub fn tls(mut self, tls: $crate::Tls) -> Self {
            self.settings.tls = Some(tls);
            self
        }

        /// Allows plain text beyond loopback, where whoever is on the path can read and change it.
        pub fn insecure(mut self, insecure: bool) -> Self {
            self.settings.insecure = insecure;
            self
        }

        /// Demands a driver, whatever `EYEWALL_NET_DRIVER` says.
        pub fn driver(mut self, driver: $crate::Driver) -> Self {
            self.settings.driver = Some(driver);
            self
        }
    };
}
pub(crate) use connection_setters;

/// Parses an address to dial. A host name can be checked for loopback only after its look-up.
pub(crate) fn check_dial(text: &str, keeps_to_loopback: bool) -> Result<Address, Error> {
    match Address::parse(text)? {
        Address::Numeric(address) if keeps_to_loopback && !is_loopback(address.ip()) => {
            Err(Error::Insecure(address))
        }
        address => Ok(address),
    }
}

pub(crate) fn check_name(name: &str) -> Result<(), Error> {
    if (1..=MAX_NAME).contains(&name.len()) {
        Ok(())
    } else {
        Err(Error::InvalidName(name.to_owned()))
    }
}

fn check_timeout(name: &'static str, timeout: Duration) -> Result<(), Error> {
    let valid = (MIN_TIMEOUT..=MAX_TIMEOUT).contains(&timeout);
    require(valid, name, timeout, "from 20 ms to a day")
}

pub(crate) fn require(
    valid: bool,
    name: &'static str,
    value: impl fmt::Debug,
    expected: &'static str,
) -> Result<(), Error> {
    if valid { Ok(()) } else { Err(Error::Setting { name, value: format!("{value:?}"), expected }) }
}
