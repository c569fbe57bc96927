//! A task's own figures. Every access is relaxed: a figure publishes nothing but itself.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use crossbeam_utils::CachePadded;

use super::Context;
use crate::{limits, sync::Lock};

type Cell = Arc<CachePadded<AtomicU64>>;

impl Context {
    /// This task's counter with this name, which is made at the first call. It shows in the
    /// [status](crate::status::TaskStatus::counters), and for Prometheus as
    /// `eyewall_user_counter_total{name="..."}`. Keep it: this call takes a lock.
    ///
    /// ```
    /// # use eyewall_runtime::{Config, testing};
    /// # let task = testing::context("parse", Config::new());
    /// let malformed = task.counter("malformed lines")?;
    /// malformed.add(1);
    /// assert_eq!(task.counter("malformed lines")?.get(), 1);
    /// # Ok::<(), eyewall_runtime::MetricError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the name is not fit to be one, or the task has too many counters.
    pub fn counter(&self, name: &str) -> Result<Counter, MetricError> {
        self.gauges.own.counters.cell(name).map(Counter)
    }

    /// Like [`counter`](Self::counter), for a figure that goes up and down. Prometheus has it as
    /// `eyewall_user_gauge{name="..."}`.
    ///
    /// # Errors
    ///
    /// If the name is not fit to be one, or the task has too many gauges.
    pub fn gauge(&self, name: &str) -> Result<Gauge, MetricError> {
        self.gauges.own.gauges.cell(name).map(Gauge)
    }
}

/// A count that only rises, from [`Context::counter`]. Clones share it, on any thread. It outlasts
/// a rebuild of its task, and begins at zero in a new process.
#[derive(Clone, Debug)]
pub struct Counter(Cell);

impl Counter {
    /// Raises it.
    #[inline]
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }

    /// Its value.
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// A figure that goes up and down, from [`Context::gauge`]. Clones share it, on any thread.
#[derive(Clone, Debug)]
pub struct Gauge(Cell);

impl Gauge {
    /// Replaces its value.
    #[inline]
    pub fn set(&self, value: f64) {
        self.0.store(value.to_bits(), Relaxed);
    }

    /// Its value, which is 0 at first.
    pub fn get(&self) -> f64 {
        f64::from_bits(self.0.load(Relaxed))
    }
}

/// Why a task cannot have a counter or a gauge.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum MetricError {
    /// The name is empty, too long, or has control characters.
    #[error(
        "{name:?} cannot name a metric: use 1 to {} bytes and no control characters",
        limits::NAME_BYTES
    )]
    BadName {
        /// The name that was given.
        name: String,
    },
    /// The task has [as many](limits::METRICS_PER_TASK) of that kind as it may.
    #[error(
        "there is no room for {name:?}: a task can have {} metrics of each kind",
        limits::METRICS_PER_TASK
    )]
    TooMany {
        /// The name that was given.
        name: String,
    },
}

/// All of one task's own figures.
#[derive(Debug, Default)]
pub(crate) struct Metrics {
    counters: Cells,
    gauges: Cells,
}

impl Metrics {
    pub(crate) fn counters(&self) -> BTreeMap<String, u64> {
        self.counters.read(|count| count)
    }

    pub(crate) fn gauges(&self) -> BTreeMap<String, f64> {
        self.gauges.read(f64::from_bits)
    }
}

#[derive(Debug, Default)]
struct Cells(Lock<BTreeMap<String, Cell>>);

impl Cells {
    fn cell(&self, name: &str) -> Result<Cell, MetricError> {
        let (mut cells, name) = (self.0.lock(), name.to_owned());
        if !limits::is_name(&name) {
            Err(MetricError::BadName { name })
        } else if cells.len() == limits::METRICS_PER_TASK && !cells.contains_key(&name) {
            Err(MetricError::TooMany { name })
        } else {
            Ok(cells.entry(name).or_default().clone())
        }
    }

    fn read<T>(&self, value: fn(u64) -> T) -> BTreeMap<String, T> {
        self.0.lock().iter().map(|(name, cell)| (name.clone(), value(cell.load(Relaxed)))).collect()
    }
}
