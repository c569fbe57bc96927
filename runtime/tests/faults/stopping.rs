//! Signals, and stops that go wrong.

use std::{process, thread, time::Duration};

use eyewall_runtime::{Bolt, Context, Drain, Output, Rebalance, Result, RunError};
use nix::sys::signal::Signal;

use crate::{
    counting::{self, check_totals},
    rig::{Notes, Rig, TRANSPORTS, catches, is_alive, send, wait_for_flow},
    support::{Numbers, finish, wait_until},
};

/// Does what `test.trouble` says if it is the bolt `c`, and notes that it is closed.
struct Troubled(Context);

impl Troubled {
    fn is(&self, trouble: &str) -> bool {
        let chosen: Option<String> = self.0.config().get("test.trouble").unwrap();
        self.0.component() == "c" && chosen.as_deref() == Some(trouble)
    }
}

impl Bolt for Troubled {
    type In = u64;
    type Out = u64;

    fn execute(&mut self, number: u64, out: &mut Output<u64>) -> Result {
        while self.is("stuck") {
            Notes::of(&self.0).add("stuck", process::id());
            thread::sleep(Duration::from_secs(600));
        }
        out.emit(number);
        Ok(())
    }

    fn finish(&mut self, _: Drain, _: &mut Output<u64>) -> Result {
        assert!(!self.is("panic"), "a test's panic");
        Ok(())
    }

    fn close(&mut self) -> Result {
        if self.is("exit") {
            process::exit(3);
        }
        Notes::of(&self.0).add("closed", self.0.component());
        Ok(())
    }
}

/// A chain from the spout `a`, through `b` and `c`, to `d`.
fn troubled() -> Rig {
    Rig::new(|topology| {
        let mut stream = topology.spout("a", Numbers::new(0..u64::MAX).open()).stream();
        for name in ["b", "c", "d"] {
            let bolt = topology.bolt(name, |task| Troubled(task.clone())).shuffle(&stream);
            // `c` can be stuck in a call, which would also stop any executor on the same thread.
            stream = if name == "c" { bolt.own_threads() } else { bolt }.stream();
        }
    })
}

fn closed(rig: &Rig) -> Vec<String> {
    let mut closed = rig.notes.lines("closed");
    closed.sort();
    closed
}

#[test]
fn sigterm_and_ctrl_c_drain_and_exit() {
    let rig = Rig::new(counting::declare);
    for signal in [Signal::SIGTERM, Signal::SIGINT] {
        let mut supervisor = rig.spawn("topology.workers: 3, topology.stop.timeout.secs: 600");
        supervisor.signal(signal);
        assert!(supervisor.wait().success());
        check_totals(&rig.notes);
    }
}

#[test]
fn workers_leave_signals_to_their_supervisor_and_start_leaves_them_to_the_program() {
    let rig = Rig::new(counting::declare);
    let running = rig.start("topology.workers: 2");
    for worker in running.control().status().unwrap().workers {
        for signal in [Signal::SIGTERM, Signal::SIGINT] {
            assert!(!catches(process::id(), signal));
            send(worker.pid.unwrap(), signal);
        }
    }
    assert!(running.stop().unwrap().workers.iter().all(|worker| worker.restarts == 0));
    check_totals(&rig.notes);
}

#[test]
fn a_second_signal_does_not_wait_for_the_drain() {
    let rig = troubled();
    let mut supervisor =
        rig.spawn("test.trouble: stuck, topology.workers: 2, topology.stop.timeout.secs: 600");
    rig.notes.wait_for("stuck", 1);
    // The signals differ, because the kernel may merge two of the same kind.
    supervisor.signal(Signal::SIGINT);
    supervisor.signal(Signal::SIGTERM);
    assert_eq!(supervisor.wait().code(), Some(1));
    assert_eq!(supervisor.stderr(), ["the run was aborted"]);
    assert!(!is_alive(rig.notes.numbers("stuck")[0] as u32));
}

/// STORM-2176.
#[test]
fn a_stop_with_full_lanes_names_the_stuck_task_and_closes_the_others_once() {
    let rig = troubled();
    for (transport, rig) in TRANSPORTS.map(|transport| (transport, rig.fresh())) {
        let running = rig.start(&format!(
            "test.trouble: stuck, topology.workers: 2, topology.transport: {transport}"
        ));
        let blocked = || running.control().status().unwrap().executors[1].blocked;
        rig.notes.wait_for("stuck", 1);
        wait_until("the lanes are full", || blocked() > Duration::from_millis(20));
        running.control().stop_within(Duration::from_millis(300)).unwrap();
        let error = finish(running).unwrap_err();
        let RunError::StopTimedOut { tasks, .. } = &error else { panic!("{error}") };
        assert_eq!(tasks[0].to_string(), r#""c" task 3"#);
        assert_eq!(closed(&rig), ["b", "d"]);
        assert!(!is_alive(rig.notes.numbers("stuck")[0] as u32));
    }
}

/// STORM-2176.
#[test]
fn a_panic_during_a_stop_names_the_task_and_closes_the_others_once() {
    let rig = troubled();
    let error = rig.start("test.trouble: panic, topology.workers: 2").stop().unwrap_err();
    assert_eq!(error.to_string(), r#""c" task 3 panicked: a test's panic"#);
    assert_eq!(closed(&rig), ["b", "d"]);
}

#[test]
fn a_death_while_tasks_are_closed_is_an_error() {
    let rig = troubled();
    let error = rig.start("test.trouble: exit, topology.workers: 2").stop();
    assert_eq!(error.unwrap_err().to_string(), "worker 0 exited with status 3");
}

#[test]
fn a_worker_that_dies_as_it_is_retired_holds_no_rebalance_up() {
    let rig = troubled();
    let running = rig.start("test.trouble: exit, topology.workers: 3");
    running.control().rebalance(Rebalance::new().workers(2).force(true)).unwrap();
    wait_for_flow(running.control(), "d");
}
