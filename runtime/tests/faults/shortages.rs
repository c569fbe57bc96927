//! A system that is short of descriptors, memory or a port, for a moment or for good.

use std::{net::TcpListener, process, thread};

use eyewall_runtime::{Next, Rebalance};
use nix::sys::signal::Signal;

use crate::{
    counting::{self, check_totals},
    rig::{Notes, Program, Rig, catches, is_alive, send, wait_for_flow},
    support::{Log, Numbers, each, settled, spout, wait_until},
};

/// Sets a soft limit of a process. `resource` is its name in `prlimit`.
fn set_limit(pid: u32, resource: &str, limit: u32) {
    let arguments = [format!("--pid={pid}"), format!("--{resource}={limit}:")];
    assert!(process::Command::new("prlimit").args(arguments).status().unwrap().success());
}

#[track_caller]
fn wait_for_warning(program: &Program, text: &str) {
    wait_until(&format!("it warns {text:?}"), || program.stderr().concat().contains(text));
}

#[test]
fn a_metrics_port_that_is_still_taken_is_waited_for() {
    let rig = Rig::new(counting::declare);
    // No other test uses this address, so none can be given the port in between.
    let predecessor = TcpListener::bind("127.0.14.1:0").unwrap();
    let address = predecessor.local_addr().unwrap();
    let keys = format!("topology.metrics.address: '{address}', test.count: 100");
    let mut supervisor = rig.spawn_logging(&keys, "");
    wait_for_warning(&supervisor, "cannot serve metrics");
    drop(predecessor);
    assert!(supervisor.wait().success());
    assert_eq!(check_totals(&rig.notes), 100);
}

#[test]
fn a_start_waits_for_each_descriptor_that_it_needs() {
    let rig = Rig::new(counting::declare);
    // The standard streams take three descriptors, and each listener takes one.
    let cases = [
        ("topology.metrics.address: '127.0.0.1:0'", "cannot open the control socket"),
        ("", "could not be started (cannot start a worker: Too many open files"),
    ];
    for (keys, warning) in cases {
        let keys = format!("topology.worker.max.restarts: 1000, test.count: 100, {keys}");
        let mut supervisor = rig.spawn_logging(&keys, "ulimit -S -n 4");
        wait_for_warning(&supervisor, warning);
        set_limit(supervisor.pid(), "nofile", 256);
        assert!(supervisor.wait().success());
        assert_eq!(check_totals(&rig.notes), 100);
    }
}

#[test]
fn a_worker_that_cannot_map_the_mesh_of_a_rebalance_tries_again() {
    // These tasks open no file, so only the mesh meets the shortage.
    let rig = Rig::new(|topology| {
        let numbers = Numbers::new(0..u64::MAX).tracked(&Log::default());
        let numbers = topology.spout("a", numbers.open()).stream();
        let sink = topology.bolt("count", |_| each(|_, _| {}));
        sink.replaceable().executors(2).tasks(4).shuffle(&numbers);
    });
    let mut supervisor = rig.spawn_logging("topology.workers: 2", "");
    let control = rig.connect();
    wait_for_flow(&control, "count");
    let worker = control.status().unwrap().workers[1].pid.unwrap();
    set_limit(worker, "nofile", 3);
    thread::scope(|scope| {
        scope.spawn(|| control.rebalance(Rebalance::new().executors("count", 4)).unwrap());
        wait_for_warning(&supervisor, "cannot map shared memory");
        set_limit(worker, "nofile", 256);
    });
    wait_for_flow(&control, "count");
    assert_eq!(control.status().unwrap().workers[1].pid, Some(worker));
    control.stop().unwrap();
    assert!(supervisor.wait().success());
}

#[test]
fn a_restart_that_the_system_refuses_is_tried_again() {
    let rig = Rig::new(|topology| {
        topology.spout("a", |task| {
            Notes::of(task).add("opened", process::id());
            spout::<u64>(|_, _| Ok(Next::Idle))
        });
    });
    let supervisor = rig.spawn("topology.worker.max.restarts: 1000");
    // By then the supervisor has opened all the descriptors that it needs for itself.
    wait_until("the start is over", || catches(supervisor.pid(), Signal::SIGTERM));
    let worker = rig.notes.numbers("opened")[0] as u32;
    set_limit(supervisor.pid(), "nofile", 3);
    send(worker, Signal::SIGKILL);
    wait_until("the worker is dead", || !is_alive(worker));
    for _ in 0..3 {
        assert_eq!(settled(|| rig.notes.lines("opened").len()), 1);
    }
    set_limit(supervisor.pid(), "nofile", 256);
    rig.notes.wait_for("opened", 2);
}

#[test]
fn a_start_that_runs_out_of_descriptors_says_so() {
    let rig = Rig::new(counting::declare);
    let mut failures = 0;
    let spawn = |limit| rig.spawn_with_open_files("topology.workers: 4, test.count: 1", limit);
    // Each waits for some seconds before it gives up, so they run side by side.
    let supervisors: Vec<_> = (8..=14).map(|limit| (limit, spawn(limit))).collect();
    for (limit, mut supervisor) in supervisors {
        if !supervisor.wait().success() {
            failures += 1;
            let errors = supervisor.stderr().join("\n");
            assert!(errors.contains("Too many open files"), "with {limit}: {errors}");
        }
    }
    assert!(failures > 0);
}

#[test]
fn shared_memory_that_the_system_refuses_is_asked_for_again_within_a_limit() {
    let rig = Rig::new(counting::declare);
    // The limit on a file's size holds for shared memory too. It leaves room for the log.
    let spawn = || {
        rig.spawn_logging("topology.workers: 2, test.count: 100", "trap '' XFSZ; ulimit -S -f 8")
    };
    let refusal = "cannot make the workers' shared memory";
    let mut refused_for_good = spawn();

    let mut refused_at_first = spawn();
    wait_for_warning(&refused_at_first, refusal);
    set_limit(refused_at_first.pid(), "fsize", 1 << 30);
    assert!(refused_at_first.wait().success());
    assert_eq!(check_totals(&rig.notes), 100);

    assert!(!refused_for_good.wait().success());
    assert!(refused_for_good.stderr().iter().any(|line| line.starts_with(refusal)));
}
