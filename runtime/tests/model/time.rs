//! Ticks and time-outs. A busy machine can make anything late, so punctuality is shown by one good
//! try of many, and earliness is never allowed.

use std::{
    thread,
    time::{Duration, Instant},
};

use eyewall_runtime::*;

use crate::support::*;

const TIMEOUT: &str = "topology.message.timeout.secs";
const TIMED_OUT: Option<Failure> = Some(Failure::TimedOut);

fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// Emits one root after another, and logs the age of each at its time-out.
fn ages(log: &Log<Duration>) -> impl Fn(&Context) -> ScriptedSpout<u64> + use<> {
    let log = log.clone();
    move |_| {
        let (log, mut emitted) = (log.clone(), None);
        spout(move |event, out| {
            match event {
                Event::Next if emitted.is_none() => {
                    emitted = Some(Instant::now());
                    out.emit_tracked(0, 0);
                }
                Event::Next => {}
                Event::Resolved((_, failure)) => {
                    assert_eq!(failure, TIMED_OUT);
                    log.push(emitted.take().unwrap().elapsed());
                }
            }
            Ok(Next::Idle)
        })
    }
}

#[track_caller]
fn assert_punctual(ages: &Log<Duration>, timeout: Duration) {
    let in_time = || ages.all().iter().any(|&age| age <= timeout.mul_f64(1.1));
    wait_until("a time-out fires within a tenth of its setting", in_time);
    assert!(ages.all().iter().all(|&age| age >= timeout), "{:?}", ages.all());
}

fn ticks(log: &Log<Instant>) -> impl Fn(&Context) -> ScriptedBolt<u64, u64> + use<> {
    let log = log.clone();
    move |_| {
        let log = log.clone();
        bolt(move |call, _| {
            if call == Call::Tick {
                log.push(Instant::now());
            }
            Ok(())
        })
    }
}

fn silent(_: &Context) -> ScriptedSpout<u64> {
    spout(|_, _| Ok(Next::Idle))
}

fn keep_for_ever(_: &Context) -> ScriptedBolt<u64, u64> {
    let mut inputs = Vec::new();
    each(move |_, out| inputs.push(out.keep()))
}

#[test]
fn a_time_out_fires_within_a_tenth_of_its_setting() {
    on_each_transport(|config| {
        let log = Log::default();
        let _running = start(config.set(TIMEOUT, 0.4), |topology| {
            let roots = topology.spout("roots", ages(&log)).stream();
            topology.bolt("keep", keep_for_ever).shuffle(&roots);
        });
        assert_punctual(&log, millis(400));
    });
}

#[test]
fn a_stuck_bolt_delays_neither_anothers_ticks_nor_the_spouts_time_outs() {
    let (gate, ticked, timed_out) = (Gate::default(), Log::default(), Log::default());
    let _running = start(smallest_buffers(Config::new()).set(TIMEOUT, 0.4), |topology| {
        let roots = topology.spout("roots", ages(&timed_out)).stream();
        let flood = topology.spout("flood", Numbers::new(0..u64::MAX).open()).stream();
        let gate = gate.clone();
        let stuck = topology.bolt("stuck", move |_| {
            let gate = gate.clone();
            each(move |_, _| gate.pass())
        });
        let blocked = topology.bolt("blocked", |_| each(|number, out| out.emit(number)));
        stuck
            .own_threads()
            .shuffle(&blocked.tick(millis(1)).shuffle(&roots).shuffle(&flood).stream());
        let quiet = topology.spout("quiet", silent).stream();
        topology.bolt("other", ticks(&ticked)).tick(millis(20)).shuffle(&quiet);
    });
    assert_punctual(&timed_out, millis(400));
    let before = ticked.count();
    let on_time = |five: &[Instant]| five[4] - five[0] < millis(90);
    wait_until("five ticks come on time", || ticked.all()[before..].windows(5).any(on_time));
    gate.open();
}

#[test]
fn a_spout_that_is_held_back_by_a_full_lane_still_hears_of_time_outs() {
    on_each_transport(|config| {
        let (gate, outcomes) = (Gate::default(), Log::default());
        let _running = start(smallest_buffers(config).set(TIMEOUT, 0.05), |topology| {
            let (log, gate) = (outcomes.clone(), gate.clone());
            let roots = topology.spout("roots", move |_| {
                let (log, mut root) = (log.clone(), Some(0));
                spout::<u64>(move |event, out| {
                    match (event, root.take()) {
                        (Event::Resolved(outcome), _) => log.push(outcome),
                        (Event::Next, Some(root)) => out.emit_tracked(root, root),
                        (Event::Next, None) => (0..100).for_each(|number| out.emit(number)),
                    }
                    Ok(Next::Emitted)
                })
            });
            let stuck = topology.bolt("stuck", move |_| {
                let gate = gate.clone();
                each(move |_, _| gate.pass())
            });
            stuck.own_threads().shuffle(&roots.stream());
        });
        assert_eq!(outcomes.wait_for(1), [(0, TIMED_OUT)]);
        gate.open();
    });
}

#[test]
fn a_late_ack_resolves_no_other_root() {
    on_each_transport(|config| {
        let outcomes = Log::default();
        let config = config.set(TIMEOUT, 0.01).set("topology.max.spout.pending", 1);
        let status = run(config, |topology| {
            let roots = topology.spout("roots", Numbers::new(0..40).tracked(&outcomes).open());
            // Each input is acked when the next comes, which is after its time-out.
            let late = topology.bolt("late", |_| {
                let mut last = None;
                each(move |_, out| {
                    if let Some(old) = last.replace(out.keep()) {
                        old.ack(out);
                    }
                })
            });
            late.shuffle(&roots.stream());
        });
        status.unwrap();
        assert!(outcomes.all().into_iter().eq((0..40).map(|id| (id, TIMED_OUT))));
    });
}

#[test]
fn a_reset_or_the_configuration_lets_a_root_outlive_its_time_out() {
    let outcome = |config: Config, resets: bool| {
        let outcomes = Log::default();
        let status = run(config.set(TIMEOUT, 0.15), |topology| {
            let roots = topology.spout("roots", Numbers::new(0..1).tracked(&outcomes).open());
            let slow = topology.bolt("slow", move |_| {
                let mut kept = None;
                bolt::<u64, u64>(move |call, out| {
                    match (call, kept.take()) {
                        (Call::Execute(_), _) => kept = Some((out.keep(), Instant::now())),
                        (_, Some((input, since))) if since.elapsed() > millis(350) => {
                            input.ack(out)
                        }
                        (_, still) => kept = still,
                    }
                    kept.iter().filter(|_| resets).for_each(|(input, _)| input.reset_timeout(out));
                    Ok(())
                })
            });
            slow.tick(millis(5)).shuffle(&roots.stream());
        });
        status.map(|_| outcomes.all()[0].1).unwrap()
    };
    wait_until("it times out unaided", || outcome(Config::new(), false) == TIMED_OUT);
    assert_eq!(outcome(Config::new().set("topology.enable.message.timeouts", false), false), None);
    on_each_transport(|config| {
        wait_until("resets keep it alive", || outcome(config.clone(), true).is_none());
    });
}

#[test]
fn a_long_call_can_reset_its_own_time_out() {
    on_each_transport(|config| {
        wait_until("resets keep it alive", || {
            let status = run(config.clone().set(TIMEOUT, 0.15), |topology| {
                let roots = Numbers::new(0..1).tracked(&Log::default());
                let roots = topology.spout("roots", roots.open()).stream();
                let slow = |_: u64, out: &mut Output<u64>| {
                    for _ in 0..35 {
                        thread::sleep(millis(10));
                        out.reset_timeout();
                    }
                };
                topology.bolt("slow", move |_| each(slow)).own_threads().shuffle(&roots);
            });
            status.unwrap().counts("roots").acked == 1
        });
    });
}

#[test]
fn a_slow_bolt_behind_deep_queues_ends_with_every_root_acked() {
    // All 200 fit in the queue, where they would wait for eight times their time-out.
    let status = run(Config::new().set(TIMEOUT, 0.25), |topology| {
        let roots = Numbers::new(0..200).tracked(&Log::default()).replayed();
        let roots = topology.spout("roots", roots.open()).stream();
        topology.bolt("slow", |_| each(|_, _| thread::sleep(millis(10)))).shuffle(&roots);
    });
    assert_eq!(status.unwrap().counts("roots").acked, 200);
}

#[test]
fn many_spout_tasks_before_a_slow_bolt_end_with_every_root_acked() {
    // One root from each task is already more than the bolt can take within a timeout.
    for executors in [1, 32] {
        let status = run(Config::new().set(TIMEOUT, 0.1), |topology| {
            // The window holds back only `next`, so that is where a spout must replay.
            let replaying = |_: &Context| {
                let mut unsent = vec![0, 1, 2, 3];
                spout::<u64>(move |event, out| {
                    match event {
                        Event::Next => match unsent.pop() {
                            Some(id) => out.emit_tracked(id, id),
                            None => return Ok(Next::Finished),
                        },
                        Event::Resolved((id, Some(_))) => unsent.push(id),
                        Event::Resolved((_, None)) => {}
                    }
                    Ok(Next::Emitted)
                })
            };
            let roots = topology.spout("roots", replaying).executors(executors).tasks(32);
            let slow = topology.bolt("slow", |_| each(|_, _| thread::sleep(millis(4))));
            slow.own_threads().shuffle(&roots.stream());
        });
        assert_eq!(status.unwrap().counts("roots").acked, 128);
    }
}

#[test]
fn an_ack_does_not_end_a_spouts_timed_wait() {
    let calls = Log::default();
    let _running = start(Config::new(), |topology| {
        let calls = calls.clone();
        let paced = topology.spout("paced", move |_| {
            let calls = calls.clone();
            spout::<u64>(move |event, out| {
                if event == Event::Next {
                    calls.push(Instant::now());
                    out.emit_tracked(0, 0);
                }
                Ok(Next::IdleFor(millis(50)))
            })
        });
        topology.bolt("sink", |_| each(|_, _| ())).shuffle(&paced.stream());
    });
    assert!(calls.wait_for(4).is_sorted_by(|earlier, later| *later - *earlier >= millis(50)));
}

#[test]
fn the_topologys_tick_reaches_every_bolt_task_and_never_early() {
    let (shared, own, began) = (Log::default(), Log::default(), Instant::now());
    let running = start(Config::new().set("topology.tick.tuple.freq.secs", 0.005), |topology| {
        let quiet = topology.spout("quiet", silent).stream();
        let log = shared.clone();
        let each_task = topology.bolt("shared", move |task| {
            let (log, index) = (log.clone(), task.task_index());
            bolt::<u64, u64>(move |_, _| {
                log.push(index);
                Ok(())
            })
        });
        each_task.tasks(3).shuffle(&quiet);
        topology.bolt("own", ticks(&own)).tick(Duration::from_secs(3600)).shuffle(&quiet);
    });
    assert!(shared.wait_for(30)[..30].chunks(3).all(|tick| tick == [0, 1, 2]));
    drop(running);
    assert!(shared.count() as u128 / 3 <= began.elapsed().as_millis() / 5);
    assert_eq!(own.all(), []);
}

#[test]
fn a_tick_overtakes_queued_tuples_and_missed_ticks_do_not_pile_up() {
    on_each_transport(|config| {
        let calls = Log::default();
        let status = run(config, |topology| {
            let numbers = topology.spout("numbers", Numbers::new(0..5).open()).stream();
            let calls = calls.clone();
            let slow = topology.bolt("slow", move |_| {
                let calls = calls.clone();
                bolt::<u64, u64>(move |call, _| {
                    calls.push((call, Instant::now()));
                    if let Call::Execute(_) = call {
                        thread::sleep(millis(50));
                    }
                    Ok(())
                })
            });
            slow.tick(millis(5)).shuffle(&numbers);
        });
        status.unwrap();
        let calls = calls.all();
        let place = |number| calls.iter().position(|(call, _)| *call == Call::Execute(number));
        let between = &calls[place(0).unwrap()..place(4).unwrap()];
        assert!(between.iter().any(|(call, _)| *call == Call::Tick), "{calls:?}");
        // A late tick may be followed closely by one on the beat, but not by two.
        let ticks: Vec<_> = calls.iter().filter(|(call, _)| *call == Call::Tick).collect();
        assert!(ticks.windows(3).all(|three| three[2].1 - three[0].1 >= millis(5)), "{calls:?}");
    });
}

#[test]
fn a_tick_longer_than_the_time_out_gets_a_warning() {
    let warned = |seconds| {
        warnings(|| {
            let status = run(Config::new(), |topology| {
                let numbers = topology.spout("numbers", Numbers::new(0..1).open()).stream();
                let window = topology.bolt("window", |_| each(|_, _| ()));
                window.tick(Duration::from_secs(seconds)).shuffle(&numbers);
            });
            status.unwrap();
        })
    };
    assert_eq!(warned(29), [""; 0]);
    assert!(matches!(&warned(31)[..], [one] if one.contains("\"window\" ticks every 31s")));
}
