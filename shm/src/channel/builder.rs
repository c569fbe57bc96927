//! The public builder of channels.

use std::{
    os::{fd::OwnedFd, unix::net::UnixStream},
    path::Path,
    time::Duration,
};

use super::{
    handle::Channel,
    settings::{Settings, Types, party_setters},
    shape::Shape,
};
use crate::{
    Error,
    record::Payload,
    segment::{named, socket},
};

/// Makes or finds a [`Channel`]. All its parties must give the same shape and message type.
///
/// ```
/// use eyewall_shm::{Builder, Wait};
///
/// let name = format!("orders-{}", std::process::id());
/// let channel = Builder::many_to_one(8).capacity(64 << 10).wait(Wait::Sleep).open::<[u8]>(&name)?;
/// let (first, second) = (channel.sender()?, channel.sender()?);
/// assert_ne!(first.id(), second.id());
/// # Ok::<(), eyewall_shm::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Builder {
    settings: Settings,
    type_name: Option<String>,
}

impl Builder {
    /// A channel from one sender to one receiver.
    pub fn one_to_one() -> Self {
        Self::many_to_one(1)
    }

    /// A channel to one receiver from up to `senders` at a time, which is at most 256. Each sender
    /// has a lane of its own, and the receiver takes them in turn.
    pub fn many_to_one(senders: usize) -> Self {
        Self { settings: Settings::new(Shape::ManyToOne { senders }), type_name: None }
    }

    /// A broadcast from one sender to up to `receivers` at a time, which is at most 256.
    ///
    /// A message of more than 1 KiB is written once, in the channel's *arena*, and every receiver
    /// reads it there. A smaller one is copied into each receiver's lane, which is faster.
    pub fn one_to_many(receivers: usize) -> Self {
        Self { settings: Settings::new(Shape::OneToMany { receivers }), type_name: None }
    }

    /// The bytes that can be waiting between a sender and a receiver: a power of two from 64 B to
    /// 1 GiB. A byte message can be up to half of it, less 16. A broadcast needs this much memory
    /// once for its large messages, and once more for each receiver that small ones are sent to.
    ///
    /// Without this, a new channel gets 1 MiB and one that exists is taken as it is.
    #[must_use]
    pub fn capacity(mut self, bytes: usize) -> Self {
        self.settings.capacity = Some(bytes);
        self
    }

    /// Creates the channel in a layout no newer than `version`, which is 1 or 2. A channel that
    /// exists is joined whatever its layout.
    ///
    /// Give 1 if programs that know only layout 1 have to join a broadcast. It then copies every
    /// message for each receiver, and does not keep its last one. Other channels always have
    /// layout 1.
    #[must_use]
    pub fn layout_version(mut self, version: u32) -> Self {
        self.settings.max_version = version;
        self
    }

    party_setters!();

    /// The name by which parties recognise the message type, such as `"Quote v2"`: up to 208 bytes.
    /// Without this it is the type's Rust name, less its modules.
    #[must_use]
    pub fn type_name(self, name: impl Into<String>) -> Self {
        Self { type_name: Some(name.into()), ..self }
    }

    /// Joins the channel called `name`, and creates it if it has no living party. It stays in
    /// `/dev/shm` until its last party has dropped it and its ends.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidName`], and those of [`open_path`](Self::open_path).
    pub fn open<T: Payload + ?Sized>(&self, name: &str) -> Result<Channel<T>, Error> {
        self.open_path(named::path_of(name)?)
    }

    /// Like [`open`](Self::open), for a file anywhere. It is best on a tmpfs.
    ///
    /// # Errors
    ///
    /// [`Error::WrongType`], [`Error::WrongShape`], [`Error::WrongVersion`] or [`Error::Corrupt`]
    /// if a living channel differs from this one. [`Error::WrongMagic`], [`Error::SymbolicLink`],
    /// [`Error::ForeignOwner`] or [`Error::Exposed`] for a file that is not to be trusted, which is
    /// left as it is. [`Error::UnsupportedFileSystem`] if locks do not work there. Otherwise those
    /// of [`anonymous`](Self::anonymous).
    pub fn open_path<T: Payload + ?Sized>(
        &self,
        path: impl AsRef<Path>,
    ) -> Result<Channel<T>, Error> {
        let segment = self.settings.open(path.as_ref(), &self.types::<T>()?)?;
        Ok(Channel::new(segment, self.settings.wait))
    }

    /// Joins the channel called `name`, but never creates it. If it has no living party, this waits
    /// up to `timeout` for one. A party that leaves the capacity to another opens it in this way.
    ///
    /// ```
    /// use std::time::Duration;
    /// use eyewall_shm::{Builder, Error};
    ///
    /// let name = format!("camera-{}", std::process::id());
    /// let view = || Builder::one_to_many(4).open_existing::<[u8]>(&name, Duration::ZERO);
    /// assert!(matches!(view(), Err(Error::NotFound(_))));
    ///
    /// let _camera = Builder::one_to_many(4).capacity(2 << 20).open::<[u8]>(&name)?;
    /// assert_eq!(view()?.capacity(), 2 << 20);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::NotFound`] if there is no such channel in time, and those of [`open`](Self::open).
    pub fn open_existing<T: Payload + ?Sized>(
        &self,
        name: &str,
        timeout: Duration,
    ) -> Result<Channel<T>, Error> {
        self.open_existing_path(named::path_of(name)?, timeout)
    }

    /// Like [`open_existing`](Self::open_existing), for a file anywhere.
    ///
    /// # Errors
    ///
    /// [`Error::NotFound`], and those of [`open_path`](Self::open_path).
    pub fn open_existing_path<T: Payload + ?Sized>(
        &self,
        path: impl AsRef<Path>,
        timeout: Duration,
    ) -> Result<Channel<T>, Error> {
        let segment = self.settings.open_existing(path.as_ref(), &self.types::<T>()?, timeout)?;
        Ok(Channel::new(segment, self.settings.wait))
    }

    /// Creates a channel that has no name, in a sealed memfd. Pass it on with
    /// [`Channel::share_over`] or [`Channel::descriptor`].
    ///
    /// # Errors
    ///
    /// [`Error::OutOfRange`] or [`Error::Capacity`] for settings past their limits,
    /// [`Error::NoSpace`] if its memory cannot be reserved, and [`Error::Io`].
    pub fn anonymous<T: Payload + ?Sized>(&self) -> Result<Channel<T>, Error> {
        Ok(Channel::new(self.settings.anonymous(&self.types::<T>()?)?, self.settings.wait))
    }

    /// Joins the anonymous channel that a [`Channel::descriptor`] refers to.
    ///
    /// # Errors
    ///
    /// [`Error::Unsealed`] or [`Error::WrongMagic`] if it is not one, and as for
    /// [`open_path`](Self::open_path) if it differs from this one.
    pub fn adopt<T: Payload + ?Sized>(&self, descriptor: OwnedFd) -> Result<Channel<T>, Error> {
        Ok(Channel::new(self.settings.adopt(descriptor, &self.types::<T>()?)?, self.settings.wait))
    }

    /// Joins the anonymous channel that comes with the next byte of `socket`, waiting as a read of
    /// it would. [`Channel::share_over`] passes one.
    ///
    /// # Errors
    ///
    /// [`Error::Io`] if the socket fails, ends or brings no descriptor, and those of
    /// [`adopt`](Self::adopt).
    pub fn adopt_from<T: Payload + ?Sized>(
        &self,
        socket: &UnixStream,
    ) -> Result<Channel<T>, Error> {
        self.adopt(socket::receive(socket)?)
    }

    fn types<T: Payload + ?Sized>(&self) -> Result<Types, Error> {
        Types::of_channel::<T>(self.type_name.as_deref())
    }
}
