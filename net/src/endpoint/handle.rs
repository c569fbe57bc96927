//! The application's handle on an endpoint.

use std::{fmt, net::SocketAddr, time::Duration};

use eyewall_ring::{
    Doorbell,
    lane::{
        self, Reader, Writer,
        mirror::{Feed, Tap},
    },
};

use crate::{
    Counters, Driver, Error, Event,
    engine::{Answer, Command, EngineOwner},
    ids::{Direction, LaneKey},
    protocol::Goal,
    settings::check_dial,
};

/// A named party that listens, dials, and carries lanes to and from its peers. Any thread can use
/// it. [`Builder`](crate::Builder) makes one.
///
/// Dropping it returns at once and frees the port. What has not been sent by then never is, and the
/// lanes' ends here see [`Gone::Died`](crate::Gone::Died). To its peers that is a process that has
/// died: their lanes wait for its successor. [`close`](Self::close) is the graceful way.
///
/// ```
/// use std::time::Duration;
/// use eyewall_net::{Builder, Gone, lane::{self, RecvError}};
///
/// let (job, sink) = (Builder::new("job").bind()?, Builder::new("sink").bind()?);
/// let mut reader = sink.reader("job", 0, lane::Builder::new(4096))?;
///
/// job.connect("sink", sink.local_addr())?;
/// job.writer("sink", 0, lane::Builder::new(4096))?.send(b"result")?;
/// job.close(Duration::from_secs(30))?;
///
/// assert_eq!(&*reader.recv()?, b"result");
/// assert_eq!(reader.recv().unwrap_err(), RecvError::Gone(Gone::Closed));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Endpoint {
    pub(super) shared: EngineOwner,
}

/// Dropping an endpoint stops its network thread.
impl Drop for Endpoint {
    // The engine's owner does the work. The impl is here because it is part of the released API.
    fn drop(&mut self) {}
}

impl Endpoint {
    pub(super) fn new(shared: EngineOwner) -> Self {
        Self { shared }
    }

    /// The name that its peers know it by.
    pub fn name(&self) -> &str {
        &self.shared.name
    }

    /// The address that it listens on.
    pub fn local_addr(&self) -> SocketAddr {
        self.shared.address
    }

    /// The driver that it runs on.
    pub fn driver(&self) -> Driver {
        self.shared.driver
    }

    /// Says where `peer` listens, and returns at once. From then on the endpoint dials it whenever
    /// they are not connected. Either side may do this, or both, and again if the address changes.
    ///
    /// `address` is a [`SocketAddr`] or text such as `example.org:6700`. A host name is looked up
    /// for each dial, on another thread.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidAddress`], [`Error::Insecure`] for plain text beyond loopback, and those of
    /// [`give_up`](Self::give_up). A dial that fails is an [`Event`].
    pub fn connect(&self, peer: &str, address: impl fmt::Display) -> Result<(), Error> {
        let address = check_dial(&address.to_string(), self.shared.keeps_to_loopback)?;
        self.shared.commands.check_room()?;
        self.shared.command(Command::Connect(self.shared.peer(peer)?, address))
    }

    /// Stops waiting for `peer`: drops its connection and its address, and ends its lanes here
    /// with [`Gone::Died`](crate::Gone::Died). It returns at once, and their ids are free soon after.
    ///
    /// This does not keep the peer out. If it dials again it takes this endpoint for a new process.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidName`] or [`Error::OwnName`] if that cannot be a peer, [`Error::Stopped`] once
    /// the engine has stopped, and [`Error::Backlog`] if it is not being driven.
    pub fn give_up(&self, peer: &str) -> Result<(), Error> {
        self.shared.commands.check_room()?;
        self.shared.command(Command::GiveUp(self.shared.peer(peer)?))
    }

    /// Opens the writing end of lane `id` to `peer`. The peer opens the [`reader`](Self::reader),
    /// before or after, with the same id and capacity. Each direction has ids of its own.
    ///
    /// `lane` gives the capacity, `wait`, `max_message` and `writer_doorbell`. The capacity bounds
    /// the bytes that are written and not yet read, wherever they are. Dropping the writer delivers
    /// what it has committed and then ends the far reader. With `keep_open` it ends nothing, and
    /// the lane stays for this process's successor.
    ///
    /// If the peer has [closed](Self::close) and this endpoint does not dial it, the lane ends at once
    /// with [`Gone::Closed`](crate::Gone::Closed), until another process connects under that name.
    ///
    /// An id is free again a round trip after its lane has ended, which its ends see sooner. So to
    /// open one lane after another without a retry, count the ids up.
    ///
    /// # Errors
    ///
    /// [`Error::LaneInUse`], [`Error::TooManyLanes`], [`Error::Capacity`], [`Error::InvalidName`],
    /// [`Error::OwnName`] or [`Error::Stopped`].
    pub fn writer(&self, peer: &str, id: u64, lane: lane::Builder) -> Result<Writer, Error> {
        let peer = self.shared.peer(peer)?;
        let (writer, tap) = Tap::new(lane, &Doorbell::new())?;
        let key = LaneKey { peer: peer.clone(), direction: Direction::Out, lane: id };
        self.shared.open(key, Command::OpenWriter(peer, id, tap))?;
        Ok(writer)
    }

    /// Opens the reading end of lane `id` from `peer`; see [`writer`](Self::writer).
    ///
    /// `lane` gives the capacity, `wait`, `max_message` and `reader_doorbell`. Dropping the reader
    /// tells the far writer.
    ///
    /// # Errors
    ///
    /// Those of [`writer`](Self::writer).
    pub fn reader(&self, peer: &str, id: u64, lane: lane::Builder) -> Result<Reader, Error> {
        let peer = self.shared.peer(peer)?;
        let (feed, reader) = Feed::new(lane, &Doorbell::new())?;
        let key = LaneKey { peer: peer.clone(), direction: Direction::In, lane: id };
        self.shared.open(key, Command::OpenReader(peer, id, feed))?;
        Ok(reader)
    }

    /// The oldest event, waiting no longer than `timeout` for one. Up to 1,024 are kept. Once
    /// the endpoint has stopped it does not wait.
    pub fn next_event(&self, timeout: Duration) -> Option<Event> {
        self.shared.events.pop(timeout)?.ok()
    }

    /// The oldest event, from async code. It is `None` once the endpoint has stopped.
    ///
    /// # Cancel safety
    ///
    /// A cancelled call has taken no event.
    pub async fn next_event_async(&self) -> Option<Event> {
        self.shared.events.pop_async().await.ok()
    }

    /// What the endpoint has done so far.
    pub fn counters(&self) -> Counters {
        self.shared.counters()
    }

    /// Waits until `peer` has received all that is now committed to its lanes. It need not have
    /// read it; [`drain`](Self::drain) waits for that.
    ///
    /// With no lane to `peer` there is nothing to wait for, connected or not. The thread
    /// that drives an [`Engine`](crate::Engine) calls [`Engine::flush`](crate::Engine::flush) instead.
    ///
    /// # Errors
    ///
    /// [`Error::TimedOut`], after which delivery goes on, or [`Error::Undelivered`] if since the
    /// last flush a reader left or was replaced before it had confirmed a message. Also those of
    /// [`give_up`](Self::give_up).
    pub fn flush(&self, peer: &str, timeout: Duration) -> Result<(), Error> {
        self.begin_flush(peer, Goal::Received, timeout)?.wait()
    }

    /// Like [`flush`](Self::flush), from async code. The engine keeps the time of this and the other
    /// async calls, so with a driven [`Engine`](crate::Engine) they end only during its turns.
    ///
    /// # Cancel safety
    ///
    /// A cancel does not affect any message, and delivery goes on. If the call had already failed, its
    /// error is lost, but [`Event::Unread`] or [`Event::Restarted`] still names the messages.
    ///
    /// # Errors
    ///
    /// Those of [`flush`](Self::flush).
    pub async fn flush_async(&self, peer: &str, timeout: Duration) -> Result<(), Error> {
        self.begin_flush(peer, Goal::Received, timeout)?.wait_async().await
    }

    /// Waits until `peer` has read all that is now committed to its lanes. The news of a read can
    /// take 10 ms. The thread that drives an [`Engine`](crate::Engine) calls [`Engine::drain`](crate::Engine::drain) instead.
    ///
    /// ```
    /// use std::time::Duration;
    /// use eyewall_net::{Builder, Error, lane};
    ///
    /// let (job, sink) = (Builder::new("job").bind()?, Builder::new("sink").bind()?);
    /// job.connect("sink", sink.local_addr())?;
    /// let mut writer = job.writer("sink", 0, lane::Builder::new(4096))?;
    /// for word in ["one", "two", "three"] {
    ///     writer.send(word.as_bytes())?;
    /// }
    /// sink.reader("job", 0, lane::Builder::new(4096))?.recv()?;
    ///
    /// let drained = job.drain("sink", Duration::from_secs(30));
    /// assert!(matches!(drained, Err(Error::Unread { messages, .. }) if messages == (1..3)));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::TimedOut`], after which delivery goes on, or [`Error::Unread`] if since the last
    /// drain a reader left or was replaced before it had read a message. Also those of
    /// [`give_up`](Self::give_up).
    pub fn drain(&self, peer: &str, timeout: Duration) -> Result<(), Error> {
        self.begin_flush(peer, Goal::Read, timeout)?.wait()
    }

    /// Like [`drain`](Self::drain), from async code.
    ///
    /// # Cancel safety
    ///
    /// As for [`flush_async`](Self::flush_async).
    ///
    /// # Errors
    ///
    /// Those of [`drain`](Self::drain).
    pub async fn drain_async(&self, peer: &str, timeout: Duration) -> Result<(), Error> {
        self.begin_flush(peer, Goal::Read, timeout)?.wait_async().await
    }

    /// Ends every lane at what is now committed, waits until the peers have received that and its
    /// end, and says goodbye. Their ends of the lanes see [`Gone::Closed`](crate::Gone::Closed).
    /// The thread that drives an [`Engine`](crate::Engine) calls [`Engine::close`](crate::Engine::close) instead.
    ///
    /// # Errors
    ///
    /// As for [`flush`](Self::flush), so [`Error::Undelivered`] may be from a restart long ago that
    /// no flush has reported. A lane whose reader is never opened times out. The endpoint stops in
    /// any case.
    pub fn close(self, timeout: Duration) -> Result<(), Error> {
        self.shared.close(timeout)?.wait()
    }

    /// Like [`close`](Self::close), from async code.
    ///
    /// # Cancel safety
    ///
    /// A cancel drops the endpoint, so what has not been sent by then never is.
    ///
    /// # Errors
    ///
    /// Those of [`close`](Self::close).
    pub async fn close_async(self, timeout: Duration) -> Result<(), Error> {
        self.shared.close(timeout)?.wait_async().await
    }

    fn begin_flush(&self, peer: &str, goal: Goal, timeout: Duration) -> Result<Answer, Error> {
        let peer = self.shared.peer(peer)?;
        self.shared.commands.check_room()?;
        self.shared.flush(peer, goal, timeout)
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Endpoint")
            .field("name", &self.name())
            .field("address", &self.local_addr())
            .field("driver", &self.driver())
            .finish_non_exhaustive()
    }
}
