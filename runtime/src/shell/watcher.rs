//! The thread beside each child. It logs the child's standard error, and wakes a bolt's task when
//! there is something to do.

use std::{
    collections::VecDeque,
    io::{self, ErrorKind, PipeReader, Read},
    os::fd::AsFd,
    sync::Arc,
    task::Waker,
    time::{Duration, Instant},
};

use nix::{
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::eventfd::{EfdFlags, EventFd},
};

use crate::sync::Lock;

/// A longer line of standard error is logged in pieces.
const LINE_BYTES: usize = 8 << 10;
/// How many of the last lines are kept, to explain the child's death.
const KEPT_LINES: usize = 6;
/// How much standard error is read at most once the child has gone. Its own children may go on.
const LAST_READS: usize = 16;
const NAP: Duration = Duration::from_millis(1);

/// When a task wants its next wake-up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum WakeUp {
    /// As soon as the child has written something.
    OnOutput,
    /// After a millisecond. Nobody waits on the pipe meanwhile, which makes the child's writes cheap.
    AfterNap,
}

/// How the task directs its watcher.
pub(super) struct Requests {
    event: EventFd,
    latest: Lock<Request>,
}

#[derive(Clone, Copy)]
enum Request {
    Wake(WakeUp),
    Stop,
}

impl Requests {
    pub(super) fn new() -> io::Result<Self> {
        let event = EventFd::from_flags(EfdFlags::EFD_CLOEXEC)?;
        Ok(Self { event, latest: Lock::new(Request::Stop) })
    }

    pub(super) fn wake(&self, when: WakeUp) {
        self.send(Request::Wake(when));
    }

    pub(super) fn stop(&self) {
        self.send(Request::Stop);
    }

    fn send(&self, request: Request) {
        *self.latest.lock() = request;
        // This fails only if the count would overflow.
        let _ = self.event.write(1);
    }
}

pub(super) struct Watcher {
    pub(super) requests: Arc<Requests>,
    pub(super) stdout: Arc<PipeReader>,
    pub(super) stderr: Stderr,
    pub(super) waker: Waker,
    /// The task is woken at least this often, to send heartbeats and notice a hang.
    pub(super) period: Duration,
}

impl Watcher {
    /// Runs until it is told to stop, and returns the last lines of standard error.
    pub(super) fn run(mut self) -> Vec<String> {
        let mut wanted = None;
        let mut due = Instant::now() + self.period;
        loop {
            let [has_request, has_stderr, has_output] = self.wait(wanted, due);
            if has_stderr {
                self.stderr.read();
            }
            if has_output || due <= Instant::now() {
                wanted = None;
                due = Instant::now() + self.period;
                self.waker.wake_by_ref();
            }
            if has_request {
                let _ = self.requests.event.read();
                let Request::Wake(when) = *self.requests.latest.lock() else { break };
                wanted = Some(when);
                if when == WakeUp::AfterNap {
                    due = due.min(Instant::now() + NAP);
                }
            }
        }
        self.stderr.finish()
    }

    /// Returns whether there is a request, standard error to read, and output that the task wants.
    fn wait(&self, wanted: Option<WakeUp>, due: Instant) -> [bool; 3] {
        // The event stands in for a pipe that is of no interest, with no flags so that it is never
        // ready. A closed pipe would be ready whatever the flags.
        let event = self.requests.event.as_fd();
        let watch = |fd, is_wanted| match is_wanted {
            true => PollFd::new(fd, PollFlags::POLLIN),
            false => PollFd::new(event, PollFlags::empty()),
        };
        let mut fds = [
            watch(event, true),
            watch(self.stderr.pipe.as_fd(), self.stderr.is_open),
            watch(self.stdout.as_fd(), wanted == Some(WakeUp::OnOutput)),
        ];
        // After an error, which is an interruption, nothing is ready.
        let _ = poll(&mut fds, round_up(due.saturating_duration_since(Instant::now())));
        fds.map(|fd| fd.any().unwrap_or(true))
    }
}

pub(super) fn round_up(timeout: Duration) -> PollTimeout {
    u16::try_from(timeout.as_nanos().div_ceil(1_000_000)).unwrap_or(u16::MAX).into()
}

/// Logs a child's standard error, line by line.
pub(super) struct Stderr {
    /// It does not block.
    pipe: PipeReader,
    is_open: bool,
    /// The name of the task.
    label: String,
    line: Vec<u8>,
    last_lines: VecDeque<String>,
}

impl Stderr {
    pub(super) fn new(pipe: PipeReader, label: String) -> Self {
        Self { pipe, is_open: true, label, line: Vec::new(), last_lines: VecDeque::new() }
    }

    /// Reads once, and returns whether there was anything.
    fn read(&mut self) -> bool {
        let mut buffer = [0; LINE_BYTES];
        let len = match self.pipe.read(&mut buffer) {
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
            {
                return false;
            }
            result => result.unwrap_or(0),
        };
        self.is_open = len > 0;
        for piece in buffer[..len].split_inclusive(|&byte| byte == b'\n') {
            self.line.extend_from_slice(piece);
            if piece.ends_with(b"\n") || self.line.len() >= LINE_BYTES {
                self.log_line();
            }
        }
        self.is_open
    }

    fn log_line(&mut self) {
        let line = String::from_utf8_lossy(self.line.trim_ascii_end()).into_owned();
        self.line.clear();
        if line.is_empty() {
            return;
        }
        tracing::info!("{}: {line}", self.label);
        // The frames of a stack trace are indented, and would crowd out the error itself.
        if !line.starts_with([' ', '\t']) {
            if self.last_lines.len() == KEPT_LINES {
                self.last_lines.pop_front();
            }
            self.last_lines.push_back(line);
        }
    }

    fn finish(mut self) -> Vec<String> {
        for _ in 0..LAST_READS {
            if !self.read() {
                break;
            }
        }
        self.log_line();
        self.last_lines.into()
    }
}
