//! A spout that reads Kafka topics and a bolt that writes to one. They need the `kafka` feature,
//! which builds librdkafka.
//!
//! Both work at least once. With `topology.guarantee: exactly-once`, the spout's offsets are part of
//! each checkpoint, so state reflects each record once. The bolt stays at least once.
//!
//! Both take [librdkafka's own properties], and log through `tracing`.
//!
//! ```no_run
//! use eyewall_runtime::{kafka::*, *};
//!
//! const BROKERS: (&str, &str) = ("bootstrap.servers", "localhost:9092");
//!
//! let mut topology = Topology::builder("copy");
//! let orders = topology.spout("orders", |task| {
//!     KafkaSpout::open([BROKERS, ("group.id", "copy")], ["orders"], task)
//! });
//! let archive = topology.bolt("archive", |task| {
//!     KafkaBolt::<Record>::open([BROKERS], "archive", task, |order, draft| {
//!         draft.copy(&order);
//!         Ok(())
//!     })
//! });
//! archive.replaceable().shuffle(&orders.replaceable().stream());
//! topology.build()?.run(Config::new())?;
//! # Ok::<(), BoxError>(())
//! ```
//!
//! [librdkafka's own properties]: https://github.com/confluentinc/librdkafka/blob/master/CONFIGURATION.md

// These modules see the runtime as its users do, through `eyewall_runtime` and never `crate`.
mod bolt;
mod checkpointed;
mod client;
mod consumer;
mod logger;
mod offsets;
mod producer;
mod properties;
mod record;
mod spout;

pub use bolt::KafkaBolt;
pub use properties::OpenError;
pub use record::{Draft, Headers, Record};
pub use spout::{KafkaSpout, RecordId};
