//! Plans a segment from a builder's settings, and checks an existing one against them.

use std::{os::fd::OwnedFd, path::Path, sync::Arc, time::Duration};

use eyewall_ring::{Wait, lane};
use nix::unistd::Group;
use zerocopy::FromZeros;

use super::shape::{MAX_SPOKES, Shape};
use crate::{
    Error,
    error::During,
    protocol::INLINE_LIMIT,
    record::{Format, Payload, schema},
    segment::{
        Description, Kind, Layout, NEWEST_VERSION, Schema, Segment, SegmentFile, backing, named,
    },
};

const DEFAULT_CAPACITY: usize = 1 << 20;

/// What the builders of channels and of services have in common.
#[derive(Clone, Debug)]
pub(crate) struct Settings {
    shape: Shape,
    pub(crate) capacity: Option<usize>,
    pub(super) max_version: u32,
    pub(crate) wait: Wait,
    pub(crate) group: Option<String>,
}

/// The types that a segment carries.
pub(crate) struct Types {
    message: Schema,
    /// This is all zeros except in a service.
    reply: Schema,
    format: Format,
    min_capacity: usize,
}

impl Types {
    pub(super) fn of_channel<T: Payload + ?Sized>(name: Option<&str>) -> Result<Self, Error> {
        Ok(Self {
            message: schema::<T>(name)?,
            reply: Schema::new_zeroed(),
            format: T::FORMAT,
            min_capacity: T::FORMAT.min_capacity(),
        })
    }

    pub(crate) fn of_service<Q: Payload + ?Sized, R: Payload + ?Sized>(
        request_name: Option<&str>,
        reply_name: Option<&str>,
    ) -> Result<Self, Error> {
        Ok(Self {
            reply: schema::<R>(reply_name)?,
            min_capacity: Q::FORMAT.min_capacity().max(R::FORMAT.min_capacity()),
            ..Self::of_channel::<Q>(request_name)?
        })
    }

    /// Returns true if a single message can be too long to be copied for each receiver.
    fn can_be_large(&self, capacity: usize) -> bool {
        let longest =
            if self.format.typed { self.format.item } else { self.format.max_len(capacity) };
        longest > INLINE_LIMIT
    }
}

impl Settings {
    pub(crate) fn new(shape: Shape) -> Self {
        Self {
            shape,
            capacity: None,
            max_version: NEWEST_VERSION,
            wait: Wait::default(),
            group: None,
        }
    }

    pub(crate) fn open(&self, path: &Path, types: &Types) -> Result<Arc<Segment>, Error> {
        let group = find_group(self.group.as_deref())?;
        self.join(named::open(path, group, &self.plan(types)?)?, types)
    }

    pub(crate) fn open_existing(
        &self,
        path: &Path,
        types: &Types,
        timeout: Duration,
    ) -> Result<Arc<Segment>, Error> {
        // Settings that no channel can have are refused before the wait.
        self.plan(types)?;
        let group = find_group(self.group.as_deref())?;
        self.join(named::open_existing(path, group, timeout)?, types)
    }

    pub(crate) fn anonymous(&self, types: &Types) -> Result<Arc<Segment>, Error> {
        self.join(SegmentFile::anonymous(backing::create_sealed(&self.plan(types)?)?), types)
    }

    pub(crate) fn adopt(&self, descriptor: OwnedFd, types: &Types) -> Result<Arc<Segment>, Error> {
        self.join(SegmentFile::anonymous(backing::check_sealed(descriptor)?), types)
    }

    /// The oldest layout that serves the shape fully, so that older programs can join if possible.
    fn version(&self) -> u32 {
        if self.shape.kind() == Kind::ManyToOne { 1 } else { self.max_version }
    }

    fn plan(&self, types: &Types) -> Result<Layout, Error> {
        let kind = self.shape.kind();
        let spokes = self.shape.spokes();
        let what = match kind {
            Kind::RequestReply => "the number of clients",
            _ => "the number of senders or receivers",
        };
        Error::check_range(what, spokes, 1..MAX_SPOKES + 1)?;
        let versions = 1..NEWEST_VERSION as usize + 1;
        Error::check_range("the layout version", self.max_version as usize, versions)?;
        // A large type gets a capacity that is large enough, unless the user has chosen one.
        let capacity = self.capacity.unwrap_or(DEFAULT_CAPACITY.max(types.min_capacity));
        lane::Storage::check_capacity(capacity)?;
        let capacities = types.min_capacity..lane::MAX_CAPACITY + 1;
        Error::check_range("the capacity for this type", capacity, capacities)?;

        let version = self.version();
        let has_arena = version > 1 && kind == Kind::OneToMany && types.can_be_large(capacity);
        let description = Description {
            version,
            kind,
            schema: types.message,
            reply_schema: types.reply,
            doorbells: spokes + 1,
            arena: if has_arena { capacity } else { 0 },
        };
        Layout::plan(description, &self.shape.lanes(capacity))
    }

    fn join(&self, file: SegmentFile, types: &Types) -> Result<Arc<Segment>, Error> {
        let layout = Layout::read(&file, self.version())?;
        let shape = Shape::of(&layout, self.shape)?;
        if shape != self.shape {
            let expected = self.shape.to_string();
            return Err(Error::WrongShape { found: shape.to_string(), expected });
        }
        let Description { schema, reply_schema, .. } = layout.description;
        for (found, expected) in [(schema, types.message), (reply_schema, types.reply)] {
            if found != expected {
                let expected = expected.to_string();
                return Err(Error::WrongType { found: found.to_string(), expected });
            }
        }
        if let Some(expected) = self.capacity.filter(|&expected| expected != layout.capacity()) {
            let describe = |bytes| format!("a channel with a capacity of {bytes} bytes");
            let found = describe(layout.capacity());
            return Err(Error::WrongShape { found, expected: describe(expected) });
        }
        Segment::join(file, layout)
    }
}

/// Defines the methods that the builders of channels and of services share. The builder must keep
/// its [`Settings`] in a field called `settings`.
macro_rules! party_setters {
    () => {
        /// How this party's ends wait. Other parties may choose otherwise.
        #[must_use]
        pub fn wait(mut self, wait: $crate::Wait) -> Self {
            self.settings.wait = wait;
            self
        }

        /// Shares a named channel or service with the members of a group, given by name or number,
        /// and trusts them. Without this its mode is 0600, and another user's file is refused.
        #[must_use]
        pub fn group(mut self, group: impl Into<String>) -> Self {
            self.settings.group = Some(group.into());
            self
        }
    };
}
pub(crate) use party_setters;

/// Returns the id of the group with this name or number, if one is given.
pub(crate) fn find_group(group: Option<&str>) -> Result<Option<u32>, Error> {
    let Some(group) = group else { return Ok(None) };
    if let Ok(number) = group.parse() {
        return Ok(Some(number));
    }
    match Group::from_name(group).during(format_args!("look up group {group:?}"))? {
        Some(found) => Ok(Some(found.gid.as_raw())),
        None => Err(Error::UnknownGroup(group.into())),
    }
}
