//! Creating, finding and joining a channel.

mod builder;
mod handle;
mod settings;
mod shape;

pub use builder::Builder;
pub use handle::Channel;
pub(crate) use settings::{Settings, Types, find_group, party_setters};
pub use shape::Shape;
