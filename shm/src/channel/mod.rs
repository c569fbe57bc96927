//! Channels: lanes between a single end, the *hub*, and any number of others, the *spokes*.
//!
//! OwnerSlot 0 is the hub's. OwnerSlot `n + 1` is a spoke's and goes with lane `n`. Each seat has the
//! doorbell and the journal of the same number.

#[path = "../send/broadcast.rs"]
mod broadcast;
mod builder;
#[path = "../end/mod.rs"]
mod end;
#[path = "../end/error.rs"]
mod error;
#[path = "../receive/inbound.rs"]
mod inbound;
#[path = "../receive/message.rs"]
mod message;
#[path = "../record/payload.rs"]
mod payload;
#[path = "../receive/receiver.rs"]
mod receiver;
#[path = "../receive/round_robin.rs"]
mod round_robin;
#[path = "../selector.rs"]
mod selector;
#[path = "../send/sender.rs"]
mod sender;
#[path = "../send/slot.rs"]
mod slot;
#[path = "../send/unicast.rs"]
mod unicast;
#[path = "../wake/waker_thread.rs"]
mod waker_thread;
#[path = "../wake/watched.rs"]
mod watched;
#[path = "../wake/watcher.rs"]
mod watcher;

use std::{
    fmt,
    marker::PhantomData,
    os::{
        fd::{AsFd, OwnedFd},
        unix::net::UnixStream,
    },
    sync::Arc,
};

pub use builder::Builder;
pub use error::RecvError;
use eyewall_ring::Wait;
pub use message::Message;
pub use payload::Payload;
pub use receiver::Receiver;
pub use selector::{Selector, Source};
pub use sender::{Sender, SenderId};
pub use slot::Slot;

use crate::{
    Error,
    error::During,
    segment::{Kind, Segment, socket},
};

const HUB: usize = 0;

/// A channel that this process has joined, from which it claims ends. A [`Builder`] makes one.
///
/// The ends keep the channel open, so this can be dropped once they are claimed. An end is free to
/// claim when its last holder has dropped it, or the kernel confirms that its process has died.
pub struct Channel<T: Payload + ?Sized = [u8]> {
    segment: Arc<Segment>,
    wait: Wait,
    capacity: usize,
    payload: PhantomData<fn(&T)>,
}

impl<T: Payload + ?Sized> Channel<T> {
    fn new(segment: Arc<Segment>, wait: Wait, capacity: usize) -> Self {
        Self { segment, wait, capacity, payload: PhantomData }
    }

    /// Claims a sending end. Its messages follow those that earlier holders committed.
    ///
    /// # Errors
    ///
    /// [`Error::Taken`] if living parties hold them all, [`Error::Corrupt`] if a lane is damaged,
    /// and [`Error::Io`] if the thread that watches for deaths cannot be started.
    pub fn sender(&self) -> Result<Sender<T>, Error> {
        Sender::claim(self)
    }

    /// Claims a receiving end that misses nothing, and holds senders back when it lags.
    ///
    /// A channel's single receiver starts after the last message that an earlier one released. A
    /// broadcast's starts with the next message to be reserved.
    ///
    /// # Errors
    ///
    /// The same as for [`sender`](Self::sender).
    pub fn receiver(&self) -> Result<Receiver<T>, Error> {
        Receiver::claim(self, false)
    }

    /// Claims a receiving end of a broadcast that never holds the sender back. When its lane is
    /// full it is cut off. It reads what it has, gets [`RecvError::Lagged`] with the number that it
    /// missed, and goes on with the next message to be sent.
    ///
    /// ```
    /// use eyewall_shm::{Builder, RecvError};
    ///
    /// let feed = Builder::one_to_many(4).capacity(64).anonymous::<u128>()?;
    /// let (mut sender, mut receiver) = (feed.sender()?, feed.lossy_receiver()?);
    /// for price in 0..10 {
    ///     sender.send(&price)?;
    /// }
    /// assert_eq!(*receiver.recv()?, 0);
    /// assert_eq!(*receiver.recv()?, 1);
    /// assert_eq!(receiver.recv().unwrap_err(), RecvError::Lagged { missed: 8 });
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::WrongShape`] unless the channel is a broadcast, and those of
    /// [`sender`](Self::sender).
    pub fn lossy_receiver(&self) -> Result<Receiver<T>, Error> {
        if !self.is_broadcast() {
            let (found, expected) = ("a channel with one receiver".into(), "a broadcast".into());
            return Err(Error::WrongShape { found, expected });
        }
        Receiver::claim(self, true)
    }

    /// The size of each lane, in bytes.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// Passes an anonymous channel over `socket`, for [`Builder::adopt_from`], as one byte of the
    /// stream with a descriptor attached.
    ///
    /// ```
    /// let (here, there) = std::os::unix::net::UnixStream::pair()?;
    /// let builder = eyewall_shm::Builder::one_to_one();
    /// let channel = builder.anonymous::<u64>()?;
    /// channel.share_over(&here)?;
    /// channel.sender()?.send(&7)?;
    ///
    /// // In another process:
    /// assert_eq!(*builder.adopt_from::<u64>(&there)?.receiver()?.recv()?, 7);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [`descriptor`](Self::descriptor), and [`Error::Io`] if the socket fails.
    pub fn share_over(&self, socket: &UnixStream) -> Result<(), Error> {
        socket::send(socket, self.descriptor()?.as_fd())
    }

    /// A descriptor of an anonymous channel, for [`Builder::adopt`]. A child can be given it as its
    /// standard input:
    ///
    /// ```no_run
    /// # use std::{io, os::fd::AsFd, process::Command};
    /// # use eyewall_shm::Builder;
    /// let channel = Builder::one_to_one().anonymous::<u64>()?;
    /// let child = Command::new("consumer").stdin(channel.descriptor()?).spawn()?;
    ///
    /// // In the child:
    /// let descriptor = io::stdin().as_fd().try_clone_to_owned()?;
    /// let receiver = Builder::one_to_one().adopt::<u64>(descriptor)?.receiver()?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Unsealed`] if the channel has a name, and [`Error::Io`] if this process may open no
    /// more descriptors.
    pub fn descriptor(&self) -> Result<OwnedFd, Error> {
        if self.segment.has_name() {
            return Err(Error::Unsealed);
        }
        self.segment.as_fd().try_clone_to_owned().during("duplicate the channel's descriptor")
    }

    fn is_broadcast(&self) -> bool {
        self.segment.layout.kind == Kind::OneToMany
    }
}

impl<T: Payload + ?Sized> fmt::Debug for Channel<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Channel")
            .field("kind", &self.segment.layout.kind)
            .field("lanes", &self.segment.layout.lanes())
            .field("capacity", &self.capacity)
            .finish_non_exhaustive()
    }
}
