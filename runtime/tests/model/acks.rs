//! Tuple trees: which outcome a root gets, and when.

use std::{thread, time::Duration};

use eyewall_runtime::*;

use crate::support::*;

const FAILED: Option<Failure> = Some(Failure::Failed);

fn by_id(outcomes: &Log<Outcome>) -> Vec<Outcome> {
    outcomes.sorted_by(|(id, _)| *id)
}

/// Starts `count` tracked numbers through a bolt that `first` scripts, and then one that `last` does.
fn chain(
    config: Config,
    count: u64,
    first: impl Fn() -> ScriptedBolt<u64, u64> + Send + Sync + 'static,
    last: impl FnMut(u64, &mut Output<u64>) + Clone + Send + Sync + 'static,
) -> (Running, Log<Outcome>) {
    let outcomes = Log::default();
    let running = start(config, |topology| {
        let roots = topology.spout("roots", Numbers::new(0..count).tracked(&outcomes).open());
        let first = topology.bolt("first", move |_| first()).shuffle(&roots.stream());
        topology
            .bolt("last", move |_| each(last.clone()))
            .executors(2)
            .own_threads()
            .shuffle(&first.stream());
    });
    (running, outcomes)
}

fn outcomes_of((running, outcomes): (Running, Log<Outcome>)) -> Vec<Outcome> {
    finish(running).unwrap();
    by_id(&outcomes)
}

/// Keeps its inputs, and settles them only when it is asked to flush.
fn hoarder(reasons: Log<Drain>) -> ScriptedBolt<u64, u64> {
    let mut inputs = Vec::new();
    bolt(move |call, out| {
        match call {
            Call::Execute(_) => inputs.push(out.keep()),
            Call::Flush(why) if !inputs.is_empty() => {
                reasons.push(why);
                out.anchored(&inputs).emit(inputs.len() as u64);
                inputs.drain(..).for_each(|input| input.ack(out));
            }
            _ => {}
        }
        Ok(())
    })
}

#[test]
fn a_root_is_acked_only_when_its_last_leaf_is() {
    on_each_transport(|config| {
        let (gate, leaves) = (Gate::default(), Log::default());
        let (stall, log) = (gate.clone(), leaves.clone());
        let fan_out = || each(|_, out| (0..10).for_each(|leaf| out.emit(leaf)));
        let run = chain(config, 1, fan_out, move |leaf, _| {
            log.push(leaf);
            if leaf == 9 {
                stall.pass();
            }
        });
        leaves.wait_for(10);
        assert_eq!(settled(|| run.1.all()), []);
        gate.open();
        assert_eq!(outcomes_of(run), [(0, None)]);
    });
}

#[test]
fn failed_leaves_fail_their_root_once_and_no_other() {
    on_each_transport(|config| {
        let thrice = || each(|number, out| (0..3).for_each(|_| out.emit(number)));
        let run = chain(config, 1000, thrice, |number, out| {
            if number % 7 == 0 {
                out.fail();
            }
        });
        let expected = (0..1000).map(|id| (id, FAILED.filter(|_| id % 7 == 0)));
        assert!(outcomes_of(run).into_iter().eq(expected));
    });
}

#[test]
fn an_unanchored_tuple_is_no_part_of_the_tree() {
    on_each_transport(|config| {
        let detach = || each(|number, out| out.unanchored().emit(number));
        assert_eq!(outcomes_of(chain(config, 1, detach, |_, out| out.fail())), [(0, None)]);
    });
}

#[test]
fn a_tuple_with_many_anchors_decides_all_their_roots() {
    on_each_transport(|config| {
        let in_tens = || {
            let mut inputs = Vec::new();
            each(move |number, out| {
                inputs.push(out.keep());
                if inputs.len() == 10 {
                    out.anchored(&inputs).emit(number / 10);
                    inputs.drain(..).for_each(|input| input.ack(out));
                }
            })
        };
        let run = chain(config, 100, in_tens, |ten, out| {
            if ten % 2 == 1 {
                out.fail();
            }
        });
        let expected = (0..100).map(|id| (id, FAILED.filter(|_| id / 10 % 2 == 1)));
        assert!(outcomes_of(run).into_iter().eq(expected));
    });
}

#[test]
fn two_anchors_of_one_root_do_not_cancel() {
    on_each_transport(|config| {
        let outcomes = Log::default();
        let status = run(config, |topology| {
            let roots = topology.spout("roots", Numbers::new(0..1).tracked(&outcomes).open());
            let twice = topology.bolt("twice", |_| each(|n, out| (0..2).for_each(|_| out.emit(n))));
            let join = topology.bolt("join", |_| hoarder(Log::default()));
            let join = join.shuffle(&twice.shuffle(&roots.stream()).stream());
            let slow_to_fail = |_: u64, out: &mut Output<u64>| {
                thread::sleep(Duration::from_millis(20));
                out.fail();
            };
            topology.bolt("last", move |_| each(slow_to_fail)).shuffle(&join.stream());
        });
        status.unwrap();
        assert_eq!(outcomes.all(), [(0, FAILED)]);
    });
}

#[test]
fn a_kept_input_can_be_acked_failed_or_dropped_on_another_thread() {
    on_each_transport(|config| {
        let keeper = || {
            each(|number, out| match (number, out.keep()) {
                (_, input) if !input.is_tracked() => panic!("the spout tracks it"),
                (0, input) => input.ack(out),
                (1, input) => input.fail(out),
                (_, input) => drop(thread::spawn(|| drop(input))),
            })
        };
        let outcomes = outcomes_of(chain(config, 3, keeper, |_, _| ()));
        assert_eq!(outcomes, [(0, None), (1, FAILED), (2, FAILED)]);
    });
}

#[test]
fn a_kept_input_that_fails_counts_once_however_many_trees_it_is_in() {
    let status = run(Config::new(), |topology| {
        let tracked = topology.spout("tracked", Numbers::new(0..3).tracked(&Log::default()).open());
        let join = topology.bolt("join", |_| hoarder(Log::default())).shuffle(&tracked.stream());
        // With two of these, counting once for each tree would give the right total by chance.
        let untracked = topology.spout("untracked", Numbers::new(0..5).open());
        let failing = topology.bolt("failing", |_| each(|_, out| out.keep().fail(out)));
        failing.shuffle(&join.stream()).shuffle(&untracked.stream());
    });
    let status = status.unwrap();
    assert_eq!(status.counts("tracked").failed, 3);
    assert_eq!(status.counts("failing").failed, status.counts("failing").executed);
}

#[test]
fn a_panic_in_an_unanchored_emit_fails_the_tracked_input_and_loses_nothing() {
    let outcomes = Log::default();
    let status = run(Config::new(), |topology| {
        let roots = topology.spout("roots", Numbers::new(0..1).tracked(&outcomes).open());
        let frail = topology.bolt("frail", |_| each(|number, out| out.unanchored().emit(number)));
        let frail = frail.replaceable().on_failure(OnFailure::Rebuild).shuffle(&roots.stream());
        let sink = topology.bolt("sink", |_| each(|_, _| ())).tasks(2);
        sink.fields(&frail.stream(), |_| panic!("as this test intends"));
    });
    status.unwrap();
    assert_eq!(outcomes.all(), [(0, FAILED)]);
}

#[test]
fn a_broadcast_is_acked_only_when_every_task_has_acked_it() {
    let outcomes = Log::default();
    let status = run(Config::new(), |topology| {
        let roots = topology.spout("roots", Numbers::new(0..6).tracked(&outcomes).open());
        // Each task fails one root, after its neighbours have acked it.
        let late = topology.bolt("late", |task| {
            let (index, mut kept) = (task.task_index() as u64, None);
            bolt::<u64, ()>(move |call, out| {
                match call {
                    Call::Execute(number) if number == index => kept = Some(out.keep()),
                    Call::Flush(_) => drop(kept.take()),
                    _ => {}
                }
                Ok(())
            })
        });
        late.executors(2).tasks(5).all(&roots.stream());
    });
    status.unwrap();
    assert!(by_id(&outcomes).into_iter().eq((0..6).map(|id| (id, FAILED.filter(|_| id < 5)))));
}

#[test]
fn a_finished_spout_stays_open_for_its_replays() {
    on_each_transport(|config| {
        let outcomes = Log::default();
        let status = run(config, |topology| {
            let roots = Numbers::new(0..1).tracked(&outcomes).replayed();
            let roots = topology.spout("roots", roots.open()).stream();
            let kept = topology.bolt("keep", |_| hoarder(Log::default())).shuffle(&roots);
            let fickle = topology.bolt("fickle", |_| {
                let mut failures = 0..3;
                each(move |_, out| failures.next().into_iter().for_each(|_| out.fail()))
            });
            fickle.shuffle(&kept.stream());
        });
        status.unwrap();
        assert_eq!(outcomes.all(), [(0, FAILED), (0, FAILED), (0, FAILED), (0, None)]);
    });
}

#[test]
fn a_bolt_that_keeps_inputs_does_not_deadlock_with_the_pending_limit() {
    on_each_transport(|config| {
        let (reasons, batches) = (Log::default(), Log::default());
        let (why, sizes) = (reasons.clone(), batches.clone());
        let config = config.set("topology.max.spout.pending", 20);
        let config = config.set("topology.enable.message.timeouts", false);
        let run = chain(config, 70, move || hoarder(why.clone()), move |n, _| sizes.push(n));
        assert!(outcomes_of(run).into_iter().eq((0..70).map(|id| (id, None))));
        assert_eq!(batches.all()[0], 20);
        assert_eq!(reasons.all()[0], Drain::Stalled);
    });
}

#[test]
fn the_pending_limit_is_bounded_by_default_and_when_null() {
    let key = "topology.max.spout.pending";
    let configs = [Config::new(), Config::new().set(key, Value::Null), Config::new().set(key, 100)];
    for (config, limit) in configs.into_iter().zip([16_384, 16_384, 100]) {
        let keep_all = || {
            let mut inputs = Vec::new();
            each(move |_, out| inputs.push(out.keep()))
        };
        let config = config.set("topology.message.timeout.secs", 600);
        let (running, _) = chain(config, u64::MAX, keep_all, |_, _| ());
        let pending = || running.control().status().unwrap().counts("roots").pending;
        wait_until("the limit is reached", || pending() >= limit);
        assert_eq!(settled(pending), limit);
    }
}

#[test]
fn with_no_ackers_a_root_is_acked_as_it_is_emitted() {
    on_each_transport(|config| {
        let gate = Gate::default();
        let stall = gate.clone();
        let config = config.set("topology.acker.executors", 0);
        let (running, outcomes) = chain(
            config,
            50,
            || each(|n, out| out.emit(n)),
            move |_, out| {
                stall.pass();
                out.fail();
            },
        );
        assert!(outcomes.wait_for(50).into_iter().eq((0..50).map(|id| (id, None))));
        gate.open();
        let status = finish(running).unwrap();
        assert!(status.lanes.iter().all(|lane| !lane.carries_acks));
        assert_eq!((status.counts("last").executed, outcomes.count()), (50, 50));
    });
}

#[test]
fn a_root_with_no_subscriber_is_acked() {
    let outcomes = Log::default();
    let status = run(Config::new(), |topology| {
        topology.spout("roots", Numbers::new(0..1).tracked(&outcomes).open());
    });
    status.unwrap();
    assert_eq!(outcomes.all(), [(0, None)]);
}

#[test]
fn one_tree_can_span_streams_and_have_an_id_of_any_type() {
    const TEXT: Port<str> = Port::new("text");

    struct Both(Log<String>);

    impl Spout for Both {
        type Out = u64;
        type Id = String;

        fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
            out.track("both".to_owned(), |out| {
                out.emit(1);
                out.to(TEXT).emit("one");
            });
            Ok(Next::IdleFor(Duration::MAX))
        }

        fn fail(&mut self, id: String, why: Failure, _: &mut SpoutOutput<Self>) -> Result {
            self.0.push(format!("{id}: {why}"));
            Ok(())
        }
    }

    on_each_transport(|config| {
        let failures = Log::default();
        let running = start(config, |topology| {
            let failures = failures.clone();
            let both = topology.spout("both", move |_| Both(failures.clone()));
            topology.bolt("numbers", |_| each(|_, _| ())).shuffle(&both.stream());
            let text = topology.bolt("text", |_| {
                bolt::<str, ()>(|_, out| {
                    out.fail();
                    Ok(())
                })
            });
            text.shuffle(&both.port(TEXT));
        });
        assert_eq!(failures.wait_for(1)[0], "both: a bolt failed it");
        assert_eq!(running.control().status().unwrap().counts("both").acked, 0);
    });
}
