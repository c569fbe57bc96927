//! The control socket, and the supervisor's end of it.
//!
//! Its address is abstract, `eyewall/UID/ID/NAME`, so it disappears with its process. Such an
//! address has no permissions, so each end first asks the kernel which user owns the other end.
//! The supervisor then sends a greeting, reads one command and writes one response.

use std::io::{self, Read, Write};

use nix::{
    sys::socket::{UnixCredentials, getsockopt, sockopt::PeerCredentials},
    unistd::geteuid,
};
use serde::Deserialize;
use socket2::{Domain, SockAddr, Socket, Type};

use super::{
    control::Control,
    server::{IO_TIMEOUT, Server, Timed},
};
use crate::protocol::{self, Command};

/// The last byte is the version of what follows.
pub(crate) const GREETING: [u8; 8] = *b"eyewall\x01";
/// Enough for a rebalance that names every component.
pub(crate) const COMMAND_BYTES: u64 = 128 << 10;
const COMMAND_DEPTH: usize = 16;

/// Returns the prefix of the addresses of this user's supervisors.
pub(crate) fn prefix() -> String {
    format!("eyewall/{}/", geteuid())
}

pub(crate) fn address(id: &str, name: &str) -> io::Result<SockAddr> {
    SockAddr::unix(format!("\0{}{id}/{name}", prefix()))
}

/// Returns the process at the other end, if it is this user's.
pub(crate) fn own_peer(socket: &Socket) -> Option<UnixCredentials> {
    getsockopt(socket, PeerCredentials).ok().filter(|peer| peer.uid() == geteuid().as_raw())
}

/// Listens under a new random id, and returns that id.
pub(crate) fn serve(name: &str, control: Control) -> io::Result<(String, Server)> {
    let id = format!("{:08x}", getrandom::u32().map_err(|e| io::Error::other(e.to_string()))?);
    let listener = Socket::new(Domain::UNIX, Type::STREAM, None)?;
    listener.bind(&address(&id, name)?)?;
    let answer = move |socket: &Socket| {
        let mut client = Timed::new(socket, IO_TIMEOUT);
        client.write_all(&GREETING)?;
        let response = control.execute(receive(client)?);
        protocol::send(Timed::new(socket, IO_TIMEOUT), &response)
    };
    let admits = |socket: &Socket| own_peer(socket).is_some();
    Ok((id, Server::start("eyewall-control", listener, admits, answer)?))
}

/// Like `protocol::receive`, for a peer that may send anything.
pub(crate) fn receive(mut client: impl Read) -> io::Result<Command> {
    let mut len = [0; 8];
    client.read_exact(&mut len)?;
    let len = u64::from_le_bytes(len);
    if len > COMMAND_BYTES {
        return Err(io::Error::other(format!("a command cannot have {len} bytes")));
    }
    let mut frame = vec![0; len as usize];
    client.read_exact(&mut frame)?;
    let mut reader = rmp_serde::Deserializer::from_read_ref(&frame);
    reader.set_max_depth(COMMAND_DEPTH);
    Command::deserialize(&mut reader).map_err(io::Error::other)
}
