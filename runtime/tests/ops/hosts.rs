//! The command and the metrics of a topology that spans hosts.

use std::{
    net::{Ipv4Addr, TcpListener},
    process, thread,
};

use eyewall_runtime::{Config, status::State};

use crate::{rig::*, support::finish};

#[test]
fn any_host_controls_the_topology_and_serves_the_metrics_of_its_own_tasks() {
    // The address is made from the process id, so no other test can take the ports in between.
    let [_, x, y, z] = process::id().to_be_bytes();
    let free = [(); 2].map(|()| TcpListener::bind((Ipv4Addr::new(127, 64 + x, y, z), 0)).unwrap());
    let [a, b] = free.map(|listener| listener.local_addr().unwrap());
    let hosts = format!(
        "topology.hosts=[{{name: a, address: '{a}', slots: [0]}}, \
         {{name: b, address: '{b}', slots: [0]}}]"
    );
    let config =
        with_metrics(light_load(Config::new())).assign(&hosts).unwrap().set("topology.workers", 2);
    let topology = pipeline(&unique("hosts"));
    let start = |host| topology.start_local(config.clone().set("supervisor.host.name", host));
    let (a, b) = thread::scope(|scope| {
        let b = scope.spawn(|| start("b"));
        (start("a").unwrap(), b.join().unwrap().unwrap())
    });

    let tasks = [&a, &b].map(|host| {
        assert_eq!(get(host, "/health").0, 200);
        let page = get(host, "/metrics").1;
        let series = page.lines().filter(|line| line.starts_with("eyewall_task_emitted_total"));
        series.map(|line| line.split('"').nth(5).unwrap().to_owned()).collect::<Vec<_>>()
    });
    assert_eq!(tasks, [&["1", "4", "5"][..], &["2", "3", "6", "7"]]);

    eyewall(&["rebalance", b.id(), "-e", "sink=4"]);
    assert_eq!(json(b.id())["executors"].as_array().unwrap().len(), 6);
    eyewall(&["kill", b.id()]);
    assert_eq!([a, b].map(|host| finish(host).unwrap().state), [State::Stopped; 2]);
}
