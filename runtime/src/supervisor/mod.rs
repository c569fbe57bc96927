//! The supervisor: it starts a host's workers and sees the run through.
//!
//! Every host has one. That of the first host also has the coordinator, which makes all decisions;
//! the others pass its orders to their workers and their reports back.

mod census;
mod control;
mod coordinator;
mod drain;
mod fleet;
mod follower;
mod host;
mod link;
mod losses;
mod muster;
mod portrait;
mod process;
mod rebalance;
mod roster;
mod running;
mod signals;

use std::{
    sync::mpsc::{Receiver, SyncSender},
    time::{Duration, Instant},
};

pub(crate) use control::{Command, Request, Response};
pub use control::{Control, Rebalance};
pub(crate) use process::Launcher;
pub use running::Running;
use serde::{Deserialize, Serialize};

use self::{control::Reply, link::Dispatch};
use crate::protocol::Report;

/// All that a supervisor's thread acts on.
enum Event {
    Worker(WorkerId, News),
    Request(Request, Reply),
    /// From another host's supervisor.
    Host(usize, Dispatch),
}

type Events = SyncSender<Event>;

/// One process of one worker. Its successor has another `life`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct WorkerId {
    number: usize,
    life: u64,
}

#[derive(Clone, Serialize, Deserialize)]
enum News {
    Report(Report),
    /// How, in words that follow "worker 1".
    Exited(String),
}

/// The next event, or `None` at the first of `deadlines`.
fn next_event(
    inbox: &Receiver<Event>,
    deadlines: impl IntoIterator<Item = Option<Instant>>,
) -> Option<Event> {
    let first = deadlines.into_iter().flatten().min();
    let left = first.map_or(Duration::MAX, |at| at.saturating_duration_since(Instant::now()));
    inbox.recv_timeout(left).ok()
}

/// Now plus `delay`, or else a time that never comes.
fn after(delay: Duration) -> Instant {
    Instant::now() + delay.min(Duration::from_secs(1 << 32))
}
