//! What can be asked about a session, beside its messages.

use std::{
    fmt,
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use eyewall_ring::{Doorbell, Gone, Interest, Wait};

use crate::{
    Error, SessionEnd,
    engine::{Answer, Command, Shared},
    ids::Name,
    protocol::{Goal, Identity, SESSION_LANE, Status},
};

/// Tells who is on the other side of a session, what has reached them, and why it has ended.
/// Dropping it does not end the session.
pub struct Handle {
    pub(super) shared: Arc<Shared>,
    pub(super) peer: Name,
    pub(super) address: SocketAddr,
    pub(super) identity: Identity,
    pub(super) max_message: usize,
    pub(super) status: Arc<Status>,
}

impl Handle {
    /// The [name](super::Builder::name) that the client has chosen. It is only a claim.
    pub fn name(&self) -> Option<&str> {
        self.identity.name.as_deref()
    }

    /// The DNS names in the other side's certificate, which TLS has verified. There are none without
    /// TLS. A client can take its session up again only with a certificate for the same names.
    pub fn verified_names(&self) -> &[String] {
        &self.identity.verified_names
    }

    /// The far end of the session's first connection.
    pub fn peer_addr(&self) -> SocketAddr {
        self.address
    }

    /// Whether the session has a connection now. Without one its lanes wait for the next.
    pub fn is_connected(&self) -> bool {
        self.status.is_connected()
    }

    /// Why the session has ended, if it has.
    ///
    /// When a lane reports [`Gone::Died`], this has the cause. A lane that reports another [`Gone`]
    /// has only lost its other end, and the session lasts until the second lane has ended too.
    pub fn end_cause(&self) -> Option<SessionEnd> {
        self.status.end()
    }

    /// Waits until the session has ended, but no longer than `timeout`.
    pub fn wait_for_end(&self, timeout: Duration) -> Option<SessionEnd> {
        let deadline = Instant::now().checked_add(timeout);
        self.status.doorbell.wait_until(Wait::Sleep, Interest::DATA, deadline, |_| self.end_cause())
    }

    /// Waits until the session has ended, from async code.
    ///
    /// # Cancel safety
    ///
    /// A cancel has no effect.
    pub async fn wait_for_end_async(&self) -> SessionEnd {
        self.status.doorbell.wait_until_async(Interest::DATA, |_| self.end_cause()).await
    }

    /// Waits until the other side has received all that is now committed to the writer.
    ///
    /// # Errors
    ///
    /// [`Error::TimedOut`], after which delivery goes on. [`Error::Undelivered`] if the lane has ended
    /// first, and [`Error::Stopped`] if this side's server was dropped.
    pub fn flush(&self, timeout: Duration) -> Result<(), Error> {
        self.wait_for(Goal::Received, timeout)
    }

    /// Like [`flush`](Self::flush), from async code.
    ///
    /// # Cancel safety
    ///
    /// A cancel has no effect, and delivery goes on.
    ///
    /// # Errors
    ///
    /// Those of [`flush`](Self::flush).
    pub async fn flush_async(&self, timeout: Duration) -> Result<(), Error> {
        self.wait_for_async(Goal::Received, timeout).await
    }

    /// Waits until the other side has read all that is now committed to the writer. After the session
    /// has ended, this tells at once which messages were not read.
    ///
    /// # Errors
    ///
    /// [`Error::TimedOut`], after which delivery goes on. [`Error::Unread`] if the lane has ended
    /// first, and [`Error::Stopped`] if this side's server was dropped.
    pub fn drain(&self, timeout: Duration) -> Result<(), Error> {
        self.wait_for(Goal::Read, timeout)
    }

    /// Like [`drain`](Self::drain), from async code.
    ///
    /// # Cancel safety
    ///
    /// A cancel has no effect, and delivery goes on.
    ///
    /// # Errors
    ///
    /// Those of [`drain`](Self::drain).
    pub async fn drain_async(&self, timeout: Duration) -> Result<(), Error> {
        self.wait_for_async(Goal::Read, timeout).await
    }

    /// The cause to give for a session whose reader has reported `gone`.
    pub(crate) fn cause(&self, gone: Gone) -> SessionEnd {
        self.end_cause().unwrap_or(match gone {
            Gone::Closed => SessionEnd::Closed,
            Gone::Panicked => SessionEnd::Panicked,
            _ => SessionEnd::Violation("a lane of another capacity, or the end of a dead lane"),
        })
    }

    /// Has the engine ring `doorbell` at `time`, in place of any earlier such request.
    pub(crate) fn ring_at(&self, time: Instant, doorbell: &Doorbell) {
        // If the engine has stopped, the lanes have ended and rung.
        let _ = self.shared.command(Command::RingAt(time, doorbell.clone()));
    }

    /// Waits for the end of a session whose writer and reader have been dropped.
    pub(crate) fn close(self, timeout: Duration) -> Result<(), Error> {
        self.wait_for(Goal::SessionEnded, timeout)
    }

    pub(crate) async fn close_async(self, timeout: Duration) -> Result<(), Error> {
        self.wait_for_async(Goal::SessionEnded, timeout).await
    }

    fn wait_for(&self, goal: Goal, timeout: Duration) -> Result<(), Error> {
        let answer = self.begin(goal, timeout).and_then(Answer::wait);
        self.outcome(goal, answer)
    }

    async fn wait_for_async(&self, goal: Goal, timeout: Duration) -> Result<(), Error> {
        let answer = async { self.begin(goal, timeout)?.wait_async().await }.await;
        self.outcome(goal, answer)
    }

    fn begin(&self, goal: Goal, timeout: Duration) -> Result<Answer, Error> {
        self.shared.commands.check_room()?;
        self.shared.flush(self.peer.clone(), goal, timeout)
    }

    /// The engine forgets a session as it ends, so from then on the status has the answer.
    fn outcome(&self, goal: Goal, answer: Result<(), Error>) -> Result<(), Error> {
        let Some(losses) = self.status.losses() else { return answer };
        let peer = self.peer.to_string();
        match (goal, losses.unread) {
            (Goal::Read, Some(messages)) => {
                Err(Error::Unread { peer, lane: SESSION_LANE, messages })
            }
            _ if losses.undelivered => Err(Error::Undelivered { peer, lane: SESSION_LANE }),
            _ => Ok(()),
        }
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle")
            .field("name", &self.name())
            .field("peer_addr", &self.address)
            .field("end", &self.end_cause())
            .finish_non_exhaustive()
    }
}
