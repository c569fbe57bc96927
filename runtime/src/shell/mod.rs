//! Spouts and bolts in other languages, behind Storm's multi-language protocol. They need the
//! `shell` feature.
//!
//! Each task starts one child process, and talks JSON over its standard input and output. Components
//! that are written on Storm's `storm.py` or `storm.js`, on pystorm or on streamparse run unchanged.
//! They exchange [`JsonTuple`]s with each other and with components in Rust.
//!
//! ```no_run
//! use eyewall_runtime::{shell::*, *};
//!
//! struct Print;
//!
//! impl Bolt for Print {
//!     type In = JsonTuple<'static>;
//!     type Out = ();
//!
//!     fn execute(&mut self, tuple: JsonTuple<'_>, _: &mut Output<()>) -> Result {
//!         println!("{}", tuple.get::<String>("word")?);
//!         Ok(())
//!     }
//! }
//!
//! let mut topology = Topology::builder("words");
//! let lines = topology.spout("lines", |task| ShellSpout::open(["node", "lines.js"], task));
//! let lines = lines.output_fields(["line"]).own_threads().stream();
//! let split = topology.bolt("split", |task| ShellBolt::open(["python3", "split.py"], task));
//! let words = split.output_fields(["word"]).executors(2).shuffle(&lines).stream();
//! topology.bolt("print", |_| Print).subscribe(&words, Grouping::json_fields(["word"]));
//! topology.build()?.run(Config::new())?;
//! # Ok::<(), BoxError>(())
//! ```
//!
//! A child's log and its standard error go to `tracing`. A child that crashes or hangs is started
//! again, without what it held in memory. One that breaks the protocol fails its task.
//!
//! | Key under `topology.subprocess` | Default | Sets |
//! | --- | --- | --- |
//! | `timeout.secs` | 30 | How long a child may be silent while it owes an answer |
//! | `max.restarts` | 10 | How many times in a row a child is restarted |
//! | `max.message.bytes` | 64 MiB | The largest message from a child |
//! | `dir` | The worker's | A child's working directory |
//! | `acks.untracked` | true | Whether a bolt's child acks the tuples that no spout tracks |

mod bolt;
mod child;
mod exchange;
pub(crate) mod framing;
mod handshake;
mod inputs;
mod key;
mod launcher;
mod liveness;
pub(crate) mod message;
mod metrics;
mod outbox;
mod outputs;
mod pipeline;
mod process;
mod settings;
mod spout;
mod throttle;
mod tuple;
mod watcher;
mod watermark;

pub use bolt::ShellBolt;
#[cfg(feature = "cli")]
pub(crate) use handshake::{Details, GroupingFields};
#[cfg(feature = "cli")]
pub(crate) use settings::Settings;
pub use spout::{MessageId, ShellSpout};
pub use tuple::{JsonError, JsonTuple};
