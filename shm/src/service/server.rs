//! The answering end of a service.

use std::{
    fmt,
    future::poll_fn,
    marker::PhantomData,
    ops::Deref,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use eyewall_ring::{
    __private::cooperate,
    Look, Wait,
    lane::{self, Corrupt, SendError},
};

use super::record::{self, ANSWERED, CallId, UNANSWERED};
use crate::{
    Error,
    end::{End, RecvError, Role, Selectable, SenderId, Source, damage_in_reading, deadline_after},
    fork::DropInOwner,
    record::{Payload, first_word},
    segment::Segment,
};

/// The answering end of a service, which gets requests of type `Q` and sends replies of type `R`.
/// It takes its clients in turn.
pub struct Server<Q: Payload + ?Sized = [u8], R: Payload + ?Sized = [u8]> {
    clients: DropInOwner<Clients>,
    pub(crate) end: DropInOwner<End>,
    /// The longest reply, in bytes.
    limit: usize,
    types: PhantomData<fn(&Q, &R)>,
}

struct Clients {
    connections: Box<[Connection]>,
    /// The index of the client to look at first. After a search, the one that it stopped at.
    current: usize,
    /// This server's generation.
    generation: u32,
}

struct Connection {
    requests: lane::Reader,
    replies: lane::Writer,
}

impl<Q: Payload + ?Sized, R: Payload + ?Sized> Server<Q, R> {
    pub(crate) fn claim(segment: &Arc<Segment>, wait: Wait) -> Result<Self, Error> {
        let (end, connections) = End::claim(segment, Role::Server, wait, |end, peer| {
            Ok(Connection {
                // SAFETY: the server's slot guards the reading ends of all requests, and is new.
                requests: unsafe { end.reader(end.lane_to(peer), peer) }?,
                // SAFETY: it also guards the writing ends of all replies.
                replies: unsafe { end.writer(record::reply_lane(end, peer), peer) }?,
            })
        })?;
        let generation = end.id().generation;
        let clients = Clients { connections: connections.into(), current: 0, generation };
        Ok(Self {
            limit: record::max_bytes(&end, R::FORMAT),
            clients: DropInOwner::new(clients),
            end: DropInOwner::new(end),
            types: PhantomData,
        })
    }

    /// Returns the number of clients.
    pub fn clients(&self) -> usize {
        self.end.peers_present()
    }

    /// Waits for the next request.
    ///
    /// # Errors
    ///
    /// [`RecvError::Corrupt`] if a client's lane is damaged. The next call goes on with the others.
    #[inline]
    pub fn recv(&mut self) -> Result<Request<'_, Q, R>, RecvError> {
        self.recv_timeout(Duration::MAX)
    }

    /// Like [`recv`](Self::recv), waiting no longer than `timeout`.
    ///
    /// # Errors
    ///
    /// [`RecvError::TimedOut`], and those of [`recv`](Self::recv).
    #[inline]
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<Request<'_, Q, R>, RecvError> {
        let find = |look| Ok::<_, RecvError>(self.clients.find(look));
        if !self.end.wait(deadline_after(timeout), find)? {
            return Err(RecvError::TimedOut);
        }
        self.lend()
    }

    /// Like [`recv`](Self::recv), if there is a request now.
    ///
    /// # Errors
    ///
    /// [`RecvError::Empty`], and those of [`recv`](Self::recv).
    #[inline]
    pub fn try_recv(&mut self) -> Result<Request<'_, Q, R>, RecvError> {
        if !self.clients.find(Look::Everything) {
            return Err(RecvError::Empty);
        }
        self.lend()
    }

    /// Like [`recv`](Self::recv), from async code.
    ///
    /// # Cancel safety
    ///
    /// A cancelled call has taken no request.
    ///
    /// # Errors
    ///
    /// Those of [`recv`](Self::recv).
    pub async fn recv_async(&mut self) -> Result<Request<'_, Q, R>, RecvError> {
        cooperate().await;
        poll_fn(|cx| self.poll_ready(cx)).await;
        self.lend()
    }

    /// Borrows the request that has just been found, and ends its client's turn.
    #[inline]
    fn lend(&mut self) -> Result<Request<'_, Q, R>, RecvError> {
        let clients = &mut *self.clients;
        let index = clients.current;
        clients.next_client();
        let Connection { requests, replies } = &mut clients.connections[index];
        requests.ready(Look::Everything).map_err(damage_in_reading)?;
        let record = requests.take().ok_or(Corrupt::Record)?;
        let call = CallId(first_word(&record)?);
        record::message::<Q>(&record)?;
        Ok(Request {
            record,
            replies,
            call,
            slot: index as u32 + 1,
            limit: self.limit,
            is_answered: false,
            payload: PhantomData,
            reply: PhantomData,
        })
    }
}

impl Clients {
    /// Moves to the next client whose lane has a request for this server, or is damaged.
    #[inline]
    fn find(&mut self, look: Look) -> bool {
        for _ in 0..self.connections.len() {
            let requests = &mut self.connections[self.current].requests;
            while requests.is_ready(look) {
                match requests.next_tag() {
                    // It was for an earlier server, and its client has been told of that one's exit.
                    Some(server) if server != self.generation => drop(requests.take()),
                    _ => return true,
                }
            }
            self.next_client();
        }
        false
    }

    #[inline]
    fn next_client(&mut self) {
        self.current += 1;
        if self.current == self.connections.len() {
            self.current = 0;
        }
    }
}

/// A request, borrowed from the service. If it is dropped without a reply, its client's call fails
/// with [`CallError::Unanswered`](super::CallError::Unanswered).
pub struct Request<'a, Q: Payload + ?Sized = [u8], R: Payload + ?Sized = [u8]> {
    /// This is dropped after `drop` has run, so the request is released only after its reply.
    record: lane::Message<'a>,
    replies: &'a mut lane::Writer,
    call: CallId,
    slot: u32,
    limit: usize,
    is_answered: bool,
    payload: PhantomData<&'a Q>,
    reply: PhantomData<fn(&R)>,
}

impl<Q: Payload + ?Sized, R: Payload + ?Sized> Request<'_, Q, R> {
    /// Returns the id of the client that sent it.
    pub fn client(&self) -> SenderId {
        SenderId { slot: self.slot, generation: self.call.client() }
    }

    /// Sends `reply`, and releases the request. This never waits, and succeeds even if the client
    /// has left or given up.
    ///
    /// # Errors
    ///
    /// [`SendError::TooLarge`] for more than half the capacity less 16 bytes, in which case the
    /// request counts as unanswered. [`SendError::Corrupt`] if the segment is damaged.
    #[inline]
    pub fn reply(self, reply: &R) -> Result<(), SendError> {
        let reply = reply.as_bytes();
        self.answer(reply.len(), |_, bytes| bytes.copy_from_slice(reply))
    }

    #[inline]
    fn answer(mut self, len: usize, fill: impl FnOnce(&Q, &mut [u8])) -> Result<(), SendError> {
        if len > self.limit {
            return Err(SendError::TooLarge { len, limit: self.limit });
        }
        let request = record::message(&self.record)?;
        let fill = |bytes: &mut [u8]| fill(request, bytes);
        record::publish(self.replies, R::FORMAT, ANSWERED, self.call, len, fill)?;
        self.is_answered = true;
        Ok(())
    }
}

impl<Q: Payload + ?Sized> Request<'_, Q, [u8]> {
    /// Like [`reply`](Self::reply), for a reply of `len` bytes that `fill` writes in place. It is
    /// given the request too. The bytes start out as whatever was there before.
    ///
    /// # Errors
    ///
    /// Those of [`reply`](Self::reply).
    pub fn reply_with(self, len: usize, fill: impl FnOnce(&Q, &mut [u8])) -> Result<(), SendError> {
        self.answer(len, fill)
    }
}

impl<Q: Payload + ?Sized, R: Payload + ?Sized> Deref for Request<'_, Q, R> {
    type Target = Q;

    #[inline]
    fn deref(&self) -> &Q {
        record::message(&self.record).expect("its length and alignment have been checked")
    }
}

impl<Q: Payload + ?Sized, R: Payload + ?Sized> Drop for Request<'_, Q, R> {
    #[inline]
    fn drop(&mut self) {
        if !self.is_answered {
            // This fails only if the lane is damaged, and then nothing can reach the client.
            let _ = record::publish(self.replies, R::FORMAT, UNANSWERED, self.call, 0, |_| {});
        }
    }
}

impl<Q: Payload + ?Sized, R: Payload + ?Sized> Source for Server<Q, R> {}

impl<Q: Payload + ?Sized, R: Payload + ?Sized> Selectable for Server<Q, R> {
    fn is_ready(&mut self, look: Look) -> bool {
        self.clients.find(look)
    }

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        self.end.poll_until(cx, |look| self.clients.find(look))
    }
}

impl<Q: Payload + fmt::Debug + ?Sized, R: Payload + ?Sized> fmt::Debug for Request<'_, Q, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request")
            .field("client", &self.client())
            .field("payload", &&**self)
            .finish()
    }
}

impl<Q: Payload + ?Sized, R: Payload + ?Sized> fmt::Debug for Server<Q, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("clients", &self.clients()).finish_non_exhaustive()
    }
}
