#![doc = include_str!("../README.md")]

#[cfg(not(target_os = "linux"))]
compile_error!("eyewall-shm works only on Linux");

mod channel;
mod directory;
mod error;
mod mesh;
mod protocol;
mod segment;
mod unforked;

pub use channel::{
    Builder, Channel, Message, Payload, Receiver, RecvError, Selector, Sender, SenderId, Slot,
    Source,
};
pub use directory::{Entry, list, list_in};
pub use error::Error;
pub use eyewall_ring::{
    Doorbell, Gone, Wait,
    lane::{self, CapacityError, Corrupt, SendError},
};
pub use mesh::Mesh;
pub use segment::LaneSpec;
