//! A topology's shape as plain data: its components, and the streams between them.

mod check;
mod identity;
mod shape;
mod streams;

pub use check::BuildError;
pub(crate) use check::check;
pub use shape::OnFailure;
pub(crate) use shape::{Component, Graph, Input, OutputStream, Rank};
pub use streams::{StreamInfo, SubscriberInfo};
