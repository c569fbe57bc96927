//! Workers that die.

use std::{collections::BTreeSet, process, time::Duration};

use eyewall_runtime::{Context, Next, RunError, Stream, TopologyBuilder};
use nix::sys::signal::{self, Signal};

use crate::{
    counting,
    rig::{
        Notes, Rig, TRANSPORTS, is_alive, kill_worker_of, send, wait_for_flow, wait_until_whole,
    },
    support::{
        Call, Event, Log, Numbers, ScriptedBolt, ScriptedSpout, bolt, each, finish, spout,
        wait_until,
    },
};

fn two_workers(transport: &str) -> String {
    format!("topology.workers: 2, topology.transport: {transport}")
}

fn die() {
    signal::raise(Signal::SIGKILL).unwrap();
}

fn journal(task: &Context) -> ScriptedBolt<u64, u64> {
    let notes = Notes::of(task);
    each(move |number, _| notes.add("arrived", number))
}

fn replayed(topology: &mut TopologyBuilder, count: u64) -> Stream<u64> {
    let numbers = Numbers::new(0..count).tracked(&Log::default()).replayed();
    topology.spout("a", numbers.open()).stream()
}

/// STORM-1609.
#[test]
fn an_idle_worker_that_was_restarted_gets_all_of_the_next_tuples() {
    fn on_request(task: &Context) -> ScriptedSpout<u64> {
        let notes = Notes::of(task);
        spout(move |_, out| {
            if !notes.has("go") {
                return Ok(Next::IdleFor(Duration::from_millis(1)));
            }
            (0..100).for_each(|number| out.emit(number));
            Ok(Next::Finished)
        })
    }
    let rig = Rig::new(|topology| {
        let numbers = topology.spout("b", on_request).stream();
        // One is in a worker with a lower number than the spout's, and one in a higher.
        topology.bolt("a", journal).replaceable().shuffle(&numbers);
        topology.bolt("c", journal).replaceable().shuffle(&numbers);
    });
    for (transport, rig) in TRANSPORTS.map(|transport| (transport, rig.fresh())) {
        let running = rig.start(&format!("topology.workers: 3, topology.transport: {transport}"));
        for component in ["a", "c"] {
            kill_worker_of(running.control(), component);
        }
        wait_until_whole(running.control());
        rig.notes.add("go", "");
        let status = finish(running).unwrap();
        assert_eq!([status.counts("a").executed, status.counts("c").executed], [100, 100]);
        assert_eq!(rig.notes.lines("arrived").len(), 200);
        assert!(status.workers.iter().map(|worker| worker.restarts).eq([1, 0, 1]));
    }
}

#[test]
fn roots_in_a_dead_worker_fail_long_before_their_time_out() {
    let rig = Rig::new(|topology| {
        let numbers = topology.spout("a", |task| {
            let (notes, mut numbers) = (Notes::of(task), 0..10);
            spout::<u64>(move |event, out| {
                if let Event::Resolved((_, failure)) = event {
                    notes.add("outcomes", format!("{failure:?}"));
                }
                numbers.by_ref().for_each(|number| out.emit_tracked(number, number));
                Ok(Next::Idle)
            })
        });
        let keeper = topology.bolt("b", |task| {
            let (notes, mut kept) = (Notes::of(task), Vec::new());
            each(move |number, out| {
                kept.push(out.keep());
                notes.add("arrived", number);
            })
        });
        keeper.replaceable().shuffle(&numbers.stream());
    });
    for (transport, rig) in TRANSPORTS.map(|transport| (transport, rig.fresh())) {
        let running = rig.start(&two_workers(transport));
        rig.notes.wait_for("arrived", 10);
        kill_worker_of(running.control(), "b");
        rig.notes.wait_for("outcomes", 10);
        running.stop().unwrap();
        assert_eq!(rig.notes.lines("outcomes"), ["Some(WorkerDied)"; 10]);
    }
}

#[test]
fn a_finite_run_ends_well_whichever_call_a_worker_dies_in() {
    let rig = Rig::new(|topology| {
        let numbers = replayed(topology, 300);
        let relay = topology.bolt("b", |task| {
            let (notes, mut kept) = (Notes::of(task), Vec::new());
            bolt::<u64, u64>(move |call, out| {
                let name = match call {
                    Call::Execute(150) => "execute",
                    Call::Flush(_) => "flush",
                    Call::Finish(_) => "finish",
                    _ => "",
                };
                if !name.is_empty() && !notes.has(name) {
                    notes.add(name, "died");
                    die();
                }
                match call {
                    Call::Execute(number) => {
                        out.emit(number);
                        kept.push(out.keep());
                    }
                    _ => kept.drain(..).for_each(|input| input.ack(out)),
                }
                Ok(())
            })
        });
        let relayed = relay.replaceable().shuffle(&numbers).stream();
        topology.bolt("c", journal).shuffle(&relayed);
    });
    for (transport, rig) in TRANSPORTS.map(|transport| (transport, rig.fresh())) {
        let status = finish(rig.start(&two_workers(transport))).unwrap();
        assert_eq!((status.workers[1].restarts, status.counts("a").acked), (3, 300));
        assert!(BTreeSet::from_iter(rig.notes.numbers("arrived")).into_iter().eq(0..300));
    }
}

#[test]
fn a_large_tuple_that_a_dead_worker_left_half_written_holds_nothing_up() {
    let rig = Rig::new(|topology| {
        let numbers = replayed(topology, 3);
        let inflate = topology.bolt("b", |task| {
            let notes = Notes::of(task);
            bolt::<u64, [u8]>(move |call, out| {
                if let Call::Execute(number) = call {
                    notes.add("sending", number);
                    out.emit(&vec![number as u8; 1 << 20]);
                }
                Ok(())
            })
        });
        let large = inflate.replaceable().shuffle(&numbers).stream();
        let sink = topology.bolt("c", |task| {
            let notes = Notes::of(task);
            bolt::<[u8], ()>(move |call, _| {
                if let Call::Execute(bytes) = call {
                    notes.wait_for("go", 1);
                    assert_eq!(bytes, vec![bytes[0]; 1 << 20]);
                    notes.add("arrived", bytes[0]);
                }
                Ok(())
            })
        });
        sink.own_threads().shuffle(&large);
    });
    for (transport, rig) in TRANSPORTS.map(|transport| (transport, rig.fresh())) {
        let running = rig.start(&two_workers(transport));
        rig.notes.wait_for("sending", 2);
        kill_worker_of(running.control(), "b");
        rig.notes.add("go", "");
        finish(running).unwrap();
        assert!(BTreeSet::from_iter(rig.notes.numbers("arrived")).into_iter().eq(0..3));
    }
}

#[test]
fn a_crash_loop_ends_the_run_and_says_why() {
    let rig = Rig::new(|topology| {
        let numbers = replayed(topology, 1);
        topology.bolt("b", |_| each(|_, _| process::exit(7))).replaceable().shuffle(&numbers);
    });
    for transport in TRANSPORTS {
        let keys = format!("{}, topology.worker.max.restarts: 3", two_workers(transport));
        assert_eq!(
            rig.try_start(&keys).and_then(finish).unwrap_err().to_string(),
            "worker 1 died 4 times in a row, so the run was ended; it last exited with status 7"
        );
    }
}

#[test]
fn lost_state_makes_a_finite_run_end_with_an_error() {
    let rig = Rig::new(|topology| {
        let numbers = replayed(topology, 100);
        topology.bolt("b", dies_once).shuffle(&numbers);
    });
    let error = finish(rig.start(&two_workers("shm"))).unwrap_err();
    let cause = r#"worker 1 was killed by SIGKILL, and the state of "b" task 2 went with it"#;
    assert_eq!(error, RunError::Lost { cause: cause.into() });
}

#[test]
fn lost_untracked_tuples_make_a_finite_run_end_with_an_error() {
    let rig = Rig::new(|topology| {
        let numbers = topology.spout("a", Numbers::new(0..100).open()).stream();
        topology.bolt("b", dies_once).replaceable().shuffle(&numbers);
    });
    for (transport, rig) in TRANSPORTS.map(|transport| (transport, rig.fresh())) {
        let error = finish(rig.start(&two_workers(transport))).unwrap_err();
        let cause = r#"worker 1 was killed by SIGKILL, perhaps with untracked tuples of "a""#;
        assert_eq!(error, RunError::Lost { cause: cause.into() });
    }
}

fn dies_once(task: &Context) -> ScriptedBolt<u64, u64> {
    let notes = Notes::of(task);
    each(move |number, _| {
        if number == 50 && !notes.has("died") {
            notes.add("died", "");
            die();
        }
    })
}

#[test]
fn no_worker_outlives_its_supervisor() {
    let rig = Rig::new(|topology| {
        let numbers = replayed(topology, u64::MAX);
        let sink = topology.bolt("b", |task| {
            Notes::of(task).add("pids", process::id());
            each(|_, _| {})
        });
        sink.executors(2).shuffle(&numbers);
    });
    let supervisor = rig.spawn("topology.workers: 2");
    rig.notes.wait_for("pids", 2);
    drop(supervisor);
    let pids = rig.notes.numbers("pids");
    wait_until("the workers are gone", || pids.iter().all(|&pid| !is_alive(pid as u32)));
}

#[test]
fn a_paused_worker_is_not_taken_for_dead() {
    let rig = Rig::new(counting::declare);
    for transport in TRANSPORTS {
        let running = rig.start(&two_workers(transport));
        let pid = running.control().status().unwrap().workers[1].pid.unwrap();
        send(pid, Signal::SIGSTOP);
        // This waits for the paused worker's metrics, which never come.
        assert_eq!(running.control().status().unwrap().workers[1].pid, Some(pid));
        send(pid, Signal::SIGCONT);
        wait_for_flow(running.control(), "count");
        running.stop().unwrap();
        counting::check_totals(&rig.notes);
    }
}
