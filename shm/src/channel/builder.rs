//! The settings of a channel, and the ways to make or find one.

use std::{
    fmt,
    os::{fd::OwnedFd, unix::net::UnixStream},
    path::Path,
};

use eyewall_ring::Wait;
use nix::unistd::Group;

use super::{Channel, HUB, Payload, payload};
use crate::{
    Error, LaneSpec, directory,
    error::During,
    segment::{
        Kind, Layout, Plan, Segment,
        backing::{self, Backing},
        named, socket,
    },
};

const DEFAULT_CAPACITY: usize = 1 << 20;
const MAX_PEERS: usize = 256;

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
    shape: Shape,
    capacity: Option<usize>,
    wait: Wait,
    group: Option<String>,
    type_name: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Shape {
    kind: Kind,
    lanes: usize,
}

impl Builder {
    /// A channel from one sender to one receiver.
    pub fn one_to_one() -> Self {
        Self::many_to_one(1)
    }

    /// A channel to one receiver from up to `senders` at a time, which is at most 256. Each sender
    /// has a lane of its own, and the receiver takes them in turn.
    pub fn many_to_one(senders: usize) -> Self {
        Self::new(Shape { kind: Kind::ManyToOne, lanes: senders })
    }

    /// A broadcast from one sender to up to `receivers` at a time, which is at most 256. Each
    /// receiver has a lane of its own: a message is written in place in one and copied to the rest.
    pub fn one_to_many(receivers: usize) -> Self {
        Self::new(Shape { kind: Kind::OneToMany, lanes: receivers })
    }

    fn new(shape: Shape) -> Self {
        Self { shape, capacity: None, wait: Wait::default(), group: None, type_name: None }
    }

    /// The size of each lane in bytes, a power of two from 64 B to 1 GiB. A byte message can be up
    /// to half of it, less 16.
    ///
    /// Without this, a new channel gets 1 MiB and one that exists is taken as it is.
    #[must_use]
    pub fn capacity(self, bytes: usize) -> Self {
        Self { capacity: Some(bytes), ..self }
    }

    /// How this party's ends wait. Other parties may choose otherwise.
    #[must_use]
    pub fn wait(self, wait: Wait) -> Self {
        Self { wait, ..self }
    }

    /// Shares a named channel with the members of a group, given by name or number, and trusts
    /// them. Without this its mode is 0600, and another user's file is refused.
    #[must_use]
    pub fn group(self, group: impl Into<String>) -> Self {
        Self { group: Some(group.into()), ..self }
    }

    /// The name by which parties recognise the message type, such as `"Quote v2"`: up to 208 bytes.
    /// Without this it is the type's Rust name, less its modules.
    #[must_use]
    pub fn type_name(self, name: impl Into<String>) -> Self {
        Self { type_name: Some(name.into()), ..self }
    }

    /// Joins the channel called `name`, making it if it has no living party. It lives in
    /// `/dev/shm` until its last party has dropped it and its ends.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidName`], and those of [`open_path`](Self::open_path).
    pub fn open<T: Payload + ?Sized>(&self, name: &str) -> Result<Channel<T>, Error> {
        self.open_path(directory::path_of(name)?)
    }

    /// Like [`open`](Self::open), for a file anywhere. It is best on a tmpfs.
    ///
    /// # Errors
    ///
    /// [`Error::WrongType`], [`Error::WrongShape`], [`Error::WrongVersion`] or [`Error::Corrupt`]
    /// if a living channel differs from this one. [`Error::WrongMagic`], [`Error::SymbolicLink`],
    /// [`Error::ForeignOwner`] or [`Error::Exposed`] for a file that is not to be trusted, which is
    /// left as it is. Otherwise those of [`anonymous`](Self::anonymous).
    pub fn open_path<T: Payload + ?Sized>(
        &self,
        path: impl AsRef<Path>,
    ) -> Result<Channel<T>, Error> {
        let group = self.group.as_deref().map(find_group).transpose()?;
        self.join(named::open(path.as_ref(), group, &self.plan::<T>()?)?)
    }

    /// Makes a channel that has no name, in a sealed memfd. Hand it on with
    /// [`Channel::share_over`] or [`Channel::descriptor`].
    ///
    /// # Errors
    ///
    /// [`Error::OutOfRange`] or [`Error::Capacity`] for settings past their limits,
    /// [`Error::NoSpace`] if its memory cannot be reserved, and [`Error::Io`].
    pub fn anonymous<T: Payload + ?Sized>(&self) -> Result<Channel<T>, Error> {
        self.join(backing::create_sealed(&self.plan::<T>()?)?)
    }

    /// Joins the anonymous channel that a [`Channel::descriptor`] refers to.
    ///
    /// # Errors
    ///
    /// [`Error::Unsealed`] or [`Error::WrongMagic`] if it is not one, and as for
    /// [`open_path`](Self::open_path) if it differs from this one.
    pub fn adopt<T: Payload + ?Sized>(&self, descriptor: OwnedFd) -> Result<Channel<T>, Error> {
        self.join(backing::check_sealed(descriptor)?)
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

    fn plan<T: Payload + ?Sized>(&self) -> Result<Plan, Error> {
        let Shape { kind, lanes } = self.shape;
        Error::check_range("the number of senders or receivers", lanes, 1..MAX_PEERS + 1)?;
        // A large type gets a lane that is large enough, unless the user has chosen one.
        let least = (2 * (8 + T::PREFIX + T::ITEM)).next_power_of_two();
        let capacity = self.capacity.unwrap_or(DEFAULT_CAPACITY.max(least));
        let lane = |spoke| match kind {
            Kind::OneToMany => LaneSpec::new(capacity, HUB, spoke),
            _ => LaneSpec::new(capacity, spoke, HUB),
        };
        let schema = payload::schema::<T>(self.type_name.as_deref())?;
        let plan = Plan::new(kind, schema, lanes + 1, &(1..=lanes).map(lane).collect::<Vec<_>>())?;
        Error::check_range("the capacity for this type", capacity, least..(1 << 30) + 1)?;
        Ok(plan)
    }

    fn join<T: Payload + ?Sized>(&self, file: Backing) -> Result<Channel<T>, Error> {
        let layout = Layout::read(&file)?;
        let wrong_shape = |found, expected| Err(Error::WrongShape { found, expected });
        let shape = Shape { kind: layout.kind, lanes: layout.lanes() };
        if shape != self.shape {
            return wrong_shape(shape.to_string(), self.shape.to_string());
        }
        let schema = payload::schema::<T>(self.type_name.as_deref())?;
        if layout.schema != schema {
            let (found, expected) = (layout.schema.to_string(), schema.to_string());
            return Err(Error::WrongType { found, expected });
        }
        let segment = Segment::join(file, layout)?;
        let capacity = segment.lane(0).map_err(|_| DAMAGED)?.capacity;
        let is_alike = |lane| segment.lane(lane).is_ok_and(|spec| spec.capacity == capacity);
        if !(1..shape.lanes).all(is_alike) || segment.doorbells() != shape.lanes + 1 {
            return Err(DAMAGED);
        }
        if let Some(expected) = self.capacity.filter(|&expected| expected != capacity) {
            let describe = |bytes| format!("a channel with a capacity of {bytes} bytes");
            return wrong_shape(describe(capacity), describe(expected));
        }
        Ok(Channel::new(segment, self.wait, capacity))
    }
}

const DAMAGED: Error = Error::Corrupt("its lanes are not those of a channel");

fn find_group(group: &str) -> Result<u32, Error> {
    if let Ok(number) = group.parse() {
        return Ok(number);
    }
    let found = Group::from_name(group).during(format_args!("look up group {group:?}"))?;
    found.map(|found| found.gid.as_raw()).ok_or_else(|| Error::UnknownGroup(group.into()))
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.kind, self.lanes) {
            (Kind::Mesh, _) => f.write_str("a mesh"),
            (Kind::ManyToOne, 1) => f.write_str("a channel from one sender to one receiver"),
            (Kind::ManyToOne, n) => write!(f, "a channel from up to {n} senders to one receiver"),
            (Kind::OneToMany, n) => write!(f, "a broadcast to up to {n} receivers"),
        }
    }
}
