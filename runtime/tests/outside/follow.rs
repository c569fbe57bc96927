//! `Lines::follow`: files that grow, appear and are rotated, while the spout runs and while it is down.

use std::{
    fs::{self, File},
    io::Write,
    time::{Duration, Instant, SystemTime},
};

use eyewall_runtime::{Config, Spout, spouts::Lines};

use crate::{
    reading::{Change, Files, Reader, task},
    support::{Call, Log, bolt, build},
};

fn follow(files: &Files, pattern: &str, state: Option<&[u8]>) -> Reader {
    Reader::new(Lines::follow([files.path(pattern)], &task()).unwrap(), state)
}

#[derive(Clone, Copy, Debug)]
enum Rotation {
    Rename,
    CopyAndTruncate,
}

/// Rotates `app.log` as logrotate does, keeping every generation.
fn rotate(files: &Files, how: Rotation) {
    let generation = |number: usize| files.path(&format!("app.log.{number}"));
    let free = (1..).find(|&number| !generation(number).exists()).unwrap();
    for number in (1..free).rev() {
        fs::rename(generation(number), generation(number + 1)).unwrap();
    }
    let log = files.path("app.log");
    match how {
        Rotation::Rename => fs::rename(&log, generation(1)).unwrap(),
        Rotation::CopyAndTruncate => drop(fs::copy(&log, generation(1)).unwrap()),
    }
    File::create(log).unwrap();
}

#[test]
fn new_lines_and_new_files_are_read_and_a_last_line_waits_for_its_end() {
    let files = Files::new();
    files.append("a.log", "one\ntw");
    for other in ["a.txt", ".hidden.log", "a.log.1", "a.log.2.gz"] {
        files.append(other, "not followed\n");
    }
    let mut reader = follow(&files, "*.log", None);
    assert_eq!(reader.take(1), ["one"]);
    files.append("b.log", "from b\n");
    assert_eq!(reader.take(1), ["from b"]);

    let mut reader = follow(&files, "*.log", Some(&reader.save()));
    files.append("a.log", "o\r\n");
    assert_eq!(reader.take(1), ["two"]);
}

#[test]
fn each_line_is_emitted_once_through_any_rotations_and_stops() {
    let scenario = |how, pattern, seed| {
        let files = Files::new();
        let mut random = fastrand::Rng::with_seed(seed);
        let mut written = Vec::new();
        let mut write = |random: &mut fastrand::Rng| {
            for _ in 0..random.usize(1..4) {
                let line = format!("{} {}", written.len(), "x".repeat(random.usize(..900)));
                files.append("app.log", format!("{line}\n"));
                written.push(line);
            }
            written.clone()
        };
        let mut expected = write(&mut random);
        let mut reader = follow(&files, pattern, None);
        let mut emitted = reader.take(1);
        for _ in 0..12 {
            // A spout that is stopped has emitted all that it has seen only in some of the rounds.
            let mut running = Some(reader);
            let state = running.take_if(|_| random.bool()).map(Reader::save);
            for _ in 0..random.usize(..3) {
                write(&mut random);
                rotate(&files, how);
            }
            expected = write(&mut random);
            reader = running.unwrap_or_else(|| follow(&files, pattern, state.as_deref()));
            emitted.extend(reader.take(expected.len() - emitted.len() - random.usize(..2)));
        }
        files.append("app.log", "end\n");
        expected.push("end".into());
        emitted.extend(reader.take(expected.len() - emitted.len()));
        // Lines of different files may be reordered if a rotation falls within a scan.
        emitted.sort();
        expected.sort();
        assert!(emitted == expected, "{how:?} of {pattern} with seed {seed}");
    };
    std::thread::scope(|scope| {
        for how in [Rotation::Rename, Rotation::CopyAndTruncate] {
            for pattern in ["app.log", "app.log*"] {
                for seed in 0..4 {
                    scope.spawn(move || scenario(how, pattern, seed));
                }
            }
        }
    });
}

#[test]
fn files_that_were_rotated_while_it_was_down_are_read_oldest_first() {
    for how in [Rotation::Rename, Rotation::CopyAndTruncate] {
        let files = Files::new();
        files.append("app.log", "1\n2\n");
        let mut reader = follow(&files, "app.log", None);
        reader.take(1);
        let state = reader.save();
        for line in ["3\n", "4\n", "5\n"] {
            files.append("app.log", line);
            rotate(&files, how);
        }
        files.append("app.log", "6\n");
        assert_eq!(follow(&files, "app.log", Some(&state)).take(5), ["2", "3", "4", "5", "6"]);
    }
}

#[test]
fn a_file_that_is_copied_and_truncated_during_a_start_is_no_gap() {
    const ROUNDS: u32 = 24;
    let files = Files::new();
    // These make a start slow enough for a rotation to fall into each of its steps.
    for number in 0..100 {
        files.append(&format!("empty{number}.log"), "");
    }
    files.append("app.log", "first\n");
    let mut reader = follow(&files, "*.log", None);
    reader.take(1);
    let mut shortest_start = Duration::from_millis(100);
    for round in 0..ROUNDS {
        let line = round.to_string();
        // The file must hold a line that was read, or the position has nothing to look for.
        files.append("app.log", format!("read {line}\n"));
        let began = Instant::now();
        reader = follow(&files, "*.log", Some(&reader.save()));
        assert_eq!(reader.take(1), [format!("read {line}")]);
        shortest_start = shortest_start.min(began.elapsed());

        reader = follow(&files, "*.log", Some(&reader.save()));
        files.append("app.log", format!("{line}\n"));
        std::thread::scope(|scope| {
            scope.spawn(|| {
                std::thread::sleep(shortest_start * round / ROUNDS);
                fs::copy(files.path("app.log"), files.path(&format!("app.log.{line}"))).unwrap();
                File::create(files.path("app.log")).unwrap();
            });
            assert_eq!(reader.take(1), [&*line]);
        });
    }
}

#[test]
fn a_file_that_is_moved_away_is_read_while_its_writer_goes_on() {
    let files = Files::new();
    let mut writer = File::create(files.path("app.log")).unwrap();
    writeln!(writer, "one").unwrap();
    let mut reader = follow(&files, "app.log", None);
    reader.take(1);
    fs::remove_file(files.path("app.log")).unwrap();
    writeln!(writer, "two").unwrap();
    files.append("app.log", "three\n");
    assert_eq!(reader.take(2), ["two", "three"]);
}

#[test]
fn a_copy_is_not_read_again_although_the_original_grew_before_it_was_truncated() {
    let files = Files::new();
    let mut writer = File::create(files.path("app.log")).unwrap();
    writeln!(writer, "one").unwrap();
    let mut reader = follow(&files, "app.log", None);
    reader.take(1);
    fs::copy(files.path("app.log"), files.path("app.log-20260131")).unwrap();
    writeln!(writer, "two").unwrap();
    assert_eq!(reader.take(1), ["two"]);

    // This writer does not append, so it leaves a hole of zeros where its earlier lines were.
    writer.set_len(0).unwrap();
    writeln!(writer, "three").unwrap();
    assert_eq!(reader.take(1), ["three"]);
}

#[test]
fn lines_that_may_be_lost_or_torn_fail_the_task_unless_gaps_are_allowed() {
    let truncate = |files: &Files| fs::write(files.path("app.log"), "new\n").unwrap();
    let compress = |files: &Files| {
        fs::rename(files.path("app.log"), files.path("app.log.1.gz")).unwrap();
        files.append("app.log", "new\n");
    };
    let tear = |files: &Files| {
        files.append("app.log", "to");
        rotate(files, Rotation::CopyAndTruncate);
        files.append("app.log", "rn\n");
    };
    let cases: [(Change, _, &[&str]); 3] = [
        (truncate, "lines after line 1 may be lost", &["new"]),
        (compress, "lines after line 1 may be lost", &["new"]),
        (tear, "in the middle of a line", &["to", "rn"]),
    ];
    for (change, words, expected) in cases {
        let files = Files::new();
        let path = files.append("app.log", "old\n");
        let mut reader = follow(&files, "app.log", None);
        reader.take(1);
        let state = reader.save();
        change(&files);
        follow(&files, "app.log", Some(&state)).assert_fails(words);
        let lenient = Lines::follow([path], &task()).unwrap().allow_gaps();
        assert_eq!(Reader::new(lenient, Some(&state)).take(expected.len()), expected);
    }

    let files = Files::new();
    files.append("app.log", "old\n");
    let mut reader = follow(&files, "app.log", None);
    reader.take(1);
    truncate(&files);
    reader.assert_fails("no copy of it was found");
}

#[test]
fn a_copy_that_lacks_lines_that_were_seen_is_a_gap_and_is_not_read_again() {
    for taken in [1, 2, 3] {
        let files = Files::new();
        let path = files.append("app.log", "1\n2\n3\n4\n");
        let mut reader = follow(&files, "app.log", None);
        reader.take(taken);
        let state = reader.save();
        files.append("app.log.1", "1\n2\n");
        fs::write(&path, "new\n").unwrap();
        follow(&files, "app.log", Some(&state)).assert_fails("may be lost");

        let lenient = Lines::follow([path], &task()).unwrap().allow_gaps();
        let expected: &[&str] = if taken == 1 { &["2", "new"] } else { &["new"] };
        assert_eq!(Reader::new(lenient, Some(&state)).take(expected.len()), expected);
    }
}

/// Returns what a first checkpoint saves, before any line has been read.
fn first_state(files: &Files) -> Vec<u8> {
    let mut lines = Lines::follow([files.path("app.log")], &task()).unwrap();
    lines.recover(0).unwrap();
    lines.save().unwrap().unwrap()
}

#[test]
fn a_file_that_is_truncated_before_its_first_line_is_read_is_a_gap() {
    let files = Files::new();
    let path = files.append("app.log", "old\n");
    let state = first_state(&files);
    fs::write(path, "new\n").unwrap();
    let error = follow(&files, "app.log", Some(&state)).try_take(1).unwrap_err();
    assert!(error.to_string().contains("no copy of it was found"), "{error}");
}

#[test]
fn a_file_that_is_rotated_before_its_first_line_is_read_keeps_its_order() {
    for how in [Rotation::Rename, Rotation::CopyAndTruncate] {
        for (before, after) in [("", "1\n"), ("1\n", "")] {
            let files = Files::new();
            files.append("app.log", before);
            let state = first_state(&files);
            files.append("app.log", after);
            rotate(&files, how);
            files.append("app.log", "2\n");
            assert_eq!(follow(&files, "app.log", Some(&state)).take(2), ["1", "2"], "{how:?}");
        }
    }
}

#[test]
fn a_file_that_was_written_and_compressed_while_it_was_down_is_a_gap() {
    let files = Files::new();
    let log = files.append("app.log", "old\n");
    let mut reader = follow(&files, "app.log", None);
    reader.take(1);
    let state = reader.save();
    let compressed = files.path("app.log-20260101.gz");
    fs::rename(&log, &compressed).unwrap();
    let restore = || Lines::follow([&log], &task()).unwrap().restore(&state);
    restore().unwrap();

    let later = SystemTime::now() + Duration::from_secs(1);
    File::open(compressed).unwrap().set_modified(later).unwrap();
    let error = restore().unwrap_err().to_string();
    assert!(error.contains("app.log-20260101.gz was written after"), "{error}");
}

#[test]
fn a_file_that_is_replaced_by_a_longer_copy_is_not_read_again() {
    let files = Files::new();
    let log = files.append("app.log", "one\n");
    let mut reader = follow(&files, "app.log", None);
    assert_eq!(reader.take(1), ["one"]);
    fs::rename(files.append("copy", "one\ntwo\n"), log).unwrap();
    assert_eq!(reader.take(1), ["two"]);
}

#[test]
fn what_could_never_be_followed_is_refused() {
    let files = Files::new();
    for pattern in [files.path(""), files.path("[.log"), files.path("**"), "/dev/null".into()] {
        let error = Lines::follow([&pattern], &task()).unwrap_err().to_string();
        assert!(error.starts_with("cannot follow"), "{error}");
    }
}

#[test]
fn a_topology_goes_on_where_it_was_stopped() {
    let files = Files::new();
    let seen = Log::default();
    let topology = build(|topology| {
        let pattern = files.path("*.log");
        let lines = topology.spout("lines", move |task| {
            Lines::follow([&pattern], task).map(|lines| lines.tracked(true))
        });
        let seen = seen.clone();
        let note = topology.bolt("note", move |_| {
            let seen = seen.clone();
            bolt::<str, ()>(move |call, _| {
                if let Call::Execute(line) = call {
                    seen.push(line.to_owned());
                }
                Ok(())
            })
        });
        note.shuffle(&lines.stream());
    });
    for count in 1..=3 {
        files.append("app.log", format!("{count}\n"));
        let running = topology
            .start_local(Config::new().set("topology.state.dir", files.path("state")))
            .unwrap();
        seen.wait_for(count);
        running.stop().unwrap();
        rotate(&files, Rotation::Rename);
    }
    assert_eq!(seen.all(), ["1", "2", "3"]);
}
