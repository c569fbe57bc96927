//! A message transport over TCP that loses nothing when a connection breaks.
//!
//! An [`Endpoint`] has a name, and knows its peers by theirs. One connection to each peer carries
//! any number of [lanes](lane), whose ends are the plain [`lane::Writer`] and [`lane::Reader`].
//!
//! ```
//! use eyewall_net::{Builder, lane};
//!
//! let (left, right) = (Builder::new("left").bind()?, Builder::new("right").bind()?);
//! left.connect("right", right.local_addr())?;
//!
//! let mut writer = left.writer("right", 1, lane::Builder::new(1 << 20))?;
//! let mut reader = right.reader("left", 1, lane::Builder::new(1 << 20))?;
//! writer.send(b"hello")?;
//! assert_eq!(&*reader.recv()?, b"hello");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Each message arrives once and in order, however often the connection breaks. While a peer is
//! away its lanes just fill up or fall silent. If it comes back as a new process they carry on from
//! a message boundary, and [`Event::Restarted`] says which messages are in doubt.
//!
//! An endpoint has a thread of its own, or the caller drives its [`Engine`]. Either runs on
//! io_uring, or on epoll where that is refused; see [`Driver`].
//!
//! # Features
//!
//! `tls` adds mutual TLS, with rustls. Without TLS an endpoint keeps to loopback unless it is told
//! to be [`insecure`](Builder::insecure).

#[cfg(not(target_os = "linux"))]
compile_error!("eyewall-net runs only on Linux");

mod address;
mod builder;
mod counters;
mod driver;
mod endpoint;
mod engine;
mod error;
mod event;
mod protocol;
mod shared;
#[cfg(feature = "tls")]
mod tls;

pub use builder::Builder;
pub use counters::Counters;
pub use driver::Driver;
pub use endpoint::Endpoint;
pub use engine::Engine;
pub use error::Error;
pub use event::{Disconnect, Event, InDoubt, Refusal};
pub use eyewall_ring::{Doorbell, Gone, Wait, lane};
#[cfg(feature = "tls")]
pub use tls::Tls;

/// The version of the wire protocol. Peers must have the same.
pub const PROTOCOL_VERSION: u8 = 1;
/// The longest name of an endpoint, in bytes.
pub const MAX_NAME: usize = 255;
/// The most lanes that an endpoint can have, counting both directions and all peers.
pub const MAX_LANES: usize = 1 << 16;
/// The most peers that can be connected to an endpoint.
pub const MAX_PEERS: usize = 4096;

/// The size of a receive buffer, and the most that one frame carries.
const BATCH: usize = 64 << 10;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
