//! What each key does, and what is said when one is wrong.

use std::{collections::BTreeSet, net::TcpListener};

use eyewall_runtime::{
    status::{Status, Transport},
    *,
};

use crate::{building::idle, support::*};

const SEND: &str = "topology.executor.send.buffer.size";
const RECEIVE: &str = "topology.executor.receive.buffer.size";
const SLOTS: &str = "supervisor.slots.ports";

/// Runs two spout executors into four bolt executors.
fn two_by_four(config: Config) -> Result<Status, RunError> {
    run(config, |topology| {
        let from = topology.spout("from", Numbers::new(0..100).open()).executors(2).stream();
        topology.bolt("to", idle).executors(4).tasks(6).shuffle(&from);
    })
}

fn error(assignment: &str) -> String {
    two_by_four(Config::new().assign(assignment).unwrap()).unwrap_err().to_string()
}

fn lane_sizes(status: &Status) -> Vec<usize> {
    let lanes = status.lanes.iter().filter(|lane| !lane.carries_acks);
    Vec::from_iter(lanes.map(|lane| lane.capacity).collect::<BTreeSet<_>>())
}

#[test]
fn executors_are_dealt_out_to_the_workers_in_turn() {
    for (workers, places) in [(1, [0; 6]), (4, [0, 1, 2, 3, 0, 1]), (7, [0, 1, 2, 3, 4, 5])] {
        let status = two_by_four(Config::new().set("topology.workers", workers)).unwrap();
        assert_eq!((status.workers.len(), status.counts("to").executed), (workers, 100));
        assert!(status.executors.iter().map(|executor| executor.worker).eq(places));
        for lane in status.lanes {
            let local = places[lane.from] == places[lane.to];
            assert_eq!(lane.transport, if local { Transport::Ring } else { Transport::Shm });
        }
    }
}

#[test]
fn a_lane_takes_the_smaller_share_of_its_two_buffers() {
    let sizes = |config| lane_sizes(&two_by_four(config).unwrap());
    assert_eq!(sizes(Config::new()), [16384 * 64 / 4]);
    assert_eq!(sizes(Config::new().set(SEND, 1024)), [1024 * 64 / 4]);
    assert_eq!(sizes(Config::new().set(RECEIVE, 1024)), [1024 * 64 / 2]);
    assert_eq!(sizes(Config::new().set(SEND, 1)), [4096]);

    let status = run(Config::new(), |topology| {
        let from = topology.spout("from", Numbers::new(0..1).open()).stream();
        topology.bolt("default", idle).executors(2).shuffle(&from);
        topology.bolt("own", idle).config(RECEIVE, 512).shuffle(&from);
    });
    assert_eq!(lane_sizes(&status.unwrap()), [512 * 64, 256 << 10], "a third is rounded down");
}

#[test]
fn either_executor_buffer_sets_how_far_a_spout_runs_ahead() {
    for (key, slots) in [(SEND, 256), (RECEIVE, 1024)] {
        on_each_transport(|config| {
            let gate = Gate::default();
            let running = start(config.set(key, slots), |topology| {
                let from = topology.spout("from", Numbers::new(0..u64::MAX).open());
                // Tuples that a shared thread packs take less room.
                let from = from.own_threads().stream();
                let gate = gate.clone();
                let stuck = topology.bolt("stuck", move |_| {
                    let gate = gate.clone();
                    each(move |_, _| gate.pass())
                });
                stuck.own_threads().shuffle(&from);
            });
            // A slot holds four numbers, and one more is set aside.
            let emitted = || running.control().status().unwrap().counts("from").emitted;
            wait_until("the lane fills", || emitted() > 4 * slots - 8);
            assert!(settled(emitted) <= 4 * slots + 1);
            gate.open();
        });
    }
}

#[test]
fn the_network_buffers_bound_what_is_received_and_on_its_way() {
    const BATCH: u64 = 64 << 10;
    let network = |receiver: u64, transfer: u64| {
        let config = over(Transport::Tcp).set("topology.receiver.buffer.size", receiver);
        let status = run(config.set("topology.transfer.buffer.size", transfer), |topology| {
            let from = topology.spout("from", |_| {
                spout::<[u8]>(|_, out| {
                    (0..20).for_each(|_| out.emit(&[0; 400_000]));
                    Ok(Next::Finished)
                })
            });
            topology.bolt("to", |_| bolt::<[u8], ()>(|_, _| Ok(()))).shuffle(&from.stream());
        });
        let workers = status.unwrap().workers;
        let [sending, receiving] = [0, 1].map(|worker| workers[worker].network.clone().unwrap());
        assert_eq!(receiving.receive_bytes, receiver * BATCH);
        assert_eq!(sending.transfer_bytes, transfer * BATCH);
        (receiving.peak_receive_bytes, sending.peak_transfer_bytes, receiving.driver)
    };
    let (received, on_its_way, _) = network(1, 32);
    assert!(received <= BATCH && on_its_way > 3 * BATCH, "{received} {on_its_way}");
    let (_, on_its_way, _) = network(8, 3);
    assert!(on_its_way <= 3 * BATCH, "{on_its_way}");
    wait_until("several buffers are in use at once", || {
        let (received, _, driver) = network(8, 32);
        assert!(received <= 8 * BATCH);
        // It is the kernel that fills several, and only under io_uring.
        received > BATCH || driver == "epoll"
    });
}

#[test]
fn a_worker_listens_on_the_first_of_its_slots_that_is_free() {
    let bind = || TcpListener::bind("127.0.0.1:0").unwrap();
    let port = |listener: &TcpListener| listener.local_addr().unwrap().port();
    let topology = build(|t| drop(t.spout("idle", |_| spout::<u64>(|_, _| Ok(Next::Idle)))));
    let listens_on = |slots: Vec<u16>| {
        let config = over(Transport::Tcp).set("topology.workers", 1).set(SLOTS, slots);
        let running = topology.start_local(config)?;
        Ok::<_, RunError>(running.control().status().unwrap().workers[0].address.unwrap().port())
    };
    let busy = bind();
    let error = listens_on(vec![port(&busy)]).unwrap_err().to_string();
    assert!(error.contains("no free slot"), "{error}");
    // Somebody else may take a port between its release and the worker's start.
    wait_until("it takes the free slot", || {
        let free = port(&bind());
        listens_on(vec![port(&busy), free]) == Ok(free)
    });
}

#[test]
fn more_workers_than_slots_is_an_error() {
    let config = Config::new().set(SLOTS, [6700, 6701]).set("topology.workers", 3);
    let expected = "topology.workers is 3, but supervisor.slots.ports has slots for only 2";
    assert_eq!(two_by_four(config).unwrap_err().to_string(), expected);
    assert!(error("supervisor.slots.ports=[1, 1]").ends_with("must not list 1 twice"));
    assert!(error("supervisor.slots.ports=[65536]").contains("must be a list of ports"));
}

#[test]
fn the_parallelism_cap_lowers_tasks_and_executors() {
    let status = two_by_four(Config::new().set("topology.max.task.parallelism", 3)).unwrap();
    assert!(status.executors.iter().map(|executor| executor.tasks.len()).eq([1; 5]));
    assert_eq!(status.counts("to").executed, 100);
}

#[test]
fn every_wait_strategy_delivers() {
    for wait in ["adaptive", "spin", "yield", "sleep"] {
        let status = two_by_four(over(Transport::Shm).set("topology.wait.strategy", wait));
        assert_eq!(status.unwrap().counts("to").executed, 100);
    }
}

#[test]
fn a_size_that_is_no_power_of_two_gets_the_nearest_that_are() {
    for key in [SEND, RECEIVE, "topology.receiver.buffer.size"] {
        let advice = "it must be a power of two: the nearest are 512 and 1024";
        assert_eq!(error(&format!("{key}=1000")), format!("{key} is 1000, but {advice}"));
        assert!(error(&format!("{key}=0")).ends_with("the nearest is 1"));
    }
}

#[test]
fn a_value_out_of_range_is_refused_with_its_key() {
    let wrong = [
        "topology.workers=0",
        "topology.workers=1.5",
        "topology.workers=two",
        "topology.workers=[2]",
        "topology.transport=udp",
        "topology.receiver.buffer.size=65536",
        "topology.transfer.buffer.size=0",
        "topology.transfer.buffer.size=1048577",
        "topology.executor.send.buffer.size=33554432",
        "topology.executor.receive.buffer.size=-8",
        "topology.max.tuple.bytes=1073741825",
        "topology.acker.executors=-1",
        "topology.max.spout.pending=0",
        "topology.max.spout.pending=16777217",
        "topology.max.task.parallelism=0",
        "topology.message.timeout.secs=NaN",
        "topology.message.timeout.secs=1e10",
        "topology.tick.tuple.freq.secs=0.0009",
        "topology.enable.message.timeouts=perhaps",
        "topology.wait.strategy=com.lmax.disruptor.Nothing",
    ];
    for assignment in wrong {
        let (error, (key, _)) = (error(assignment), assignment.split_once('=').unwrap());
        assert!(error.starts_with(&format!("{key} is ")), "{error}");
    }
}

#[test]
fn the_largest_values_work() {
    let config = over(Transport::Tcp)
        .set("topology.transfer.buffer.size", 1 << 20)
        .set("topology.max.tuple.bytes", 1 << 30)
        .set("topology.max.spout.pending", 1 << 24)
        .set("topology.message.timeout.secs", 1e9)
        .set("topology.stop.timeout.secs", 1e9)
        .set("topology.tick.tuple.freq.secs", 1e9);
    for config in [config.clone().set(SEND, 1 << 24), config.set(RECEIVE, 1 << 24)] {
        assert_eq!(two_by_four(config).unwrap().counts("to").executed, 100);
    }
}

#[test]
fn a_near_miss_gets_a_suggestion() {
    for key in ["topology.worker", "topology.wokrers", "Topology.Workers", "TOPOLOGY_WORKERS"] {
        let expected = format!("there is no key {key:?}; did you mean topology.workers?");
        assert_eq!(error(&format!("{key}=2")), expected);
    }
}

#[test]
fn storms_other_keys_get_one_notice_and_a_users_own_get_none() {
    let notices = |yaml| warnings(|| drop(two_by_four(Config::from_yaml(yaml).unwrap()).unwrap()));
    assert_eq!(notices("alerts.threshold: 3\ntopology.workers: 1"), [""; 0]);
    let storms = "nimbus.seeds: [a]\nui.port: 1\ntopology.debug: no\nworker.childopts: -Xmx1g";
    assert!(matches!(&notices(storms)[..], [one] if one.contains("passing over 4 of Storm's")));
}

#[test]
fn a_components_own_mistake_names_it() {
    let error = |key: &str| {
        let status = run(Config::new(), |topology| {
            topology.spout("from", Numbers::new(0..1).open()).config(key, 3);
        });
        status.unwrap_err().to_string()
    };
    assert!(error(SEND).starts_with("component \"from\": topology.executor.send"));
    assert!(error("topology.workers").ends_with("only the whole topology can set it"));
}
