//! What users implement, and what their tasks are handed.

mod bolt;
mod context;
mod emit;
mod held;
#[path = "../acking/slab.rs"]
mod ids;
#[path = "../metrics/user.rs"]
mod metrics;
mod output;
mod spout;
mod spout_output;

pub use bolt::{Bolt, Drain, Flush};
pub use context::Context;
pub(crate) use context::Dependant;
pub use emit::Emit;
pub use held::Held;
pub(crate) use ids::Ids;
pub(crate) use metrics::Metrics;
pub use metrics::{Counter, Gauge, MetricError};
pub use output::{Output, Source};
pub use spout::{Failure, Next, Spout};
pub(crate) use spout_output::Pending;
pub use spout_output::SpoutOutput;

/// The answer of a task that was handed saved state and does not know what to do with it.
fn cannot_restore() -> crate::Result {
    Err("there is saved state for this task, but it does not implement `restore`".into())
}
