//! A worker: it runs the executors that its supervisor places in it, for one topology.

mod entry;
mod event;
mod executors;
mod main_loop;
mod peers;
mod registry;
mod thread;
mod watchdog;
mod wiring;

pub(crate) use entry::launch_args;
pub use entry::serve_if_worker;
pub(crate) use main_loop::serve;
