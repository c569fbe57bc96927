//! The settings of a server or a client.

use std::{fmt, sync::Arc, time::Duration};

use eyewall_ring::Wait;

use crate::{
    protocol::SERVER_NAME,
    settings::{Pattern, Role, SessionSettings, Settings, connection_setters},
};

/// This is twice that of peers, because heartbeats are all that an idle session costs.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(20);

/// The settings of a server or a client, for the `_with` and `_async` constructors of sessions and
/// of the patterns. A value that is not allowed is reported there, as
/// [`Error::Setting`](crate::Error::Setting).
///
/// ```
/// use eyewall_net::session::{Builder, Listener, Session};
///
/// let settings = Builder::new().secret(b"not on the command line");
/// let listener = Listener::bind_with("127.0.0.1:0", settings.clone().max_sessions(100))?;
/// let _client = Session::connect_with(listener.local_addr(), settings.name("till 4"))?;
/// assert_eq!(listener.accept()?.handle.name(), Some("till 4"));
/// # Ok::<(), eyewall_net::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Builder {
    settings: Settings,
    session: SessionSettings,
}

impl Builder {
    /// The default settings.
    pub fn new() -> Self {
        // Sessions tell the application what it needs, so events are only logged.
        let settings = Settings {
            on_event: Some(Arc::new(drop)),
            silence_timeout: SILENCE_TIMEOUT,
            ..Settings::new(SERVER_NAME)
        };
        Self { settings, session: SessionSettings::default() }
    }

    /// For a server: the size of each session's two lanes, a power of two from 4 KiB to 1 GiB. The
    /// default is 256 KiB.
    pub fn capacity(mut self, bytes: usize) -> Self {
        self.session.capacity = bytes;
        self
    }

    /// For a server: the longest message in either direction, up to 1 GiB. One that fits in half of a
    /// lane is always allowed. The default is 1 MiB.
    pub fn max_message(mut self, bytes: usize) -> Self {
        self.session.max_message = bytes;
        self
    }

    /// For a server: how long a session lasts without a connection, from 20 ms to a day. A crashed
    /// client's session ends after this time. The default is 30 s.
    pub fn session_timeout(mut self, timeout: Duration) -> Self {
        self.session.timeout = timeout;
        self
    }

    /// For a server: the most sessions at once, up to [`MAX_PEERS`](crate::MAX_PEERS). A session
    /// counts until it has ended and its [`Handle`](super::Handle) is dropped. The default is 1,024.
    ///
    /// [`max_memory`](Self::max_memory) may allow fewer: 1,365 if it and the sizes have their defaults.
    pub fn max_sessions(mut self, count: usize) -> Self {
        self.session.max_sessions = count;
        self
    }

    /// The most memory for all sessions together. Each is reckoned at its worst, which is four times
    /// the capacity and twice the longest message, though it takes only the pages that it uses. A
    /// client refuses a server that asks for more. The default is 4 GiB.
    pub fn max_memory(mut self, bytes: u64) -> Self {
        self.session.max_memory = bytes;
        self
    }

    /// For a client: a name of 1 to 255 bytes for the server to see. Its session
    /// [replaces](crate::SessionEnd::Replaced) that of an earlier client with the same name and the
    /// same verified names, and gets none of that client's messages. By default it has no name.
    ///
    /// This also works at [`max_sessions`](Self::max_sessions), if `max_memory` has room for both
    /// sessions. If the new client is refused, the earlier one keeps its session.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.session.client_name = Some(name.into());
        self
    }

    /// For a client: how long to keep dialling a server that is not there, from 20 ms to a day. The
    /// default is 5 s.
    pub fn connect_timeout(mut self, timeout: Duration) -> Self {
        self.session.connect_timeout = timeout;
        self
    }

    connection_setters!();

    /// As [for an endpoint](crate::Builder::silence_timeout), but the default is 20 s.
    pub fn silence_timeout(mut self, timeout: Duration) -> Self {
        self.settings.silence_timeout = timeout;
        self
    }

    /// How the engine's thread waits, and how the calls that block do.
    pub fn wait(mut self, wait: Wait) -> Self {
        self.settings.wait = wait;
        self
    }

    pub(crate) fn pattern(mut self, pattern: Pattern) -> Self {
        self.session.pattern = pattern;
        self
    }

    pub(super) fn lane_capacity(&self) -> usize {
        self.session.capacity
    }

    pub(crate) fn wait_strategy(&self) -> Wait {
        self.settings.wait
    }

    pub(super) fn into_server(self) -> Settings {
        Settings { role: Role::Server(self.session), ..self.settings }
    }

    pub(super) fn into_client(self) -> Settings {
        Settings { name: "client".into(), role: Role::Client(self.session), ..self.settings }
    }
}

impl Default for Builder {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").field("session", &self.session).finish_non_exhaustive()
    }
}
