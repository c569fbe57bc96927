//! The programming model: topologies, groupings, tasks, acks and configuration.

#[path = "../support/mod.rs"]
mod support;

mod acks;
mod flow;
mod groupings;
mod tasks;
mod time;
mod uses;
