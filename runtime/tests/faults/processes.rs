//! Worker processes that fork, are paused, or cannot start.

use std::{process, time::Duration};

use eyewall_runtime::{ControlError, Rebalance};
use nix::{
    libc,
    sys::signal::{self, Signal},
    unistd::{ForkResult, fork},
};

use crate::{
    counting::{self, check_totals},
    rig::{Notes, Rig, TRANSPORTS, is_alive, kill_worker_of, pause, send, wait_for_flow},
    support::{DEADLINE, Log, Numbers, each, finish},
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
