//! Runs executors on a thread: steps those that have work, and sleeps when none has.
//!
//! By default a thread has one executor. With `topology.worker.threads` it has several.

mod gate;
mod idle;
mod step;
mod thread;
mod timer;

pub(crate) use idle::wait_strategy;
pub(crate) use step::{Executor, Step};
pub(crate) use thread::Scheduler;
pub(crate) use timer::{Alarm, TimerThread};
