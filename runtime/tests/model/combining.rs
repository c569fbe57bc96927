//! Senders fold the values of equal keys before a keyed exchange.

use std::{collections::BTreeMap, time::Duration};

use eyewall_runtime::*;

use crate::support::*;

type Pair = (u64, u64);

fn add(total: &mut u64, more: u64) {
    *total += more;
}

/// Opens bolts that turn each number into a pair of its remainder and itself.
fn keyed(keys: u64) -> impl Fn(&Context) -> ScriptedBolt<u64, Pair> {
    move |_| {
        bolt(move |call, out| {
            if let Call::Execute(number) = call {
                out.emit((number % keys, number));
            }
            Ok(())
        })
    }
}

/// Opens bolts that log each partial result with their index, and fail those that `fails` picks.
fn totals(
    log: &Log<(usize, Pair)>,
    fails: fn(u64) -> bool,
) -> impl Fn(&Context) -> ScriptedBolt<Pair, ()> + use<> {
    let log = log.clone();
    move |task| {
        let (log, index) = (log.clone(), task.task_index());
        bolt(move |call: Call<Pair>, out| {
            match call {
                Call::Execute((key, _)) if fails(key) => out.fail(),
                Call::Execute(pair) => log.push((index, pair)),
                _ => {}
            }
            Ok(())
        })
    }
}

#[test]
fn partial_results_add_up_at_the_task_of_their_key() {
    const NUMBERS: u64 = 60_000;

    on_each_transport(|config| {
        for keys in [7, 20_000] {
            let partials = Log::default();
            let status = run(config.clone(), |topology| {
                let numbers = topology.spout("numbers", Numbers::new(0..NUMBERS).open()).stream();
                let pairs =
                    topology.bolt("key", keyed(keys)).executors(2).tasks(3).shuffle(&numbers);
                let sum = topology.bolt("sum", totals(&partials, |_| false)).executors(2).tasks(3);
                sum.combining(&pairs.stream(), add);
            });
            assert_eq!(status.unwrap().counts("key").emitted, NUMBERS);
            let mut sums = BTreeMap::new();
            for (task, (key, partial)) in partials.all() {
                assert_eq!(task, Key::of(key).task_index(3));
                *sums.entry(key).or_insert(0) += partial;
            }
            let expected = (0..keys).map(|key| (key, (key..NUMBERS).step_by(keys as usize).sum()));
            assert!(sums.into_iter().eq(expected));
            assert!(keys > 7 || partials.all().len() < NUMBERS as usize / 2);
        }
    });
}

#[test]
fn a_root_is_acked_or_failed_with_the_partial_result_that_it_went_into() {
    on_each_transport(|config| {
        let outcomes = Log::default();
        let status = run(config, |topology| {
            let numbers =
                topology.spout("numbers", Numbers::new(0..20_000).tracked(&outcomes).open());
            let pairs = topology.bolt("key", keyed(10)).tasks(2).shuffle(&numbers.stream());
            let sum = topology.bolt("sum", totals(&Log::default(), |key| key == 3)).executors(2);
            sum.combining(&pairs.stream(), add);
        });
        status.unwrap();
        let mut outcomes = outcomes.all();
        outcomes.sort_by_key(|outcome| outcome.0);
        let expected = (0..20_000).map(|id| (id, (id % 10 == 3).then_some(Failure::Failed)));
        assert!(outcomes.into_iter().eq(expected));
    });
}

#[test]
fn a_partial_result_may_outgrow_the_limit_for_one_emit() {
    let lengths = Log::default();
    let status = run(Config::new().set("topology.max.tuple.bytes", 100), |topology| {
        let once = topology.spout("once", |_| {
            spout::<(u8, String)>(|_, out| {
                for _ in 0..100 {
                    out.emit((0, "ten bytes.".to_owned()));
                }
                Ok(Next::Finished)
            })
        });
        let lengths = lengths.clone();
        let measure = move |_: &Context| {
            let lengths = lengths.clone();
            bolt::<(u8, String), ()>(move |call, _| {
                if let Call::Execute((_, text)) = call {
                    lengths.push(text.len());
                }
                Ok(())
            })
        };
        topology.bolt("join", measure).combining(&once.stream(), |all, more| *all += &more);
    });
    status.unwrap();
    assert_eq!(lengths.all(), [1000]);
}

#[test]
fn calls_that_turn_slow_do_not_hold_partial_results_back() {
    let partials = Log::default();
    let _running = start(Config::new(), |topology| {
        let numbers = topology.spout("numbers", Numbers::new(0..u64::MAX).open()).stream();
        let turning = topology.bolt("turning", |_| {
            bolt::<u64, Pair>(|call, out| {
                if let Call::Execute(100_000..) = call {
                    std::thread::sleep(Duration::from_millis(5));
                    out.emit((0, 1));
                }
                Ok(())
            })
        });
        let pairs = turning.shuffle(&numbers).stream();
        topology.bolt("sum", totals(&partials, |_| false)).combining(&pairs, add);
    });
    let (_, (_, slow_calls)) = partials.wait_for(1)[0];
    assert!(slow_calls < 200, "{slow_calls}");
}

#[test]
fn an_idle_sender_strands_no_partial_result() {
    for keys in [1, 1000] {
        let partials = Log::default();
        let _running = start(Config::new(), |topology| {
            let once = topology.spout("once", move |_| {
                spout::<Pair>(move |_, out| {
                    for key in 0..keys {
                        out.emit((key, 2));
                        out.emit((key, 3));
                    }
                    Ok(Next::IdleFor(Duration::MAX))
                })
            });
            topology.bolt("sum", totals(&partials, |_| false)).combining(&once.stream(), add);
        });
        assert!(partials.wait_for(keys as usize).iter().all(|(_, (_, total))| *total == 5));
    }
}
