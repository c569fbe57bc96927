//! A topology's shape as plain data: its components, and the streams between them.

mod check;
mod identity;
mod shape;
mod streams;
mod time;

pub use check::BuildError;
pub(crate) use check::check;
pub use shape::OnFailure;
pub(crate) use shape::{Component, Graph, Input, LATE_STREAM, OutputStream, Rank, TimeUse};
pub use streams::{StreamInfo, SubscriberInfo};
pub(crate) use time::TimeRoles;
