//! Serves a few clients at a time, each on a thread of its own and with a deadline.

use std::{
    io::{self, ErrorKind, Read, Write},
    net::Shutdown,
    sync::{Arc, OnceLock},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use nix::sys::socket::MsgFlags;
use socket2::Socket;

use crate::limits;

/// How long a peer has to send a whole message, or to take one.
pub(super) const IO_TIMEOUT: Duration = Duration::from_secs(5);

struct Client {
    socket: Arc<Socket>,
    thread: JoinHandle<()>,
}

/// Dropping it waits for the answers that are under way.
pub(crate) struct Server {
    listening: Option<(Arc<Listener>, JoinHandle<Vec<Client>>)>,
    clients: Vec<Client>,
}

impl Server {
    /// Calls `serve` for each client that it `admits`, and hangs up on the others.
    pub(super) fn start(
        name: &'static str,
        listener: Socket,
        admits: fn(&Socket) -> bool,
        serve: impl Fn(&Socket) -> io::Result<()> + Clone + Send + 'static,
    ) -> io::Result<Self> {
        listener.listen(128)?;
        let listener = Arc::new(Listener { socket: listener, closed: OnceLock::new() });
        let accepting = listener.clone();
        let thread = move || thread::Builder::new().name(name.into());
        let accept = move || {
            let mut clients = Vec::<Client>::new();
            while let Some(socket) = accepting.next_client() {
                clients.retain(|client| !client.thread.is_finished());
                if !admits(&socket) || clients.len() == limits::CLIENTS {
                    continue;
                }
                let socket = Arc::new(socket);
                let serve = serve.clone();
                let served = socket.clone();
                let spawned = thread().spawn(move || {
                    if let Err(error) = serve(&served) {
                        tracing::debug!("{name} gave up on a client: {error}");
                    }
                    let _ = served.shutdown(Shutdown::Both);
                });
                if let Ok(thread) = spawned {
                    clients.push(Client { socket, thread });
                }
            }
            clients
        };
        Ok(Self { listening: Some((listener, thread().spawn(accept)?)), clients: Vec::new() })
    }

    /// Frees the address, and stops waiting for clients that have yet to ask.
    pub(super) fn close(&mut self) {
        if let Some((listener, thread)) = self.listening.take() {
            listener.close();
            self.clients = thread.join().unwrap_or_default();
            for client in &self.clients {
                let _ = client.socket.shutdown(Shutdown::Read);
            }
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.close();
        for client in self.clients.drain(..) {
            let _ = client.thread.join();
        }
    }
}

struct Listener {
    socket: Socket,
    closed: OnceLock<()>,
}

impl Listener {
    /// Returns `None` once the listener has been closed.
    fn next_client(&self) -> Option<Socket> {
        let mut failures = 0_u64;
        loop {
            match self.socket.accept() {
                Ok((socket, _)) => return Some(socket),
                Err(_) if self.closed.get().is_some() => return None,
                // Most likely the process has run out of descriptors, for now.
                Err(error) => {
                    failures += 1;
                    if failures == 2 {
                        tracing::warn!("cannot take a client of the supervisor: {error}");
                    }
                    thread::sleep(Duration::from_millis(50));
                }
            }
        }
    }

    fn close(&self) {
        let _ = self.closed.set(());
        // On Linux this ends an `accept` that is under way.
        let _ = self.socket.shutdown(Shutdown::Both);
    }
}

/// A socket whose reads and writes all have to be done by one deadline.
pub(super) struct Timed<'a> {
    socket: &'a Socket,
    deadline: Option<Instant>,
}

impl<'a> Timed<'a> {
    pub(super) fn new(socket: &'a Socket, timeout: impl Into<Option<Duration>>) -> Self {
        Self { socket, deadline: timeout.into().map(|timeout| Instant::now() + timeout) }
    }

    fn left(&self) -> io::Result<Option<Duration>> {
        match self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now())) {
            // The kernel takes a time-out of zero for none at all.
            Some(left) if left < Duration::from_millis(1) => Err(ErrorKind::WouldBlock.into()),
            left => Ok(left),
        }
    }
}

impl Read for Timed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.socket.set_read_timeout(self.left()?)?;
        self.socket.read(buffer)
    }
}

impl Write for Timed<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.socket.set_write_timeout(self.left()?)?;
        // A program may have given SIGPIPE its default effect.
        self.socket.send_with_flags(bytes, MsgFlags::MSG_NOSIGNAL.bits())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
