//! All sessions of a listener on one thread. The server and the patterns are built on this.

use std::{
    fmt,
    sync::atomic::{AtomicU64, Ordering},
    time::{Duration, Instant},
};

use eyewall_ring::{
    Doorbell, Gone, Interest, Look, ReadySet, Wait,
    lane::{Message, Reader, RecvError, SendError},
};

use super::{builder::Builder, ends::Session, handle::Handle, listener::Listener, outlet::Outlet};
use crate::{Error, SessionEnd, engine::Command, protocol::SESSION_LANE, slab::Slab};

/// The key of the listener in the ready set. A session's key is its index plus one.
const LISTENER: usize = 0;
/// How many messages in a row one session may deliver before the others have their turn.
const TURN: u32 = 256;

/// The serial number of the next session. All servers share it, so that none takes another's id for
/// one of its own.
static NEXT_SERIAL: AtomicU64 = AtomicU64::new(1);

/// Identifies one of a server's sessions. No other session in this process has the same id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SessionId {
    serial: u64,
    /// Where the session is in the slab. A later session may take that place.
    pub(crate) index: usize,
}

impl fmt::Display for SessionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serial.fmt(f)
    }
}

/// What has happened.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Step {
    Opened(SessionId),
    /// The session has a message, which [`Multiplexer::take`] returns.
    Message(SessionId),
    Ended(SessionId, SessionEnd),
    /// The engine has stopped and no session is left.
    Stopped,
}

struct Member {
    id: SessionId,
    reader: Reader,
    outlet: Outlet,
    handle: Handle,
    /// Whether the ready set waits for room in the writer, and not for messages.
    awaits_room: bool,
}

pub(crate) struct Multiplexer {
    members: Slab<Member>,
    pub(crate) listener: Listener,
    set: ReadySet,
    /// The keys that the last poll found ready, and that have not had their turn.
    ready: Vec<usize>,
    /// The index of the session whose turn it is, and how many more messages it may deliver.
    turn: Option<(usize, u32)>,
    /// What a session that is not blocked wakes the thread for.
    interest: Interest,
    wait: Wait,
    /// The capacity of every lane.
    pub(crate) capacity: usize,
    has_stopped: bool,
}

impl Multiplexer {
    /// An owner that writes to the lanes directly must include room in its `interest`.
    pub(crate) fn bind(
        address: impl fmt::Display,
        settings: Builder,
        interest: Interest,
    ) -> Result<Self, Error> {
        let capacity = settings.lane_capacity();
        let wait = settings.wait_strategy();
        let listener = Listener::bind_with(address, settings)?;
        let mut set = ReadySet::new(Doorbell::new());
        set.insert(LISTENER, listener.shared.sessions.doorbell(), Interest::DATA);
        Ok(Self {
            members: Slab::new(),
            listener,
            set,
            ready: Vec::new(),
            turn: None,
            interest,
            wait,
            capacity,
            has_stopped: false,
        })
    }

    /// Returns what the thread needs in order to wait for this without borrowing it.
    pub(crate) fn waiter(&self) -> Waiter {
        Waiter { doorbell: self.set.doorbell().clone(), wait: self.wait }
    }

    pub(crate) fn handle(&self, id: SessionId) -> Option<&Handle> {
        self.members.get(id.index).filter(|member| member.id == id).map(|member| &member.handle)
    }

    /// The writing end of a session that is open.
    #[inline]
    pub(crate) fn outlet(&mut self, id: SessionId) -> &mut Outlet {
        &mut self.members[id.index].outlet
    }

    pub(crate) fn outlet_and_handle(&mut self, id: SessionId) -> (&mut Outlet, &Handle) {
        let member = &mut self.members[id.index];
        (&mut member.outlet, &member.handle)
    }

    /// The message that the last step announced, and the way to answer it.
    #[inline]
    pub(crate) fn take(&mut self, id: SessionId) -> (Message<'_>, &mut Outlet, &Handle) {
        let Member { reader, outlet, handle, .. } = &mut self.members[id.index];
        (reader.take().expect("the last step found a message"), outlet, handle)
    }

    /// Consumes the message that the last step announced and the rest of its batch, and gives their
    /// tags. This saves a step for each message.
    #[inline]
    pub(crate) fn take_tags(&mut self, id: SessionId) -> impl Iterator<Item = u32> {
        let reader = &mut self.members[id.index].reader;
        std::iter::from_fn(|| reader.take().map(|message| message.tag()))
    }

    pub(crate) fn send(
        &mut self,
        id: SessionId,
        tag: u32,
        header: &[u8],
        body: &[u8],
    ) -> Result<(), SendError> {
        self.handle(id).ok_or(SendError::Gone(Gone::Closed))?;
        let sent = self.members[id.index].outlet.send(tag, header, body);
        self.update_interest(id.index);
        sent
    }

    /// Has a close wait for this open session only while it has a connection.
    pub(crate) fn set_best_effort(&self, id: SessionId) {
        self.members[id.index].handle.status.set_best_effort();
    }

    /// Closes a session, and returns whether it was open. No step reports its end.
    pub(crate) fn remove(&mut self, id: SessionId) -> bool {
        let is_open = self.handle(id).is_some();
        if is_open {
            self.members.remove(id.index);
            self.set.remove(id.index + 1);
        }
        is_open
    }

    /// Closes a session whose client has broken a `rule` of its pattern.
    #[cold]
    pub(crate) fn expel(&mut self, id: SessionId, rule: &str) {
        let address = self.members[id.index].handle.peer_addr();
        tracing::warn!("closing the session with {address}, because it sent {rule}");
        self.remove(id);
    }

    /// The next thing that has happened. After `None`, the waiter is woken for whatever happens next.
    #[inline]
    pub(crate) fn step(&mut self) -> Option<Step> {
        loop {
            if let Some(step) = self.continue_turn() {
                return Some(step);
            }
            match self.ready.pop() {
                Some(LISTENER) => {
                    if let Some(id) = self.accept() {
                        return Some(Step::Opened(id));
                    }
                }
                Some(key) => self.turn = Some((key - 1, TURN)),
                None if self.poll() => {}
                None => {
                    return (self.has_stopped && self.members.is_empty()).then_some(Step::Stopped);
                }
            }
        }
    }

    /// Looks for the sessions that need attention, and returns whether there are any.
    #[inline]
    fn poll(&mut self) -> bool {
        let ready = self.set.poll(Look::Everything, |key, look| {
            if key == LISTENER {
                return self.listener.shared.sessions.is_ready();
            }
            let member = &mut self.members[key - 1];
            if member.awaits_room {
                member.outlet.advance();
                return !member.outlet.is_blocked();
            }
            member.reader.is_ready(look)
        });
        self.ready.extend(ready);
        !self.ready.is_empty()
    }

    /// A session whose client does not read is not read either, which bounds its memory.
    #[inline]
    fn continue_turn(&mut self) -> Option<Step> {
        let (index, messages_left) = self.turn.take()?;
        self.members.get(index)?;
        self.update_interest(index);
        let member = &mut self.members[index];
        if member.awaits_room || messages_left == 0 {
            return None;
        }
        let id = member.id;
        let cause = match member.reader.ready(Look::Everything) {
            Ok(false) => return None,
            Ok(true) => {
                self.turn = Some((index, messages_left - 1));
                return Some(Step::Message(id));
            }
            Err(RecvError::Gone(gone)) => member.handle.cause(gone),
            Err(_) => SessionEnd::Violation("a message that is too long"),
        };
        self.remove(id);
        Some(Step::Ended(id, cause))
    }

    #[inline]
    fn update_interest(&mut self, index: usize) {
        let member = &mut self.members[index];
        if member.awaits_room != member.outlet.is_blocked() {
            member.awaits_room = !member.awaits_room;
            let interest = if member.awaits_room { Interest::SPACE } else { self.interest };
            self.set.set_interest(index + 1, interest);
        }
    }

    #[cold]
    fn accept(&mut self) -> Option<SessionId> {
        let Ok(accepted) = self.listener.try_accept() else {
            self.has_stopped = true;
            self.set.remove(LISTENER);
            return None;
        };
        let Session { writer, reader, handle } = accepted?;
        // Relaxed: the number only has to be unique.
        let serial = NEXT_SERIAL.fetch_add(1, Ordering::Relaxed);
        let id = SessionId { serial, index: self.members.vacant_key() };
        self.set.insert(id.index + 1, reader.doorbell(), self.interest);
        let outlet = Outlet::new(writer, &handle);
        self.members.insert(Member { id, reader, outlet, handle, awaits_room: false });
        // The session has the next turn, which notices if the owner has filled its lane at once.
        self.turn = Some((id.index, TURN));
        Some(id)
    }

    /// Delivers the messages that wait for room, and then closes the listener.
    pub(crate) fn close(mut self, timeout: Duration) -> Result<(), Error> {
        let started = Instant::now();
        let deadline = started.checked_add(timeout);
        self.waiter().wait(deadline, || self.poll_unblocked());
        let blocked = self.blocked_error();
        self.listener.close(timeout.saturating_sub(started.elapsed())).and(blocked)
    }

    pub(crate) async fn close_async(mut self, timeout: Duration) -> Result<(), Error> {
        let started = Instant::now();
        self.ring_after(timeout);
        let has_expired = || (started.elapsed() >= timeout).then_some(());
        self.waiter().wait_async(|| self.poll_unblocked().or_else(has_expired)).await;
        let blocked = self.blocked_error();
        self.listener.close_async(timeout.saturating_sub(started.elapsed())).await.and(blocked)
    }

    /// Has the engine wake the waiter after `timeout`.
    pub(crate) fn ring_after(&self, timeout: Duration) {
        if let Some(time) = Instant::now().checked_add(timeout) {
            // If the engine has stopped, every lane has ended and nothing is left to wait for.
            let _ =
                self.listener.shared.command(Command::RingAt(time, self.set.doorbell().clone()));
        }
    }

    /// Returns `Some` once no message waits for room.
    fn poll_unblocked(&mut self) -> Option<()> {
        if let Some((index, _)) =
            self.turn.take().filter(|(index, _)| self.members.get(*index).is_some())
        {
            self.update_interest(index);
        }
        self.set.poll(Look::Everything, |key, _| {
            if key != LISTENER {
                self.members[key - 1].outlet.advance();
            }
            false
        });
        self.blocked_error().ok()
    }

    fn blocked_error(&self) -> Result<(), Error> {
        match self.members.values().find(|member| member.outlet.is_blocked()) {
            Some(member) => {
                Err(Error::TimedOut { peer: member.handle.peer.to_string(), lane: SESSION_LANE })
            }
            None => Ok(()),
        }
    }
}

impl fmt::Debug for Multiplexer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Multiplexer")
            .field("address", &self.listener.local_addr())
            .field("sessions", &self.members.len())
            .finish_non_exhaustive()
    }
}

/// Waits until a multiplexer may have another step.
pub(crate) struct Waiter {
    pub(crate) doorbell: Doorbell,
    wait: Wait,
}

impl Waiter {
    pub(crate) fn wait<T>(
        &self,
        deadline: Option<Instant>,
        mut poll: impl FnMut() -> Option<T>,
    ) -> Option<T> {
        self.doorbell.wait_until(self.wait, Interest::DATA | Interest::SPACE, deadline, |_| poll())
    }

    pub(crate) async fn wait_async<T>(&self, mut poll: impl FnMut() -> Option<T>) -> T {
        self.doorbell.wait_until_async(Interest::DATA | Interest::SPACE, |_| poll()).await
    }
}
