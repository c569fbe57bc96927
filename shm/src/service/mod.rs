//! Request and reply between processes: one server, and up to 256 clients at a time.
//!
//! ```
//! use std::time::Duration;
//! use eyewall_shm::service::Builder;
//!
//! let name = format!("squares-{}", std::process::id());
//!
//! // In one program:
//! let mut server = Builder::new(8).open::<u32, u64>(&name)?.server()?;
//! std::thread::spawn(move || {
//!     let request = server.recv().unwrap();
//!     let square = u64::from(*request).pow(2);
//!     request.reply(&square).unwrap();
//! #   drop(server);
//! });
//!
//! // In any number of others:
//! let mut client = Builder::new(8).open::<u32, u64>(&name)?.client()?;
//! assert_eq!(*client.call_timeout(&12, Duration::from_secs(30))?, 144);
//! # client.call(&0).unwrap_err();
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A client has one call under way at a time, and gets only the reply to that call. A request goes
//! to one server at most once: if that server leaves or dies, the call fails and a successor never
//! sees the request. A client that stalls or dies never holds the server up.

mod builder;
mod client;
mod error;
mod record;
mod server;

pub use builder::{Builder, Service};
pub use client::{Client, Reply};
pub use error::CallError;
pub use server::{Request, Server};
