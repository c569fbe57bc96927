//! Making TCP sockets.

use std::{
    io,
    net::{SocketAddr, TcpListener, TcpStream},
    thread,
    time::{Duration, Instant},
};

use socket2::{Domain, Socket, Type};

use crate::{Error, settings::Settings};

const BACKLOG: i32 = 1024;
const BIND_RETRY: Duration = Duration::from_millis(5);

pub(super) fn listen(settings: &Settings) -> Result<TcpListener, Error> {
    let address = settings.address;
    let started = Instant::now();
    let attempt = || {
        let socket = open(address, settings.socket_buffer)?;
        socket.bind(&address.into())?;
        socket.listen(BACKLOG)?;
        io::Result::Ok(socket.into())
    };
    loop {
        match attempt() {
            Ok(listener) => return Ok(listener),
            Err(error) if error.kind() != io::ErrorKind::AddrInUse => {
                return Err(Error::io(format_args!("listen on {address}"), error));
            }
            Err(_) if started.elapsed() >= settings.bind_timeout => {
                return Err(Error::AddressInUse(address));
            }
            Err(_) => thread::sleep(BIND_RETRY),
        }
    }
}

/// Starts to connect. The socket becomes writable when that has succeeded or failed.
pub(super) fn dial(address: SocketAddr, buffer: Option<usize>) -> io::Result<TcpStream> {
    let socket = open(address, buffer)?;
    match socket.connect(&address.into()) {
        Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => Err(error),
        _ => Ok(socket.into()),
    }
}

/// Accepted sockets inherit these options from their listener, except that of not blocking.
fn open(address: SocketAddr, buffer: Option<usize>) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_nonblocking(true)?;
    // With this option no connection, live or ended, keeps a listener off its port.
    socket.set_reuse_address(true)?;
    socket.set_tcp_nodelay(true)?;
    if let Some(bytes) = buffer {
        socket.set_send_buffer_size(bytes)?;
        socket.set_recv_buffer_size(bytes)?;
    }
    Ok(socket)
}
