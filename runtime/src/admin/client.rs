//! Finds the topologies that run on this host, and talks to their supervisors.

use std::{
    collections::BTreeSet,
    fs,
    io::{self, ErrorKind, Read},
    time::Duration,
};

use socket2::{Domain, Socket, Type};

use super::{
    control::Control,
    server::{IO_TIMEOUT, Timed},
    socket::{self, GREETING},
};
use crate::{
    ControlError, limits,
    protocol::{self, Command, Response},
};

const SOCKETS: &str = "/proc/net/unix";
/// This is longer than a follower waits for the leader, so that the follower's error comes first.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(15);

/// A topology that runs on this host, from [`Control::list`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Listing {
    /// The topology's name.
    pub name: String,
    /// Distinguishes it from other runs of that name.
    pub id: String,
    /// Its supervisor's process, unless that is hidden in another namespace or accepts no clients.
    pub pid: Option<u32>,
}

impl Control {
    /// Returns the topologies that this user runs in this network namespace, sorted by name.
    ///
    /// # Errors
    ///
    /// If `/proc` is not mounted.
    pub fn list() -> Result<Vec<Listing>, ControlError> {
        find(|_, _| true)
    }

    /// Steers the topology with this name or [id](Listing::id), which this user runs on this host.
    /// It stays with that run, even if another takes the name later.
    ///
    /// ```no_run
    /// use eyewall_runtime::{Control, Rebalance};
    ///
    /// let control = Control::connect("word-count")?;
    /// control.rebalance(Rebalance::new().executors("count", 4))?;
    /// println!("{} words", control.stop_and_wait(None)?.counts("count").executed);
    /// # Ok::<(), eyewall_runtime::ControlError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`ControlError::NotRunning`] if there is none, and [`ControlError::Ambiguous`] if there are
    /// several.
    pub fn connect(name: &str) -> Result<Self, ControlError> {
        let found = find(|named, id| name == named || name == id)?;
        let name = name.to_owned();
        match &found[..] {
            [] => Err(ControlError::NotRunning { name }),
            [only] => Ok(only.control()),
            several => {
                let ids = several.iter().map(|listing| listing.id.clone()).collect();
                Err(ControlError::Ambiguous { name, ids })
            }
        }
    }
}

impl Listing {
    /// Steers this run.
    pub fn control(&self) -> Control {
        let listing = self.clone();
        Control::new(move |command| {
            listing.exchange(&command).unwrap_or_else(|error| Err(listing.explain(&error)))
        })
    }

    /// Connects, unless the socket is another user's. This succeeds even if the supervisor is paused.
    fn dial(&self) -> io::Result<(Socket, u32)> {
        let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
        // This bounds the wait for room in the listener's queue.
        socket.set_write_timeout(Some(Duration::from_secs(1)))?;
        socket.connect(&socket::address(&self.id, &self.name)?)?;
        let peer = socket::own_peer(&socket).ok_or(ErrorKind::ConnectionRefused)?;
        Ok((socket, peer.pid() as u32))
    }

    fn exchange(&self, command: &Command) -> io::Result<Response> {
        let (socket, _) = self.dial()?;
        // No command is sent before the greeting, so a call that times out here has no effect later.
        let mut supervisor = Timed::new(&socket, IO_TIMEOUT);
        let mut greeting = [0; 8];
        match supervisor.read_exact(&mut greeting) {
            Ok(()) if greeting == GREETING => {}
            Ok(()) => return Err(io::Error::other("it runs another version of Eyewall")),
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Err(error),
            Err(_) => {
                // The supervisor has hung up. If it has ended, this second dial fails and says so.
                self.dial()?;
                return Err(io::Error::other(format!("it has {} clients", limits::CLIENTS)));
            }
        }
        protocol::send(supervisor, command)?;
        protocol::receive(Timed::new(&socket, (!command.is_slow()).then_some(ANSWER_TIMEOUT)))
    }

    fn explain(&self, error: &io::Error) -> ControlError {
        use ErrorKind::{BrokenPipe, ConnectionRefused, ConnectionReset, UnexpectedEof};

        let cause = match error.kind() {
            BrokenPipe | ConnectionRefused | ConnectionReset | UnexpectedEof => {
                return ControlError::Ended;
            }
            ErrorKind::WouldBlock => "it does not answer".to_owned(),
            _ => error.to_string(),
        };
        ControlError::Socket { doing: format!("talk to the supervisor of {:?}", self.name), cause }
    }
}

/// Returns the runs for whose name and id `wanted` is true. No other socket is touched.
fn find(wanted: impl Fn(&str, &str) -> bool) -> Result<Vec<Listing>, ControlError> {
    let prefix = format!(" @{}", socket::prefix());
    let mut named = BTreeSet::new();
    // The kernel can skip a line if a socket closes meanwhile, so the table is read twice.
    for _ in 0..2 {
        let table = fs::read(SOCKETS).map_err(|error| ControlError::Socket {
            doing: format!("read {SOCKETS}"),
            cause: error.to_string(),
        })?;
        let table = String::from_utf8_lossy(&table);
        let found = table.lines().filter_map(|line| line.split_once(&prefix)?.1.split_once('/'));
        let found = found.filter(|&(id, name)| {
            let is_id = id.len() == 8 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
            is_id && limits::is_name(name) && wanted(name, id)
        });
        named.extend(found.map(|(id, name)| (name.to_owned(), id.to_owned())));
    }
    let listings = named.into_iter().filter_map(|(name, id)| {
        let listing = Listing { name, id, pid: None };
        match listing.dial() {
            Ok((_, pid)) => Some(Listing { pid: (pid != 0).then_some(pid), ..listing }),
            Err(error) => (error.kind() != ErrorKind::ConnectionRefused).then_some(listing),
        }
    });
    Ok(listings.collect())
}
