//! The programming model: topologies, groupings, tasks, acks and configuration.

#[path = "../support/mod.rs"]
mod support;

mod acks;
mod building;
mod combining;
mod config;
mod config_files;
mod context;
mod examples;
mod flow;
mod groupings;
mod keys;
mod limits;
mod lines;
mod processes;
mod random;
mod shared_threads;
mod tasks;
mod time;
mod tuples;
mod turns;
mod uses;
mod word_count;
