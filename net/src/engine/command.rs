//! What the application asks of the engine, and the channel that carries it there.

use std::{
    io,
    net::SocketAddr,
    sync::{
        Arc, Mutex,
        mpsc::{self, Receiver, Sender},
    },
    time::{Duration, Instant},
};

use eyewall_ring::{
    Doorbell,
    lane::mirror::{Feed, Tap},
};

use crate::{
    Error, address::Address, ids::Name, limits::MAX_COMMANDS, protocol::Goal, queue::Queue,
    sync::lock,
};

/// How long past its deadline an answer is waited for before the engine counts as stopped.
const GRACE: Duration = Duration::from_secs(2);

pub(crate) enum Command {
    Connect(Name, Address),
    GiveUp(Name),
    OpenWriter(Name, u64, Tap),
    OpenReader(Name, u64, Feed),
    Resolved(Address, io::Result<Vec<SocketAddr>>),
    Flush(Name, Goal, Request),
    Close(Request),
    /// Rings the doorbell at that time, in place of any earlier such command. It gives an async
    /// call a time-out under any executor.
    RingAt(Instant, Doorbell),
    Stop,
}

/// The engine's side of a call that waits for an answer.
pub(crate) struct Request {
    pub(super) deadline: Option<Instant>,
    answer: Arc<Queue<Result<(), Error>>>,
}

/// The caller's side of a [`Request`].
pub(crate) struct Answer {
    timeout: Duration,
    queue: Arc<Queue<Result<(), Error>>>,
}

impl Request {
    pub(super) fn new(timeout: Duration) -> (Self, Answer) {
        let queue = Arc::new(Queue::new());
        let deadline = Instant::now().checked_add(timeout);
        (Self { deadline, answer: queue.clone() }, Answer { timeout, queue })
    }

    pub(super) fn has_expired(&self, now: Instant) -> bool {
        self.deadline.is_some_and(|deadline| deadline <= now)
    }

    /// Whether the caller has stopped waiting.
    pub(super) fn is_cancelled(&self) -> bool {
        Arc::strong_count(&self.answer) == 1
    }

    pub(super) fn answer(&self, result: Result<(), Error>) {
        self.answer.push(result);
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        self.answer.close();
    }
}

impl Answer {
    pub(super) fn try_take(&self) -> Option<Result<(), Error>> {
        self.queue.try_pop().map(|popped| popped.unwrap_or(Err(Error::Stopped)))
    }

    pub(crate) fn wait(self) -> Result<(), Error> {
        let popped = self.queue.pop(self.timeout.saturating_add(GRACE));
        popped.and_then(Result::ok).unwrap_or(Err(Error::Stopped))
    }

    pub(crate) async fn wait_async(self) -> Result<(), Error> {
        self.queue.pop_async().await.unwrap_or(Err(Error::Stopped))
    }
}

/// The sending end of the channel to the engine.
#[derive(Debug)]
pub(crate) struct Commands {
    sender: Sender<Command>,
    /// How many commands are in the channel.
    waiting: Mutex<usize>,
}

impl Commands {
    pub(super) fn new() -> (Self, Receiver<Command>) {
        let (sender, receiver) = mpsc::channel();
        (Self { sender, waiting: Mutex::new(0) }, receiver)
    }

    /// Comes before each call that can be repeated without end while the engine takes no turn. The
    /// other commands have bounds of their own, and some must not fail: there is one for each lane
    /// or address, and one stop.
    pub(crate) fn check_room(&self) -> Result<(), Error> {
        if *lock(&self.waiting) < MAX_COMMANDS { Ok(()) } else { Err(Error::Backlog) }
    }

    pub(super) fn send(&self, command: Command) -> Result<(), Error> {
        // The lock is held across the send, so that the engine cannot subtract the command first.
        let mut waiting = lock(&self.waiting);
        let sent = self.sender.send(command);
        if sent.is_ok() {
            *waiting += 1;
        }
        // Dropping a refused command ends its lane, which may run a task's waker.
        drop(waiting);
        sent.map_err(|_| Error::Stopped)
    }

    pub(super) fn record_taken(&self, count: usize) {
        *lock(&self.waiting) -= count;
    }

    /// Notes that the channel has been closed and emptied.
    pub(super) fn record_closed(&self) {
        *lock(&self.waiting) = 0;
    }
}
