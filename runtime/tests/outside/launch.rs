//! Which topology a new worker serves, and how long the worker lives.

use std::{env, process, thread};

use eyewall_runtime::{Config, RunError, Topology, serve_if_worker, testing::start_workers};

use crate::{
    program::{Program, status_field},
    support::{DEADLINE, Numbers, build, finish, wait_until},
};

/// All of these have the same name and shape.
fn counting_to(count: u64) -> Topology {
    build(|topology| drop(topology.spout("in", Numbers::new(0..count).open())))
}

fn emitted_by(topology: &Topology) -> Result<u64, RunError> {
    Ok(finish(start_workers(topology, Config::new())?)?.counts("in").emitted)
}

#[test]
fn of_listed_topologies_with_one_name_each_runs_as_itself() {
    let topologies = [3, 5, 7].map(counting_to);
    serve_if_worker(&topologies.each_ref());
    let emitted = [2, 0, 1, 2].map(|index| emitted_by(&topologies[index]).unwrap());
    assert_eq!(emitted, [7, 3, 5, 7]);
}

#[test]
fn a_topology_that_a_worker_would_take_for_an_earlier_one_is_refused() {
    Program::define(|| {
        let first = counting_to(3);
        assert_eq!(first.run(Config::new()).unwrap().counts("in").emitted, 3);
        let error = counting_to(5).run(Config::new()).unwrap_err().to_string();
        assert!(error.contains(r#"an earlier topology that is also named "test""#), "{error}");
        assert_eq!(first.run(Config::new()).unwrap().counts("in").emitted, 3);
    });
    assert!(Program::spawn(&[]).wait().success());
}

#[test]
fn a_topology_may_be_built_once_for_the_workers_and_again_to_run_it() {
    serve_if_worker(&[&counting_to(3)]);
    assert_eq!(emitted_by(&counting_to(3)), Ok(3));
    assert!(emitted_by(&counting_to(5)).is_err());
}

#[test]
fn a_worker_that_is_still_in_main_dies_with_its_supervisor() {
    Program::define(|| {
        if env::args().next().unwrap().starts_with("eyewall-worker") {
            Program::note("worker", process::id());
            thread::sleep(2 * DEADLINE);
        }
        counting_to(1).run(Config::new()).unwrap();
    });
    let mut program = Program::spawn(&[]);
    let worker = program.wait_for_note("worker");
    program.kill();
    wait_until("the worker has died", || {
        status_field(&worker, "State").is_none_or(|state| state.starts_with(['Z', 'X']))
    });
}
