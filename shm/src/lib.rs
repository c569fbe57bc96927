#![doc = include_str!("../README.md")]
#![warn(clippy::missing_errors_doc, clippy::missing_panics_doc)]

// The modules are layers. Each uses only those before it in this order: `error`, `sync`, `fork`,
// `protocol`, `segment`, `wake`, `record`, `end`, `send`, `receive`, `channel`, and then `service`,
// `inspect`, `selector`, `futures` and `mesh`. `process` uses none of them.

mod channel;
mod end;
mod error;
mod fork;
#[cfg(feature = "futures")]
mod futures;
mod inspect;
mod mesh;
mod process;
mod protocol;
mod receive;
mod record;
mod segment;
mod selector;
mod send;
pub mod service;
mod sync;
mod wake;

pub use channel::{Builder, Channel, Shape};
pub use end::{RecvError, Role, SenderId, Source};
pub use error::Error;
pub use eyewall_ring::{
    Gone, Wait,
    lane::{CapacityError, Corrupt, SendError},
};
#[cfg(feature = "futures")]
pub use futures::{RecvStream, SendSink};
pub use inspect::{
    Backlog, ChannelStatus, EndStatus, Entry, MessageType, Party, Tail, inspect, inspect_path,
    list, list_in,
};
pub use mesh::Mesh;
pub use receive::{Latest, Message, Receiver};
pub use record::Payload;
pub use segment::LaneSpec;
pub use selector::Selector;
pub use send::{Sender, Slot};

/// What only `eyewall-runtime` may use. It asks for this exact version, since any release may change
/// these items.
#[doc(hidden)]
pub mod __private {
    pub use crate::mesh::peek_mesh;
    pub use crate::process::{
        GroupGuard, SignalListener, exit_on_signal_in_process_one, kill_with_parent,
    };
}
