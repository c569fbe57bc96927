//! Typed stream processing in Apache Storm's model, on zero-copy lanes.
//!
//! [Spouts](Spout) emit [tuples](mod@tuple) and [bolts](Bolt) take them in. A [`Topology`] joins
//! them by [groupings](Grouping) and runs them as tasks, on executors (threads), in workers
//! (processes). A spout can have each message tracked, and is then told whether all that followed
//! from it was done.
//!
//! ```
//! use std::collections::HashMap;
//!
//! use eyewall_runtime::{spouts::Lines, *};
//!
//! struct Split;
//!
//! impl Bolt for Split {
//!     type In = str;
//!     type Out = str;
//!
//!     fn execute(&mut self, line: &str, out: &mut Output<str>) -> Result {
//!         line.split_ascii_whitespace().for_each(|word| out.emit(word));
//!         Ok(())
//!     }
//! }
//!
//! #[derive(Default)]
//! struct Count(HashMap<String, u64>);
//!
//! impl Bolt for Count {
//!     type In = str;
//!     type Out = (&'static str, u64);
//!
//!     fn execute(&mut self, word: &str, _: &mut Output<Self::Out>) -> Result {
//!         *self.0.entry(word.to_owned()).or_default() += 1;
//!         Ok(())
//!     }
//!
//!     fn finish(&mut self, _: Drain, out: &mut Output<Self::Out>) -> Result {
//!         self.0.iter().for_each(|(word, &count)| out.emit((word, count)));
//!         Ok(())
//!     }
//! }
//!
//! fn main() -> Result {
//!     let mut topology = Topology::builder("word-count");
//!     let lines = topology.spout("lines", |task| Lines::open(["Cargo.toml"], task)).stream();
//!     let words = topology.bolt("split", |_| Split).shuffle(&lines).stream();
//!     let count = topology.bolt("count", |_| Count::default()).executors(2);
//!     let totals = count.fields(&words, |word| Key::of(word)).stream();
//!     // One task prints, since long lines from two processes could be interleaved.
//!     topology.sink("print", &totals, |(word, count)| {
//!         println!("{count}\t{word}");
//!         Ok(())
//!     });
//!
//!     // Each worker is this program started again, and never returns from `run`.
//!     topology.build()?.run(Config::new().set("topology.workers", 2))?;
//!     Ok(())
//! }
//! ```
//!
//! # Where to look
//!
//! | To | See |
//! | --- | --- |
//! | Send types of your own | [`tuple`](mod@tuple) |
//! | Write a bolt as a closure | [`TopologyBuilder::flat_map`], `map`, `filter` and `sink` |
//! | Set parallelism, subscriptions and further outputs | [`Declarer`], [`Grouping`], [`Port`] |
//! | Write a reliable spout, or feed one from a thread | [`spouts::Replay`], [`spouts::feed`] |
//! | Count or join in windows of event time, or set timers | [`windows`], [`Declarer::timestamps`], [`Timers`] |
//! | Keep tuples for a batch or a slow call | [`Output::keep`], [`Bolt::tick`], [`Bolt::wake`] |
//! | Share a few threads among all executors | the key `topology.worker.threads`, [`Declarer::own_threads`] |
//! | Aggregate before a keyed exchange | [`Declarer::combining`] |
//! | Keep state from a stop to the next start | [`Bolt::save`], and the key `topology.state.dir` |
//! | Keep state through any crash, exactly once | the key `topology.guarantee`, [`KeyedState`], [`sinks::FileSink`] |
//! | Watch, rebalance or stop a run | [`Control`], or the `eyewall` command that this crate installs |
//! | Test | [`testing`] |
//!
//! Warnings go to the `tracing` crate, and are lost unless the program installs a subscriber. Only a
//! loss, a refused host and dropped late tuples are printed on standard error if there is none.
//!
//! # Features
//!
//! | Feature | Adds |
//! | --- | --- |
//! | `cli` (the only default) | The `eyewall` command. It turns on `metrics` and `shell`, which `eyewall run` needs |
//! | `metrics` | `/metrics` for Prometheus, `/health` and a web page, at `topology.metrics.address` |
//! | `tls` | Mutual TLS between hosts, with the keys in `topology.tls.dir` |
//! | `keys` | The command `eyewall keys`, which makes them |
//! | `shell` | The module `shell`: spouts and bolts in other languages |
//! | `kafka` | The module `kafka` |
//!
//! # Stability
//!
//! Configuration keys, metric names, saved state, the task of a [`Key`] and the serde form of
//! [`status`] are kept like the API. Other types have serde forms only to reach worker processes,
//! and those may change. So may the wording of errors, and [`limits`] may rise. Items that
//! these pages do not show are there for the `eyewall` command and the derive, and may change.

#![forbid(unsafe_code)]

// The modules that use only the public API name it as any other crate would.
extern crate self as eyewall_runtime;

mod acking;
// It is public only for `eyewall top`, and is no part of the API.
#[cfg(feature = "metrics")]
#[doc(hidden)]
pub mod activity;
mod admin;
mod alert;
mod config;
mod coordinator;
mod debug;
mod error;
mod executor;
// It is public only for `eyewall run`, and is no part of the API.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod flux;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzz;
mod graph;
mod ids;
mod input;
#[cfg(feature = "kafka")]
pub mod kafka;
mod keyed;
pub mod limits;
mod metrics;
mod millis;
mod output;
mod plan;
mod progress;
mod protocol;
mod record;
mod retry;
mod routing;
mod run;
mod schedule;
mod scheduler;
#[cfg(feature = "shell")]
pub mod shell;
pub mod sinks;
pub mod spouts;
mod state;
pub mod status;
mod supervisor;
mod sync;
mod task;
pub mod testing;
mod timers;
mod topology;
mod transport;
pub mod tuple;
pub mod windows;
mod worker;

pub use acking::Failure;
pub use admin::{Control, Listing};
pub use config::{Config, ConfigError, Value};
pub use error::{BoxError, ControlError, Result, RunError};
/// It may have one lifetime, for what it borrows from the lane, and no other parameter. A field is
/// written as its view: `&'a str`, not `str`. An enum may have up to 256 variants. A field of any
/// serde type can be marked `#[tuple(serde)]`, and then travels as a [`Serde`](tuple::Serde) does.
///
/// ```
/// use eyewall_runtime::Tuple;
///
/// #[derive(Tuple)]
/// enum Event<'a> {
///     Visit { page: &'a str, tags: Vec<&'a str> },
///     Purchase(u64, #[tuple(serde)] std::collections::BTreeMap<String, u32>),
///     Leave,
/// }
/// ```
pub use eyewall_derive::Tuple;
pub use graph::{BuildError, OnFailure, StreamInfo, SubscriberInfo};
pub use ids::TaskId;
pub use keyed::{AsKey, KeyedState, StateRegistry};
pub use metrics::{Counter, Gauge, MetricError};
pub use progress::{TimeDomain, Timestamp};
pub use protocol::{Drain, Rebalance};
pub use routing::{Grouping, Key, KeyPart, Port, Targets};
pub(crate) use status::Transport;
pub use supervisor::Running;
pub use task::{Bolt, Context, Emit, Flush, Held, Next, Output, Source, Spout, SpoutOutput};
pub use timers::Timers;
pub use topology::{
    BoltDeclarer, Declarer, IntoBolt, IntoSpout, SpoutDeclarer, Stream, Topology, TopologyBuilder,
};
#[doc(hidden)]
pub use transport::TLS_NAME;
#[doc(inline)]
pub use tuple::Tuple;
pub(crate) use tuple::TupleError;
pub use worker::serve_if_worker;

/// What only the `eyewall` command may use. Any release may change these items.
#[doc(hidden)]
pub mod __private {
    pub use crate::state::{StoredComponent, StoredState};
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
