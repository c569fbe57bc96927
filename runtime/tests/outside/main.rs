//! Where the runtime meets the outside: state on disk, signals, new processes, keys and input files.

mod follow;
mod launch;
mod program;
mod reading;
mod signals;
mod state;
#[path = "../support/mod.rs"]
mod support;
#[cfg(all(feature = "keys", feature = "tls"))]
mod tls;
