//! The side that subscribes.

use std::{
    collections::BTreeSet,
    fmt,
    ops::Deref,
    time::{Duration, Instant},
};

use eyewall_ring::lane::{Corrupt, Message, RecvError, SendError};

use super::format::{
    MAX_PREFIXES, MAX_TOPIC, MISSED, SKIP_WHEN_FULL, SUBSCRIBE, UNSUBSCRIBE, WhenFull,
};
use crate::{
    Error,
    session::{Builder, Handle, Session},
    settings::{Pattern, require},
};

/// Receives from a [`Publisher`](super::Publisher) the messages whose topic starts with one of its
/// prefixes, each once and in order. The [module](super) has an example.
#[derive(Debug)]
pub struct Subscriber {
    session: Session,
    prefixes: BTreeSet<Vec<u8>>,
}

/// What a subscriber receives.
#[derive(Debug)]
#[non_exhaustive]
pub enum Delivery<'a> {
    /// The next message.
    Message(Publication<'a>),
    /// Exactly this many messages were left out at this point, because the subscriber chose
    /// [`WhenFull::Skip`]. It is told before its next message, at the publisher's first call after it
    /// has caught up, or when the publisher closes.
    Missed(u64),
}

/// A message's body, borrowed from the lane.
#[derive(Debug)]
pub struct Publication<'a> {
    message: Message<'a>,
    body_len: usize,
}

impl Publication<'_> {
    /// The topic that it was published under.
    #[inline]
    pub fn topic(&self) -> &[u8] {
        &self.message[self.body_len..]
    }
}

impl Deref for Publication<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.message[..self.body_len]
    }
}

impl AsRef<[u8]> for Publication<'_> {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Subscriber {
    /// Begins a session with the publisher at `address`, as [`Session::connect`] does. It has no
    /// subscription yet.
    ///
    /// # Errors
    ///
    /// Those of that function.
    pub fn connect(address: impl fmt::Display, when_full: WhenFull) -> Result<Self, Error> {
        Self::connect_with(address, when_full, Builder::new())
    }

    /// Like [`connect`](Self::connect), with settings.
    ///
    /// # Errors
    ///
    /// Those of [`connect`](Self::connect).
    pub fn connect_with(
        address: impl fmt::Display,
        when_full: WhenFull,
        settings: Builder,
    ) -> Result<Self, Error> {
        Self::new(Session::connect_with(address, settings.pattern(Pattern::Topics))?, when_full)
    }

    /// Like [`connect_with`](Self::connect_with), from async code.
    ///
    /// # Cancel safety
    ///
    /// As for [`Session::connect_async`].
    ///
    /// # Errors
    ///
    /// Those of [`connect`](Self::connect).
    pub async fn connect_async(
        address: impl fmt::Display,
        when_full: WhenFull,
        settings: Builder,
    ) -> Result<Self, Error> {
        Self::new(
            Session::connect_async(address, settings.pattern(Pattern::Topics)).await?,
            when_full,
        )
    }

    fn new(session: Session, when_full: WhenFull) -> Result<Self, Error> {
        let mut subscriber = Self { session, prefixes: BTreeSet::new() };
        if when_full == WhenFull::Skip {
            // The lane is empty, so there is room.
            subscriber.try_change(SKIP_WHEN_FULL, &[])?;
        }
        Ok(subscriber)
    }

    /// Tells about the session.
    pub fn handle(&self) -> &Handle {
        &self.session.handle
    }

    /// Subscribes to the topics that start with `prefix`; the empty prefix is all of them. When this
    /// returns, the subscription holds for every send that begins later.
    ///
    /// The publisher need not be in a call meanwhile, as long as the changes since its last call fit
    /// in the lane's [capacity](Builder::capacity). Each takes 8 bytes and its prefix, rounded up to a
    /// multiple of 8. Past that, this waits for the publisher's next call.
    ///
    /// # Errors
    ///
    /// [`Error::TimedOut`], after which the subscription may still come into force.
    /// [`Error::Setting`] past [`MAX_TOPIC`] bytes or [`MAX_PREFIXES`] prefixes, and [`Error::Ended`]
    /// or [`Error::Undelivered`] if the session is over.
    pub fn subscribe(&mut self, prefix: &[u8], timeout: Duration) -> Result<(), Error> {
        self.change(SUBSCRIBE, prefix, timeout)
    }

    /// Like [`subscribe`](Self::subscribe), from async code.
    ///
    /// # Cancel safety
    ///
    /// After a cancel the subscription may come into force or not. Subscribing twice does no harm.
    ///
    /// # Errors
    ///
    /// Those of [`subscribe`](Self::subscribe).
    pub async fn subscribe_async(&mut self, prefix: &[u8], timeout: Duration) -> Result<(), Error> {
        self.change_async(SUBSCRIBE, prefix, timeout).await
    }

    /// Ends the subscription to `prefix`, for every send that begins after this returns.
    ///
    /// # Errors
    ///
    /// Those of [`subscribe`](Self::subscribe).
    pub fn unsubscribe(&mut self, prefix: &[u8], timeout: Duration) -> Result<(), Error> {
        self.change(UNSUBSCRIBE, prefix, timeout)
    }

    /// Like [`unsubscribe`](Self::unsubscribe), from async code.
    ///
    /// # Cancel safety
    ///
    /// As for [`subscribe_async`](Self::subscribe_async).
    ///
    /// # Errors
    ///
    /// Those of [`subscribe`](Self::subscribe).
    pub async fn unsubscribe_async(
        &mut self,
        prefix: &[u8],
        timeout: Duration,
    ) -> Result<(), Error> {
        self.change_async(UNSUBSCRIBE, prefix, timeout).await
    }

    /// The next delivery, if there is one now.
    ///
    /// # Errors
    ///
    /// [`RecvError::Empty`], and those of [`recv`](Self::recv).
    #[inline]
    pub fn try_recv(&mut self) -> Result<Delivery<'_>, RecvError> {
        decode(self.session.reader.try_recv()?)
    }

    /// The next delivery, waiting for it.
    ///
    /// # Errors
    ///
    /// [`RecvError::Gone`] once the session has ended and all that arrived has been received.
    /// [`RecvError::Corrupt`] in place of a message that no publisher sends.
    #[inline]
    pub fn recv(&mut self) -> Result<Delivery<'_>, RecvError> {
        decode(self.session.reader.recv()?)
    }

    /// The next delivery, waiting no longer than `timeout`.
    ///
    /// # Errors
    ///
    /// [`RecvError::TimedOut`], and those of [`recv`](Self::recv).
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<Delivery<'_>, RecvError> {
        decode(self.session.reader.recv_timeout(timeout)?)
    }

    /// The next delivery, from async code.
    ///
    /// # Cancel safety
    ///
    /// A cancelled call loses nothing.
    ///
    /// # Errors
    ///
    /// Those of [`recv`](Self::recv).
    pub async fn recv_async(&mut self) -> Result<Delivery<'_>, RecvError> {
        decode(self.session.reader.recv_async().await?)
    }

    /// Ends the session, so that the publisher need not wait for it to expire after this process has
    /// exited.
    ///
    /// # Errors
    ///
    /// Those of [`Session::close`].
    pub fn close(self, timeout: Duration) -> Result<(), Error> {
        self.session.close(timeout)
    }

    /// Like [`close`](Self::close), from async code.
    ///
    /// # Cancel safety
    ///
    /// As for [`Session::close_async`].
    ///
    /// # Errors
    ///
    /// Those of [`Session::close`].
    pub async fn close_async(self, timeout: Duration) -> Result<(), Error> {
        self.session.close_async(timeout).await
    }

    fn change(&mut self, tag: u32, prefix: &[u8], timeout: Duration) -> Result<(), Error> {
        let started = Instant::now();
        let time_left = || timeout.saturating_sub(started.elapsed());
        while !self.try_change(tag, prefix)? {
            self.handle().drain(time_left())?;
        }
        self.handle().flush(time_left())
    }

    async fn change_async(
        &mut self,
        tag: u32,
        prefix: &[u8],
        timeout: Duration,
    ) -> Result<(), Error> {
        let started = Instant::now();
        let time_left = || timeout.saturating_sub(started.elapsed());
        while !self.try_change(tag, prefix)? {
            self.handle().drain_async(time_left()).await?;
        }
        self.handle().flush_async(time_left()).await
    }

    /// Sends a change. Returns false if the lane is full of changes that the publisher has not read.
    fn try_change(&mut self, tag: u32, prefix: &[u8]) -> Result<bool, Error> {
        require(prefix.len() <= MAX_TOPIC, "a prefix's length", prefix.len(), "at most 255 bytes")?;
        if tag == SUBSCRIBE && !self.prefixes.contains(prefix) {
            let count = self.prefixes.len() + 1;
            require(count <= MAX_PREFIXES, "the number of prefixes", count, "at most 1024")?;
        }
        let Session { writer, handle, .. } = &mut self.session;
        let mut slot = match writer.check_reader().and_then(|()| writer.try_reserve(prefix.len())) {
            Ok(slot) => slot,
            Err(SendError::Gone(gone)) => return Err(handle.cause(gone).into()),
            Err(_) => return Ok(false),
        };
        slot.copy_from_slice(prefix);
        slot.set_tag(tag);
        slot.publish();
        match tag {
            SUBSCRIBE => _ = self.prefixes.insert(prefix.to_vec()),
            UNSUBSCRIBE => _ = self.prefixes.remove(prefix),
            _ => {}
        }
        Ok(true)
    }
}

#[inline]
fn decode(message: Message<'_>) -> Result<Delivery<'_>, RecvError> {
    if message.tag() == MISSED {
        let count = (*message).try_into().map_err(|_| Corrupt::Record)?;
        return Ok(Delivery::Missed(u64::from_le_bytes(count)));
    }
    let body_len = message.len().checked_sub(message.tag() as usize).ok_or(Corrupt::Record)?;
    Ok(Delivery::Message(Publication { message, body_len }))
}
