//! What the engine asks of either driver, and what it gives them.

use std::{
    io::{self, IoSlice},
    net::{TcpListener, TcpStream},
    sync::Arc,
    task::Wake,
    time::Duration,
};

use nix::sys::eventfd::{EfdFlags, EventFd};

use crate::{counters::AtomicCounters, ids::Token};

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
    /// Stops using a socket. This must come before it is closed.
    fn forget(&mut self, token: Token, socket: &TcpStream);
    /// Reports what has happened, waiting no longer than `timeout` for the first of it.
    fn poll(&mut self, timeout: Duration, report: &mut dyn FnMut(Ready<'_>)) -> io::Result<()>;
}

/// What either driver is made from.
#[derive(Clone)]
pub(crate) struct Parts {
    /// A client has none, and never asks to accept.
    pub(crate) listener: Option<Arc<TcpListener>>,
    pub(crate) alarm: Arc<Alarm>,
    pub(crate) receive_buffers: usize,
    /// Whether the engine's thread may have a core to itself.
    pub(crate) may_spin: bool,
    pub(crate) counters: Arc<AtomicCounters>,
}

impl Parts {
    pub(super) fn listener(&self) -> io::Result<&TcpListener> {
        self.listener.as_deref().ok_or_else(|| io::ErrorKind::NotConnected.into())
    }

    pub(super) fn count_buffers_in_use(&self, count: usize) {
        self.counters.peak_receive_buffers.raise_to(count);
        if count >= self.receive_buffers {
            self.counters.receive_stalls.add(1);
        }
    }
}

/// Ends a driver's wait from any thread.
#[derive(Debug)]
pub(crate) struct Alarm(pub(super) EventFd);

impl Alarm {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self(EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?))
    }
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        // Both drivers watch for writes and never read, so a write fails only after 2^64 others.
        let _ = self.0.write(1);
    }
}
