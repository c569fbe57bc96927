//! A segment as one party sees it: the file, its mapping, and the locks that prove the party alive.

mod arena;
pub(crate) mod backing;
mod cgroup;
mod header;
mod layout;
mod lock;
mod mapping;
pub(crate) mod named;
mod owner_guard;
pub(crate) mod party;
mod scan;
pub(crate) mod socket;
mod sparse_lane;

pub(crate) use arena::Arena;
pub use header::LaneSpec;
pub(crate) use header::{Kind, Schema};
pub(crate) use layout::{Description, HUB, Layout, NEWEST_VERSION, read_value};
pub(crate) use mapping::{Mapped, Segment};
pub(crate) use named::SegmentFile;
pub(crate) use owner_guard::OwnerGuard;
pub(crate) use scan::{RawRecord, scan};
pub(crate) use sparse_lane::SparseLane;
