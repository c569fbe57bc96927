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
//!
//! # Many lanes on one thread
//!
//! Give the lanes one [`Doorbell`](crate::Doorbell) and wait on that. [`Reader::ready`] and
//! [`Writer::ready`] never wait, and [`Reader::take`] drains a batch with no further look at the
//! writer.
//!
//! ```
//! use eyewall_ring::{Doorbell, Interest, Wait, lane};
//!
//! let doorbell = Doorbell::new();
//! let builder = lane::Builder::new(4096).reader_doorbell(doorbell.clone());
//! let (_quiet, first) = builder.clone().build()?;
//! let (mut writer, second) = builder.build()?;
//! std::thread::spawn(move || writer.send(b"hello"));
//!
//! let mut readers = [first, second];
//! let ready = doorbell.wait_until(Wait::Adaptive, Interest::DATA, None, |look| {
//!     readers.iter_mut().position(|reader| reader.ready(look) != Ok(false))
//! });
//! assert_eq!(readers[ready.unwrap()].take().as_deref(), Some(&b"hello"[..]));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! For more than about 16 lanes, a [`ReadySet`](crate::ReadySet) saves looking at the idle ones.
//!
//! # Transports of your own
//!
//! `eyewall-shm` and `eyewall-net` put these same ends on other transports, and so can you.
//!
//! | The two sides | Use | As in |
//! | --- | --- | --- |
//! | share memory | [`Storage::from_raw`], `Doorbell::from_raw`, [`Builder::attach_writer`] and [`Builder::attach_reader`] | the example of [`Storage`] |
//! | exchange bytes | a [`mirror::Tap`] on one side and a [`mirror::Feed`] on the other | `examples/transport.rs` |

mod builder;
mod cursors;
mod error;
mod meter;
pub mod mirror;
mod reader;
mod record;
mod settings;
mod shadow;
mod storage;
pub(crate) mod writer;

pub use builder::Builder;
pub use error::{CapacityError, Corrupt, RecvError, SendError};
pub use meter::Meter;
#[cfg(feature = "futures")]
pub use reader::RecvStream;
pub use reader::{Message, Reader};
pub use storage::Storage;
#[cfg(feature = "futures")]
pub use writer::SendSink;
pub use writer::{Outgoing, Slot, Writer};

// Release 0.1.0 exported this item of `__private` here.
#[doc(hidden)]
pub use crate::text::text;

/// The smallest lane, in bytes.
pub const MIN_CAPACITY: usize = 64;
/// The largest lane, in bytes.
pub const MAX_CAPACITY: usize = 1 << 30;
/// The longest message, in bytes, unless [`Builder::max_message`] says otherwise.
pub const DEFAULT_MAX_MESSAGE: usize = 64 << 20;

/// How far ahead each end prefetches, within the bytes that are its own.
const AHEAD: usize = 1024;
/// The shortest message that is worth a prefetch. Shorter ones share their cache lines.
const LONG: usize = 32;
