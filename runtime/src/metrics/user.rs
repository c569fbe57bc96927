//! The counters and gauges that users define. Every access is relaxed, because a metric publishes
//! nothing but its own value.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use crossbeam_utils::CachePadded;

use crate::{limits, sync::Lock};

type SharedValue = Arc<CachePadded<AtomicU64>>;

/// A count that only rises, from [`Context::counter`](crate::Context::counter). Clones
/// share it, on any thread. It outlasts a rebuild of its task, and begins at zero in a new
/// process.
#[derive(Clone, Debug)]
pub struct Counter(SharedValue);

impl Counter {
    /// Adds `amount` to the count.
    #[inline]
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }

    /// Returns the count.
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// A value that goes up and down, from [`Context::gauge`](crate::Context::gauge). Clones
/// share it, on any thread.
#[derive(Clone, Debug)]
pub struct Gauge(SharedValue);

impl Gauge {
    /// Replaces the value.
    #[inline]
    pub fn set(&self, value: f64) {
        self.0.store(value.to_bits(), Relaxed);
    }

    /// Returns the value, which is 0 at first.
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

/// All the counters and gauges of one task.
#[derive(Debug, Default)]
pub(crate) struct UserMetrics {
    counters: Registry,
    gauges: Registry,
}

impl UserMetrics {
    pub(crate) fn counter(&self, name: &str) -> Result<Counter, MetricError> {
        self.counters.get_or_create(name).map(Counter)
    }

    pub(crate) fn gauge(&self, name: &str) -> Result<Gauge, MetricError> {
        self.gauges.get_or_create(name).map(Gauge)
    }

    pub(crate) fn counters(&self) -> BTreeMap<String, u64> {
        self.counters.read(|count| count)
    }

    pub(crate) fn gauges(&self) -> BTreeMap<String, f64> {
        self.gauges.read(f64::from_bits)
    }
}

#[derive(Debug, Default)]
struct Registry(Lock<BTreeMap<String, SharedValue>>);

impl Registry {
    fn get_or_create(&self, name: &str) -> Result<SharedValue, MetricError> {
        let mut cells = self.0.lock();
        let name = name.to_owned();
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
