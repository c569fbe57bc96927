//! State reflects each input once, whatever happens on the way.

use std::sync::atomic::Ordering::SeqCst;

use eyewall_runtime::{status::State, *};

use crate::{rig::*, support::*};

const INTERVAL: &str = "topology.state.checkpoint.interval.ms";

/// Passes each number on, now and then behind a great many zeros.
struct Burst;

impl Bolt for Burst {
    type In = u64;
    type Out = u64;

    fn execute(&mut self, number: u64, out: &mut Output<u64>) -> Result {
        // This is more than an executor may set aside, so the call has to wait for room.
        if number.is_multiple_of(4001) {
            (0..12_000).for_each(|_| out.emit(0));
        }
        out.emit(number);
        Ok(())
    }
}

#[test]
fn tasks_that_fail_go_back_to_checkpoints_taken_under_backpressure_and_count_each_tuple_once() {
    for threads in [Value::Null, 1.into(), 2.into()] {
        on_each_transport(|config| {
            println!("with {threads:?} threads");
            let rig = Rig::new();
            let config = smallest_buffers(config).set("topology.worker.threads", threads.clone());
            let running = start(rig.exactly_once(config.set(INTERVAL, 2)), |topology| {
                rig.pause_at(10_000);
                // The two paths differ in length, so a marker comes early on one and late on the other.
                let numbers = rig.source(topology, 30_000).executors(2).stream();
                let near = topology.bolt("near", |_| Burst).executors(2).shuffle(&numbers).stream();
                let far = topology.bolt("far", |_| Pass).shuffle(&numbers).stream();
                let farther = topology.bolt("farther", |_| Pass).shuffle(&far).stream();
                let by_key = |number: &u64| Key::of(number % KEYS);
                rig.sum(topology, &near).fields(&farther, by_key).executors(2).tasks(3);
            });
            wait_until("a checkpoint is complete", || checkpoints(&running).completed > 0);
            rig.shared.failures.store(3, SeqCst);
            rig.pause_at(u64::MAX);
            let status = finish(running).unwrap();
            rig.assert_sums(30_000, 2);
            assert_eq!(status.state, State::Finished);
            assert!(status.checkpoints.unwrap().recoveries > 0);
        });
    }
}

#[test]
fn a_recovery_repeats_only_what_came_after_the_last_checkpoint() {
    let rig = Rig::new();
    rig.pause_at(100_000);
    let running = start(rig.exactly_once(Config::new()), rig.sums(200_000, 3));
    wait_for_tuples(&running, "sum", 100_000);
    running.control().checkpoint().unwrap();
    rig.shared.failures.store(1, SeqCst);
    rig.pause_at(u64::MAX);
    let status = finish(running).unwrap();
    rig.assert_sums(200_000, 1);
    assert_eq!(status.counts("sum").executed, 100_000);
    let checkpoints = status.checkpoints.unwrap();
    assert_eq!(checkpoints.recoveries, 1);
    assert!(checkpoints.recovery_cause.unwrap().contains("it was told to"));
}

#[test]
fn checkpoints_go_on_while_some_spouts_have_finished() {
    let rig = Rig::new();
    rig.pause_at(1000);
    let running = start(rig.exactly_once(Config::new()), |topology| {
        let long = rig.source(topology, 100_000).stream();
        let shared = rig.shared.clone();
        let done =
            topology.spout("short", move |_| Sequence::new(0, 1, 1, shared.clone())).stream();
        rig.sum(topology, &long).fields(&done, |_| Key::of(0));
    });
    wait_for_tuples(&running, "sum", 1001);
    running.control().checkpoint().unwrap();
    rig.shared.failures.store(1, SeqCst);
    rig.pause_at(u64::MAX);
    let status = finish(running).unwrap();
    rig.assert_sums(100_000, 1);
    assert_eq!((status.counts("short").emitted, status.checkpoints.unwrap().recoveries), (0, 1));
}

#[test]
fn a_rebalance_moves_every_task_through_a_checkpoint() {
    on_each_transport(|config| {
        let rig = Rig::new();
        rig.pause_at(0);
        let running = start(rig.exactly_once(config.set(INTERVAL, 5)), rig.sums(40_000, 4));
        for (round, (workers, executors)) in (1..).zip([(3, 4), (1, 1), (2, 3)]) {
            rig.pause_at(round * 10_000);
            wait_for_tuples(&running, "sum", 1000);
            let rebalance = Rebalance::new().workers(workers).executors("sum", executors);
            running.control().rebalance(rebalance).unwrap();
            assert_eq!(running.control().status().unwrap().workers.len(), workers);
        }
        rig.pause_at(u64::MAX);
        assert_eq!(finish(running).unwrap().checkpoints.unwrap().recoveries, 0);
        rig.assert_sums(40_000, 1);
    });
}

#[test]
fn keyed_state_is_split_anew_after_a_stop_or_an_abort_with_or_without_checkpoints() {
    for is_exactly_once in [true, false] {
        let rig = Rig::new();
        let plain = rig.with_state(Config::new());
        let config = if is_exactly_once { rig.exactly_once(plain) } else { plain };
        for (round, tasks) in (1..).zip([1, 5, 3, 3]) {
            rig.pause_at(round * 5000);
            let running = start(config.clone(), rig.sums(25_000, tasks));
            wait_for_tuples(&running, "sum", 5000);
            if is_exactly_once && round == 2 {
                running.control().checkpoint().unwrap();
                drop(running);
            } else {
                assert_eq!(running.stop().unwrap().state, State::Stopped);
            }
        }
        rig.pause_at(u64::MAX);
        assert_eq!(run(config, rig.sums(25_000, 2)).unwrap().counts("sum").executed, 5000);
        rig.assert_sums(25_000, 1);
    }
}

/// Saves its task's index, and logs that with each index that it is given back.
struct Indexed {
    index: u8,
    can_rescale: bool,
    restored: Log<(u8, u8)>,
}

impl Spout for Indexed {
    type Out = u64;
    type Id = ();

    fn next(&mut self, _: &mut SpoutOutput<Self>) -> Result<Next> {
        Ok(Next::Idle)
    }

    fn save(&self) -> Result<Option<Vec<u8>>> {
        Ok(Some(vec![self.index]))
    }

    fn restore(&mut self, state: &[u8]) -> Result {
        self.restored.push((self.index, state[0]));
        Ok(())
    }

    fn can_rescale(&self) -> bool {
        self.can_rescale
    }
}

#[test]
fn each_task_of_a_spout_that_can_rescale_gets_all_old_states_when_their_number_changes() {
    let rig = Rig::new();
    let restart = |tasks, can_rescale| -> Result<_, RunError> {
        let log = Log::default();
        let restored = log.clone();
        let topology = build(|topology| {
            let open = move |task: &Context| Indexed {
                index: task.task_index() as u8,
                can_rescale,
                restored: restored.clone(),
            };
            topology.spout("in", open).tasks(tasks);
        });
        topology.start_local(rig.exactly_once(Config::new()))?.stop()?;
        Ok(log.sorted())
    };
    assert_eq!(restart(3, true), Ok(vec![]));
    assert_eq!(restart(2, true), Ok(vec![(0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 2)]));
    assert_eq!(restart(2, true), Ok(vec![(0, 0), (1, 1)]));
    let error = restart(1, false).unwrap_err().to_string();
    assert!(error.contains("\"in\" cannot be split among another number of tasks"), "{error}");
}

#[test]
fn a_task_that_always_fails_ends_the_run_with_its_own_error() {
    let rig = Rig::new();
    rig.shared.failures.store(u64::MAX, SeqCst);
    let config = Config::new().set("topology.worker.max.restarts", 3).set(INTERVAL, 1);
    let error = run(rig.exactly_once(config), rig.sums(u64::MAX, 1)).unwrap_err();
    assert!(matches!(&error, RunError::Task { cause, .. } if cause == "it was told to"), "{error}");
    assert_eq!(rig.shared.failures.load(SeqCst), u64::MAX - 4);
}

#[test]
fn a_tuple_that_a_bolt_fails_comes_again() {
    struct Flaky(Gate);

    impl Bolt for Flaky {
        type In = u64;
        type Out = u64;

        fn execute(&mut self, number: u64, out: &mut Output<u64>) -> Result {
            if number == 7 && !self.0.is_open() {
                self.0.open();
                out.fail();
            } else {
                out.emit(number);
            }
            Ok(())
        }
    }

    let rig = Rig::new();
    rig.pause_at(50);
    let has_failed = Gate::default();
    let running = start(rig.exactly_once(Config::new().set(INTERVAL, 1)), |topology| {
        let numbers = rig.source(topology, 100).stream();
        let flaky = topology.bolt("flaky", move |_| Flaky(has_failed.clone())).replaceable();
        rig.sum(topology, &flaky.shuffle(&numbers).stream());
    });
    wait_until("the run has recovered", || checkpoints(&running).recoveries == 1);
    rig.pause_at(u64::MAX);
    finish(running).unwrap();
    rig.assert_sums(100, 1);
}

#[test]
fn a_run_that_has_finished_is_not_repeated_and_takes_no_further_input() {
    let rig = Rig::new();
    let config = rig.exactly_once(Config::new());
    for _ in 0..2 {
        assert_eq!(run(config.clone(), rig.sums(100, 2)).unwrap().state, State::Finished);
        rig.assert_sums(100, 1);
    }
    let error = run(config, rig.sums(200, 2)).unwrap_err().to_string();
    assert!(error.contains("came to the end of its input, but \"numbers\" task"), "{error}");
}
