//! No rollback or restart hides that a file has changed under its reader.

use std::{
    fs::{self, OpenOptions},
    path::PathBuf,
    sync::atomic::Ordering::SeqCst,
    time::Duration,
};

use eyewall_runtime::{spouts::Lines, *};

use crate::{rig::*, support::*};

const LINES: u64 = 400_000;

/// Takes its time over each line, until the test lifts the rig's limit.
fn read_slowly(rig: &Rig, path: PathBuf) -> impl FnOnce(&mut TopologyBuilder) {
    let limit = rig.shared.limit.clone();
    move |topology| {
        let lines = topology.spout("in", move |task| Lines::open([&path], task)).stream();
        topology.sink("out", &lines, move |_| {
            if limit.load(SeqCst) == 0 {
                std::thread::sleep(Duration::from_micros(100));
            }
            Ok(())
        });
    }
}

#[test]
fn a_file_that_is_truncated_behind_the_last_checkpoint_never_gives_a_short_result() {
    let rig = Rig::new();
    let path = rig.path().join("input");
    fs::write(&path, (0..LINES).map(|line| format!("{line:019}\n")).collect::<String>()).unwrap();
    rig.pause_at(0);
    let config = rig.exactly_once(Config::new().set("topology.executor.receive.buffer.size", 64));
    let running = start(config.clone(), read_slowly(&rig, path.clone()));
    wait_for_tuples(&running, "out", 1);
    running.control().checkpoint().unwrap();
    OpenOptions::new().write(true).open(&path).unwrap().set_len(20 * (LINES - 1)).unwrap();
    rig.pause_at(u64::MAX);

    for error in [finish(running), run(config, read_slowly(&rig, path))].map(Result::unwrap_err) {
        assert!(matches!(&error, RunError::Unrecoverable { cause, .. } if cause.contains("input")));
    }
}

#[test]
fn a_file_that_is_rotated_after_a_crash_at_the_very_start_is_read() {
    let rig = Rig::new();
    let log = rig.path().join("app.log");
    fs::write(&log, "first\n").unwrap();
    fs::write(rig.path().join("app.log.2"), "from before the first start\n").unwrap();
    let follow = |seen: &Log<String>| {
        let log = log.clone();
        let seen = seen.clone();
        let running = start(rig.exactly_once(Config::new()), |topology| {
            let lines = topology.spout("in", move |task| Lines::follow([&log], task)).stream();
            topology.sink("out", &lines, move |line| {
                seen.push(line.to_owned());
                Ok(())
            });
        });
        wait_for_tuples(&running, "out", 1);
        running
    };
    drop(follow(&Log::default()));

    fs::rename(&log, rig.path().join("app.log.1")).unwrap();
    fs::write(&log, "second\n").unwrap();
    let seen = Log::default();
    let _running = follow(&seen);
    wait_until("the new file is read", || seen.all().contains(&"second".to_owned()));
    assert_eq!(seen.all(), ["first", "second"]);
}

#[test]
fn patterns_that_overlap_or_change_task_are_refused() {
    let rig = Rig::new();
    for name in ["a.log", "b.log"] {
        fs::write(rig.path().join(name), "line\n").unwrap();
    }
    let follow = |patterns: [&str; 2]| {
        let paths = patterns.map(|pattern| rig.path().join(pattern));
        let topology = build(|topology| {
            topology.spout("in", move |task| Lines::follow(&paths, task)).executors(2);
        });
        topology.start_local(rig.exactly_once(Config::new())).map_err(|error| error.to_string())
    };
    let error = follow(["a.log", "*.log"]).unwrap_err();
    assert!(error.contains("a.log matches the patterns of two tasks"), "{error}");
    follow(["a.log", "b.log"]).unwrap().stop().unwrap();
    let error = follow(["b.log", "a.log"]).unwrap_err();
    assert!(error.contains("which another task would now read"), "{error}");
}
