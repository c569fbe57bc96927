//! The Kafka spout and bolt, against the broker at `KAFKA_BOOTSTRAP` (`.ci/kafka` starts one), or
//! else against librdkafka's mock cluster. Broker faults are always injected into the mock.

#[path = "../support/mod.rs"]
mod support;

/// Compiled here as well, where it can reach nothing but the runtime's public API.
#[path = "../../src/kafka/mod.rs"]
#[allow(dead_code, unused_imports, unfulfilled_lint_expectations)]
mod outsider;

mod bolt;
mod checkpoints;
mod exactly_once;
mod group;
mod opening;
mod pipeline;
mod rig;
mod spout;
