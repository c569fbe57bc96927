//! The supervisor's I/O: processes, sockets, files, signals and the clock.
//!
//! Every host has a supervisor, and it decides nothing itself. Its `driver` feeds events to a state
//! machine from `coordinator`, and carries out what comes back. Whatever can block has a thread of
//! its own, so the driver never waits for a worker, another host or the disk.

mod driver;
mod host;
mod inbox;
mod link;
mod mesh;
mod outbox;
mod process;
mod running;
mod signals;
mod storage;
mod threads;

pub(crate) use process::Launcher;
pub use running::Running;
pub(crate) use signals::Signals;
