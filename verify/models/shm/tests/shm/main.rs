//! The shipped ends of `eyewall-shm`, on loom and without the operating system.
//!
//! A module with a `path` is shipped source. The others, apart from `models`, stand in for the
//! shipped modules of the same name.

#![allow(
    dead_code,
    unused_imports,
    reason = "the code that creates and finds segments is left out"
)]

extern crate loom_ring as eyewall_ring;

mod channel;
#[path = "../../../../../shm/src/end/mod.rs"]
mod end;
#[path = "../../../../../shm/src/error.rs"]
mod error;
mod fork;
mod models {
    mod arena;
    mod channel;
    mod latest;
    mod owner;
    mod service;
    mod waker_thread;
}
#[path = "../../../../../shm/src/protocol/mod.rs"]
mod protocol;
#[path = "../../../../../shm/src/receive/mod.rs"]
mod receive;
#[path = "../../../../../shm/src/record/mod.rs"]
mod record;
mod rig;
mod segment;
#[path = "../../../../../shm/src/send/mod.rs"]
mod send;
mod service;
#[path = "../../../../../shm/src/sync.rs"]
mod sync;
mod wake;

use channel::Channel;
use end::RecvError;
use error::Error;
use receive::Receiver;
use send::Sender;
