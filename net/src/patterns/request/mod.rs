//! Requests and replies, with many in flight.
//!
//! Each request has exactly one outcome: its reply, or an error that says why there is none. A reply
//! travels in its client's own session, so it cannot reach another client. Nothing is sent twice.
//!
//! ```
//! use std::time::Duration;
//! use eyewall_net::request::{Client, Server};
//!
//! let mut server = Server::bind("127.0.0.1:0")?;
//! let mut client = Client::connect(server.local_addr())?;
//! std::thread::spawn(move || {
//!     while let Ok((request, responder)) = server.recv() {
//!         // This fails only if that client has left.
//!         let _ = responder.reply(&request.to_ascii_uppercase());
//!     }
//! });
//!
//! assert_eq!(&*client.call(b"hello")?, b"HELLO");
//!
//! let timeout = Duration::from_secs(30);
//! let ids = [client.send(b"one", timeout)?, client.send(b"two", timeout)?];
//! while let Some((id, reply)) = client.recv() {
//!     assert_eq!(&*reply?, if id == ids[0] { b"ONE" } else { b"TWO" });
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod body;
mod client;
mod pending;
mod server;

pub use self::{
    body::Body,
    client::{CallError, Client},
    pending::{MAX_IN_FLIGHT, RequestId},
    server::{Deferred, Responder, Server},
};
