//! One program with two topologies.

use std::collections::BTreeSet;

use eyewall_runtime::{testing::start_workers, *};

use crate::support::{each, finish, spout, wait_until};

/// Emits `count` numbers, and then waits to be stopped.
fn topology(name: &str, count: u64) -> Result<Topology> {
    let mut topology = Topology::builder(name);
    let numbers = topology.spout("numbers", move |_| {
        let mut numbers = 0..count;
        spout::<u64>(move |_, out| {
            numbers.by_ref().for_each(|number| out.emit(number));
            Ok(Next::Idle)
        })
    });
    topology.bolt("sink", |_| each(|_, _| ())).shuffle(&numbers.stream());
    Ok(topology.build()?)
}

#[test]
fn two_topologies_run_side_by_side_on_the_default_slots() -> Result {
    let (ingest, report) = (topology("ingest", 30)?, topology("report", 70)?);
    serve_if_worker(&[&ingest, &report]);

    let config = Config::new().set("topology.workers", 2).set("topology.transport", "tcp");
    let both = [start_workers(&ingest, config.clone())?, start_workers(&report, config)?];
    let (mut ports, mut pids) = (BTreeSet::new(), BTreeSet::from([std::process::id()]));
    for (running, count) in both.into_iter().zip([30, 70]) {
        let status = || running.control().status().unwrap();
        wait_until("all has arrived", || status().counts("sink").executed == count);
        ports.extend(status().workers.iter().filter_map(|worker| Some(worker.address?.port())));
        pids.extend(status().workers.iter().filter_map(|worker| worker.pid));
        running.control().stop()?;
        finish(running)?;
    }
    assert_eq!((ports.len(), pids.len()), (4, 5));
    assert!(ports.iter().all(|port| (6700..6800).contains(port)), "{ports:?}");
    Ok(())
}

#[test]
fn a_worker_that_comes_to_the_wrong_topology_first_says_what_to_do() -> Result {
    let _first = start_workers(&topology("first", 1)?, Config::new())?;
    let error = start_workers(&topology("second", 1)?, Config::new()).unwrap_err();
    assert!(error.to_string().contains("pass them all to `serve_if_worker`"), "{error}");
    Ok(())
}
