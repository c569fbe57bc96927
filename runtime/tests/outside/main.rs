//! Where the runtime meets the outside: state on disk, signals, new processes, keys and input files.

mod follow;
mod reading;
#[path = "../support/mod.rs"]
mod support;
