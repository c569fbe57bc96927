//! Passing a segment over a Unix socket: one byte of the stream, with the descriptor attached.

use std::{
    io::{self, ErrorKind, IoSlice, IoSliceMut},
    os::{
        fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd},
        unix::net::UnixStream,
    },
};

use nix::{
    errno::Errno,
    sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg},
};

use crate::{Error, error::During};

/// The most descriptors that the kernel lets one message carry. We make room for that many, so
/// that we can close every descriptor that arrives.
const SCM_MAX_FD: usize = 253;

pub(crate) fn send(socket: &UnixStream, segment: BorrowedFd<'_>) -> Result<(), Error> {
    let byte = [IoSlice::new(b"E")];
    let descriptors = [segment.as_raw_fd()];
    let rights = [ControlMessage::ScmRights(&descriptors)];
    loop {
        match sendmsg::<()>(socket.as_raw_fd(), &byte, &rights, MsgFlags::MSG_NOSIGNAL, None) {
            Err(Errno::EINTR) => {}
            result => return result.map(drop).during("send a segment over the socket"),
        }
    }
}

pub(crate) fn receive(socket: &UnixStream) -> Result<OwnedFd, Error> {
    receive_with(socket, MsgFlags::empty())
}

/// Like `receive`, but leaves the byte and its descriptor in the socket, and returns a duplicate.
pub(crate) fn peek(socket: &UnixStream) -> Result<OwnedFd, Error> {
    receive_with(socket, MsgFlags::MSG_PEEK)
}

fn receive_with(socket: &UnixStream, flags: MsgFlags) -> Result<OwnedFd, Error> {
    loop {
        match receive_once(socket, flags) {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            result => return result.during("receive a segment from the socket"),
        }
    }
}

fn receive_once(socket: &UnixStream, flags: MsgFlags) -> io::Result<OwnedFd> {
    let mut byte = [0];
    let mut space = nix::cmsg_space!([RawFd; SCM_MAX_FD], nix::libc::ucred);
    let mut buffers = [IoSliceMut::new(&mut byte)];
    let flags = flags | MsgFlags::MSG_CMSG_CLOEXEC;
    let message = recvmsg::<()>(socket.as_raw_fd(), &mut buffers, Some(&mut space), flags)?;
    if message.bytes == 0 {
        return Err(io::Error::new(ErrorKind::UnexpectedEof, "the other side has closed it"));
    }
    let mut descriptors = Vec::new();
    // The buffer has room for any message, so it is truncated only if we are out of descriptors.
    for control in message.cmsgs().map_err(|_| Errno::EMFILE)? {
        if let ControlMessageOwned::ScmRights(received) = control {
            // SAFETY: the kernel has just installed these descriptors, and nothing else owns them.
            descriptors.extend(received.into_iter().map(|fd| unsafe { OwnedFd::from_raw_fd(fd) }));
        }
    }
    let missing = |_| io::Error::new(ErrorKind::InvalidData, "its next byte came without one");
    <[_; 1]>::try_from(descriptors).map(|[descriptor]| descriptor).map_err(missing)
}
