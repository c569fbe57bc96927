//! How a channel's ends are joined.

use std::fmt;

use crate::{
    Error,
    segment::{HUB, Kind, LaneSpec, Layout},
};

/// The most ends that a channel can have besides its hub.
pub(super) const MAX_SPOKES: usize = 256;
/// Beside an arena, a lane must be able to carry the longest message that is copied.
const MIN_LANE_BESIDE_ARENA: usize = 4096;

/// How a channel's ends are joined, and how many it can have at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Shape {
    /// One or more senders, and one receiver.
    ManyToOne {
        /// The most senders.
        senders: usize,
    },
    /// A broadcast.
    OneToMany {
        /// The most receivers.
        receivers: usize,
    },
    /// A [service](crate::service).
    RequestReply {
        /// The most clients.
        clients: usize,
    },
}

impl Shape {
    /// Returns the shape of a segment, after checking that its lanes and doorbells fit that shape.
    /// If it is a mesh, the error says that `expected` was wanted.
    pub(crate) fn of(layout: &Layout, expected: impl ToString) -> Result<Self, Error> {
        let spokes = layout.spokes();
        let shape = match layout.kind() {
            Kind::ManyToOne => Self::ManyToOne { senders: spokes },
            Kind::OneToMany => Self::OneToMany { receivers: spokes },
            Kind::RequestReply => Self::RequestReply { clients: spokes },
            Kind::Mesh => {
                let expected = expected.to_string();
                return Err(Error::WrongShape { found: "a mesh".into(), expected });
            }
        };
        let capacity_of = |lane| layout.lane(lane).map_or(0, |(_, spec)| spec.capacity);
        let capacity = capacity_of(0);
        let is_sound = (1..=MAX_SPOKES).contains(&spokes)
            && layout.lanes() == shape.lanes(capacity).len()
            && layout.doorbells.count == spokes + 1
            && (1..layout.lanes()).all(|lane| capacity_of(lane) == capacity)
            && (!layout.has_arena() || capacity >= MIN_LANE_BESIDE_ARENA);
        if is_sound {
            Ok(shape)
        } else {
            Err(Error::Corrupt("its lanes are not those of a channel"))
        }
    }

    pub(super) fn kind(self) -> Kind {
        match self {
            Self::ManyToOne { .. } => Kind::ManyToOne,
            Self::OneToMany { .. } => Kind::OneToMany,
            Self::RequestReply { .. } => Kind::RequestReply,
        }
    }

    pub(super) fn spokes(self) -> usize {
        match self {
            Self::ManyToOne { senders } => senders,
            Self::OneToMany { receivers } => receivers,
            Self::RequestReply { clients } => clients,
        }
    }

    /// Describes the lanes. In a service, those for the requests come before those for the replies.
    pub(super) fn lanes(self, capacity: usize) -> Vec<LaneSpec> {
        let to_hub = (1..=self.spokes()).map(|spoke| LaneSpec::new(capacity, spoke, HUB));
        let from_hub = (1..=self.spokes()).map(|spoke| LaneSpec::new(capacity, HUB, spoke));
        match self {
            Self::ManyToOne { .. } => to_hub.collect(),
            Self::OneToMany { .. } => from_hub.collect(),
            Self::RequestReply { .. } => to_hub.chain(from_hub).collect(),
        }
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ManyToOne { senders: 1 } => {
                f.write_str("a channel from one sender to one receiver")
            }
            Self::ManyToOne { senders } => {
                write!(f, "a channel from up to {senders} senders to one receiver")
            }
            Self::OneToMany { receivers } => {
                write!(f, "a broadcast to up to {receivers} receivers")
            }
            Self::RequestReply { clients } => write!(f, "a service for up to {clients} clients"),
        }
    }
}
