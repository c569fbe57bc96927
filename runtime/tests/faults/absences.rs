//! Hosts that die at a bad moment, leave on purpose, or do not belong.

use std::{collections::BTreeSet, time::Duration};

use eyewall_runtime::{Bolt, Output, Result, status::State};
use nix::sys::signal::Signal;

use crate::{
    counting::{self, check_totals},
    hosts::{Hosts, journal},
    rig::{Notes, Rig, get, wait_for_flow, wait_until_whole},
    support::{Numbers, finish, wait_until},
};

/// Does not return from `close` until the test lets it.
struct SlowToClose(Notes);

impl Bolt for SlowToClose {
    type In = u64;
    type Out = ();

    fn execute(&mut self, _: u64, _: &mut Output<()>) -> Result {
        Ok(())
    }

    fn close(&mut self) -> Result {
        self.0.add("closing", "");
        self.0.wait_for("go", 1);
        Ok(())
    }
}

#[test]
fn a_run_ends_although_its_leader_is_restarted_while_tasks_close() {
    let rig = Rig::new(|topology| {
        let numbers = topology.spout("a", Numbers::new(0..100).open()).replaceable().stream();
        topology.bolt("b", |task| SlowToClose(Notes::of(task))).global(&numbers);
    });
    let hosts = Hosts::new("topology.workers: 2");
    let leader = rig.spawn(&hosts.on("a"));
    let mut follower = rig.spawn(&hosts.on("b"));
    rig.notes.wait_for("closing", 1);
    drop(leader);
    let mut leader = rig.spawn(&hosts.on("a"));
    rig.notes.add("go", "");
    assert!(leader.wait().success() && follower.wait().success());
    assert_eq!(rig.notes.lines("closing").len(), 1);
}

#[test]
fn each_host_can_leave_and_come_back_without_ending_the_run() {
    let rig = journal();
    for (leaving, staying) in [("b", "a"), ("a", "b")] {
        let hosts = Hosts::new("topology.workers: 2, supervisor.on.sigterm: leave");
        let mut other = rig.spawn(&hosts.on(leaving));
        let running = rig.start(&hosts.on(staying));
        let more_acks = || rig.notes.wait_for("acked", rig.notes.lines("acked").len() + 20);
        more_acks();
        other.signal(Signal::SIGTERM);
        assert!(other.wait().success());

        other = rig.spawn(&hosts.on(leaving));
        let is_back = || {
            let workers = running.control().status().map(|status| status.workers);
            workers.is_ok_and(|workers| workers.iter().any(|worker| worker.restarts == 1))
        };
        wait_until("the host is back", is_back);
        wait_until_whole(running.control());
        more_acks();
        assert_eq!(running.stop().unwrap().state, State::Stopped);
        assert!(other.wait().success());
    }
    let arrived = BTreeSet::from_iter(rig.notes.numbers("arrived"));
    assert!(BTreeSet::from_iter(rig.notes.numbers("acked")).is_subset(&arrived));
}

#[test]
fn a_host_whose_leaving_would_lose_state_stops_the_topology_instead() {
    let rig = Rig::new(counting::declare);
    let hosts = Hosts::new("topology.workers: 2, supervisor.on.sigterm: leave");
    let mut follower = rig.spawn(&hosts.on("b"));
    let running = rig.start(&hosts.on("a"));
    wait_for_flow(running.control(), "count");
    follower.signal(Signal::SIGTERM);
    assert_eq!(finish(running).unwrap().state, State::Stopped);
    assert!(follower.wait().success());
    check_totals(&rig.notes);
}

#[test]
fn a_follower_serves_the_metrics_of_its_own_workers_while_the_leader_is_away() {
    let rig = journal();
    let hosts = Hosts::new("topology.workers: 2, topology.metrics.address: 0");
    let leader = rig.spawn(&hosts.on("a"));
    let running = rig.start(&hosts.on("b"));
    rig.notes.wait_for("acked", 5);
    drop(leader);

    let (code, page) = get(&running, "/metrics");
    assert_eq!(code, 200, "{page}");
    assert!(page.contains("\neyewall_worker_up{topology=\"test\",worker=\"1\"} 1\n"), "{page}");
    let executed = page.lines().filter(|line| line.starts_with("eyewall_task_executed_total"));
    let counts = executed.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap());
    assert!(counts.sum::<u64>() >= 5, "{page}");
}

#[test]
fn a_dead_host_is_named_in_the_status_and_by_a_stop_that_it_holds_up() {
    let rig = journal();
    let hosts = Hosts::new("topology.workers: 2");
    let follower = rig.spawn(&hosts.on("b"));
    let running = rig.start(&hosts.on("a"));
    drop(follower);

    let problem = r#"the supervisor of the host "b" does not answer"#;
    wait_until("it is missed", || running.control().status().unwrap().problems(None) == [problem]);
    running.control().stop_within(Duration::from_millis(100)).unwrap();
    let error = finish(running).unwrap_err().to_string();
    assert_eq!(error, format!("cannot drain the topology within 100ms: {problem}"));
}

#[test]
fn hosts_that_disagree_say_so_and_name_their_format() {
    let rig = journal();
    let hosts = Hosts::new("topology.workers: 2");
    let leader = rig.spawn(&hosts.on("a"));
    let follower =
        rig.spawn(&hosts.on("b").replace("name: b, address", "slots: [0], name: b, address"));
    for (supervisor, other) in [(leader, "b"), (follower, "a")].iter() {
        wait_until("the refusal is printed", || !supervisor.stderr().is_empty());
        let line = &supervisor.stderr()[0];
        assert!(line.starts_with(&format!("eyewall: the host {other:?} runs another")), "{line}");
        assert!(line.contains("format 2"), "{line}");
    }
}
