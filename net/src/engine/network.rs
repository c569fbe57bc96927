//! An endpoint's sockets, and the passing of their bytes to and from the protocol.

use std::{
    collections::{BTreeMap, VecDeque},
    io::{self, IoSlice},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::Arc,
    time::{Duration, Instant},
};

use socket2::SockRef;

use super::{socket::Socket, tcp};
use crate::{
    Refusal,
    address::{Address, is_loopback},
    counters::AtomicCounters,
    driver::{Io, Ready},
    ids::Token,
    protocol::{Failure, Protocol, Wire},
    settings::Settings,
};

/// How long to leave the listener alone after an error, such as running out of descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Work that needs the driver, and so must wait until the driver has finished reporting.
enum Deferred {
    Accept(TcpStream),
    Resume(Token),
    Write(Token),
    Fail(Token, Failure),
}

pub(super) struct Network {
    // The driver is dropped first, since it must release the sockets before they close.
    io: Box<dyn Io>,
    listener: Option<Arc<TcpListener>>,
    sockets: BTreeMap<Token, Socket>,
    deferred: VecDeque<Deferred>,
    /// When to start accepting, while the listener is paused.
    accept_at: Option<Instant>,
    settings: Settings,
    counters: Arc<AtomicCounters>,
}

impl Network {
    pub(super) fn new(
        io: Box<dyn Io>,
        listener: Option<Arc<TcpListener>>,
        settings: Settings,
        counters: Arc<AtomicCounters>,
    ) -> Self {
        Self {
            io,
            accept_at: listener.is_some().then(Instant::now),
            listener,
            sockets: BTreeMap::new(),
            deferred: VecDeque::with_capacity(64),

            settings,
            counters,
        }
    }

    /// Dials `resolved`, which `address` stands for.
    pub(super) fn dial(&mut self, token: Token, address: &Address, resolved: SocketAddr) {
        if self.settings.keeps_to_loopback() && !is_loopback(resolved.ip()) {
            return self
                .deferred
                .push_back(Deferred::Fail(token, Failure::Refused(Refusal::Insecure)));
        }
        let dialled = tcp::dial(resolved, self.settings.socket_buffer).and_then(|stream| {
            let socket = self.secure(Socket::new(token, stream, true), Some(address))?;
            self.sockets.insert(token, socket);
            self.io.await_writable(token, &self.sockets[&token].stream)
        });
        self.defer_error(token, dialled);
    }

    pub(super) fn close(&mut self, token: Token) {
        if let Some(socket) = self.sockets.remove(&token) {
            self.io.forget(token, &socket.stream);
            // Closing does nothing while io_uring, or a child between fork and exec, holds it too.
            let _ = socket.stream.shutdown(Shutdown::Both);
        }
    }

    /// Feeds the protocol what has happened, waiting up to `timeout`. Returns whether anything had.
    pub(super) fn poll(
        &mut self,
        protocol: &mut Protocol,
        mut timeout: Duration,
        now: Instant,
    ) -> io::Result<bool> {
        if self.accept_at.take_if(|at| *at <= now).is_some() {
            self.io.accept()?;
        }
        timeout = self.accept_at.map_or(timeout, |at| timeout.min(at - now));
        if !self.deferred.is_empty() {
            timeout = Duration::ZERO;
        }
        // The clock is read again only after a sleep.
        let mut clock = timeout.is_zero().then_some(now);
        let mut busy = false;
        self.io.poll(timeout, &mut |ready| {
            let now = *clock.get_or_insert_with(Instant::now);
            busy = true;
            match ready {
                Ready::Received(token, bytes) => {
                    let Some(socket) = self.sockets.get_mut(&token) else { return };
                    let read = socket.read(bytes, protocol, now);
                    if socket.wants_write() {
                        self.deferred.push_back(Deferred::Write(token));
                    }
                    if let Err(failure) = read {
                        self.deferred.push_back(Deferred::Fail(token, failure));
                    }
                }
                Ready::Accepted(Ok(stream)) => self.deferred.push_back(Deferred::Accept(stream)),
                Ready::Accepted(Err(error)) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    self.accept_at = Some(now + ACCEPT_PAUSE);
                }
                Ready::Writable(token) => self.deferred.push_back(Deferred::Resume(token)),
                Ready::Broken(token, kind) => {
                    self.deferred.push_back(Deferred::Fail(token, Failure::Broken(kind)));
                }
                Ready::Alarm => {}
            }
        })?;
        Ok(self.run_deferred(protocol, clock.unwrap_or(now)) || busy)
    }

    fn run_deferred(&mut self, protocol: &mut Protocol, now: Instant) -> bool {
        let busy = !self.deferred.is_empty();
        while let Some(work) = self.deferred.pop_front() {
            match work {
                Deferred::Accept(stream) => self.accept(stream, protocol, now),
                Deferred::Resume(token) => {
                    let resumed = self.resume(token, protocol);
                    self.defer_error(token, resumed);
                }
                Deferred::Write(token) => self.write(token, &[]),
                Deferred::Fail(token, failure) => protocol.handle_failure(token, failure, now),
            }
        }
        busy
    }

    fn accept(&mut self, stream: TcpStream, protocol: &mut Protocol, now: Instant) {
        // A socket has no peer address if the other side has closed it already.
        let Ok(address) = stream.peer_addr() else { return };
        let token = protocol.handle_accepted(address, now);
        let accepted = self.secure(Socket::new(token, stream, false), None).and_then(|socket| {
            self.sockets.insert(token, socket);
            self.io.receive(token, &self.sockets[&token].stream)
        });
        self.defer_error(token, accepted);
    }

    /// Starts TLS on a socket, if the endpoint uses it.
    #[cfg_attr(
        not(feature = "tls"),
        expect(unused, reason = "without TLS the socket is returned as it is")
    )]
    fn secure(&mut self, mut socket: Socket, dialled: Option<&Address>) -> io::Result<Socket> {
        #[cfg(feature = "tls")]
        if let Some(tls) = &mut self.settings.tls {
            socket.tls = Some(Box::new(tls.channel(dialled)?));
        }
        Ok(socket)
    }

    fn resume(&mut self, token: Token, protocol: &mut Protocol) -> io::Result<()> {
        let Some(socket) = self.sockets.get_mut(&token) else { return Ok(()) };
        if std::mem::take(&mut socket.connecting) {
            socket.stream.take_error()?.map_or(Ok(()), Err)?;
            self.io.receive(token, &socket.stream)?;
            protocol.handle_connected(token);
        }
        socket.resume(&mut *self.io)
    }

    /// If `result` is an error, has the next poll report it to the protocol.
    pub(super) fn defer_error(&mut self, token: Token, result: io::Result<()>) {
        if let Err(error) = result {
            self.deferred.push_back(Deferred::Fail(token, Failure::Broken(error.kind())));
        }
    }
}

impl Wire for Network {
    fn is_writable(&self, token: Token) -> bool {
        self.sockets.get(&token).is_some_and(Socket::is_writable)
    }

    fn write(&mut self, token: Token, slices: &[IoSlice<'_>]) {
        if let Some(socket) = self.sockets.get_mut(&token) {
            let written = socket.write(&mut *self.io, slices, &self.counters);
            self.defer_error(token, written);
        }
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        // This frees the port now, whoever else still holds the descriptor.
        if let Some(listener) = &self.listener {
            let _ = SockRef::from(&**listener).shutdown(Shutdown::Both);
        }
        for socket in self.sockets.values() {
            let _ = socket.stream.shutdown(Shutdown::Both);
        }
    }
}
