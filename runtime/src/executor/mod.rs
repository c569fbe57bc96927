//! An executor runs some tasks of one component, each in turn.
//!
//! It is a state machine: a scheduler calls its `step`, and does all the sleeping. `Machine` is the
//! life that all executors share, from the opening of their tasks to their exit. `BoltExecutor` and
//! `SpoutExecutor` are the two roles that it can have.

mod bolt;
mod burst;
mod call;
mod checkpointer;
mod code;
mod context;
mod dispatch;
mod drift;
mod lifecycle;
mod machine;
mod progress;
mod role;
mod spout;
mod spout_calls;
mod spout_schedule;
mod streams;
mod tasks;
#[cfg(test)]
mod tests;
mod ticker;
mod watermarks;

pub(crate) use bolt::BoltFactory;
pub(crate) use call::panic_message;
pub(crate) use code::{ComponentCode, ExecutorFactory, ExecutorParts, InputCode};
pub(crate) use context::{
    CurrentOrders, ExecutorContext, ExecutorLanes, WorkerCheckpoints, WorkerContext,
};
pub(crate) use dispatch::Handler;
pub(crate) use machine::Machine;
pub(crate) use role::ParkedTasks;
pub(crate) use spout::SpoutFactory;
