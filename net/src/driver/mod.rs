//! The two ways of waiting for sockets and moving their bytes. Neither knows the protocol.

mod buffers;
mod epoll;
mod uring;

use std::{
    fmt,
    io::{self, IoSlice},
    net::{TcpListener, TcpStream},
    sync::Arc,
    time::Duration,
};

use self::{epoll::Epoll, uring::Uring};
use crate::{Error, counters::AtomicCounters, protocol::Token, shared::Alarm};

/// The kernel interface that an endpoint runs on.
///
/// It takes io_uring if it can, and otherwise epoll, with a warning in the log that says why.
/// [`Builder::driver`](crate::Builder::driver) demands one of them, and so does the environment
/// variable `EYEWALL_NET_DRIVER`, set to `io_uring` or `epoll`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Driver {
    /// io_uring, which needs Linux 6.1.
    IoUring,
    /// epoll.
    Epoll,
}

impl Driver {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::IoUring => "io_uring",
            Self::Epoll => "epoll",
        }
    }
}

impl fmt::Display for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Something that a driver has to report. It may name a socket that has just been forgotten.
#[derive(Debug)]
pub(crate) enum Ready<'a> {
    /// After an error the driver accepts no more until it is asked again.
    Accepted(io::Result<TcpStream>),
    Received(Token, &'a [u8]),
    Writable(Token),
    Broken(Token, io::ErrorKind),
    Alarm,
}

/// What a driver does. Every socket is non-blocking.
pub(crate) trait Io {
    /// Reports connections to the listener, until one fails.
    fn accept(&mut self) -> io::Result<()>;
    /// Reports all that arrives on a connected socket.
    fn receive(&mut self, token: Token, socket: &TcpStream) -> io::Result<()>;
    /// Reports when the socket has connected or has room.
    fn await_writable(&mut self, token: Token, socket: &TcpStream) -> io::Result<()>;
    /// Sends as much as the socket takes now. The kernel keeps no hold on the slices.
    fn send(&mut self, socket: &TcpStream, slices: &[IoSlice<'_>]) -> io::Result<usize>;
    /// Lets go of a socket. This must come before it is closed.
    fn forget(&mut self, token: Token, socket: &TcpStream);
    /// Reports what has happened, waiting no longer than `timeout` for the first of it.
    fn poll(&mut self, timeout: Duration, report: &mut dyn FnMut(Ready<'_>)) -> io::Result<()>;
}

/// What either driver is made from.
#[derive(Clone)]
pub(crate) struct Parts {
    pub(crate) listener: Arc<TcpListener>,
    pub(crate) alarm: Arc<Alarm>,
    pub(crate) receive_buffers: usize,
    /// The engine's thread may have a core to itself.
    pub(crate) may_spin: bool,
    pub(crate) counters: Arc<AtomicCounters>,
}

impl Parts {
    fn count_buffers_in_use(&self, count: usize) {
        self.counters.peak_receive_buffers.raise_to(count);
        self.counters.receive_stalls.add((count >= self.receive_buffers).into());
    }
}

pub(crate) fn open(demanded: Option<Driver>, parts: Parts) -> Result<(Driver, Box<dyn Io>), Error> {
    if demanded != Some(Driver::Epoll) {
        match Uring::new(parts.clone()) {
            Ok(uring) => return Ok((Driver::IoUring, Box::new(uring))),
            Err(error) if demanded.is_some() => return Err(Error::Driver(Driver::IoUring, error)),
            Err(error) => tracing::warn!("using epoll, because io_uring cannot be used: {error}"),
        }
    }
    let epoll = Epoll::new(parts).map_err(|error| Error::Driver(Driver::Epoll, error))?;
    Ok((Driver::Epoll, Box::new(epoll)))
}
