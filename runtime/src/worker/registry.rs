//! Works out, in the supervisor, which topology a new worker would serve.
//!
//! A worker runs `main` again and stops at the first call of `serve_if_worker`, so it can serve only
//! the topologies passed to that call. Two topologies with one name and shape can still differ in
//! what their closures capture, which no worker can see. So the supervisor remembers its own first
//! call, and checks against it.

use std::{
    collections::BTreeMap,
    io,
    sync::{Arc, Weak},
    thread,
};

use crate::{Topology, graph::Graph, sync::Lock};

/// The topologies of the first call: that of the whole process under `None`, and that of each named
/// thread under its name. The latter are for tests, whose workers run only the one test's thread.
static FIRST_CALLS: Lock<BTreeMap<Option<String>, Vec<Listed>>> = Lock::new(BTreeMap::new());

struct Listed {
    name: String,
    /// Only its address is used. The weak reference keeps that from being given to another graph.
    graph: Weak<Graph>,
    /// The first topology whose workers were sent here.
    launched_as: Option<Weak<Graph>>,
}

/// Remembers a call of `serve_if_worker`, if it is the first.
pub(super) fn record(topologies: &[&Topology]) {
    let describe = |topology: &&Topology| Listed {
        name: topology.name().to_owned(),
        graph: Arc::downgrade(&topology.graph),
        launched_as: None,
    };
    let mut first_calls = FIRST_CALLS.lock();
    for key in [None, thread::current().name().map(str::to_owned)] {
        first_calls.entry(key).or_insert_with(|| topologies.iter().map(describe).collect());
    }
}

/// Returns which of the listed topologies with its name a worker must serve to run `topology`.
/// `test` is the name of the test that the worker will run, if any.
pub(super) fn occurrence_of(topology: &Topology, test: Option<&str>) -> io::Result<usize> {
    let graph = Arc::downgrade(&topology.graph);
    let mut first_calls = FIRST_CALLS.lock();
    let listed = first_calls.entry(test.map(str::to_owned)).or_default();
    let mut namesakes: Vec<_> = listed.iter_mut().filter(|it| it.name == topology.name()).collect();

    if let Some(occurrence) = namesakes.iter().position(|it| it.graph.ptr_eq(&graph)) {
        namesakes[occurrence].launched_as.get_or_insert(graph);
        return Ok(occurrence);
    }
    let can_be_served = match &mut namesakes[..] {
        // The worker reports this itself, along with the names that it did come to.
        [] => true,
        // A program may build its topology once for `serve_if_worker`, and again to run it.
        [only] => only.launched_as.get_or_insert_with(|| graph.clone()).ptr_eq(&graph),
        _ => false,
    };
    if !can_be_served {
        return Err(io::Error::other(format!(
            "it would run an earlier topology that is also named {:?}, since it comes to that one \
             first; build all topologies before running any and pass them all to `serve_if_worker`, \
             or build one and run it several times with different configurations",
            topology.name()
        )));
    }
    Ok(0)
}
