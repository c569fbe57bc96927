//! A server that accepts, and clients that know only its address.
//!
//! A [`Session`] is a lane in each direction between one client process and the server. It outlasts
//! broken connections with nothing lost or doubled, and it ends with a
//! [`SessionEnd`](crate::SessionEnd). The server decides the lanes' capacity, so there is nothing
//! else to agree on.
//!
//! A [`Server`] serves all of its sessions from one thread:
//!
//! ```
//! use eyewall_net::session::{Incoming, Server, Session};
//!
//! let mut server = Server::bind("127.0.0.1:0")?;
//! let address = server.local_addr();
//! std::thread::spawn(move || {
//!     while let Ok(incoming) = server.recv() {
//!         if let Incoming::Message(message, mut responder) = incoming {
//!             // This fails only if that client has left.
//!             let _ = responder.send(&message);
//!         }
//!     }
//! });
//!
//! let mut client = Session::connect(address)?;
//! client.writer.send(b"hello")?;
//! assert_eq!(&*client.reader.recv()?, b"hello");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A [`Listener`] hands each session over instead, for a thread or a task of its own. A [`Builder`]
//! has the settings of both sides, among them the limits, the secret and TLS.

mod builder;
mod ends;
mod handle;
mod listener;
mod multiplexer;
mod outlet;
mod server;
#[cfg(feature = "futures")]
mod stream;

#[cfg(feature = "futures")]
pub use self::stream::SessionStream;
pub use self::{
    builder::Builder,
    ends::Session,
    handle::Handle,
    listener::Listener,
    multiplexer::SessionId,
    server::{Incoming, Responder, Server},
};
pub(crate) use self::{
    multiplexer::{Multiplexer, Step},
    outlet::Outlet,
};
