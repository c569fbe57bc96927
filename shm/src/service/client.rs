//! The calling end of a service.
//!
//! A client sends a request only when the server has finished with the previous one in that lane,
//! and the lane of replies is empty. So the server always has room for its reply.

use std::{fmt, future::poll_fn, marker::PhantomData, ops::Deref, sync::Arc, time::Duration};

use eyewall_ring::{
    __private::cooperate,
    Gone, Look, Wait,
    lane::{self, Corrupt},
};

use super::{
    error::CallError,
    record::{self, ANSWERED, CallId, UNANSWERED},
};
use crate::{
    Error,
    end::{End, Role, SenderId, damage_in_reading, damage_in_writing, deadline_after},
    fork::DropInOwner,
    protocol::{Owner, OwnerSlot, SlotHistory},
    record::{Format, Payload, first_word},
    segment::{HUB, Mapped, Segment},
};

/// The calling end of a service, which sends requests of type `Q` and gets replies of type `R`.
pub struct Client<Q: Payload + ?Sized = [u8], R: Payload + ?Sized = [u8]> {
    connection: DropInOwner<Connection>,
    end: DropInOwner<End>,
    /// The longest request, in bytes.
    limit: usize,
    types: PhantomData<fn(&Q, &R)>,
}

struct Connection {
    requests: lane::Writer,
    replies: lane::Reader,
    server_slot: Mapped<OwnerSlot>,
    server_history: Mapped<SlotHistory>,
    /// The generation of the first server whose exit has not been reported.
    server: u32,
    /// The last call that was sent.
    call: CallId,
    /// Whether the last request in the lane is known to have been answered. It is not after a
    /// time-out, nor at the start, when that request may be a predecessor's.
    is_settled: bool,
}

impl<Q: Payload + ?Sized, R: Payload + ?Sized> Client<Q, R> {
    pub(crate) fn claim(segment: &Arc<Segment>, wait: Wait) -> Result<Self, Error> {
        let server = segment.evict_dead(HUB).first_unended();
        let (end, mut connections) = End::claim(segment, Role::Client, wait, |end, peer| {
            Ok(Connection {
                // SAFETY: a client's slot guards the writing end of its requests, and is new.
                requests: unsafe { end.writer(end.lane_to(peer), peer) }?,
                // SAFETY: it also guards the reading end of its replies.
                replies: unsafe { end.reader(record::reply_lane(end, peer), peer) }?,
                server_slot: segment.map_slot(peer),
                server_history: segment.map_history(peer),
                server,
                call: CallId::new(end.id().generation, 0),
                is_settled: false,
            })
        })?;
        Ok(Self {
            limit: record::max_bytes(&end, Q::FORMAT),
            connection: DropInOwner::new(connections.remove(0)),
            end: DropInOwner::new(end),
            types: PhantomData,
        })
    }

    /// Returns the id by which the server knows this client.
    pub fn id(&self) -> SenderId {
        self.end.id()
    }

    /// Returns true if the service has a server.
    pub fn has_server(&self) -> bool {
        self.end.peers_present() != 0
    }

    /// Sends `request` and waits for its reply. If there is no server, it first waits for one.
    ///
    /// # Errors
    ///
    /// [`CallError::Gone`] if the server has left, [`CallError::Unanswered`] if it dropped the
    /// request, [`CallError::TooLarge`] for more than half the capacity less 16 bytes, and
    /// [`CallError::Corrupt`] if the segment is damaged.
    #[inline]
    pub fn call(&mut self, request: &Q) -> Result<Reply<'_, R>, CallError> {
        self.call_timeout(request, Duration::MAX)
    }

    /// Like [`call`](Self::call), taking no longer than `timeout`.
    ///
    /// A reply that comes too late is thrown away. The next call waits until the server has
    /// finished with the old request.
    ///
    /// # Errors
    ///
    /// [`CallError::TimedOut`], and those of [`call`](Self::call).
    #[inline]
    pub fn call_timeout(
        &mut self,
        request: &Q,
        timeout: Duration,
    ) -> Result<Reply<'_, R>, CallError> {
        let request = request.as_bytes();
        self.exchange(request.len(), timeout, |bytes| bytes.copy_from_slice(request))
    }

    /// Like [`call`](Self::call), from async code.
    ///
    /// # Cancel safety
    ///
    /// A cancel acts like a time-out. The server may still carry the request out, and its reply is
    /// never given to a later call.
    ///
    /// # Errors
    ///
    /// Those of [`call`](Self::call).
    pub async fn call_async(&mut self, request: &Q) -> Result<Reply<'_, R>, CallError> {
        cooperate().await;
        let request = request.as_bytes();
        let len = self.record_len(request.len())?;
        let Self { connection, end, .. } = self;
        poll_fn(|cx| end.poll(cx, |look| connection.can_send(len, look))).await?;
        connection.send(Q::FORMAT, request.len(), |bytes| bytes.copy_from_slice(request))?;
        poll_fn(|cx| end.poll(cx, |look| connection.has_reply(look))).await?;
        connection.take_reply()
    }

    #[inline]
    fn exchange(
        &mut self,
        len: usize,
        timeout: Duration,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<Reply<'_, R>, CallError> {
        let record_len = self.record_len(len)?;
        let deadline = deadline_after(timeout);
        let Self { connection, end, .. } = self;
        if !connection.can_send(record_len, Look::Batches)?
            && !end.wait(deadline, |look| connection.can_send(record_len, look))?
        {
            return Err(CallError::TimedOut);
        }
        connection.send(Q::FORMAT, len, fill)?;
        if !end.wait(deadline, |look| connection.has_reply(look))? {
            return Err(CallError::TimedOut);
        }
        connection.take_reply()
    }

    #[inline]
    fn record_len(&self, len: usize) -> Result<usize, CallError> {
        if len > self.limit {
            return Err(CallError::TooLarge { len, limit: self.limit });
        }
        Ok(Q::FORMAT.prefix() + len)
    }
}

impl<R: Payload + ?Sized> Client<[u8], R> {
    /// Like [`call_timeout`](Self::call_timeout), for a request of `len` bytes that `fill` writes in
    /// place. The bytes start out as whatever was there before.
    ///
    /// # Errors
    ///
    /// Those of [`call_timeout`](Self::call_timeout).
    pub fn call_with(
        &mut self,
        len: usize,
        timeout: Duration,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<Reply<'_, R>, CallError> {
        self.exchange(len, timeout, fill)
    }
}

impl Connection {
    /// Returns true if there is a server, and a record of `len` bytes may be sent to it now.
    #[inline]
    fn can_send(&mut self, len: usize, look: Look) -> Result<bool, CallError> {
        let server = self.server_slot.get();
        self.check_server(server, false)?;
        if server.holder().is_none() || !(self.is_settled || self.requests.is_drained()?) {
            return Ok(false);
        }
        // The server replies before it releases a request, so any late reply is here by now.
        let replies_look = if self.is_settled { Look::Batches } else { Look::Everything };
        while self.replies.ready(replies_look).map_err(damage_in_reading)? {
            drop(self.replies.take());
        }
        self.is_settled = true;
        Ok(self.requests.ready(len, look).map_err(damage_in_writing)?)
    }

    #[inline]
    fn send(
        &mut self,
        format: Format,
        len: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<(), Corrupt> {
        self.call = self.call.next();
        self.is_settled = false;
        record::publish(&mut self.requests, format, self.server, self.call, len, fill)
    }

    #[inline]
    fn has_reply(&mut self, look: Look) -> Result<bool, CallError> {
        // Read the slot first, so that a server that replies and then leaves has its reply heard.
        let server = self.server_slot.get();
        let look = if server.has_ended(self.server) { Look::Everything } else { look };
        if self.replies.ready(look).map_err(damage_in_reading)? {
            return Ok(true);
        }
        self.check_server(server, true)?;
        Ok(false)
    }

    #[inline]
    fn take_reply<R: Payload + ?Sized>(&mut self) -> Result<Reply<'_, R>, CallError> {
        let record = self.replies.take().ok_or(Corrupt::Record)?;
        if first_word(&record)? != self.call.0 {
            return Err(Corrupt::Record.into());
        }
        self.is_settled = true;
        match record.tag() {
            ANSWERED => record::message::<R>(&record)?,
            UNANSWERED => return Err(CallError::Unanswered),
            _ => return Err(Corrupt::Record.into()),
        };
        Ok(Reply { record, payload: PhantomData })
    }

    /// Fails if the server has left, and moves on to the newest server.
    #[inline]
    fn check_server(&mut self, server: Owner, was_sent: bool) -> Result<(), CallError> {
        if !server.has_ended(self.server) {
            return Ok(());
        }
        let exit = self.server_history.next_exit(&mut self.server, server.first_unended());
        self.server = server.first_unended();
        let why = exit.map_or(Gone::Died, |(_, reason)| reason.to_gone());
        Err(CallError::Gone { why, was_sent })
    }
}

/// A reply, borrowed from the service. Dropping it releases it.
pub struct Reply<'a, R: Payload + ?Sized = [u8]> {
    record: lane::Message<'a>,
    payload: PhantomData<&'a R>,
}

impl<R: Payload + ?Sized> Deref for Reply<'_, R> {
    type Target = R;

    #[inline]
    fn deref(&self) -> &R {
        record::message(&self.record).expect("its length and alignment have been checked")
    }
}

impl<R: Payload + fmt::Debug + ?Sized> fmt::Debug for Reply<'_, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Reply").field(&&**self).finish()
    }
}

impl<Q: Payload + ?Sized, R: Payload + ?Sized> fmt::Debug for Client<Q, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("id", &self.id()).finish_non_exhaustive()
    }
}
