//! Each grouping, on each transport.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::atomic::{AtomicUsize, Ordering},
};

use eyewall_runtime::{status::Transport, *};

use crate::support::*;

const TASKS: usize = 5;
const COUNT: u64 = 3000;

#[derive(Clone, Copy, Debug)]
struct Arrival {
    number: u64,
    sender: TaskId,
    index: usize,
    worker: usize,
}

fn record(log: &Log<Arrival>) -> impl Fn(&Context) -> ScriptedBolt<u64, u64> + use<> {
    let log = log.clone();
    move |task| {
        let (log, index, worker) = (log.clone(), task.task_index(), task.worker());
        each(move |number, out| {
            log.push(Arrival { number, sender: out.source().unwrap().task, index, worker });
        })
    }
}

/// Sends tracked numbers from tasks 1 and 2 to five tasks on three executors, and checks what holds
/// for any grouping: the order between each pair of tasks, and one ack for each number.
fn arrivals(config: Config, grouping: Grouping<u64>) -> Vec<Arrival> {
    let (log, outcomes) = (Log::default(), Log::default());
    let wanted = config.get("topology.transport").unwrap().unwrap_or("ring".to_owned());
    let status = run(smallest_buffers(config), |topology| {
        let from = topology.spout("from", Numbers::new(0..COUNT).tracked(&outcomes).open());
        let to = topology.bolt("to", record(&log)).executors(3).tasks(TASKS);
        to.subscribe(&from.executors(2).stream(), grouping);
    });
    assert!(status.unwrap().lanes.iter().any(|lane| lane.transport.to_string() == wanted));
    assert!(outcomes.sorted_by(|(id, _)| *id).into_iter().eq((0..COUNT).map(|id| (id, None))));
    let mut last = BTreeMap::new();
    for Arrival { number, sender, index, .. } in log.all() {
        assert_eq!(u64::from(sender), 1 + number % 2);
        assert!(last.insert((sender, index), number) < Some(number), "{number} came out of order");
    }
    log.sorted_by(|arrival| (arrival.number, arrival.index))
}

/// Likewise, for a grouping that sends each number to one task.
fn once_each(config: Config, grouping: Grouping<u64>) -> Vec<Arrival> {
    let arrivals = arrivals(config, grouping);
    assert!(arrivals.iter().map(|arrival| arrival.number).eq(0..COUNT));
    arrivals
}

fn shares(arrivals: &[Arrival]) -> [usize; TASKS] {
    std::array::from_fn(|index| arrivals.iter().filter(|arrival| arrival.index == index).count())
}

#[test]
fn shuffle_is_exactly_even() {
    on_each_transport(|config| {
        assert_eq!(shares(&once_each(config, Grouping::shuffle())), [600; TASKS]);
    });
}

#[test]
fn none_spreads_at_random() {
    on_each_transport(|config| {
        // Nine standard deviations either way.
        let shares = shares(&once_each(config, Grouping::none()));
        assert!(shares.iter().all(|share| (400..800).contains(share)), "{shares:?}");
    });
}

#[test]
fn global_takes_the_first_task() {
    on_each_transport(|config| {
        assert_eq!(shares(&once_each(config, Grouping::global())), [3000, 0, 0, 0, 0]);
    });
}

#[test]
fn all_copies_to_every_task() {
    on_each_transport(|config| {
        let copies = arrivals(config, Grouping::all()).into_iter().map(|a| (a.number, a.index));
        assert!(copies.eq((0..COUNT).flat_map(|number| (0..TASKS).map(move |i| (number, i)))));
    });
}

#[test]
fn fields_takes_a_key_to_one_task_from_every_sender() {
    on_each_transport(|config| {
        for Arrival { number, index, .. } in once_each(config, Grouping::fields(|n| Key::of(n / 8)))
        {
            assert_eq!(index, Key::of(number / 8).task_index(TASKS));
        }
    });
}

#[test]
fn partial_key_splits_a_hot_key_over_two_tasks() {
    on_each_transport(|config| {
        let mut hot = shares(&once_each(config.clone(), Grouping::partial_key(|_| Key::of("hot"))));
        hot.sort_unstable();
        assert_eq!(hot, [0, 0, 0, 1500, 1500]);

        let mut tasks_of = BTreeMap::<_, BTreeSet<_>>::new();
        for arrival in once_each(config, Grouping::partial_key(|n| Key::of(n % 31))) {
            tasks_of.entry(arrival.number % 31).or_default().insert(arrival.index);
        }
        assert!(tasks_of.values().all(|tasks| tasks.len() <= 2), "{tasks_of:?}");
    });
}

#[test]
fn partial_key_works_with_a_single_task() {
    let seen = Log::default();
    let status = run(Config::new(), |topology| {
        let from = topology.spout("from", Numbers::new(0..10).open()).stream();
        topology.bolt("to", sink(&seen)).subscribe(&from, Grouping::partial_key(|n| Key::of(n)));
    });
    status.unwrap();
    assert!(seen.all().into_iter().eq(0..10));
}

#[test]
fn local_or_shuffle_stays_in_the_senders_worker() {
    on_each_transport(|config| {
        let workers = config.get("topology.workers").unwrap().unwrap_or(1);
        let arrivals = once_each(config, Grouping::local_or_shuffle());
        assert!(arrivals.iter().all(|a| a.worker == (a.sender as usize - 1) % workers));
        let even = if workers == 1 { [600; TASKS] } else { [500, 500, 750, 750, 500] };
        assert_eq!(shares(&arrivals), even);
    });
}

#[test]
fn local_or_shuffle_leaves_a_worker_that_has_no_task() {
    for transport in [Transport::Shm, Transport::Tcp] {
        let log = Log::default();
        let status = run(over(transport).set("topology.workers", 3), |topology| {
            let from = topology.spout("from", Numbers::new(0..100).open()).stream();
            let to = topology.bolt("to", record(&log)).executors(2);
            to.subscribe(&from, Grouping::local_or_shuffle());
        });
        status.unwrap();
        assert_eq!(shares(&log.all()), [50, 50, 0, 0, 0]);
    }
}

#[test]
fn load_aware_delivers_each_tuple_once() {
    on_each_transport(|config| drop(once_each(config, Grouping::load_aware())));
}

#[test]
fn load_aware_goes_round_a_task_that_is_stuck() {
    // Each lane holds 8,192 numbers, and under shuffle each task would get 10,000.
    let taken_by_the_other = |config: Config| {
        let (gate, quick) = (Gate::default(), Log::default());
        let running = start(config.set("topology.executor.send.buffer.size", 4096), |topology| {
            let from = topology.spout("from", Numbers::new(0..20_000).open()).stream();
            let (gate, quick) = (gate.clone(), quick.clone());
            let to = topology.bolt("to", move |task| {
                let (gate, quick, stuck) = (gate.clone(), quick.clone(), task.task_index() == 0);
                each(move |number, _| if stuck { gate.pass() } else { quick.push(number) })
            });
            to.executors(2).own_threads().subscribe(&from, Grouping::load_aware());
        });
        settled(|| quick.count());
        gate.open();
        assert_eq!(finish(running).unwrap().counts("to").executed, 20_000);
        quick.count()
    };
    // On a busy machine the other task can be just as stuck for a while.
    on_each_transport(|config| {
        wait_until("the other task takes most", || taken_by_the_other(config.clone()) > 11_000);
    });
}

#[test]
fn load_aware_waits_only_when_every_lane_is_full() {
    // The sender is a spout, which sets tuples aside, and then a bolt, which may wait in its emit.
    for through_a_bolt in [false, true] {
        let (gate, quick) = (Gate::default(), Log::default());
        let running = start(smallest_buffers(Config::new()), |topology| {
            let mut from = topology.spout("from", Numbers::new(0..20_000).open()).stream();
            if through_a_bolt {
                from =
                    topology.bolt("pass", |_| each(|n, out| out.emit(n))).shuffle(&from).stream();
            }
            let (gate, quick) = (gate.clone(), quick.clone());
            let to = topology.bolt("to", move |task| {
                let (gate, quick, stuck) = (gate.clone(), quick.clone(), task.task_index() < 4);
                each(move |number, _| if stuck { gate.pass() } else { quick.push(number) })
            });
            to.executors(6).own_threads().subscribe(&from, Grouping::load_aware());
        });
        // Each stuck task's lane holds 256 numbers.
        quick.wait_for(20_000 - 4 * 256);
        gate.open();
        assert_eq!(finish(running).unwrap().counts("to").executed, 20_000);
    }
}

#[test]
fn a_tuple_for_many_targets_is_encoded_once() {
    static ENCODINGS: AtomicUsize = AtomicUsize::new(0);

    struct Counted;

    impl Tuple for Counted {
        type View<'a> = ();

        fn schema() -> String {
            "Counted".into()
        }

        fn size((): &()) -> usize {
            0
        }

        fn write((): &(), _: &mut [u8]) -> Result<(), tuple::TupleError> {
            ENCODINGS.fetch_add(1, Ordering::Relaxed);
            Ok(())
        }

        fn read(_: &[u8]) -> Result<(), tuple::TupleError> {
            Ok(())
        }
    }

    let status = run(Config::new(), |topology| {
        let once = topology.spout("once", |_| {
            spout::<Counted>(|event, out| {
                if event == Event::Next {
                    out.emit_tracked(0, ());
                }
                Ok(Next::Finished)
            })
        });
        let sink = |_: &Context| bolt::<Counted, ()>(|_, _| Ok(()));
        topology.bolt("all", sink).executors(2).tasks(5).all(&once.stream());
        topology.bolt("one", sink).shuffle(&once.stream());
    });
    let status = status.unwrap();
    assert_eq!((status.counts("all").executed, status.counts("once").acked), (5, 1));
    assert_eq!(ENCODINGS.load(Ordering::Relaxed), 1);
}

#[test]
fn custom_takes_a_tuple_to_any_number_of_tasks() {
    let chosen = |number: u64| (0..TASKS).filter(move |bit| number >> bit & 1 == 1);
    on_each_transport(|config| {
        let grouping = Grouping::custom(move |&number: &u64, targets: &mut Targets| {
            assert_eq!((targets.tasks(), u64::from(targets.sender())), (TASKS, 1 + number % 2));
            chosen(number).for_each(|index| targets.add(index));
        });
        let copies = arrivals(config, grouping).into_iter().map(|a| (a.number, a.index));
        assert!(copies.eq((0..COUNT).flat_map(|number| chosen(number).map(move |i| (number, i)))));
    });
}

#[test]
fn direct_takes_a_tuple_to_the_task_that_is_named() {
    on_each_transport(|config| {
        let (log, outcomes) = (Log::default(), Log::default());
        let status = run(config, |topology| {
            let from = topology.spout("from", Numbers::new(0..500).tracked(&outcomes).open());
            let route = topology.bolt("route", |task| {
                let first = task.tasks_of("to").unwrap().start;
                each(move |n, out| out.direct(first + n as u32 / 100).emit(n))
            });
            let to = topology.bolt("to", record(&log)).executors(3).tasks(TASKS);
            to.subscribe(&route.shuffle(&from.stream()).stream(), Grouping::direct());
        });
        assert_eq!(status.unwrap().counts("from").acked, 500);
        let by_task = log.sorted_by(|a| a.index).into_iter().map(|a| (a.index as u64, a.number));
        assert!(by_task.eq((0..500).map(|number| (number / 100, number))));
    });
}

#[test]
fn a_tuple_that_no_task_can_take_is_an_error() {
    let error = |task: Option<TaskId>, grouping| {
        let failed = run(Config::new(), |topology| {
            let from = topology.spout("from", move |_| {
                spout::<u64>(move |_, out| {
                    match task {
                        Some(task) => out.direct(task).emit(0),
                        None => out.emit(0),
                    }
                    Ok(Next::Finished)
                })
            });
            topology.bolt("to", |_| each(|_, _| ())).subscribe(&from.stream(), grouping);
        });
        failed.unwrap_err().to_string()
    };
    assert!(error(None, Grouping::direct()).contains("each emit must name a task"));
    assert!(error(Some(3), Grouping::direct()).contains("task 3 has no direct subscription"));
    assert!(error(Some(2), Grouping::shuffle()).contains("task 2 has no direct subscription"));
    let past_the_end = Grouping::custom(|_: &u64, targets: &mut Targets| targets.add(1));
    assert!(error(None, past_the_end).contains("chose index 1, but \"to\" has 1 tasks"));
}

#[test]
fn each_subscriber_of_a_stream_has_its_own_grouping() {
    on_each_transport(|config| {
        let (once, everywhere) = (Log::default(), Log::default());
        let status = run(config, |topology| {
            let from = topology.spout("from", Numbers::new(0..100).open()).stream();
            topology.bolt("once", sink(&once)).executors(2).shuffle(&from);
            topology.bolt("all", sink(&everywhere)).tasks(2).subscribe(&from, Grouping::all());
        });
        status.unwrap();
        assert!(once.sorted().into_iter().eq(0..100));
        assert!(everywhere.sorted().into_iter().eq((0..200).map(|n| n / 2)));
    });
}
