//! Byte messages of any length from one writer to one reader, written and read in place.
//!
//! ```
//! use eyewall_ring::lane;
//!
//! let (mut writer, mut reader) = lane::Builder::new(4096).build()?;
//! std::thread::spawn(move || writer.send(b"hello"));
//! assert_eq!(&*reader.recv()?, b"hello");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Messages start on 8-byte boundaries and carry a 32-bit tag that the lane does not interpret. One
//! that is longer than [`Writer::max_in_place`] travels in fragments, the one path that copies and
//! allocates.
//!
//! # Batching
//!
//! [`Slot::publish`] and [`Writer::send`] show a message to the reader at once. [`Slot::commit`] is
//! faster: it adds the message to a batch, which is published when a quarter of the lane has
//! filled or at a [`Writer::flush`]. A batch is never stranded. A waiting reader takes an
//! unfinished one after [`Wait::NAP`](crate::Wait::NAP), and a commit wakes a reader that sleeps.

mod assembly;
mod builder;
mod error;
pub mod mirror;
mod outgoing;
mod progress;
mod reader;
mod record;
mod shadow;
mod storage;
mod writer;

pub use builder::Builder;
pub use error::{CapacityError, Corrupt, RecvError, SendError};
pub use outgoing::Outgoing;
pub use reader::{Message, Reader};
pub use storage::Storage;
pub use writer::{Slot, Writer};

/// The smallest lane, in bytes.
pub const MIN_CAPACITY: usize = 64;
/// The largest lane, in bytes.
pub const MAX_CAPACITY: usize = 1 << 30;
/// The longest message, in bytes, unless [`Builder::max_message`] says otherwise.
pub const DEFAULT_MAX_MESSAGE: usize = 64 << 20;
