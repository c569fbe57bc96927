//! The metrics that tasks and executors record, and that their worker reads from another thread.

mod cell;
mod errors;
mod executor;
mod histogram;
mod task;
mod time;
mod user;

pub(crate) use cell::{Cell, nanos};
pub(crate) use executor::{CallTracker, ExecutorMetrics, Waiting};
pub(crate) use task::TaskMetrics;
pub(crate) use time::TaskTime;
pub use user::{Counter, Gauge, MetricError};
