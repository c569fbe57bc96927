//! The `eyewall` command, the control socket and the metrics endpoint, against running topologies.

mod arguments;
mod channels;
mod checkpoints;
mod command;
mod hosts;
mod keys;
mod metrics;
mod names;
mod page;
mod rig;
mod socket;
#[path = "../support/mod.rs"]
mod support;
mod terminal;
mod top;
