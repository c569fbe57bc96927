//! A message transport over TCP that loses nothing when a connection breaks.
//!
//! | For | Use |
//! | --- | --- |
//! | A server, and clients that know only its address | [`session`] |
//! | Requests and replies | [`request`] |
//! | Jobs that are shared out among workers | [`work`] |
//! | Messages for whoever has subscribed to their topic | [`pubsub`] |
//! | A cluster of peers that know each other | [`Endpoint`], as below |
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
//! # Many peers
//!
//! An endpoint accepts peers that it was never told of. Lanes that share a [`Doorbell`] can be
//! waited on together.
//!
//! ```
//! use std::time::Duration;
//! use eyewall_net::{Builder, Doorbell, Event, Interest, Wait, lane};
//!
//! let (server, client) = (Builder::new("server").bind()?, Builder::new("client").bind()?);
//! client.connect("server", server.local_addr())?;
//! client.writer("server", 0, lane::Builder::new(4096))?.send(b"hello")?;
//!
//! let (doorbell, mut readers) = (Doorbell::new(), Vec::new());
//! // This comes again after each break, when the peer's lanes are open already.
//! if let Some(Event::Connected { peer, .. }) = server.next_event(Duration::from_secs(30)) {
//!     let lane = lane::Builder::new(4096).reader_doorbell(doorbell.clone());
//!     readers.push(server.reader(&peer, 0, lane)?);
//! }
//! let ready = doorbell.wait_until(Wait::Sleep, Interest::DATA, None, |look| {
//!     readers.iter_mut().position(|reader| reader.ready(look) != Ok(false))
//! });
//! assert_eq!(&*readers[ready.unwrap()].try_recv()?, b"hello");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Features
//!
//! `tls` adds mutual TLS, with rustls. Without TLS an endpoint keeps to loopback unless it is told
//! to be [`insecure`](Builder::insecure). `futures` adds `Stream` and `Sink`; the `async` methods
//! need no feature, and work under any executor.

#![warn(clippy::missing_errors_doc, clippy::missing_panics_doc)]

mod address;
mod counters;
mod driver;
mod endpoint;
mod engine;
mod error;
mod event;
mod ids;
mod limits;
mod patterns;
mod protocol;
mod queue;
#[cfg(feature = "futures")]
mod queue_stream;
pub mod session;
mod settings;
mod slab;
mod sync;
#[cfg(feature = "tls")]
mod tls;

pub use address::resolve;
pub use counters::Counters;
pub use driver::Driver;
#[cfg(feature = "futures")]
pub use endpoint::EventStream;
pub use endpoint::{Builder, Endpoint};
pub use engine::Engine;
pub use error::Error;
pub use event::{Disconnect, Event, InDoubt, Refusal, SessionEnd};
pub use eyewall_ring::{Doorbell, Gone, Interest, Look, ReadySet, Wait, lane};
use limits::BATCH;
pub use limits::{MAX_LANES, MAX_NAME, MAX_PEERS, PROTOCOL_VERSION};
pub use patterns::{pubsub, request, work};
#[cfg(fuzzing)]
#[doc(hidden)]
pub use protocol::fuzz;
#[cfg(feature = "tls")]
pub use tls::Tls;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
