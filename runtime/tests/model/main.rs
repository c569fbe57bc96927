//! The programming model: topologies, groupings, tasks, acks and configuration.

#[path = "../support/mod.rs"]
mod support;

mod groupings;
