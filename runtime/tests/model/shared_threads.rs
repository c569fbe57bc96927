//! Executors that share their worker's threads.

use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use eyewall_runtime::*;
use nix::{sched, unistd::Pid};

use crate::support::*;

fn threads(count: impl Into<Value>) -> Config {
    Config::new().set("topology.worker.threads", count)
}

/// Opens bolts that pass numbers on, and log their component, their index and their thread.
fn noting(
    log: &Log<(String, usize, String)>,
) -> impl Fn(&Context) -> ScriptedBolt<u64, u64> + use<> {
    let log = log.clone();
    move |task| {
        let thread = thread::current().name().unwrap().to_owned();
        log.push((task.component().to_owned(), task.task_index(), thread));
        each(|number, out| out.emit(number))
    }
}

#[test]
fn the_nth_executors_share_the_nth_thread_unless_they_ask_for_their_own() {
    let opened = Log::default();
    let status = run(threads(2), |topology| {
        let numbers = topology.spout("a", Numbers::new(0..100).open()).stream();
        let b = topology.bolt("b", noting(&opened)).executors(3).shuffle(&numbers).stream();
        let c = topology.bolt("c", noting(&opened)).own_threads().shuffle(&b).stream();
        topology.bolt("d", noting(&opened)).shuffle(&c);
    });
    let status = status.unwrap();
    let opened: BTreeSet<_> =
        opened.all().iter().map(|it| format!("{}{} {}", it.0, it.1, it.2)).collect();
    let expected = ["b0 shared-0", "b1 shared-1", "b2 shared-0", "c0 c-5", "d0 shared-0"];
    assert!(opened.iter().eq(expected), "{opened:?}");
    let shown: Vec<_> = status.executors.iter().map(|executor| executor.thread).collect();
    assert_eq!(shown, [Some(0), Some(0), Some(1), Some(0), None, Some(0)]);
    assert_eq!(status.counts("d").executed, 100);
}

#[test]
fn auto_divides_the_cores_among_the_workers() {
    let cores = thread::available_parallelism().unwrap().get();
    for workers in [1, 2] {
        let status = run(threads("auto").set("topology.workers", workers), |topology| {
            topology.spout("a", Numbers::new(0..1).open()).executors(2 * cores);
        });
        let executors = status.unwrap().executors;
        let used: BTreeSet<_> = executors.iter().map(|executor| executor.thread.unwrap()).collect();
        assert_eq!(used.len(), (cores / workers).max(1));
    }
}

#[test]
fn pinned_threads_have_one_core_each() {
    let cores = || {
        let allowed = sched::sched_getaffinity(Pid::from_raw(0)).unwrap();
        (0..sched::CpuSet::count())
            .filter(|&core| allowed.is_set(core).unwrap())
            .collect::<Vec<_>>()
    };
    let seen = Log::default();
    let status = run(threads(2).set("topology.worker.pin.threads", true), |topology| {
        let seen = seen.clone();
        let numbers = topology.spout("a", Numbers::new(0..2).open()).stream();
        let note = move |_: &Context| {
            let seen = seen.clone();
            each(move |_, _| seen.push(cores()))
        };
        topology.bolt("b", note).executors(2).shuffle(&numbers);
    });
    status.unwrap();
    let expected: BTreeSet<_> = cores().into_iter().take(2).map(|core| vec![core]).collect();
    assert_eq!(seen.all().into_iter().collect::<BTreeSet<_>>(), expected);
}

#[test]
fn bad_thread_settings_are_refused() {
    let pinned_alone = Config::new().set("topology.worker.pin.threads", true);
    for config in [threads(0), threads("many"), threads(1.5), pinned_alone] {
        let topology = build(|topology| drop(topology.spout("a", Numbers::new(0..1).open())));
        let error = topology.run_local(config).unwrap_err().to_string();
        assert!(error.contains("topology.worker.threads"), "{error}");
    }
}

#[test]
fn one_thread_carries_floods_and_large_tuples_through_the_smallest_lanes() {
    let outcomes = Log::default();
    let sizes = Log::default();
    let status = run(smallest_buffers(threads(1)), |topology| {
        let numbers = topology.spout("a", Numbers::new(0..3).tracked(&outcomes).open()).stream();
        let flood = topology.bolt("flood", |_| {
            bolt::<u64, [u8]>(|call, out| {
                if let Call::Execute(_) = call {
                    for index in 0..10_000 {
                        out.emit(&vec![0; if index % 5000 == 1 { 300_000 } else { index % 20 }]);
                    }
                }
                Ok(())
            })
        });
        let pass = topology.bolt("pass", |_| {
            bolt::<[u8], [u8]>(|call, out| {
                if let Call::Execute(bytes) = call {
                    out.emit(bytes);
                    out.unanchored().emit(bytes);
                }
                Ok(())
            })
        });
        let pass = pass.shuffle(&flood.shuffle(&numbers).stream()).stream();
        let sizes = sizes.clone();
        let measure = move |_: &Context| {
            let sizes = sizes.clone();
            bolt::<[u8], ()>(move |call, _| {
                if let Call::Execute(bytes) = call {
                    sizes.push(bytes.len());
                }
                Ok(())
            })
        };
        topology.bolt("sink", measure).shuffle(&pass);
    });
    status.unwrap();
    let size = |index: usize| if index % 5000 == 1 { 300_000 } else { index % 20 };
    let expected = (0..30_000).flat_map(|index| [size(index % 10_000); 2]);
    assert!(sizes.all().into_iter().eq(expected));
    assert_eq!(outcomes.all(), [(0, None), (1, None), (2, None)]);
}

#[test]
fn packed_tuples_keep_their_order_across_streams_and_tasks() {
    const ODD: Port<u64> = Port::new("odd");
    const EVERYONE: Port<u64> = Port::new("everyone");

    let seen = Log::default();
    let status = run(threads(2), |topology| {
        let source = topology.spout("a", |_| {
            let mut numbers = 0..20_000;
            spout::<u64>(move |_, out| {
                let Some(number) = numbers.next() else { return Ok(Next::Finished) };
                match number % 97 {
                    0 => out.to(EVERYONE).emit(number),
                    1..20 => out.to(ODD).emit(number),
                    _ => out.emit(number),
                }
                Ok(Next::Emitted)
            })
        });
        let source = source.tasks(2);
        let seen = seen.clone();
        let note = move |task: &Context| {
            let (seen, receiver) = (seen.clone(), task.task_id());
            each(move |number, out| seen.push((out.source().unwrap().task, receiver, number)))
        };
        let sink = topology.bolt("b", note).executors(2).tasks(3).shuffle(&source.stream());
        sink.shuffle(&source.port(ODD)).all(&source.port(EVERYONE));
    });
    status.unwrap();
    let mut seen = seen.all();
    assert_eq!(seen.len(), 2 * (20_000 + 2 * 20_000_usize.div_ceil(97)));
    // The sort is stable, so each pair of tasks keeps the order of arrival.
    seen.sort_by_key(|&(sender, receiver, _)| (sender, receiver));
    assert!(seen.is_sorted());
}

#[test]
fn a_failure_in_the_middle_of_a_pack_spares_the_other_tasks_tuples() {
    let seen = Log::default();
    let status = run(threads(1), |topology| {
        let numbers = topology.spout("a", Numbers::new(0..10_000).open()).stream();
        let seen = seen.clone();
        let frail = move |_: &Context| {
            let seen = seen.clone();
            each(move |number, _| {
                assert_ne!(number, 5000, "as intended");
                seen.push(number);
            })
        };
        let frail = topology.bolt("b", frail).tasks(2).replaceable().on_failure(OnFailure::Rebuild);
        frail.shuffle(&numbers);
    });
    assert!(matches!(status, Err(RunError::Lost { .. })), "{status:?}");
    let odd = seen.all().into_iter().filter(|number| number % 2 == 1);
    assert!(odd.eq((1..10_000).step_by(2)));
    let even = seen.all().into_iter().filter(|number| number % 2 == 0).collect::<Vec<_>>();
    assert!(even.is_sorted_by(|a, b| a < b) && even[2499] == 4998);
}

#[test]
fn a_task_that_holds_up_its_thread_is_named() {
    let gate = Gate::default();
    let running = start(threads(1), |topology| {
        let numbers = topology.spout("a", Numbers::new(0..1).open()).stream();
        let gate = gate.clone();
        let blocking = move |_: &Context| {
            let gate = gate.clone();
            each(move |_, _| gate.pass())
        };
        topology.bolt("b", blocking).shuffle(&numbers);
    });
    let holds_thread = || running.control().status().unwrap().executors[1].holds_thread;
    wait_until("the bolt is named", holds_thread);
    gate.open();
    finish(running).unwrap();
}

#[test]
fn calls_that_turn_slow_do_not_starve_the_other_executors() {
    static IS_SLOW: AtomicBool = AtomicBool::new(false);

    let slow_calls = Log::default();
    let ticks = Log::default();
    let _running = start(threads(1), |topology| {
        let numbers = topology.spout("a", Numbers::new(0..u64::MAX).open()).stream();
        let calls = slow_calls.clone();
        let turning = move |_: &Context| {
            let calls = calls.clone();
            each(move |number, _| {
                if number >= 200_000 && calls.all().len() < 1000 {
                    IS_SLOW.store(true, Ordering::Relaxed);
                    calls.push(());
                    thread::sleep(Duration::from_millis(2));
                }
            })
        };
        topology.bolt("b", turning).shuffle(&numbers);
        let (ticks, calls) = (ticks.clone(), slow_calls.clone());
        let ticking = move |_: &Context| {
            let (ticks, calls) = (ticks.clone(), calls.clone());
            bolt::<u64, ()>(move |call, _| {
                if call == Call::Tick && IS_SLOW.load(Ordering::Relaxed) {
                    ticks.push(calls.all().len());
                }
                Ok(())
            })
        };
        let quiet = topology.spout("c", |_| spout::<u64>(|_, _| Ok(Next::Idle))).stream();
        topology.bolt("d", ticking).tick(Duration::from_millis(1)).shuffle(&quiet);
    });
    let slow_calls_before_a_tick = ticks.wait_for(1)[0];
    assert!(slow_calls_before_a_tick < 500, "{slow_calls_before_a_tick}");
}

#[test]
fn a_thread_with_many_lanes_finds_each_tuple_and_each_large_one() {
    for config in [threads(1), threads(2), Config::new()] {
        let status = run(smallest_buffers(config), |topology| {
            let source = topology.spout("a", |_| {
                let mut sizes = [1, 20_000, 1, 30_000].into_iter();
                spout::<[u8]>(move |event, out| {
                    let Some(size) = sizes.next().filter(|_| event == Event::Next) else {
                        return Ok(Next::Finished);
                    };
                    out.emit(&vec![0; size]);
                    Ok(Next::IdleFor(Duration::from_millis(3)))
                })
            });
            let source = source.executors(80).stream();
            topology.bolt("b", |_| bolt::<[u8], ()>(|_, _| Ok(()))).shuffle(&source);
        });
        assert_eq!(status.unwrap().counts("b").executed, 4 * 80);
    }
}
