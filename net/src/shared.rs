//! What an endpoint's handle and its engine have in common.

use std::{
    collections::{HashSet, VecDeque},
    io,
    net::SocketAddr,
    process,
    sync::{
        Arc, Condvar, Mutex, MutexGuard, PoisonError,
        mpsc::{self, Receiver, Sender, SyncSender},
    },
    task::Wake,
    time::{Duration, Instant},
};

use eyewall_ring::{
    Doorbell,
    lane::mirror::{Feed, Tap},
};
use nix::sys::eventfd::EventFd;

use crate::{
    Driver, Error, Event, MAX_LANES,
    address::Address,
    counters::AtomicCounters,
    protocol::{LaneKey, Name},
};

const MAX_EVENTS: usize = 1024;
/// Enough to open every lane before the first turn, and as many other calls.
pub(crate) const MAX_COMMANDS: usize = 2 * MAX_LANES;

/// Something for the engine to do.
pub(crate) enum Command {
    Connect(Name, Address),
    GiveUp(Name),
    OpenWriter(Name, u64, Tap),
    OpenReader(Name, u64, Feed),
    Resolved(Address, io::Result<Vec<SocketAddr>>),
    Flush(Name, Request),
    Close(Request),
    Stop,
}

/// A call that waits for the engine's answer.
pub(crate) struct Request {
    pub(crate) deadline: Option<Instant>,
    pub(crate) answer: SyncSender<Result<(), Error>>,
}

/// Wakes the engine's driver.
#[derive(Debug)]
pub(crate) struct Alarm(pub(crate) EventFd);

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        // Both drivers watch for writes and never read. Only the 2^64th can fail.
        let _ = self.0.write(1);
    }
}

#[derive(Debug)]
pub(crate) struct Shared {
    pub(crate) name: Name,
    pub(crate) address: SocketAddr,
    pub(crate) driver: Driver,
    /// The process that bound the endpoint.
    pub(crate) process: u32,
    pub(crate) keeps_to_loopback: bool,
    /// What the users of all lanes ring.
    pub(crate) doorbell: Doorbell,
    pub(crate) alarm: Arc<Alarm>,
    pub(crate) counters: Arc<AtomicCounters>,
    pub(crate) commands: Commands,
    pub(crate) lanes: Lanes,
    pub(crate) events: Events,
}

impl Shared {
    /// Whether this is a forked child, whose destructors must leave its parent's endpoint alone.
    pub(crate) fn is_inherited(&self) -> bool {
        self.process != process::id()
    }

    pub(crate) fn command(&self, command: Command) -> Result<(), Error> {
        self.commands.send(command)?;
        self.alarm.wake_by_ref();
        Ok(())
    }

    /// Claims a lane, and sends the command that opens it.
    pub(crate) fn open(&self, key: LaneKey, command: Command) -> Result<(), Error> {
        self.lanes.claim(key.clone())?;
        self.command(command).inspect_err(|_| self.lanes.free(&key))
    }

    /// Shows that the engine has stopped, and with it every lane and connection.
    pub(crate) fn stop(&self) {
        *lock(&self.commands.waiting) = 0;
        lock(&self.lanes.0).clear();
        self.counters.peers.set(0);
        lock(&self.events.queue).ended = true;
        self.events.arrived.notify_all();
    }

    /// Sends a command that the engine answers within `timeout`.
    pub(crate) fn request(
        &self,
        timeout: Duration,
        command: impl FnOnce(Request) -> Command,
    ) -> Result<Receiver<Result<(), Error>>, Error> {
        let (answer, receiver) = mpsc::sync_channel(1);
        self.command(command(Request { deadline: Instant::now().checked_add(timeout), answer }))?;
        Ok(receiver)
    }

    /// Checks the name of a peer.
    pub(crate) fn peer(&self, name: &str) -> Result<Name, Error> {
        crate::builder::check_name(name)?;
        if *name == *self.name { Err(Error::OwnName(name.to_owned())) } else { Ok(name.into()) }
    }
}

/// The way to the engine.
#[derive(Debug)]
pub(crate) struct Commands {
    sender: Sender<Command>,
    waiting: Mutex<usize>,
}

impl Commands {
    pub(crate) fn new(sender: Sender<Command>) -> Self {
        Self { sender, waiting: Mutex::new(0) }
    }

    /// Comes before each call that can be repeated without end while the engine takes no turn. The
    /// others have bounds of their own, and some must not fail: one for each lane or address, and
    /// one stop.
    pub(crate) fn check_room(&self) -> Result<(), Error> {
        if *lock(&self.waiting) < MAX_COMMANDS { Ok(()) } else { Err(Error::Backlog) }
    }

    fn send(&self, command: Command) -> Result<(), Error> {
        // Held across the send, so that a command is counted before it can be counted off.
        let mut waiting = lock(&self.waiting);
        let sent = self.sender.send(command);
        *waiting += usize::from(sent.is_ok());
        // A refused command ends its lane as it is dropped, which may run a task's waker.
        drop(waiting);
        sent.map_err(|_| Error::Stopped)
    }

    pub(crate) fn count_off(&self, taken: usize) {
        *lock(&self.waiting) -= taken;
    }
}

/// The lanes that are taken, so that opening one can fail at once.
#[derive(Debug, Default)]
pub(crate) struct Lanes(Mutex<HashSet<LaneKey>>);

impl Lanes {
    fn claim(&self, key: LaneKey) -> Result<(), Error> {
        let mut lanes = lock(&self.0);
        if lanes.contains(&key) {
            return Err(Error::LaneInUse { peer: key.peer.to_string(), lane: key.lane });
        }
        if lanes.len() == MAX_LANES {
            return Err(Error::TooManyLanes);
        }
        lanes.insert(key);
        Ok(())
    }

    pub(crate) fn free(&self, key: &LaneKey) {
        lock(&self.0).remove(key);
    }

    pub(crate) fn len(&self) -> usize {
        lock(&self.0).len()
    }
}

/// The events that the application has yet to take.
#[derive(Debug, Default)]
pub(crate) struct Events {
    queue: Mutex<Queue>,
    arrived: Condvar,
}

#[derive(Debug, Default)]
struct Queue {
    events: VecDeque<Event>,
    /// No more will come.
    ended: bool,
}

impl Events {
    /// Adds `event`, and says whether an old one had to go: a refusal if there is one, since
    /// strangers can cause those, and a restart last of all, since nothing else tells of it.
    pub(crate) fn push(&self, event: Event) -> bool {
        let queue = &mut lock(&self.queue).events;
        queue.push_back(event);
        let full = queue.len() > MAX_EVENTS;
        if full {
            let worth = |(_, event): &(usize, &Event)| match event {
                Event::Refused { .. } => 0,
                Event::Connected { .. }
                | Event::Disconnected { .. }
                | Event::Unreachable { .. } => 1,
                Event::Mismatched { .. } | Event::Restarted { .. } => 2,
            };
            let least = queue.iter().enumerate().min_by_key(worth).map_or(0, |(index, _)| index);
            queue.remove(least);
        }
        self.arrived.notify_one();
        full
    }

    pub(crate) fn pop(&self, timeout: Duration) -> Option<Event> {
        let waited = self
            .arrived
            .wait_timeout_while(lock(&self.queue), timeout, |it| it.events.is_empty() && !it.ended);
        waited.unwrap_or_else(PoisonError::into_inner).0.events.pop_front()
    }
}

/// No panic can leave what these locks guard half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
