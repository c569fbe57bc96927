//! Sending and receiving with plain system calls, which never wait.

use std::{
    io::{self, IoSlice, Read},
    net::TcpStream,
    os::fd::BorrowedFd,
};

use socket2::SockRef;

use super::interface::{Parts, Ready};
use crate::{BATCH, ids::Token};

/// Sends as much as the socket takes now.
pub(super) fn send(socket: &TcpStream, slices: &[IoSlice<'_>]) -> io::Result<usize> {
    match slices {
        [bytes] => SockRef::from(socket).send_with_flags(bytes, libc::MSG_NOSIGNAL),
        _ => SockRef::from(socket).send_vectored_with_flags(slices, libc::MSG_NOSIGNAL),
    }
}

/// Receives into `buffer`, and returns what there is to report.
pub(super) fn receive<'a>(
    token: Token,
    socket: BorrowedFd<'_>,
    buffer: &'a mut [u8],
    parts: &Parts,
) -> Option<Ready<'a>> {
    match (&*SockRef::from(&socket)).read(buffer) {
        Ok(0) => Some(Ready::Broken(token, io::ErrorKind::UnexpectedEof)),
        Ok(len) => {
            parts.count_buffers_in_use(len.div_ceil(BATCH));
            Some(Ready::Received(token, &buffer[..len]))
        }
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => None,
        Err(error) => Some(Ready::Broken(token, error.kind())),
    }
}
