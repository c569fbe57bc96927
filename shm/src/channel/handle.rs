//! A party's handle on a channel.

use std::{
    fmt,
    marker::PhantomData,
    os::{
        fd::{AsFd, OwnedFd},
        unix::net::UnixStream,
    },
    sync::Arc,
};

use eyewall_ring::Wait;

use crate::{
    Error,
    receive::Receiver,
    record::Payload,
    segment::{Kind, Segment, socket},
    send::Sender,
};

/// A channel that this process has joined, from which it claims ends. A [`Builder`](crate::Builder)
/// makes one.
///
/// The ends keep the channel open, so this can be dropped once they are claimed. An end is free to
/// claim when its last holder has dropped it, or the kernel confirms that its process has died.
pub struct Channel<T: Payload + ?Sized = [u8]> {
    segment: Arc<Segment>,
    wait: Wait,
    payload: PhantomData<fn(&T)>,
}

impl<T: Payload + ?Sized> Channel<T> {
    pub(super) fn new(segment: Arc<Segment>, wait: Wait) -> Self {
        Self { segment, wait, payload: PhantomData }
    }

    /// Claims a sending end. Its messages follow those that earlier holders committed.
    ///
    /// # Errors
    ///
    /// [`Error::Taken`] if living parties hold them all, [`Error::Corrupt`] if a lane is damaged,
    /// and [`Error::Io`] if the thread that watches for deaths cannot be started.
    pub fn sender(&self) -> Result<Sender<T>, Error> {
        Sender::claim(&self.segment, self.wait)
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
        Receiver::claim(&self.segment, self.wait, false)
    }

    /// Claims a receiving end of a broadcast that never holds the sender back. When its backlog
    /// is full it is cut off. It reads what it has, gets [`Lagged`](crate::RecvError::Lagged) with
    /// the number that it missed, and goes on with the next message to be sent.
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
    /// [`Error::WrongShape`] unless the channel is a broadcast, [`Error::NoSpace`] if the segment
    /// cannot grow by the half of its capacity that the first lossy receiver adds to an arena, and
    /// those of [`sender`](Self::sender).
    pub fn lossy_receiver(&self) -> Result<Receiver<T>, Error> {
        if self.segment.layout.kind() != Kind::OneToMany {
            let found = "a channel with one receiver".into();
            return Err(Error::WrongShape { found, expected: "a broadcast".into() });
        }
        Receiver::claim(&self.segment, self.wait, true)
    }

    /// Returns the channel's [capacity](crate::Builder::capacity), in bytes.
    pub fn capacity(&self) -> usize {
        self.segment.layout.capacity()
    }

    /// Passes an anonymous channel over `socket`, for
    /// [`Builder::adopt_from`](crate::Builder::adopt_from), as one byte of the stream with a
    /// descriptor attached.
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

    /// Returns a descriptor of an anonymous channel, for [`Builder::adopt`](crate::Builder::adopt).
    /// A child can be given it as its standard input:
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
        self.segment.descriptor()
    }
}

impl<T: Payload + ?Sized> fmt::Debug for Channel<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Channel")
            .field("kind", &self.segment.layout.kind())
            .field("lanes", &self.segment.layout.lanes())
            .field("capacity", &self.capacity())
            .finish_non_exhaustive()
    }
}
