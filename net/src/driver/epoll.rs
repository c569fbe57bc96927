//! The epoll driver, for where io_uring is refused.

use std::{
    collections::BTreeMap,
    io::{self, IoSlice},
    net::TcpStream,
    os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd},
    time::Duration,
};

use memmap2::MmapMut;
use nix::{
    errno::Errno,
    poll::{PollFd, PollFlags, ppoll},
    sys::epoll::{self, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout},
};

use super::{
    direct,
    interface::{Io, Parts, Ready},
};
use crate::{BATCH, ids::Token};

const LISTENER: u64 = u64::MAX;
const ALARM: u64 = u64::MAX - 1;
const MAX_EVENTS: usize = 64;
/// The most connections that one poll accepts, so that many at once cannot hold up the lanes.
const MAX_ACCEPTS: usize = 32;

pub(super) struct Epoll {
    epoll: epoll::Epoll,
    parts: Parts,
    /// All receive buffers, as one.
    buffer: MmapMut,
    /// Each socket, and what it is watched for.
    sockets: BTreeMap<Token, (RawFd, EpollFlags)>,
}

impl Epoll {
    pub(super) fn new(parts: Parts) -> io::Result<Self> {
        let epoll = epoll::Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        epoll.add(
            &parts.alarm.0,
            EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLET, ALARM),
        )?;
        let buffer = MmapMut::map_anon(parts.receive_buffers * BATCH)?;
        Ok(Self { epoll, parts, buffer, sockets: BTreeMap::new() })
    }

    fn watch(&mut self, token: Token, socket: &TcpStream, more: EpollFlags) -> io::Result<()> {
        if let Some((_, flags)) = self.sockets.get_mut(&token) {
            *flags |= more;
            self.epoll.modify(socket, &mut EpollEvent::new(*flags, token.0))?;
        } else {
            self.epoll.add(socket, EpollEvent::new(more, token.0))?;
            self.sockets.insert(token, (socket.as_raw_fd(), more));
        }
        Ok(())
    }

    fn wait(&self, timeout: Duration, events: &mut [EpollEvent]) -> nix::Result<usize> {
        // `epoll_wait` counts in milliseconds, which is too coarse for a nap.
        let mut epoll = [PollFd::new(self.epoll.0.as_fd(), PollFlags::POLLIN)];
        if !timeout.is_zero() && ppoll(&mut epoll, Some(timeout.into()), None)? == 0 {
            return Ok(0);
        }
        self.epoll.wait(events, EpollTimeout::ZERO)
    }

    fn accept_some(&self, report: &mut dyn FnMut(Ready<'_>)) -> io::Result<()> {
        for _ in 0..MAX_ACCEPTS {
            match self.parts.listener()?.accept() {
                Ok((socket, _)) if socket.set_nonblocking(true).is_ok() => {
                    report(Ready::Accepted(Ok(socket)));
                }
                Ok(_) => {}
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                Err(error) => {
                    report(Ready::Accepted(Err(error)));
                    return Ok(self.epoll.delete(self.parts.listener()?)?);
                }
            }
        }
        Ok(())
    }

    fn handle_event(
        &mut self,
        event: EpollEvent,
        report: &mut dyn FnMut(Ready<'_>),
    ) -> io::Result<()> {
        let token = Token(event.data());
        let Some((fd, flags)) = self.sockets.get_mut(&token) else { return Ok(()) };
        // SAFETY: a socket is forgotten before it is closed.
        let socket = unsafe { BorrowedFd::borrow_raw(*fd) };
        let failed = EpollFlags::EPOLLERR | EpollFlags::EPOLLHUP;
        let ready = if event.events().intersects(failed) { *flags } else { event.events() };
        if ready.contains(EpollFlags::EPOLLOUT) {
            flags.remove(EpollFlags::EPOLLOUT);
            self.epoll.modify(socket, &mut EpollEvent::new(*flags, token.0))?;
            report(Ready::Writable(token));
        }
        if ready.contains(EpollFlags::EPOLLIN)
            && let Some(received) = direct::receive(token, socket, &mut self.buffer, &self.parts)
        {
            report(received);
        }
        Ok(())
    }
}

impl Io for Epoll {
    fn accept(&mut self) -> io::Result<()> {
        Ok(self
            .epoll
            .add(self.parts.listener()?, EpollEvent::new(EpollFlags::EPOLLIN, LISTENER))?)
    }

    fn receive(&mut self, token: Token, socket: &TcpStream) -> io::Result<()> {
        self.watch(token, socket, EpollFlags::EPOLLIN)
    }

    fn await_writable(&mut self, token: Token, socket: &TcpStream) -> io::Result<()> {
        self.watch(token, socket, EpollFlags::EPOLLOUT)
    }

    fn send(&mut self, socket: &TcpStream, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        direct::send(socket, slices)
    }

    fn forget(&mut self, token: Token, socket: &TcpStream) {
        if self.sockets.remove(&token).is_some() {
            // This fails only for a socket that is not in the set.
            let _ = self.epoll.delete(socket);
        }
    }

    fn poll(&mut self, timeout: Duration, report: &mut dyn FnMut(Ready<'_>)) -> io::Result<()> {
        let mut events = [EpollEvent::empty(); MAX_EVENTS];
        let count = match self.wait(timeout, &mut events) {
            Err(Errno::EINTR) => 0,
            count => count?,
        };
        for &event in &events[..count] {
            match event.data() {
                LISTENER => self.accept_some(report)?,
                ALARM => report(Ready::Alarm),
                _ => self.handle_event(event, report)?,
            }
        }
        Ok(())
    }
}
