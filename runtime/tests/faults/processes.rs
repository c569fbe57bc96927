//! Worker processes that fork, are paused, or cannot start.

use std::{process, time::Duration};

use eyewall_runtime::{ControlError, Next, Rebalance};
use nix::{
    libc,
    sys::signal::{self, Signal},
    unistd::{ForkResult, fork},
};

use crate::{
    counting::{self, check_totals},
    rig::{Notes, Rig, TRANSPORTS, is_alive, kill_worker_of, pause, send, wait_for_flow},
    support::{DEADLINE, Log, Numbers, each, finish, settled, spout, wait_until},
};

#[test]
fn a_death_is_noticed_while_a_forked_child_holds_the_socket() {
    let rig = Rig::new(|topology| {
        let numbers = Numbers::new(0..u64::MAX).tracked(&Log::default());
        let numbers = topology.spout("a", numbers.open()).stream();
        let forking = topology.bolt("b", |task| {
            let notes = Notes::of(task);
            if !notes.has("child") {
                // SAFETY: the child calls only `sleep` and `_exit`, which are async-signal-safe.
                match unsafe { fork() }.unwrap() {
                    // SAFETY: neither call has a precondition.
                    ForkResult::Child => unsafe {
                        libc::sleep(2 * DEADLINE.as_secs() as u32);
                        libc::_exit(0)
                    },
                    ForkResult::Parent { child } => notes.add("child", child),
                }
            }
            each(|_, _| {})
        });
        forking.replaceable().shuffle(&numbers);
    });
    let running = rig.start("topology.workers: 2");
    let child = rig.notes.numbers("child")[0] as u32;
    kill_worker_of(running.control(), "b");
    assert!(is_alive(child));
    send(child, Signal::SIGKILL);
    wait_for_flow(running.control(), "b");
    assert_eq!(running.stop().unwrap().workers[1].restarts, 1);
}

#[test]
fn commands_never_wait_for_a_paused_worker_and_it_is_not_killed() {
    let rig = Rig::new(counting::declare);
    let running = rig.start("topology.workers: 2");
    let control = running.control();
    let pid = control.status().unwrap().workers[1].pid.unwrap();
    pause(pid);
    // This is many times what the worker's socket holds.
    for _ in 0..1000 {
        control.deactivate().unwrap();
        control.activate().unwrap();
    }
    send(pid, Signal::SIGCONT);
    wait_for_flow(control, "count");
    assert_eq!(running.stop().unwrap().workers[1].restarts, 0);
    check_totals(&rig.notes);
}

#[test]
fn a_drain_that_a_paused_worker_holds_up_names_that_worker_and_no_task() {
    let rig = Rig::new(counting::declare);
    let running = rig.start("topology.workers: 2");
    let control = running.control();
    pause(control.status().unwrap().workers[1].pid.unwrap());
    let cause = r#"worker 1 on the host "localhost" does not answer"#;

    // This sends the poll that the worker leaves unanswered.
    control.status().unwrap();
    let rebalance = Rebalance::new().executors("count", 4).timeout(Duration::from_millis(1200));
    let error = control.rebalance(rebalance).unwrap_err();
    assert!(matches!(error, ControlError::CalledOff(_)), "{error}");
    assert!(error.to_string().ends_with(cause), "{error}");

    control.stop_within(Duration::from_millis(100)).unwrap();
    let error = finish(running).unwrap_err().to_string();
    assert_eq!(error, format!("cannot drain the topology within 100ms: {cause}"));
}

#[test]
fn a_worker_killed_during_the_first_start_is_restarted_but_one_that_exits_fails_it() {
    let rig = Rig::new(|topology| {
        let numbers = topology.spout("a", Numbers::new(0..100).open()).stream();
        let sink = topology.bolt("b", |task| {
            let notes = Notes::of(task);
            notes.add("opened", "");
            if notes.has("exit") {
                process::exit(3);
            }
            if notes.lines("opened").len() == 1 {
                signal::raise(Signal::SIGKILL).unwrap();
            }
            each(move |number, _| notes.add("arrived", number))
        });
        sink.shuffle(&numbers);
    });
    for (transport, rig) in TRANSPORTS.map(|transport| (transport, rig.fresh())) {
        let keys = format!("topology.workers: 2, topology.transport: {transport}");
        assert_eq!(finish(rig.start(&keys)).unwrap().workers[1].restarts, 1);
        assert!(rig.notes.numbers("arrived").into_iter().eq(0..100));

        rig.notes.add("exit", "");
        assert_eq!(rig.try_start(&keys).unwrap_err().to_string(), "worker 1 exited with status 3");
        assert_eq!(rig.notes.lines("opened").len(), 3);
    }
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
    let limit_descriptors = |limit: u32| {
        let limit = [format!("--pid={}", supervisor.pid()), format!("--nofile={limit}:")];
        assert!(process::Command::new("prlimit").args(limit).status().unwrap().success());
    };
    rig.notes.wait_for("opened", 1);
    let worker = rig.notes.numbers("opened")[0] as u32;
    limit_descriptors(3);
    send(worker, Signal::SIGKILL);
    wait_until("the worker is dead", || !is_alive(worker));
    for _ in 0..3 {
        assert_eq!(settled(|| rig.notes.lines("opened").len()), 1);
    }
    limit_descriptors(256);
    rig.notes.wait_for("opened", 2);
}

#[test]
fn a_start_that_runs_out_of_descriptors_says_so() {
    let rig = Rig::new(counting::declare);
    let mut failures = 0;
    for limit in 8..=14 {
        let mut supervisor = rig.spawn_with_open_files("topology.workers: 4, test.count: 1", limit);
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
    wait_until("it is refused", || refused_at_first.stderr().concat().contains(refusal));
    let limit = [format!("--pid={}", refused_at_first.pid()), format!("--fsize={}:", 1 << 30)];
    assert!(process::Command::new("prlimit").args(limit).status().unwrap().success());
    assert!(refused_at_first.wait().success());
    assert_eq!(check_totals(&rig.notes), 100);

    assert!(!refused_for_good.wait().success());
    assert!(refused_for_good.stderr().iter().any(|line| line.starts_with(refusal)));
}
