//! The line spout, and the replay helper under it.

use std::{
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use eyewall_runtime::{
    spouts::{Lines, Replay},
    testing::SpoutHarness,
    *,
};

use crate::support::*;

/// With a byte order mark.
pub fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(unit).collect()
}

fn write(folder: &Path, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
    std::fs::write(folder.join(name), bytes).unwrap();
    folder.join(name)
}

/// The lines that a bolt has taken. It fails each the first time, if `tracked`.
fn read(paths: &[PathBuf], tasks: usize, tracked: bool, config: Config) -> Result<Vec<String>> {
    let (paths, seen) = (paths.to_vec(), Log::default());
    run(config, |topology| {
        let open = move |task: &Context| Lines::open(&paths, task).map(|l| l.tracked(tracked));
        let (lines, seen) = (topology.spout("lines", open).tasks(tasks).stream(), seen.clone());
        let take = topology.bolt("take", move |_| {
            let (seen, mut tried) = (seen.clone(), std::collections::HashSet::new());
            bolt::<str, ()>(move |call, out| {
                match call {
                    Call::Execute(line) if tracked && tried.insert(line.to_owned()) => out.fail(),
                    Call::Execute(line) => seen.push(line.to_owned()),
                    _ => {}
                }
                Ok(())
            })
        });
        take.shuffle(&lines);
    })?;
    Ok(seen.all())
}

fn lines_of(bytes: impl AsRef<[u8]>, config: Config) -> Result<Vec<String>> {
    let folder = tempfile::tempdir()?;
    read(&[write(folder.path(), "text", bytes)], 1, false, config)
}

#[test]
fn every_encoding_and_line_end_gives_the_same_lines() -> Result {
    // Long enough for characters and line ends to straddle every kind of buffer.
    let lines: Vec<_> = (0..9000).map(|n| "é𝄞 ".repeat(n % 7)).collect();
    let (unix, windows) = (lines.join("\n"), lines.join("\r\n") + "\r\n");
    let marked = format!("\u{feff}{windows}");
    let wide = [utf16(&windows, u16::to_le_bytes), utf16(&unix, u16::to_be_bytes)];
    for bytes in [unix + "\n", windows, marked].map(Vec::from).into_iter().chain(wide) {
        assert!(lines_of(bytes, Config::new())? == lines);
    }
    assert_eq!(lines_of("", Config::new())?, [""; 0]);
    assert_eq!(lines_of("\u{feff}", Config::new())?, [""; 0]);
    assert_eq!(lines_of("\n\nlast", Config::new())?, ["", "", "last"]);
    Ok(())
}

#[test]
fn bad_text_is_an_error_with_its_file_and_line() {
    let error = |bytes: &[u8]| lines_of(bytes, Config::new()).unwrap_err().to_string();
    let far = ["a line\n".repeat(20_000).as_bytes(), b"caf\xe9\n"].concat();
    assert!(error(&far).ends_with("/text:20001: this line is not valid UTF-8"));
    let lone_surrogate = [utf16("a\nb", u16::to_le_bytes), vec![0x00, 0xd8]].concat();
    assert!(error(&lone_surrogate).ends_with("/text:2: this line is not valid UTF-16"));

    let missing = read(&["/nonexistent/text".into()], 1, false, Config::new()).unwrap_err();
    assert!(missing.to_string().contains("cannot read /nonexistent/text: No such file"));
}

#[test]
fn wide_text_that_would_pass_for_utf_8_is_refused() {
    let unmarked =
        [u16::to_le_bytes, u16::to_be_bytes].map(|unit| utf16("to be", unit).split_off(2));
    let utf32 = "\u{feff}to be".chars().flat_map(|c| u32::from(c).to_le_bytes()).collect();
    for bytes in unmarked.into_iter().chain([utf32]) {
        let error = lines_of(bytes, Config::new()).unwrap_err().to_string();
        assert!(error.contains("/text") && error.contains("save it as UTF-8"), "{error}");
    }
    assert_eq!(lines_of("a\0b c\n", Config::new()).unwrap(), ["a\0b c"]);
}

#[test]
fn a_line_may_be_as_long_as_a_tuple() {
    for limit in [10, 100_000] {
        let config = Config::new().set("topology.max.tuple.bytes", limit);
        let lines = |len| lines_of(format!("a\n{}\r\nb", "x".repeat(len)), config.clone());
        assert_eq!(lines(limit).unwrap()[1].len(), limit);
        let error = lines(limit + 1).unwrap_err().to_string();
        assert!(error.contains("/text:2: this line is over the limit"), "{error}");
    }
}

#[test]
fn tasks_share_out_the_files_and_replay_what_fails() {
    let folder = tempfile::tempdir().unwrap();
    let text = |file| (0..100).map(|line| format!("{file} {line:02}\n")).collect::<String>();
    let paths = ["a", "b", "c"].map(|file| write(folder.path(), file, text(file)));
    on_each_transport(|config| {
        let mut lines = read(&paths, 2, true, config).unwrap();
        lines.sort();
        assert_eq!(lines.join("\n") + "\n", ["a", "b", "c"].map(text).concat());
    });
}

#[test]
fn a_line_that_keeps_failing_is_given_up_by_its_number() -> Result {
    let folder = tempfile::tempdir()?;
    let path = write(folder.path(), "text", "good\nbad\n");
    let lines = Lines::open([path], &testing::context("lines", Config::new()))?;
    let mut lines = SpoutHarness::new(lines.tracked(true));
    wait_until("the second line is emitted", || {
        lines.call(Spout::next).unwrap();
        lines.emitted() == ["bad"]
    });
    (1..10).try_for_each(|_| lines.fail(1, Failure::Failed))?;
    let error = lines.fail(1, Failure::TimedOut).unwrap_err().to_string();
    assert!(error.ends_with("/text:2: gave up after 10 attempts; the last time it timed out"));
    Ok(())
}

#[test]
fn replays_back_off_until_the_message_is_given_up() {
    let millis = Duration::from_millis;
    let mut replay = Replay::new().attempts(4).backoff(millis(10), millis(30));
    replay.add(7, "poison");
    for backoff in [10, 20, 30].map(millis) {
        let failed = Instant::now();
        replay.fail(7, Failure::Failed).unwrap();
        assert!(matches!(replay.or(Next::Finished), Next::IdleFor(left) if left <= backoff));
        wait_until("the replay is due", || replay.due() == Some((7, &"poison")));
        assert!(failed.elapsed() >= backoff);
    }
    replay.fail(7, Failure::WorkerDied).expect("a worker's death does not count");
    assert_eq!(replay.due(), Some((7, &"poison")));
    let given_up = replay.fail(7, Failure::TimedOut).unwrap_err();
    assert_eq!((given_up.position, given_up.message, given_up.attempts), (7, "poison", 4));
    assert_eq!((replay.resume_at(20), replay.or(Next::Finished)), (20, Next::Finished));
}

#[test]
fn the_position_to_resume_at_never_passes_an_unacked_message() {
    let (mut replay, mut rng) = (Replay::new(), fastrand::Rng::with_seed(1));
    assert_eq!(replay.resume_at(0), 0);
    let (mut pending, mut position) = (vec![0], 0);
    replay.add(0, 0);
    for step in 0..40_000 {
        position += rng.u64(1..4);
        pending.push(*replay.add(position, position));
        // The first is left behind for long enough that the others are cleared from around it.
        let spared = usize::from(step < 30_000);
        while pending.len() > spared && (pending.len() > 8 || rng.bool()) {
            let acked = pending.remove(rng.usize(spared..pending.len()));
            assert_eq!((replay.ack(acked), replay.ack(acked)), (Some(acked), None));
        }
        assert_eq!(replay.resume_at(position + 1), *pending.first().unwrap_or(&(position + 1)));
        assert_eq!(replay.unresolved(), pending.len());
    }
}
