//! What cannot be exactly once is refused, by name.

use eyewall_runtime::{spouts::Lines, *};

use crate::{rig::*, support::*};

#[derive(Default)]
struct Keeper(Vec<Held>);

impl Bolt for Keeper {
    type In = u64;
    type Out = ();

    fn execute(&mut self, _: u64, out: &mut Output<()>) -> Result {
        self.0.push(out.keep());
        Ok(())
    }
}

struct Endless;

impl Spout for Endless {
    type Out = u64;
    type Id = ();

    fn next(&mut self, _: &mut SpoutOutput<Self>) -> Result<Next> {
        Ok(Next::Idle)
    }
}

#[track_caller]
fn assert_refused(rig: &Rig, words: &[&str], declare: impl FnOnce(&mut TopologyBuilder)) {
    let error =
        build(declare).start_local(rig.exactly_once(Config::new())).unwrap_err().to_string();
    assert!(words.iter().all(|word| error.contains(word)), "{error}");
}

#[test]
fn a_source_that_cannot_be_rewound_or_a_bolt_that_does_not_save_is_refused_at_the_start() {
    let rig = Rig::new();
    assert_refused(&rig, &["\"sensor\" task", "cannot be rewound"], |topology| {
        topology.spout("sensor", |_| Endless).replaceable();
    });
    assert_refused(&rig, &["\"in\" task", "standard input"], |topology| {
        topology.spout("in", Lines::stdin);
    });
    assert_refused(&rig, &["\"cache\" task", "does not save"], |topology| {
        let numbers = rig.source(topology, 0).stream();
        topology.bolt("cache", |_| Keeper::default()).shuffle(&numbers);
    });
}

#[test]
fn a_bolt_that_keeps_inputs_through_a_checkpoint_ends_the_run() {
    let rig = Rig::new();
    rig.pause_at(5);
    let running = start(rig.exactly_once(Config::new()), |topology| {
        let numbers = rig.source(topology, 10).stream();
        topology.bolt("batch", |_| Keeper::default()).replaceable().shuffle(&numbers);
    });
    wait_for_tuples(&running, "batch", 5);
    assert_eq!(running.control().checkpoint(), Err(ControlError::Ended));
    let error = finish(running).unwrap_err().to_string();
    assert!(error.contains("\"batch\" task 1 keeps inputs through a checkpoint"), "{error}");
}

#[test]
fn the_guarantee_needs_a_directory_and_the_interval_alone_turns_nothing_on() {
    let rig = Rig::new();
    let error = run(Config::new().set("topology.guarantee", "exactly-once"), rig.sums(1, 1));
    assert!(error.unwrap_err().to_string().contains("set topology.state.dir too"));

    rig.pause_at(0);
    let config = rig.with_state(Config::new().set("topology.state.checkpoint.interval.ms", 1));
    let running = start(config, rig.sums(1, 1));
    assert_eq!(running.control().checkpoint(), Err(ControlError::NoCheckpoints));
    assert!(running.stop().unwrap().checkpoints.is_none());
}

#[test]
fn state_that_no_task_would_take_is_refused_unless_it_is_to_be_discarded() {
    let rig = Rig::new();
    rig.pause_at(10);
    let running = start(rig.exactly_once(Config::new()), rig.sums(20, 2));
    wait_for_tuples(&running, "sum", 10);
    running.stop().unwrap();

    let error = run(rig.with_state(Config::new()), rig.sums(20, 2)).unwrap_err().to_string();
    assert!(error.contains("holds checkpoint 2, which this run would ignore"), "{error}");
    let one_source = |topology: &mut TopologyBuilder| drop(rig.source(topology, 20));
    assert_refused(
        &rig,
        &["\"numbers\", which was saved by 2 tasks", "\"sum\", which this"],
        one_source,
    );

    rig.pause_at(u64::MAX);
    let discard = Config::new().set("topology.state.discard", ["numbers", "sum"]);
    assert_eq!(run(rig.exactly_once(discard), one_source).unwrap().counts("numbers").emitted, 20);
}

#[test]
fn a_spout_that_stops_returning_its_position_ends_the_run() {
    struct Forgetful(bool);

    impl Spout for Forgetful {
        type Out = u64;
        type Id = ();

        fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
            out.emit(0);
            self.0 = true;
            Ok(Next::Finished)
        }

        fn save(&self) -> Result<Option<Vec<u8>>> {
            Ok((!self.0).then(Vec::new))
        }
    }

    let rig = Rig::new();
    let declare = |topology: &mut TopologyBuilder| drop(topology.spout("in", |_| Forgetful(false)));
    let error = run(rig.exactly_once(Config::new()), declare).unwrap_err();
    assert!(
        matches!(&error, RunError::Unrecoverable { cause, .. } if cause.contains("no position"))
    );
}
