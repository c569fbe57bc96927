//! The shipped ends of a service.

#[path = "../../../../../shm/src/service/client.rs"]
mod client;
#[path = "../../../../../shm/src/service/error.rs"]
mod error;
#[path = "../../../../../shm/src/service/record.rs"]
mod record;
#[path = "../../../../../shm/src/service/server.rs"]
mod server;

pub(crate) use self::{client::Client, error::CallError, server::Server};
