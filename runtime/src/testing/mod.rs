//! Runs one task with no threads, or a topology's workers under `cargo test`.
//!
//! For a whole topology in one process see [`Topology::run_local`].

mod bolt;
mod capture;
mod spout;

use std::sync::Arc;

pub use bolt::BoltHarness;
pub use spout::SpoutHarness;

use crate::{
    Config, Context, RunError, Running, Topology, graph::Graph, serve_if_worker,
    supervisor::Launcher,
};

/// Like [`Topology::start`], from a `#[test]`. Each worker is the test binary running that one
/// test, up to this call, so what comes before it must be fit to run again.
///
/// # Errors
///
/// As for `start`, and if this is not the test's own thread, whose name tells which test it is.
pub fn start_workers(topology: &Topology, config: Config) -> Result<Running, RunError> {
    serve_if_worker(&[topology]);
    let thread = std::thread::current();
    let test = thread.name().filter(|&name| name != "main").ok_or("this is no test's thread");
    let test = test.map_err(RunError::while_trying_to("tell workers which test to run"))?;
    topology.launch(config, Launcher::Test(test.to_owned()))?.started()
}

/// Returns the context of the only task of a component, to open a spout or bolt with.
pub fn context(component: &str, config: Config) -> Context {
    let task_ranges = Arc::new([(component.into(), 1..2)]);
    Context {
        id: 1,
        component: 0,
        worker: 0,
        task_ranges,
        graph: Arc::new(Graph { name: "test".into(), version: String::new(), components: vec![] }),
        config: config.into(),
        waker: Arc::default(),
        metrics: Arc::default(),
        end_hooks: Arc::default(),
    }
}
