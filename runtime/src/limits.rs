//! The fixed limits of a topology. Going past one is an error before anything starts.

use std::ops::RangeInclusive;

/// The longest name of a topology, component or stream, in bytes.
pub const NAME_BYTES: usize = 64;
/// The most components in a topology.
pub const COMPONENTS: usize = 1024;
/// The most subscriptions of one bolt.
pub const INPUTS: usize = 64;
/// The most tasks of one component.
pub const TASKS_PER_COMPONENT: usize = 4096;
/// The most tasks in a topology.
pub const TASKS: usize = 65_534;
/// The most executors in a topology.
pub const EXECUTORS: usize = 4096;
/// The most workers of a topology.
pub const WORKERS: usize = 256;
/// The most lanes in a topology, those for acks included.
pub const LANES: usize = 65_536;
/// The most bytes that one task may save.
pub const STATE_BYTES: usize = 1 << 30;
/// The most counters of its own that one task may have, and the most gauges. A task that asks for
/// more gets an error.
pub const METRICS_PER_TASK: usize = 64;
/// The most clients at once of a supervisor's control socket, and of its metrics endpoint. Further
/// ones are turned away.
pub const CLIENTS: usize = 32;
/// The largest configuration file, in bytes.
pub const CONFIG_BYTES: usize = 1 << 20;
/// How deep lists and maps may nest in a configuration.
pub const CONFIG_DEPTH: usize = 32;
/// The most that a configuration file's aliases may expand to, in bytes.
pub const CONFIG_ALIAS_BYTES: usize = 1 << 20;
/// The timestamps that a tuple may have. One outside this range fails its task.
pub const TIMESTAMPS: RangeInclusive<i64> = -(1 << 62)..=1 << 62;

/// Returns whether this is a valid name for a topology, a component, a stream or a metric.
pub(crate) fn is_name(name: &str) -> bool {
    (1..=NAME_BYTES).contains(&name.len()) && !name.contains(char::is_control)
}
