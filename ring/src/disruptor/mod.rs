//! A ring of events that are written in place, and read in place by a graph of stages.
//!
//! A [`Builder`] makes the slots. A [`Graph`] orders the stages, each of which is a [`Consumer`].
//! Starting it gives the [`Producer`], and the [`Ring`] that runs stages on threads.
//!
//! ```
//! use eyewall_ring::disruptor::Builder;
//!
//! let mut graph = Builder::new(1024).single_producer(String::new)?;
//! let shout = graph.consumer_mut(&[])?;
//! let print = graph.consumer(&[shout.stage()])?;
//! let (mut producer, mut ring) = graph.start()?;
//!
//! ring.spawn_mut("shout", shout, |line, _sequence, _end_of_batch| {
//!     line.make_ascii_uppercase();
//!     Ok(())
//! })?;
//! ring.spawn("print", print, |line, sequence, _end_of_batch| {
//!     println!("{sequence}: {line}");
//!     Ok(())
//! })?;
//!
//! for line in ["calm", "eye"] {
//!     let mut slot = producer.reserve()?;
//!     line.clone_into(&mut slot); // Reuses the string of the last lap.
//!     slot.publish();
//! }
//! producer.close();
//! ring.join()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # How a ring ends
//!
//! | What happens | Producers get | Stages drain, then get |
//! | --- | --- | --- |
//! | A producer closes, or the last is dropped | [`ReserveError::Gone`] | [`RecvError::Gone`] |
//! | A producer panics | nothing: the others go on | `Gone(Panicked)`, once the ring closes |
//! | A stage is dropped, fails or panics | `ReserveError::Gone` | [`RecvError::Broken`] |
//!
//! The events are dropped with the last handle to the ring.

mod builder;
mod claim;
mod claimant;
mod consumer;
mod cursor;
mod error;
mod follower;
mod gates;
mod graph;
mod kind;
mod leaders;
mod pace;
mod producer;
mod ring;
mod roster;
mod sequencer;
mod slots;
mod stamps;
mod status;
mod thread;
#[cfg(doctest)]
mod type_rules;

pub use builder::Builder;
pub use claim::{Claim, Slot};
use claimant::Claimant;
pub use consumer::{Batch, Consumer};
pub(crate) use cursor::Patience;
pub use error::{BuildError, HandlerError, JoinError, RecvError, ReserveError};
use follower::Follower;
pub(crate) use follower::Trail;
pub use graph::{Graph, Stage};
pub use kind::{Exclusive, Multi, Producers, Shared, Single};
pub use producer::Producer;
pub use ring::Ring;
pub(crate) use slots::Slots;
pub use thread::Thread;

/// The most slots that a ring can have.
pub const MAX_CAPACITY: usize = 1 << 30;
