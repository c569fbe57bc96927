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

mod available;
mod backoff;
mod barrier;
mod builder;
mod claim;
mod consumer;
mod consumer_core;
mod cursor;
mod deadline;
mod error;
mod gating;
mod graph;
mod kind;
mod limits;
mod producer;
mod producer_core;
mod registry;
mod ring;
mod sequencer;
mod slots;
mod stage;
mod status;
mod thread;
#[cfg(doctest)]
mod type_rules;

pub use builder::Builder;
pub use claim::{Claim, Slot};
pub use consumer::{Batch, Consumer};
use consumer_core::ConsumerCore;
pub(crate) use consumer_core::UnreadCursor;
pub(crate) use deadline::Deadline;
pub use error::{BuildError, HandlerError, JoinError, RecvError, ReserveError};
pub use graph::Graph;
pub use kind::{Exclusive, Multi, Producers, Shared, Single};
pub use limits::MAX_CAPACITY;
pub use producer::Producer;
use producer_core::ProducerCore;
pub use ring::Ring;
pub(crate) use slots::Slots;
pub use stage::Stage;
pub use thread::Thread;
