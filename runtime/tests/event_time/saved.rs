//! Saved windows and timers, and the programs that may restore them.

use std::{fs, path::Path};

use eyewall_runtime::{
    windows::{KeyedStream, Window, Windows},
    *,
};

use crate::{rig::*, support::*};

const BEFORE_THE_STOP: [Timestamp; 4] = [1, 2, 12, 12];

fn exactly_once(state: &Path) -> Config {
    Config::new().set("topology.guarantee", "exactly-once").set("topology.state.dir", state)
}

/// Logs each time a second after it, by a timer.
struct Remind(Timers<Timestamp>, Log<String>);

impl Bolt for Remind {
    type In = Timestamp;
    type Out = ();

    fn execute(&mut self, time: Timestamp, _: &mut Output<()>) -> Result {
        self.0.set(time, time + 1000);
        Ok(())
    }

    fn watermark(&mut self, watermark: Timestamp, _: &mut Output<()>) -> Result<Timestamp> {
        while let Some((key, due)) = self.0.next_due() {
            self.1.push(format!("timer {key} {due}"));
        }
        Ok(watermark)
    }

    fn keyed_state(&mut self, states: &mut StateRegistry) {
        states.add_timers("reminders", &mut self.0);
    }
}

/// Adds timers, and a window of each way of saving. None closes on `BEFORE_THE_STOP`.
fn every_kind(topology: &mut TopologyBuilder, script: &Script, log: &Log<String>) {
    let stream = script.stream(topology, "source");
    let keyed = KeyedStream::event_time(&stream, |_| &(), |&time| time);
    let logger = |name: &'static str| {
        let log = log.clone();
        move |window: Window, contents: String| {
            log.push(format!("{name} {} {} {contents}", window.start, window.end));
            Ok(())
        }
    };
    for (name, windows) in [
        ("sliding", Windows::sliding(millis(40), millis(20))),
        ("session", Windows::session(millis(30))),
        ("count", Windows::tumbling_count(5)),
    ] {
        let log = logger(name);
        topology.window_count(
            name,
            &keyed,
            windows,
            move |_, window, count, _: &mut Output<()>| log(window, count.to_string()),
        );
    }
    let hundreds = || Windows::tumbling(millis(100));
    let (tuples, join) = (logger("tuples"), logger("join"));
    topology.window_tuples(
        "tuples",
        &keyed,
        hundreds(),
        move |_, window, all, _: &mut Output<()>| tuples(window, format!("{all:?}")),
    );
    let emit = move |_: &(), window, left: &[i64], right: &[i64], _: &mut Output<()>| {
        join(window, format!("{} {}", left.len(), right.len()))
    };
    topology.window_join("join", &keyed, &keyed, hundreds(), emit);
    let log = log.clone();
    let open = move |task: &Context| Timers::event_time(task).map(|it| Remind(it, log.clone()));
    topology.bolt("timers", open).global(&stream);
}

/// Stops a topology once its spout has emitted `BEFORE_THE_STOP`, and returns the saved state.
fn save(build: impl Fn(&mut TopologyBuilder, &Script)) -> tempfile::TempDir {
    let state = tempfile::tempdir().unwrap();
    let script = Script::of(BEFORE_THE_STOP);
    let running = start(exactly_once(state.path()), |topology| build(topology, &script));
    wait_for_watermark(&running, "source", 12);
    running.stop().unwrap();
    state
}

/// Goes on from `state` with one more tuple, and returns the error if that is refused.
fn resume(state: &Path, build: impl Fn(&mut TopologyBuilder, &Script)) -> Result<(), String> {
    let script = Script::of(BEFORE_THE_STOP);
    script.end().add([25]);
    let status = run(exactly_once(state), |topology| build(topology, &script));
    assert_eq!(status.map_err(|error| error.to_string())?.counts("source").emitted, 1);
    Ok(())
}

/// The sample is what release 0.2 saved of `every_kind`. It holds the names of the library's own types,
/// so renaming one of those needs a migration.
#[test]
fn the_sample_of_every_kind_is_restored_whole() {
    let state = tempfile::tempdir().unwrap();
    let checkpoint = state.path().join("test/checkpoint-2");
    fs::create_dir_all(&checkpoint).unwrap();
    let sample = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/event_time/sample");
    for file in fs::read_dir(sample).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), checkpoint.join(file.file_name())).unwrap();
    }
    let log = Log::default();
    resume(state.path(), |topology, script| every_kind(topology, script, &log)).unwrap();
    let mut rows = log.all();
    rows.sort();
    let expected = [
        "count 1 26 5",
        "join 0 100 5 5",
        "session 1 55 5",
        "sliding -20 20 4",
        "sliding 0 40 5",
        "sliding 20 60 1",
        "timer 1 1001",
        "timer 12 1012",
        "timer 2 1002",
        "timer 25 1025",
        "tuples 0 100 [1, 2, 12, 12, 25]",
    ];
    assert_eq!(rows, expected);
}

#[test]
fn windows_that_keep_tuples_are_refused_once_the_fields_have_changed_places() {
    macro_rules! windows_of {
        ($first:ident, $second:ident) => {
            |topology: &mut TopologyBuilder, script: &Script, by_count: bool| {
                #[derive(Tuple)]
                struct Bid {
                    $first: i64,
                    $second: i64,
                }
                let times = script.stream(topology, "source");
                let bids = topology.map("bids", &times, |time| Bid { time, price: 7 }).stream();
                let keyed = KeyedStream::event_time(&bids, |bid| &bid.price, |bid| bid.time);
                if by_count {
                    let windows = Windows::tumbling_count(5);
                    topology
                        .window_count("w", &keyed, windows, |_, _, _, _: &mut Output<()>| Ok(()));
                } else {
                    let windows = Windows::tumbling(millis(100));
                    topology
                        .window_tuples("w", &keyed, windows, |_, _, _, _: &mut Output<()>| Ok(()));
                }
            }
        };
    }
    let (before, after) = (windows_of!(time, price), windows_of!(price, time));
    for by_count in [false, true] {
        let state = save(|topology, script| before(topology, script, by_count));
        let refusal = resume(state.path(), |topology, script| after(topology, script, by_count));
        assert_contains(&refusal.unwrap_err(), "holding Bid { time: i64, price: i64 }");
        resume(state.path(), |topology, script| before(topology, script, by_count)).unwrap();
    }
}

#[test]
fn timers_that_were_saved_in_event_time_are_refused_in_processing_time() {
    let timers = |topology: &mut TopologyBuilder, script: &Script, make: fn(&Context) -> _| {
        let stream = script.stream(topology, "source");
        topology.bolt("timers", move |task| Remind(make(task), Log::default())).global(&stream);
    };
    let state =
        save(|topology, script| timers(topology, script, |task| Timers::event_time(task).unwrap()));
    let refusal =
        resume(state.path(), |topology, script| timers(topology, script, Timers::processing_time));
    assert_contains(&refusal.unwrap_err(), r#"no longer lists the keyed state "reminders""#);
}
