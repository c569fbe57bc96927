//! A topology that has been built and checked.

use std::{fmt, sync::Arc};

use crate::{executor::ComponentCode, graph::Graph};

/// A checked graph of spouts and bolts, ready to run. Clones are cheap.
///
/// ```
/// use eyewall_runtime::{spouts::Lines, status::State, *};
///
/// let mut topology = Topology::builder("manifest");
/// topology.spout("lines", |task| Lines::open(["Cargo.toml"], task));
/// let status = topology.build()?.run_local(Config::new())?;
/// assert_eq!(status.state, State::Finished);
/// assert!(status.counts("lines").emitted > 0);
/// # Ok::<(), BoxError>(())
/// ```
#[derive(Clone)]
pub struct Topology {
    pub(crate) graph: Arc<Graph>,
    /// The users' code for each of the graph's components. Only workers need it.
    pub(crate) code: Arc<[ComponentCode]>,
}

impl Topology {
    /// Returns its name.
    pub fn name(&self) -> &str {
        &self.graph.name
    }
}

impl fmt::Debug for Topology {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Topology").field("name", &self.name()).finish_non_exhaustive()
    }
}
