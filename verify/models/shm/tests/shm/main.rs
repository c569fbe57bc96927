//! The shipped senders and receivers of `eyewall-shm`, on loom and without the operating system.
//!
//! A module with a `path` is shipped source. The others, but for `models`, stand in for those of the
//! same name.

#![allow(dead_code, reason = "what makes and finds a segment is left out")]

extern crate loom_ring as eyewall_ring;

mod channel;
#[path = "../../../../../shm/src/error.rs"]
mod error;
#[path = "../../../../../shm/src/protocol/mod.rs"]
mod protocol;
mod models {
    mod channel;
    mod owner;
    mod waker_thread;
}
#[path = "../../../../../shm/src/fork.rs"]
mod fork;
mod segment;
mod sync;

use channel::{Channel, Receiver, RecvError, Sender};
use error::Error;
