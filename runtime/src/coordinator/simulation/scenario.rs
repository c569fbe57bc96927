//! The topology and the settings of one seed.

use std::{sync::Arc, time::Duration};

use fastrand::Rng;

use crate::{
    Bolt, Config, Next, Output, Result, Spout, SpoutOutput, Topology,
    coordinator::Deployment,
    plan::{Placement, Settings},
};

/// The components, each of which subscribes to the one before. The first is the spout.
pub(super) const COMPONENTS: [&str; 3] = ["a", "b", "c"];
pub(super) const TASKS_PER_COMPONENT: usize = 2;
pub(super) const MOST_WORKERS: usize = 4;
pub(super) const STOP_TIMEOUT: Duration = Duration::from_secs(4);

pub(super) struct Scenario {
    /// What each host's supervisor starts with.
    pub(super) deployments: Vec<Deployment>,
    pub(super) identity: String,
    /// True if tasks implement `save`.
    pub(super) tasks_save: bool,
    /// True if bolts keep tuples, so that roots stay pending until a flush.
    pub(super) bolts_keep: bool,
}

impl Scenario {
    pub(super) fn random(rng: &mut Rng) -> Self {
        let graph = random_topology(rng).graph;
        let host_count = rng.usize(1..=3);
        let hosts: Vec<_> = (0..host_count)
            .map(|host| format!("{{name: h{host}, address: 'h{host}:1', slots: [0, 0, 0, 0]}}"))
            .collect();
        let mut config = Config::new()
            .assign(&format!("topology.hosts=[{}]", hosts.join(",")))
            .unwrap()
            .set("topology.workers", rng.i32(1..=3))
            .set("topology.stop.timeout.secs", STOP_TIMEOUT.as_secs_f64())
            .set("topology.worker.max.restarts", rng.choice([0, 2, 10, 10, 10, 10]).unwrap())
            .set("topology.on.loss", if rng.u8(..5) == 0 { "end" } else { "continue" })
            .set("supervisor.on.sigterm", if rng.bool() { "leave" } else { "stop" });
        if rng.u8(..4) > 0 {
            config = config.set("topology.state.dir", "simulated");
            if rng.u8(..5) < 2 {
                config = config.set("topology.guarantee", "exactly-once");
            }
        }

        let deploy = |host| {
            let config = config.clone().set("supervisor.host.name", format!("h{host}"));
            let settings = Arc::new(Settings::new(&graph, &config).unwrap());
            let placement = Placement::new(&graph, &settings);
            Deployment::new(graph.clone(), settings, placement).unwrap()
        };
        Self {
            deployments: (0..host_count).map(deploy).collect(),
            identity: graph.identity(),
            tasks_save: rng.u8(..8) > 0,
            bolts_keep: rng.bool(),
        }
    }
}

fn random_topology(rng: &mut Rng) -> Topology {
    let all_replaceable = rng.u8(..3) == 0;
    let mut topology = Topology::builder("simulated");
    let spout = topology.spout(COMPONENTS[0], |_| Unused { _memory: 0 });
    let spout = spout.tasks(TASKS_PER_COMPONENT).executors(rng.usize(1..=TASKS_PER_COMPONENT));
    let spout = if all_replaceable || rng.bool() { spout.replaceable() } else { spout };
    let mut stream = spout.stream();
    for name in &COMPONENTS[1..] {
        let bolt = topology.bolt(name, |_| Unused { _memory: 0 }).shuffle(&stream);
        let bolt = bolt.tasks(TASKS_PER_COMPONENT).executors(rng.usize(1..=TASKS_PER_COMPONENT));
        let bolt = if all_replaceable || rng.bool() { bolt.replaceable() } else { bolt };
        stream = bolt.stream();
    }
    topology.build().unwrap()
}

/// Only gives the graph its shape, since model workers run no tasks' code.
struct Unused {
    /// A bolt with no fields would always be replaceable.
    _memory: u8,
}

impl Spout for Unused {
    type Out = ();
    type Id = ();

    fn next(&mut self, _: &mut SpoutOutput<Self>) -> Result<Next> {
        Ok(Next::Finished)
    }
}

impl Bolt for Unused {
    type In = ();
    type Out = ();

    fn execute(&mut self, (): (), _: &mut Output<()>) -> Result {
        Ok(())
    }
}
