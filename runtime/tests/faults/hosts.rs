//! Two supervisors as two hosts, on loopback addresses. One is the test, and the other its child.

use std::{collections::BTreeSet, net::TcpListener, time::Duration};

use eyewall_runtime::{
    ControlError, Next, Rebalance, RunError,
    status::{State, Transport},
};
use nix::sys::signal::Signal;

use crate::{
    counting::{self, check_totals},
    rig::{Notes, Rig, wait_for_flow, wait_until_whole},
    support::{Event, ScriptedBolt, each, finish, spout, wait_until},
};

/// Returns a prefix of loopback addresses that no other test uses, so that a free port stays free.
fn own_network() -> String {
    format!("127.{}.{}", fastrand::u8(1..), fastrand::u8(..))
}

/// The hosts `a`, which leads, and `b`. Even workers are on `a`, and odd ones on `b`.
pub struct Hosts(String);

impl Hosts {
    pub fn new(keys: &str) -> Self {
        let network = own_network();
        let address = |host| TcpListener::bind(format!("{network}.{host}:0"))?.local_addr();
        let (a, b) = (address(1).unwrap(), address(2).unwrap());
        Self(format!(
            "topology.hosts: [{{name: a, address: '{a}'}}, {{name: b, address: '{b}'}}], {keys}"
        ))
    }

    pub fn on(&self, host: &str) -> String {
        format!("supervisor.host.name: {host}, {}", self.0)
    }
}

#[test]
fn two_hosts_count_exactly_over_ring_shm_and_tcp() {
    let rig = Rig::new(counting::declare);
    for (first, second) in [("a", "b"), ("b", "a")] {
        let hosts = Hosts::new("topology.workers: 3, test.count: 5000");
        let mut other = rig.spawn(&hosts.on(first));
        let status = finish(rig.start(&hosts.on(second))).unwrap();
        assert!(other.wait().success());
        assert_eq!(check_totals(&rig.notes), 5000);

        assert!(status.workers.iter().map(|worker| &worker.host).eq(["a", "b", "a"]));
        for lane in &status.lanes {
            let expected = match [lane.from, lane.to].map(|id| status.executors[id].worker) {
                [from, to] if from == to => Transport::Ring,
                [1, _] | [_, 1] => Transport::Tcp,
                _ => Transport::Shm,
            };
            assert_eq!(lane.transport, expected);
        }
        assert_eq!(BTreeSet::from_iter(status.lanes.iter().map(|lane| lane.transport)).len(), 3);
    }
}

#[test]
fn commands_from_a_following_host_reach_all_and_state_outlasts_a_move_between_hosts() {
    let (rig, mut total) = (Rig::new(counting::declare), 0);
    let hosts = Hosts::new("topology.workers: 2");
    // As on real hosts, neither sees the other's directory.
    let on = |host| format!("{}, topology.state.dir: {:?}", hosts.on(host), rig.path().join(host));
    for _ in 0..2 {
        let mut leader = rig.spawn(&on("a"));
        let running = rig.start(&on("b"));
        let control = running.control();
        for workers in [4, 1, 3, 1] {
            wait_for_flow(control, "count");
            control.rebalance(Rebalance::new().workers(workers).executors("count", 5)).unwrap();
            assert_eq!(control.status().unwrap().workers.len(), workers);
        }
        wait_for_flow(control, "count");
        rig.notes.clear("deactivated");
        control.deactivate().unwrap();
        rig.notes.wait_for("deactivated", 2);
        assert_eq!(control.status().unwrap().state, State::Inactive);
        assert_eq!(running.stop().unwrap().state, State::Stopped);
        assert!(leader.wait().success());
        let before = std::mem::replace(&mut total, check_totals(&rig.notes));
        assert!(total > before);
    }
}

#[test]
fn a_signal_on_one_host_stops_both() {
    let rig = Rig::new(counting::declare);
    let hosts = Hosts::new("topology.workers: 2");
    let mut follower = rig.spawn(&hosts.on("b"));
    let running = rig.start(&hosts.on("a"));
    follower.signal(Signal::SIGTERM);
    assert_eq!(finish(running).unwrap().state, State::Stopped);
    assert!(follower.wait().success());
    check_totals(&rig.notes);
}

#[test]
fn a_failure_on_one_host_is_the_error_of_both() {
    let rig = Rig::new(|topology| {
        let idle = topology.spout("a", |_| spout::<u64>(|_, _| Ok(Next::Idle))).stream();
        let refuse = |_: &_| Err::<ScriptedBolt<u64, u64>, _>("no database");
        topology.bolt("b", refuse).shuffle(&idle);
    });
    let hosts = Hosts::new("topology.workers: 2");
    let mut leader = rig.spawn(&hosts.on("a"));
    let error = rig.try_start(&hosts.on("b")).unwrap_err().to_string();
    assert_eq!(error, r#""b" task 2 failed: no database"#);
    assert!(!leader.wait().success());
    assert_eq!(leader.stderr(), [error]);
}

/// A spout that notes how far it has sent and goes on from there, a relay and a journal.
pub fn journal() -> Rig {
    Rig::new(|topology| {
        let numbers = topology.spout("a", |task| {
            let notes = Notes::of(task);
            let (mut number, mut pending) = (notes.lines("acked").len() as u64, false);
            spout::<u64>(move |event, out| {
                match event {
                    Event::Next if !pending => out.emit_tracked(number, number),
                    Event::Next | Event::Resolved((_, Some(_))) => {}
                    Event::Resolved((_, None)) => {
                        notes.add("acked", number);
                        number += 1;
                    }
                }
                pending = event == Event::Next;
                Ok(Next::Idle)
            })
        });
        let relay = topology.bolt("b", |_| each(|number, out| out.emit(number)));
        let relayed =
            relay.tasks(4).replaceable().shuffle(&numbers.replaceable().stream()).stream();
        let journal = topology.bolt("c", |task| {
            let notes = Notes::of(task);
            each(move |number, _| notes.add("arrived", number))
        });
        journal.replaceable().global(&relayed);
    })
}

fn restart_twice(restarted: &str, own: &str) {
    let (rig, hosts) = (journal(), Hosts::new("topology.workers: 2"));
    let mut other = rig.spawn(&hosts.on(restarted));
    let running = rig.start(&hosts.on(own));
    let control = running.control();
    control.rebalance(Rebalance::new().workers(4).executors("b", 4)).unwrap();
    let layout = || {
        let status = control.status().unwrap();
        let ours = status.workers.iter().filter(|worker| worker.host == own).map(|w| w.pid);
        let executors = status.executors.iter().map(|e| (e.tasks.clone(), e.worker));
        (ours.collect::<Vec<_>>(), executors.collect::<Vec<_>>())
    };
    let before = layout();
    for _ in 0..2 {
        let theirs = || {
            let workers = control.status().map(|status| status.workers).unwrap_or_default();
            let pids = workers.into_iter().filter(|worker| worker.host == restarted);
            pids.filter_map(|worker| worker.pid).collect::<BTreeSet<_>>()
        };
        let old = theirs();
        drop(other);
        other = rig.spawn(&hosts.on(restarted));
        wait_until("it has new workers", || theirs().difference(&old).count() == 2);
        wait_until_whole(control);
        rig.notes.wait_for("acked", rig.notes.lines("acked").len() + 20);
        assert_eq!(layout(), before, "the placement and the other host's workers go on");
    }
    control.rebalance(Rebalance::new().workers(2)).unwrap();
    running.stop().unwrap();
    assert!(other.wait().success());
    let (acked, arrived) = (rig.notes.numbers("acked"), rig.notes.numbers("arrived"));
    assert!(BTreeSet::from_iter(acked).is_subset(&BTreeSet::from_iter(arrived)));
}

#[test]
fn a_restarted_following_supervisor_rejoins_with_the_current_placement() {
    restart_twice("b", "a");
}

#[test]
fn a_restarted_leading_supervisor_rejoins_with_the_current_placement() {
    restart_twice("a", "b");
}

#[test]
fn without_its_leader_a_host_refuses_commands_and_can_still_be_stopped() {
    let (rig, hosts) = (journal(), Hosts::new("topology.workers: 2"));
    let leader = rig.spawn(&hosts.on("a"));
    let running = rig.start(&hosts.on("b"));
    drop(leader);
    let refusal = running.control().stop_within(Duration::from_millis(100)).unwrap_err();
    assert!(matches!(refusal, ControlError::Unreachable { .. } | ControlError::Ended), "{refusal}");
    let error = finish(running).unwrap_err();
    assert!(matches!(error, RunError::System { .. }), "{error}");
}

#[test]
fn a_worker_with_no_free_slot_calls_a_rebalance_off_and_the_next_one_works() {
    let (rig, ip) = (Rig::new(counting::declare), format!("{}.1", own_network()));
    let [first, second] = [(); 2].map(|()| TcpListener::bind((ip.as_str(), 0)).unwrap());
    let slots = [&first, &second].map(|slot| slot.local_addr().unwrap().port());
    drop(first);
    let running = rig.start(&format!(
        "topology.hosts: [{{name: a, address: '{ip}:1', slots: {slots:?}}}], \
         supervisor.host.name: a, topology.transport: tcp"
    ));
    let grow = || running.control().rebalance(Rebalance::new().workers(2));
    let refusal = grow().unwrap_err().to_string();
    assert!(refusal.contains("called off: worker 1 found no free slot"), "{refusal}");
    drop(second);
    grow().unwrap();
    running.stop().unwrap();
    check_totals(&rig.notes);
}
