//! Deals one worker's executors out to its threads.

use std::collections::BTreeMap;

use super::{
    placement::Placement,
    settings::{Settings, ThreadCount},
};
use crate::{graph::Graph, ids::ExecutorId};

/// One thread of a worker.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ThreadPlan {
    /// The thread's number in its worker, if it is a shared thread.
    pub(crate) shared: Option<usize>,
    /// The index, among the cores that the worker may use, of the core to pin the thread to.
    pub(crate) pinned_to: Option<usize>,
    /// There is at least one, and they are in order.
    pub(crate) executors: Vec<ExecutorId>,
}

impl ThreadPlan {
    /// Returns the index of the thread's doorbell in the host's mesh.
    pub(crate) fn doorbell(&self) -> usize {
        self.executors[0]
    }
}

/// Plans the threads of `worker`, on a host that gives its workers `cores` cores in all.
///
/// A component's nth executor in the worker goes on the same thread as the nth executor of its first
/// source. A chain of single executors so lies on one thread, and a tuple crosses it with no
/// wake-up. Each spout starts at the thread after those of the spout before.
pub(crate) fn plan_threads(
    graph: &Graph,
    settings: &Settings,
    placement: &Placement,
    worker: usize,
    cores: usize,
) -> Vec<ThreadPlan> {
    let hosts = &settings.hosts;
    let is_neighbour = |other: &usize| hosts.host_of(*other) == hosts.host_of(worker);
    let count = settings.threads.map(|count| match count {
        ThreadCount::Fixed(count) => count,
        ThreadCount::Auto => (cores / (0..placement.workers).filter(is_neighbour).count()).max(1),
    });
    let earlier_neighbours = (0..worker).filter(is_neighbour).count();

    let ranks = graph.ranks();
    let mut by_rank: Vec<_> = (0..graph.components.len()).collect();
    by_rank.sort_by_key(|&component| ranks[component]);

    let mut own_threads = Vec::new();
    let mut shared_threads = BTreeMap::<usize, Vec<ExecutorId>>::new();
    let mut first_thread = vec![0; graph.components.len()];
    let mut spout_executors = 0;
    for component in by_rank {
        let source = graph.components[component].inputs.first().map(|input| input.source);
        first_thread[component] = source.map_or(spout_executors, |source| first_thread[source]);
        let here = placement.executors_of(component).filter(|(_, placed)| placed.worker == worker);
        for (nth, (id, _)) in here.enumerate() {
            spout_executors += usize::from(source.is_none());
            match count {
                Some(count) if !settings.components[component].own_threads => {
                    let thread = (first_thread[component] + nth) % count;
                    shared_threads.entry(thread).or_default().push(id);
                }
                _ => own_threads.push(ThreadPlan {
                    shared: None,
                    pinned_to: None,
                    executors: vec![id],
                }),
            }
        }
    }

    let shared_threads = shared_threads.into_iter().map(|(number, mut executors)| {
        executors.sort_unstable();
        let core = earlier_neighbours * count.unwrap_or(0) + number;
        ThreadPlan {
            shared: Some(number),
            pinned_to: settings.pins_threads.then_some(core),
            executors,
        }
    });
    shared_threads.chain(own_threads).collect()
}

/// Returns the index in the mesh of the doorbell of each executor on this host.
pub(crate) fn mesh_doorbells(
    graph: &Graph,
    settings: &Settings,
    placement: &Placement,
    cores: usize,
) -> BTreeMap<ExecutorId, usize> {
    let hosts = &settings.hosts;
    let mut doorbells = BTreeMap::new();
    for worker in (0..placement.workers).filter(|&worker| hosts.host_of(worker) == hosts.own) {
        for thread in plan_threads(graph, settings, placement, worker, cores) {
            doorbells.extend(thread.executors.iter().map(|&id| (id, thread.doorbell())));
        }
    }
    doorbells
}
