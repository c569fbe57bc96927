//! Where a worker process leaves the user's `main`.

use std::{
    ffi::CString,
    fmt, io,
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixStream},
    },
    process,
    sync::{Arc, OnceLock},
};

use nix::sys::{
    prctl,
    signal::Signal,
    socket::{getsockopt, sockopt::PeerCredentials},
};
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::{
    RunError, Topology,
    protocol::{self, Report},
};

const PROGRAM: &str = "eyewall-worker";

static SERVING: OnceLock<()> = OnceLock::new();

/// Whether this is a worker process that has left `main`.
pub(crate) fn is_serving() -> bool {
    SERVING.get().is_some()
}

/// What makes a process a worker. It stands in place of the program's name, where `ps` shows it
/// and no child of the worker inherits it. It holds no secret: both ends check who the other is.
pub(crate) struct Ticket {
    pub(crate) worker: usize,
    /// Names the supervisor's socket.
    pub(crate) token: u64,
    pub(crate) topology: String,
}

impl Ticket {
    fn own() -> Option<Self> {
        let program = std::env::args_os().next()?.into_string().ok()?;
        let [PROGRAM, worker, token, topology] = program.splitn(4, ' ').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let token = u64::from_str_radix(token, 16).ok()?;
        Some(Self { worker: worker.parse().ok()?, token, topology: topology.to_owned() })
    }

    /// An abstract address, which leaves no file behind.
    pub(crate) fn address(&self) -> io::Result<SocketAddr> {
        SocketAddr::from_abstract_name(format!("{PROGRAM}-{:016x}", self.token))
    }

    /// The process at the other end of a socket.
    pub(crate) fn peer_of(socket: &UnixStream) -> io::Result<u32> {
        Ok(getsockopt(socket, PeerCredentials)?.pid() as u32)
    }

    fn serve(&self, topologies: &[&Topology]) -> io::Result<()> {
        // If the supervisor died before this, it is the connection that fails.
        prctl::set_pdeathsig(Signal::SIGKILL)?;
        prctl::set_name(&CString::new(PROGRAM)?)?;
        // A terminal and systemd signal the whole group. The supervisor decides what follows.
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, Arc::default())?;
        }
        let socket = UnixStream::connect_addr(&self.address()?)?;
        if Self::peer_of(&socket)? != std::os::unix::process::parent_id() {
            return Err(io::Error::other("the socket is not its parent's"));
        }
        match topologies.iter().find(|topology| topology.name() == self.topology) {
            Some(topology) => super::serve(topology, socket, || process::exit(1)),
            None => {
                let names: Vec<_> = topologies.iter().map(|topology| topology.name()).collect();
                let cause = format!(
                    "was started for {:?} but came to {names:?} first; a program with several \
                     topologies must pass them all to `serve_if_worker` before it runs one",
                    self.topology
                );
                protocol::receive::<protocol::ToWorker>(&socket)?;
                let error = RunError::Worker { worker: self.worker, cause };
                protocol::send(&socket, &Report::Failed(error))
            }
        }
    }
}

impl fmt::Display for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{PROGRAM} {} {:016x} {}", self.worker, self.token, self.topology)
    }
}

/// In a worker process, serves the topology that it was started for and never returns. In any other
/// process, does nothing.
///
/// A worker is the same program started again, with the same arguments, so all that comes before
/// this call runs in each of them. [`Topology::run`] and [`Topology::start`] make this call for
/// their own topology. Make it yourself if the program has several, or to keep workers out of what
/// lies between building and running.
///
/// ```no_run
/// # use eyewall_runtime::{Config, Topology};
/// # fn run(ingest: Topology, report: Topology) -> eyewall_runtime::Result {
/// eyewall_runtime::serve_if_worker(&[&ingest, &report]);
///
/// let ingesting = ingest.start(Config::new())?;
/// report.run(Config::new())?;
/// ingesting.wait()?;
/// # Ok(()) }
/// ```
pub fn serve_if_worker(topologies: &[&Topology]) {
    let Some(ticket) = Ticket::own() else { return };
    SERVING.get_or_init(|| ());
    match ticket.serve(topologies) {
        Ok(()) => process::exit(0),
        Err(error) => {
            tracing::error!("worker {} cannot serve its supervisor: {error}", ticket.worker);
            process::exit(1)
        }
    }
}
