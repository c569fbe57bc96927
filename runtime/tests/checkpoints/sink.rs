//! The file sink shows each line once, and only when its checkpoint is complete.

use std::{fs, time::Duration};

use eyewall_runtime::{sinks::FileSink, *};

use crate::{rig::*, support::*};

struct Format;

impl Bolt for Format {
    type In = u64;
    type Out = str;

    fn execute(&mut self, number: u64, out: &mut Output<str>) -> Result {
        out.emit(&number.to_string());
        Ok(())
    }
}

fn to_files(
    rig: &Rig,
    end: u64,
    tasks: usize,
    tune: fn(FileSink) -> FileSink,
) -> impl FnOnce(&mut TopologyBuilder) {
    let directory = rig.path().join("out");
    move |topology| {
        let numbers = rig.source(topology, end).stream();
        let lines = topology.bolt("format", |_| Format).shuffle(&numbers).stream();
        let open = move |task: &Context| FileSink::open(&directory, task).map(tune);
        topology.bolt("out", open).executors(tasks).shuffle(&lines);
    }
}

/// Returns the numbers in the published parts, in order, and how many parts are published and hidden.
fn parts(rig: &Rig) -> (Vec<u64>, usize, usize) {
    let entries = fs::read_dir(rig.path().join("out")).unwrap().map(Result::unwrap);
    let (hidden, published): (Vec<_>, Vec<_>) =
        entries.partition(|entry| entry.file_name().to_str().unwrap().starts_with('.'));
    let text: String =
        published.iter().map(|part| fs::read_to_string(part.path()).unwrap()).collect();
    let mut numbers: Vec<_> = text.lines().map(|line| line.parse().unwrap()).collect();
    numbers.sort_unstable();
    (numbers, published.len(), hidden.len())
}

fn below(end: u64) -> Vec<u64> {
    (0..end).collect()
}

#[test]
fn parts_roll_by_size_and_by_age_and_appear_only_with_a_checkpoint() {
    let by_size: fn(FileSink) -> FileSink = |sink| sink.roll_bytes(20).roll_after(Duration::MAX);
    let by_age: fn(FileSink) -> FileSink = |sink| sink.roll_after(Duration::ZERO);
    // The first ten numbers take 20 bytes.
    for (tune, hidden, shown) in [(by_size, 2, 10), (by_age, 1, 12)] {
        let rig = Rig::new();
        rig.pause_at(12);
        let running = start(rig.exactly_once(Config::new()), to_files(&rig, 14, 1, tune));
        wait_for_tuples(&running, "out", 12);
        assert_eq!(parts(&rig), (below(0), 0, hidden));
        running.control().checkpoint().unwrap();
        wait_until("a part is published", || parts(&rig).1 > 0);
        assert_eq!(parts(&rig), (below(shown), 1, hidden - 1));
        rig.pause_at(u64::MAX);
        finish(running).unwrap();
        assert_eq!(parts(&rig), (below(14), 2, 0));
    }
}

#[test]
fn after_a_crash_any_number_of_tasks_publishes_what_the_checkpoint_holds_and_no_more() {
    let rig = Rig::new();
    let tune = |sink: FileSink| sink.roll_bytes(100_000).roll_after(Duration::MAX);
    for (round, tasks) in (1..).zip([2, 3, 1, 2]) {
        let stored = (round - 1) * 1000;
        rig.pause_at(stored + 1000);
        let running = start(rig.exactly_once(Config::new()), to_files(&rig, 90_000, tasks, tune));
        assert_eq!(parts(&rig).0, below(stored));
        wait_for_tuples(&running, "out", 1000);
        running.control().checkpoint().unwrap();
        // The open parts grow past the checkpoint, and further ones are begun.
        rig.pause_at(stored + 61_000);
        wait_for_tuples(&running, "out", 61_000);
    }
    rig.pause_at(u64::MAX);
    run(rig.exactly_once(Config::new()), to_files(&rig, 90_000, 3, tune)).unwrap();
    let (numbers, _, hidden) = parts(&rig);
    assert!(numbers == below(90_000) && hidden == 0);
}

#[test]
fn a_part_that_has_lost_bytes_is_an_error() {
    let rig = Rig::new();
    rig.pause_at(10);
    let running = start(rig.exactly_once(Config::new()), to_files(&rig, 20, 1, |sink| sink));
    wait_for_tuples(&running, "out", 10);
    running.control().checkpoint().unwrap();
    drop(running);
    let part = fs::read_dir(rig.path().join("out")).unwrap().next().unwrap().unwrap().path();
    fs::write(&part, "0\n").unwrap();
    let error = run(rig.exactly_once(Config::new()), to_files(&rig, 20, 1, |sink| sink));
    let error = error.unwrap_err().to_string();
    assert!(
        error.contains(part.to_str().unwrap()) && error.contains("lost some of its 20"),
        "{error}"
    );
}

#[test]
fn without_checkpoints_parts_appear_as_they_roll() {
    let rig = Rig::new();
    run(Config::new(), to_files(&rig, 15, 1, |sink| sink.roll_bytes(20))).unwrap();
    assert_eq!(parts(&rig), (below(15), 2, 0));
}

#[test]
fn a_part_that_waits_in_another_directory_is_not_taken_for_published() {
    let rig = Rig::new();
    let moved = Rig::new();
    rig.pause_at(10);
    let config = rig.exactly_once(Config::new());
    let running = start(config.clone(), to_files(&rig, 20, 1, |sink| sink));
    wait_for_tuples(&running, "out", 10);
    running.control().checkpoint().unwrap();
    drop(running);

    let part = fs::read_dir(rig.path().join("out")).unwrap().next().unwrap().unwrap();
    let error = run(config.clone(), to_files(&moved, 20, 1, |sink| sink)).unwrap_err().to_string();
    assert!(error.contains(part.path().to_str().unwrap()), "{error}");
    fs::rename(part.path(), moved.path().join("out").join(part.file_name())).unwrap();
    run(config, to_files(&moved, 20, 1, |sink| sink)).unwrap();
    assert_eq!(parts(&moved), (below(20), 2, 0));
}

#[test]
fn a_part_that_is_removed_while_it_is_open_ends_the_run() {
    let rig = Rig::new();
    rig.pause_at(10);
    let running = start(rig.exactly_once(Config::new()), to_files(&rig, 20, 1, |sink| sink));
    wait_for_tuples(&running, "out", 10);
    running.control().checkpoint().unwrap();
    fs::remove_dir_all(rig.path().join("out")).unwrap();
    rig.pause_at(u64::MAX);
    let error = finish(running).unwrap_err().to_string();
    assert!(error.contains("was removed before its lines were published"), "{error}");
}
