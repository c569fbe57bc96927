//! The io_uring driver: multishot accept and receive, provided buffers, and sends from the lanes.
//!
//! A send never waits. It completes within the call that submits it, with what the socket took, so
//! the kernel holds no lane's memory between calls, and sends cannot overtake each other. What it
//! does hold are the receive buffers, which `drop` frees only after the last completion.

use std::{
    collections::{BTreeMap, VecDeque},
    io::{self, IoSlice},
    mem::{self, ManuallyDrop},
    net::TcpStream,
    os::fd::{AsRawFd, BorrowedFd, FromRawFd, RawFd},
    time::{Duration, Instant},
};

use io_uring::{
    EnterFlags, IoUring, Submitter, cqueue, opcode, squeue,
    types::{CancelBuilder, Fd, SubmitArgs, Timespec},
};

use super::{
    buffers::{Buffers, GROUP},
    direct,
    interface::{Io, Parts, Ready},
};
use crate::{BATCH, ids::Token};

// The rings are small, since some kernels count the rings against the user's locked memory.
const SUBMISSIONS: u32 = 64;
const COMPLETIONS: u32 = 512;
/// After this many polls in a row that do not wait, the sockets are used directly, without the ring.
const SPINS: u32 = 256;
/// The most sockets for which that is done.
const SPIN_SOCKETS: usize = 2;
/// How long `drop` waits for cancelled operations.
const DRAIN: Duration = Duration::from_secs(1);

// An operation's user data has its kind in the low bits, and its token above them.
const KIND_BITS: u32 = 3;
const ACCEPT: u64 = 0;
const ALARM: u64 = 1;
const RECEIVE: u64 = 2;
const WRITABLE: u64 = 3;
const SEND: u64 = 4;
const CANCEL: u64 = 5;

fn user_data(kind: u64, token: Token) -> u64 {
    token.0 << KIND_BITS | kind
}

pub(super) struct Uring {
    ring: IoUring,
    buffers: ManuallyDrop<Buffers>,
    parts: Parts,
    /// The sockets to receive from.
    receiving: BTreeMap<Token, RawFd>,
    /// The sockets whose receive has run out of buffers, or has not been started yet.
    stopped: VecDeque<Token>,
    /// The number of polls since one last waited or filled a whole buffer.
    spins: u32,
    /// What a direct receive fills. It is empty if the engine may not spin.
    direct_buffer: Box<[u8]>,
    /// Completions that have left the ring and are not yet reported.
    completed: VecDeque<cqueue::Entry>,
    /// The number of operations whose last completion has not left the ring yet.
    under_way: usize,
    /// The error that ended the ring. It is not entered again: a send may be left in its queue.
    failure: Option<i32>,
}

impl Uring {
    pub(super) fn new(parts: Parts) -> io::Result<Self> {
        // Deferred task work came in Linux 6.1, after all else that is used here, so a kernel that
        // is too old says so now.
        let ring = IoUring::builder()
            .setup_single_issuer()
            .setup_defer_taskrun()
            .setup_taskrun_flag()
            .setup_submit_all()
            .setup_cqsize(COMPLETIONS)
            .dontfork()
            .build(SUBMISSIONS)?;
        // A filter may allow the ring and forbid its use. That must show before the kernel is given
        // buffers, which only a working ring can take back.
        ring.submit()?;
        // SAFETY: `drop` frees them only when no operation is under way.
        let buffers =
            unsafe { Buffers::register(&ring.submitter(), parts.receive_buffers as u16) }?;
        let mut uring = Self {
            ring,
            buffers: ManuallyDrop::new(buffers),
            direct_buffer: vec![0; if parts.may_spin { BATCH } else { 0 }].into(),
            parts,
            receiving: BTreeMap::new(),
            stopped: VecDeque::with_capacity(SUBMISSIONS as usize),
            completed: VecDeque::with_capacity(COMPLETIONS as usize),
            spins: 0,
            under_way: 0,
            failure: None,
        };
        uring.watch_alarm()?;
        uring.enter(0)?;
        Ok(uring)
    }

    fn watch_alarm(&mut self) -> io::Result<()> {
        let alarm = Fd(self.parts.alarm.0.as_raw_fd());
        self.start(opcode::PollAdd::new(alarm, libc::POLLIN as u32).multi(true).build(), ALARM)
    }

    /// Queues an operation that points to no memory.
    fn start(&mut self, entry: squeue::Entry, user_data: u64) -> io::Result<()> {
        // SAFETY: there is nothing to keep alive.
        unsafe { self.push(&entry.user_data(user_data)) }
    }

    /// # Safety
    ///
    /// What `entry` points to must stay valid until its last completion.
    unsafe fn push(&mut self, entry: &squeue::Entry) -> io::Result<()> {
        // SAFETY: the caller keeps the memory valid.
        while unsafe { self.ring.submission().push(entry) }.is_err() {
            self.enter(0)?;
            self.reap();
        }
        self.under_way += 1;
        Ok(())
    }

    /// Submits what is queued. With `GETEVENTS` the kernel also does the work that it has put off.
    fn enter(&mut self, flags: u32) -> io::Result<()> {
        let queued = self.ring.submission().len() as u32;
        // SAFETY: no argument is passed.
        self.call(|ring| unsafe { ring.enter::<libc::sigset_t>(queued, 0, flags, None) })
    }

    fn wait(&mut self, timeout: Duration) -> io::Result<()> {
        let timeout = Timespec::from(timeout);
        // Otherwise an idle endpoint shows in the system's figures as a core that waits for a disk.
        let mut flags = EnterFlags::empty();
        flags.set(EnterFlags::NO_IOWAIT, self.ring.params().is_feature_no_iowait());
        self.call(|ring| {
            ring.submit_with_args_and_flags(1, &SubmitArgs::new().timespec(&timeout), flags)
        })
    }

    fn call(&mut self, enter: impl FnOnce(Submitter<'_>) -> io::Result<usize>) -> io::Result<()> {
        if self.failure.is_none() {
            let error = enter(self.ring.submitter()).err().and_then(|error| error.raw_os_error());
            // These only mean that we should reap and call again.
            let transient = [libc::EINTR, libc::ETIME, libc::EBUSY, libc::EAGAIN];
            self.failure = error.filter(|error| !transient.contains(error));
        }
        self.failure.map_or(Ok(()), |error| Err(io::Error::from_raw_os_error(error)))
    }

    /// Empties the completion ring. Returns the result of a send, if there was one.
    fn reap(&mut self) -> Option<i32> {
        let mut sent = None;
        for entry in self.ring.completion() {
            if !cqueue::more(entry.flags()) {
                self.under_way -= 1;
            }
            match entry.user_data() {
                SEND => sent = Some(entry.result()),
                CANCEL => {}
                _ => self.completed.push_back(entry),
            }
        }
        sent
    }

    /// For an engine that does nothing but poll a socket or two, plain system calls are quicker than
    /// having the kernel wake a multishot receive.
    fn is_direct(&self) -> bool {
        self.spins >= SPINS
    }

    /// Counts a poll, and stops the multishot receives at the one that makes the driver direct.
    fn count_poll(&mut self, polling: bool) -> io::Result<()> {
        let spins = polling && self.parts.may_spin && self.receiving.len() <= SPIN_SOCKETS;
        self.spins = if spins { self.spins.saturating_add(1) } else { 0 };
        if self.spins == SPINS {
            for index in 0..self.receiving.len() {
                let token = *self.receiving.keys().nth(index).expect("it is within the length");
                self.cancel(RECEIVE, token)?;
            }
        }
        Ok(())
    }

    /// Starts the receives that have stopped.
    fn start_receives(&mut self) -> io::Result<()> {
        // The first receive to start can take every buffer, so the sockets take turns at being first.
        self.stopped.rotate_left(self.stopped.len().min(1));
        while let Some(token) = self.stopped.pop_front() {
            let Some(&fd) = self.receiving.get(&token) else { continue };
            self.start(opcode::RecvMulti::new(Fd(fd), GROUP).build(), user_data(RECEIVE, token))?;
        }
        Ok(())
    }

    /// Reads the sockets whose receive has stopped. All that it took has been reported by then, so
    /// the bytes stay in order.
    fn receive_directly(&mut self, report: &mut dyn FnMut(Ready<'_>)) {
        self.stopped.retain(|&token| {
            let Some(&fd) = self.receiving.get(&token) else { return false };
            // SAFETY: a socket is forgotten before it is closed.
            let socket = unsafe { BorrowedFd::borrow_raw(fd) };
            let Some(ready) = direct::receive(token, socket, &mut self.direct_buffer, &self.parts)
            else {
                return true;
            };
            // A stream is better served by the multishot, which fills many buffers a call.
            if matches!(ready, Ready::Received(_, bytes) if bytes.len() == BATCH) {
                self.spins = 0;
            }
            let is_open = matches!(ready, Ready::Received(..));
            report(ready);
            is_open
        });
    }

    fn cancel(&mut self, kind: u64, token: Token) -> io::Result<()> {
        self.start(opcode::AsyncCancel::new(user_data(kind, token)).build(), CANCEL)
    }

    fn report(
        &mut self,
        entry: &cqueue::Entry,
        report: &mut dyn FnMut(Ready<'_>),
    ) -> io::Result<()> {
        let (token, result) = (Token(entry.user_data() >> KIND_BITS), entry.result());
        let is_last = !cqueue::more(entry.flags());
        match entry.user_data() & ((1 << KIND_BITS) - 1) {
            RECEIVE => {
                if let Some(id) = cqueue::buffer_select(entry.flags()) {
                    // SAFETY: this completion names the buffer.
                    let bytes = unsafe { self.buffers.filled(id, result.max(0) as usize) };
                    report(Ready::Received(token, bytes));
                    if bytes.len() == BATCH {
                        self.spins = 0;
                    }
                    self.buffers.give_back(id);
                }
                match -result {
                    0 => report(Ready::Broken(token, io::ErrorKind::UnexpectedEof)),
                    ..0 | libc::ENOBUFS | libc::EINTR | libc::EAGAIN | libc::ECANCELED => {
                        if is_last {
                            self.stopped.push_back(token);
                        }
                    }
                    error => {
                        report(Ready::Broken(token, io::Error::from_raw_os_error(error).kind()))
                    }
                }
            }
            ACCEPT => {
                // SAFETY: the kernel has made this descriptor for us alone.
                let socket = check(result).map(|fd| unsafe { TcpStream::from_raw_fd(fd) });
                if is_last && socket.is_ok() {
                    self.accept()?;
                }
                report(Ready::Accepted(socket));
            }
            ALARM => {
                check(result)?;
                if is_last {
                    self.watch_alarm()?;
                }
                report(Ready::Alarm);
            }
            _ => report(Ready::Writable(token)),
        }
        Ok(())
    }

    /// Cancels every operation, and waits until the kernel has finished with them.
    fn drain(&mut self) -> io::Result<()> {
        self.start(opcode::AsyncCancel2::new(CancelBuilder::any()).build(), CANCEL)?;
        let deadline = Instant::now() + DRAIN;
        while self.under_way > 0 {
            self.wait(
                deadline.checked_duration_since(Instant::now()).ok_or(io::ErrorKind::TimedOut)?,
            )?;
            self.reap();
        }
        Ok(())
    }
}

impl Io for Uring {
    fn accept(&mut self) -> io::Result<()> {
        let accept = opcode::AcceptMulti::new(Fd(self.parts.listener()?.as_raw_fd()));
        self.start(accept.flags(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK).build(), ACCEPT)
    }

    fn receive(&mut self, token: Token, socket: &TcpStream) -> io::Result<()> {
        self.receiving.insert(token, socket.as_raw_fd());
        self.stopped.push_back(token);
        Ok(())
    }

    fn await_writable(&mut self, token: Token, socket: &TcpStream) -> io::Result<()> {
        let poll = opcode::PollAdd::new(Fd(socket.as_raw_fd()), libc::POLLOUT as u32);
        self.start(poll.build(), user_data(WRITABLE, token))
    }

    fn send(&mut self, socket: &TcpStream, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        if self.is_direct() {
            return direct::send(socket, slices);
        }
        let (fd, flags) = (Fd(socket.as_raw_fd()), libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL);
        // SAFETY: all zeros is an empty `msghdr`.
        let mut message: libc::msghdr = unsafe { mem::zeroed() };
        let entry = if let [bytes] = slices {
            opcode::Send::new(fd, bytes.as_ptr(), bytes.len() as u32).flags(flags).build()
        } else {
            // `IoSlice` is guaranteed to be laid out as `iovec`.
            message.msg_iov = slices.as_ptr().cast_mut().cast();
            message.msg_iovlen = slices.len() as _;
            opcode::SendMsg::new(fd, &raw const message).flags(flags as u32).build()
        };
        // SAFETY: the kernel reads the memory only while it takes the entry, since the send cannot
        // wait. This call returns after that, or after a failure, when no entry is taken again.
        unsafe { self.push(&entry.user_data(SEND)) }?;
        let mut flags = 0;
        loop {
            self.enter(flags)?;
            if let Some(result) = self.reap() {
                return check(result).map(|sent| sent as usize);
            }
            // Its completion has overflowed the ring.
            flags = EnterFlags::GETEVENTS.bits();
        }
    }

    fn forget(&mut self, token: Token, _: &TcpStream) {
        self.receiving.remove(&token);
        // The cancels are submitted now, so that nothing queued can reach the next socket with this
        // descriptor. If the ring has failed, the next poll reports it.
        let _ = self.cancel(RECEIVE, token);
        let _ = self.cancel(WRITABLE, token);
        let _ = self.enter(0);
    }

    fn poll(&mut self, timeout: Duration, report: &mut dyn FnMut(Ready<'_>)) -> io::Result<()> {
        self.count_poll(timeout.is_zero())?;
        if self.is_direct() {
            self.receive_directly(report);
        } else {
            self.start_receives()?;
        }
        let queue = self.ring.submission();
        let has_work = !queue.is_empty() || queue.taskrun() || queue.cq_overflow();
        drop(queue);
        if !timeout.is_zero() && self.completed.is_empty() {
            self.wait(timeout)?;
        } else if has_work || self.failure.is_some() {
            self.enter(EnterFlags::GETEVENTS.bits())?;
        }
        self.reap();
        if !self.completed.is_empty() {
            let filled = self.completed.iter().filter_map(|it| cqueue::buffer_select(it.flags()));
            self.parts.count_buffers_in_use(filled.count());
        }
        while let Some(entry) = self.completed.pop_front() {
            self.report(&entry, report)?;
        }
        Ok(())
    }
}

impl Drop for Uring {
    fn drop(&mut self) {
        match self.drain() {
            // SAFETY: no operation is under way, and the buffers are not used again.
            Ok(()) => unsafe { ManuallyDrop::drop(&mut self.buffers) },
            Err(error) => tracing::error!("leaking buffers that the kernel may still use: {error}"),
        }
        for entry in self.completed.iter().filter(|it| it.user_data() == ACCEPT && it.result() >= 0)
        {
            // SAFETY: the kernel has made this descriptor for us alone, and it was never reported.
            drop(unsafe { TcpStream::from_raw_fd(entry.result()) });
        }
    }
}

fn check(result: i32) -> io::Result<i32> {
    if result < 0 { Err(io::Error::from_raw_os_error(-result)) } else { Ok(result) }
}
