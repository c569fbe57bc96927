//! How a supervisor tells a new process that it is a worker.

use std::{
    fmt, io,
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixStream},
    },
    sync::OnceLock,
};

use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};

/// The name that a worker has in `ps` and `top`.
pub(crate) const PROGRAM: &str = "eyewall-worker";

static SERVING: OnceLock<()> = OnceLock::new();

/// What makes a process a worker.
///
/// It is passed as the program's name, `argv[0]`, where `ps` shows it and the worker's own children
/// do not inherit it. It holds no secret: each end of the socket checks the other's process id.
pub(crate) struct LaunchArgs {
    pub(crate) worker: usize,
    /// A random number that names the supervisor's socket.
    pub(crate) token: u64,
    /// Which of the program's topologies with this name to serve, counted from 0.
    pub(crate) occurrence: usize,
    pub(crate) topology: String,
}

impl LaunchArgs {
    /// Returns the arguments of this process, or `None` if it is not a worker.
    pub(crate) fn own() -> Option<Self> {
        let program = std::env::args_os().next()?.into_string().ok()?;
        let mut words = program.strip_prefix(PROGRAM)?.strip_prefix(' ')?.splitn(3, ' ');
        let worker = words.next()?.parse().ok()?;
        let (token, occurrence) = words.next()?.split_once('.')?;
        Some(Self {
            worker,
            token: u64::from_str_radix(token, 16).ok()?,
            occurrence: occurrence.parse().ok()?,
            topology: words.next()?.to_owned(),
        })
    }

    /// Returns the address of the supervisor's socket. It is abstract, so it leaves no file behind.
    pub(crate) fn address(&self) -> io::Result<SocketAddr> {
        SocketAddr::from_abstract_name(format!("{PROGRAM}-{:016x}", self.token))
    }

    /// Returns the id of the process at the other end of a socket.
    pub(crate) fn peer_of(socket: &UnixStream) -> io::Result<u32> {
        Ok(getsockopt(socket, PeerCredentials)?.pid() as u32)
    }
}

impl fmt::Display for LaunchArgs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { worker, token, occurrence, topology } = self;
        write!(f, "{PROGRAM} {worker} {token:016x}.{occurrence} {topology}")
    }
}

/// Notes that this worker process has left the user's `main`.
pub(crate) fn begin_serving() {
    SERVING.get_or_init(|| ());
}

/// Whether this is a worker process that has left the user's `main`.
pub(crate) fn is_serving() -> bool {
    SERVING.get().is_some()
}
