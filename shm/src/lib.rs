#![doc = include_str!("../README.md")]
#![warn(clippy::missing_errors_doc, clippy::missing_panics_doc)]

mod channel;
mod directory;
mod error;
mod fork;
mod mesh;
mod protocol;
mod segment;
mod sync;

pub use channel::{
    Builder, Channel, Message, Payload, Receiver, RecvError, Selector, Sender, SenderId, Slot,
    Source,
};
pub use directory::{Entry, list, list_in};
pub use error::Error;
pub use eyewall_ring::{
    Gone, Wait,
    lane::{CapacityError, Corrupt, SendError},
};
// These serve `eyewall-runtime`, which asks for this exact version.
#[doc(hidden)]
pub use {mesh::Mesh, segment::LaneSpec};
