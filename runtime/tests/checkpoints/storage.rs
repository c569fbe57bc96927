//! What is on disk: failed checkpoints, damage, copies, older formats and changed types.

use std::{fs, path::Path};

use eyewall_runtime::{__private::StoredState, *};

use crate::{rig::*, support::*};

fn stored_numbers(directory: &Path) -> Vec<u64> {
    let states = StoredState::list(directory).unwrap();
    assert!(states.iter().all(|state| state.damage.is_none()), "{states:?}");
    states.iter().map(|state| state.checkpoint.unwrap()).collect()
}

fn names_in(directory: &Path) -> Vec<String> {
    let names = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().file_name());
    let mut names: Vec<_> = names.map(|name| name.into_string().unwrap()).collect();
    names.sort();
    names
}

/// Lets the numbers below `to` through, and takes a checkpoint.
fn advance(rig: &Rig, running: &Running, to: u64) -> Result<(), ControlError> {
    rig.pause_at(to);
    wait_for_tuples(running, "sum", to);
    running.control().checkpoint()
}

#[test]
fn a_checkpoint_that_cannot_be_stored_shows_as_a_problem_and_the_last_good_one_stays() {
    let rig = Rig::new();
    rig.pause_at(0);
    let running = start(rig.exactly_once(Config::new()), rig.sums(400, 2));
    advance(&rig, &running, 100).unwrap();
    // The rename that completes the next checkpoint fails, since its name is taken.
    fs::write(rig.state().join("checkpoint-3"), "").unwrap();
    let error = advance(&rig, &running, 200).unwrap_err();
    assert!(matches!(error, ControlError::Checkpoint(RunError::State { .. })), "{error}");
    fs::remove_file(rig.state().join("checkpoint-3")).unwrap();

    let status = running.control().status().unwrap();
    let problems = status.problems(None);
    assert!(problems.len() == 1 && problems[0].contains("checkpoint has failed"), "{problems:?}");
    let checkpoints = status.checkpoints.unwrap();
    assert_eq!((checkpoints.last.unwrap().number, checkpoints.failed), (2, 1));
    assert_eq!(stored_numbers(&rig.state()).last(), Some(&2));

    for to in [250, 300] {
        advance(&rig, &running, to).unwrap();
    }
    assert!(running.control().status().unwrap().problems(None).is_empty());
    rig.pause_at(u64::MAX);
    finish(running).unwrap();
    rig.assert_sums(400, 1);
    assert_eq!(names_in(&rig.state()), ["checkpoint-5", "checkpoint-6", "lock"]);
}

#[test]
fn damage_to_any_file_is_an_error_that_says_how_to_go_back() {
    let rig = Rig::new();
    rig.pause_at(0);
    let config = rig.exactly_once(Config::new());
    let running = start(config.clone(), rig.sums(300, 2));
    for to in [100, 200] {
        advance(&rig, &running, to).unwrap();
    }
    drop(running);
    rig.pause_at(u64::MAX);

    let last = rig.state().join("checkpoint-3");
    let other_task = fs::read(last.join("sum.1.snapshot")).unwrap();
    for name in ["manifest", "numbers.1.snapshot", "sum.0.snapshot"] {
        let path = last.join(name);
        let whole = fs::read(&path).unwrap();
        let mut flipped = whole.clone();
        flipped[whole.len() / 2] ^= 1;
        let earlier = fs::read(rig.state().join("checkpoint-2").join(name)).unwrap();
        let cut = whole[..whole.len() - 1].to_vec();
        let longer = [&whole[..], b"\n"].concat();
        let contents = [flipped, cut, longer, Vec::new(), earlier, other_task.clone()];
        for contents in contents.map(Some).into_iter().chain([None]) {
            contents.map_or_else(|| fs::remove_file(&path), |it| fs::write(&path, it)).unwrap();
            let error = run(config.clone(), rig.sums(300, 2)).unwrap_err();
            let text = error.to_string();
            assert!(
                text.contains(name) && text.contains("to go back to checkpoint 2, move"),
                "{text}"
            );
            assert_eq!(StoredState::list(rig.state()).unwrap()[1].damage, Some(error));
        }
        fs::write(&path, whole).unwrap();
    }

    fs::rename(&last, rig.path().join("damaged")).unwrap();
    assert_eq!(run(config, rig.sums(300, 2)).unwrap().counts("sum").executed, 200);
    rig.assert_sums(300, 1);
}

#[test]
fn damage_to_an_earlier_checkpoint_is_listed_and_does_not_stop_a_run() {
    let rig = Rig::new();
    rig.pause_at(0);
    let config = rig.exactly_once(Config::new());
    let running = start(config.clone(), rig.sums(300, 2));
    advance(&rig, &running, 100).unwrap();
    drop(running);
    rig.pause_at(u64::MAX);

    fs::write(rig.state().join("checkpoint-1/manifest"), "damaged").unwrap();
    let damage = StoredState::list(rig.state()).unwrap().remove(0).damage.unwrap();
    assert_contains(&damage.to_string(), "a run starts from checkpoint 2, and does not need");
    assert_eq!(run(config, rig.sums(300, 2)).unwrap().counts("sum").executed, 200);
    rig.assert_sums(300, 1);
}

#[test]
fn a_run_starts_from_a_copy_and_no_copy_overwrites_state() {
    let rig = Rig::new();
    let later = Rig::new();
    rig.pause_at(100);
    let running = start(rig.exactly_once(Config::new()), rig.sums(300, 2));
    wait_for_tuples(&running, "sum", 100);
    running.control().checkpoint_to(later.path().join("state")).unwrap();
    for (directory, cause) in [(later.path(), "holds state already"), (rig.path(), "is using it")] {
        let error = running.control().checkpoint_to(directory.join("state")).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
    assert_eq!(stored_numbers(&later.path().join("state")), [2]);
    let status = run(later.exactly_once(Config::new()), later.sums(300, 3)).unwrap();
    assert_eq!(status.counts("sum").executed, 200);
    later.assert_sums(300, 1);
}

#[test]
fn the_state_of_a_stop_without_checkpoints_is_taken_over() {
    let rig = Rig::new();
    rig.pause_at(100);
    let running = start(rig.with_state(Config::new()), rig.sums(300, 2));
    wait_for_tuples(&running, "sum", 100);
    running.stop().unwrap();

    assert_eq!(StoredState::list(rig.state()).unwrap()[0].checkpoint, None);
    rig.pause_at(u64::MAX);
    let status = run(rig.exactly_once(Config::new()), rig.sums(300, 3)).unwrap();
    assert_eq!(status.counts("sum").executed, 200);
    rig.assert_sums(300, 1);
    assert_eq!(names_in(&rig.state()), ["checkpoint-1", "checkpoint-2", "lock"]);
}

/// Copies the checkpoint of format 1 that is kept with the tests. `Rig::sums(300, 2)` took it at 100.
fn copy_sample(rig: &Rig) {
    let sample = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/checkpoints/sample");
    let target = rig.state().join("checkpoint-1");
    fs::create_dir_all(&target).unwrap();
    for name in names_in(&sample) {
        fs::copy(sample.join(&name), target.join(name)).unwrap();
    }
}

#[test]
fn the_sample_of_format_1_is_restored_whole() {
    let rig = Rig::new();
    copy_sample(&rig);
    let status = run(rig.exactly_once(Config::new()), rig.sums(300, 3)).unwrap();
    assert_eq!(status.counts("sum").executed, 200);
    rig.assert_sums(300, 1);
}

#[test]
fn a_changed_type_names_the_component_the_type_and_the_file_unless_it_is_migrated() {
    struct Wider(KeyedState<u64, f64>, bool, Log<f64>);

    impl Bolt for Wider {
        type In = u64;
        type Out = ();

        fn execute(&mut self, _: u64, _: &mut Output<()>) -> Result {
            Ok(())
        }

        fn finish(&mut self, _: Drain, _: &mut Output<()>) -> Result {
            self.2.push(self.0.iter().map(|(_, sum)| sum).sum());
            Ok(())
        }

        fn keyed_state(&mut self, states: &mut StateRegistry) {
            if self.1 {
                states.add("halves", &mut self.0);
                states.migrate("sums", &mut self.0, |_, sum: u64| Ok(sum as f64 / 2.0));
            } else {
                states.add("sums", &mut self.0);
            }
        }
    }

    let rig = Rig::new();
    copy_sample(&rig);
    let totals = Log::default();
    let run_wider = |migrates| {
        let totals = totals.clone();
        run(rig.exactly_once(Config::new()), |topology| {
            let numbers = rig.source(topology, 100).executors(2).stream();
            let open = move |_: &Context| Wider(KeyedState::new(), migrates, totals.clone());
            topology.bolt("sum", open).shuffle(&numbers);
        })
    };
    let error = run_wider(false).unwrap_err().to_string();
    let words = ["\"sum\"", "KeyedState<u64, u64>", "KeyedState<u64, f64>", "sum.0.snapshot"];
    assert!(words.iter().all(|word| error.contains(word)), "{error}");
    run_wider(true).unwrap();
    assert_eq!(totals.all(), [4950.0 / 2.0]);
}
