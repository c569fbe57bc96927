//! Every kind of window gives the rows of a batch computation, whatever the disorder, the parallelism,
//! the rescaling and the kills. `EYEWALL_SEEDS=100..200` tries other seeds.

use std::{collections::BTreeSet, ops::Range, path::PathBuf, sync::Arc};

use eyewall_runtime::{
    sinks::FileSink,
    status::{State, Status},
    windows::{KeyedStream, Window, Windows},
    *,
};
use fastrand::Rng;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use crate::{
    batch::{self, Event},
    rig::{millis, published_rows},
    support::{finish, wait_until},
};

const EVENTS: usize = 600;
/// Each run of a scenario has its own parallelism, and reads this many more events of each source.
const RUNS: usize = 3;
const LIMIT_KEY: &str = "test.limit";
const ROWS_KEY: &str = "test.rows";

struct Scenario {
    /// The two tasks of `left` each have a source, and `right` has the third.
    sources: [Vec<Event>; 3],
    disorder: i64,
    length: i64,
    slide: i64,
    gap: i64,
    count: u32,
    count_slide: u32,
}

impl Scenario {
    fn new(random: &mut Rng) -> Self {
        let disorder = random.i64(0..30);
        let keys = random.u8(2..12);
        let sources = [(); 3].map(|()| {
            // Times are dense and cross zero, so that many fall on a bound or on each other.
            let mut time = random.i64(-400..0);
            let pace = random.i64(2..6);
            let mut event = |_| {
                time += if random.u8(..) == 0 { 100 } else { random.i64(0..pace) };
                let delay = random.i64(0..disorder + 10);
                Event { time: time - delay, key: random.u8(..keys), value: random.u8(..) }
            };
            (0..EVENTS).map(&mut event).collect()
        });
        let length = random.i64(1..60);
        let count = random.u32(1..9);
        Self {
            sources,
            disorder,
            length,
            slide: random.i64((length + 7) / 8..=length),
            gap: random.i64(1..15),
            count,
            count_slide: random.u32(1..=count),
        }
    }

    fn expected_rows(&self) -> Vec<String> {
        let [(a, late_a), (b, late_b), (right, late_right)] =
            self.sources.each_ref().map(|events| batch::split_late(events, self.disorder));
        let left = [a, b].concat();
        let mut rows = Vec::new();
        for event in [late_a, late_b, late_right].concat() {
            rows.push(format!("late {event:?}"));
        }
        for (bounds, events) in batch::sliding(&left, self.length, self.length) {
            rows.push(row("tumbling", bounds, events.len()));
        }
        for (bounds, events) in batch::sliding(&left, self.length, self.slide) {
            rows.push(row("sliding-sum", bounds, sum(&events)));
            rows.push(row("sliding", bounds, events));
        }
        let mut session_ends = Vec::new();
        for (bounds, events) in batch::sessions(&left, self.gap) {
            session_ends.push(Event { time: bounds.2 - 1, key: 0, value: events.len() as u8 });
            rows.push(row("session-sum", bounds, sum(&events)));
            rows.push(row("session", bounds, events));
        }
        for (bounds, events) in batch::sliding(&session_ends, self.slide, self.slide) {
            rows.push(row("stacked", bounds, events));
        }
        let count = self.count as usize;
        for (bounds, events) in batch::counts(&left, count, count) {
            rows.push(row("count-sum", bounds, sum(&events)));
        }
        for (bounds, events) in batch::counts(&left, count, self.count_slide as usize) {
            rows.push(row("sliding-count", bounds, events));
        }
        let both = [&left[..], &right].concat();
        for (name, groups) in [
            ("sliding-join", batch::sliding(&both, self.length, self.slide)),
            ("session-join", batch::sessions(&both, self.gap)),
        ] {
            for bounds @ (key, start, end) in groups.into_keys() {
                let sides = [&left, &right].map(|side| {
                    let within = |it: &&Event| it.key == key && (start..end).contains(&it.time);
                    let mut events: Vec<_> = side.iter().filter(within).collect();
                    events.sort();
                    events
                });
                rows.push(row(name, bounds, sides));
            }
        }
        let timers = BTreeSet::from_iter(left.iter().map(|it| (it.key, it.time + self.gap)));
        rows.extend(timers.iter().map(|timer| format!("timer {timer:?}")));
        rows.sort();
        rows
    }
}

fn sum(events: &[Event]) -> u64 {
    events.iter().map(|event| u64::from(event.value)).sum()
}

fn row(kind: &str, bounds: (u8, Timestamp, Timestamp), contents: impl std::fmt::Debug) -> String {
    format!("{kind} {bounds:?} {contents:?}")
}

fn emit_row(
    kind: &str,
    key: u8,
    window: Window,
    contents: impl std::fmt::Debug,
    out: &mut Output<str>,
) -> Result {
    out.emit(&row(kind, (key, window.start, window.end), contents));
    Ok(())
}

/// Emits a source's events up to the run's limit, slowly enough for checkpoints to fall among them.
struct Source {
    events: Vec<Event>,
    next: usize,
    limit: usize,
}

impl Spout for Source {
    type Out = Event;
    type Id = ();

    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        if self.next == self.events.len() {
            return Ok(Next::Finished);
        } else if self.next < self.limit {
            out.emit(self.events[self.next]);
            self.next += 1;
        }
        Ok(if fastrand::bool() { Next::Emitted } else { Next::IdleFor(millis(1)) })
    }

    fn save(&self) -> Result<Option<Vec<u8>>> {
        Ok(Some(self.next.to_le_bytes().into()))
    }

    fn restore(&mut self, state: &[u8]) -> Result {
        self.next = usize::from_le_bytes(state.try_into()?);
        Ok(())
    }
}

/// Sets a timer for a while after each event.
struct Reminders {
    timers: Timers<u8>,
    delay: i64,
}

impl Bolt for Reminders {
    type In = Event;
    type Out = str;

    fn execute(&mut self, event: Event, _: &mut Output<str>) -> Result {
        self.timers.set(event.key, event.time + self.delay);
        Ok(())
    }

    fn watermark(&mut self, watermark: Timestamp, out: &mut Output<str>) -> Result<Timestamp> {
        while let Some(timer) = self.timers.next_due() {
            out.emit(&format!("timer {timer:?}"));
        }
        Ok(watermark)
    }

    fn keyed_state(&mut self, states: &mut StateRegistry) {
        states.add_timers("reminders", &mut self.timers);
    }
}

fn with_any_parallelism<C, T: Tuple + ?Sized>(
    declarer: Declarer<C, T>,
    random: &mut Rng,
) -> Declarer<C, T> {
    let executors = random.usize(1..3);
    declarer.executors(executors).tasks(executors + random.usize(..2))
}

/// Adds the sources. Returns the left and the right events, and the rows of the late ones.
fn add_sources(
    topology: &mut TopologyBuilder,
    scenario: &Arc<Scenario>,
    random: &mut Rng,
) -> (Stream<Event>, Stream<Event>, Stream<str>) {
    let source = |first: usize| {
        let scenario = scenario.clone();
        move |task: &Context| -> Result<Source> {
            let events = scenario.sources[first + task.task_index()].clone();
            Ok(Source { events, next: 0, limit: task.config().get(LIMIT_KEY)?.unwrap() })
        }
    };
    let disorder = millis(scenario.disorder);
    let left = topology.spout("left", source(0)).executors(random.usize(1..3)).tasks(2);
    let left = left.timestamps(disorder, |event| event.time);
    let shuffled = topology.filter("shuffle", &left.stream(), |_| true);
    // The right side gets its timestamps in a bolt, as if it had to be parsed first.
    let right = topology.spout("right", source(2)).stream();
    let right = topology.filter("parse", &right, |_| true).timestamps(disorder, |event| event.time);
    let late = topology.flat_map("late", &left.late(), |event, out: &mut Output<str>| {
        out.emit(&format!("late {event:?}"));
        Ok(())
    });
    let late = late.shuffle(&right.late()).stream();
    (with_any_parallelism(shuffled, random).stream(), right.stream(), late)
}

fn topology(seed: u64, run: usize, scenario: &Arc<Scenario>, random: &mut Rng) -> Topology {
    let mut topology = Topology::builder(format!("windows-{seed}"));
    topology.version(run.to_string());
    let (left_events, right_events, late) = add_sources(&mut topology, scenario, random);
    let keyed =
        |stream: &Stream<Event>| KeyedStream::event_time(stream, |it| &it.key, |it| it.time);
    let left = keyed(&left_events);
    let right = KeyedStream::event_time_by(&right_events, |it| it.key, |it| it.time);
    let sliding = Windows::sliding(millis(scenario.length), millis(scenario.slide));
    let session = Windows::session(millis(scenario.gap));
    let mut rows = vec![late];

    let tumbling = Windows::tumbling(millis(scenario.length));
    let bolt = topology.window_count("tumbling", &left, tumbling, |&key, window, count, out| {
        emit_row("tumbling", key, window, count, out)
    });
    rows.push(with_any_parallelism(bolt, random).stream());
    let count = Windows::tumbling_count(scenario.count);
    for (name, windows) in
        [("sliding-sum", sliding), ("session-sum", session), ("count-sum", count)]
    {
        let bolt = topology.window_aggregate(
            name,
            &left,
            windows,
            |sum: &mut u64, event| {
                *sum += u64::from(event.value);
                Ok(())
            },
            |sum, more| *sum += more,
            move |&key, window, sum, out| emit_row(name, key, window, sum, out),
        );
        rows.push(with_any_parallelism(bolt, random).stream());
    }

    let ends = topology.window_count(
        "ends",
        &left,
        session,
        |_, window, count, out: &mut Output<Event>| {
            out.emit(Event { time: window.end - 1, key: 0, value: count as u8 });
            Ok(())
        },
    );
    let ends = with_any_parallelism(ends, random).stream();
    for (name, input, windows) in [
        ("sliding", &left, sliding),
        ("session", &left, session),
        ("sliding-count", &left, Windows::sliding_count(scenario.count, scenario.count_slide)),
        ("stacked", &keyed(&ends), Windows::tumbling(millis(scenario.slide))),
    ] {
        let bolt =
            topology.window_tuples(name, input, windows, move |&key, window, events, out| {
                emit_row(name, key, window, events, out)
            });
        rows.push(with_any_parallelism(bolt, random).stream());
    }
    for (name, windows) in [("sliding-join", sliding), ("session-join", session)] {
        let bolt =
            topology.window_join(name, &left, &right, windows, move |&key, window, a, b, out| {
                emit_row(name, key, window, [a, b], out)
            });
        rows.push(with_any_parallelism(bolt, random).stream());
    }
    let delay = scenario.gap;
    let bolt = topology.bolt("timers", move |task| {
        Timers::event_time(task).map(|timers| Reminders { timers, delay })
    });
    let bolt = bolt.fields(&left_events, |event| Key::of(event.key));
    rows.push(with_any_parallelism(bolt, random).stream());

    let sink = topology.bolt("rows", |task| -> Result<_> {
        FileSink::open(task.config().get::<PathBuf>(ROWS_KEY)?.unwrap(), task)
    });
    rows.iter().fold(sink, |sink, rows| sink.shuffle(rows));
    topology.build().unwrap()
}

fn any_placement(random: &mut Rng) -> Config {
    let config = Config::new()
        .set("topology.workers", random.usize(1..4))
        .set("topology.transport", ["auto", "tcp"][random.usize(..2)])
        .set("supervisor.slots.ports", [0; 3])
        .set("topology.executor.receive.buffer.size", [1, 1024][random.usize(..2)]);
    let config = config.set("topology.watermark.max.drift.secs", [0.01, 1000.0][random.usize(..2)]);
    match random.usize(..3) {
        0 => config,
        threads => config.set("topology.worker.threads", threads),
    }
}

/// Waits for a status that shows something. Returns `None` if the run ends first.
fn wait_for(running: &Running, what: &str, holds: impl Fn(&Status) -> bool) -> Option<Status> {
    let mut last = None;
    wait_until(what, || {
        last = running.control().status().ok();
        last.as_ref().is_none_or(&holds)
    });
    last
}

/// Kills a worker while events are flowing. Returns whether it was in time for that.
fn kill_a_worker(running: &Running, random: &mut Rng) -> bool {
    let events = random.u64(1..(EVENTS / RUNS) as u64);
    let status = wait_for(running, "events flow", |it| it.counts("right").emitted >= events);
    let pid = status.and_then(|it| it.workers[random.usize(..it.workers.len())].pid);
    pid.is_some_and(|pid| kill(Pid::from_raw(pid.cast_signed()), Signal::SIGKILL).is_ok())
}

fn seeds() -> Range<u64> {
    let Ok(seeds) = std::env::var("EYEWALL_SEEDS") else { return 0..4 };
    let (first, end) = seeds.split_once("..").unwrap();
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn every_kind_of_window_agrees_with_a_batch_through_kills_and_rescaling() {
    let plan = |seed| {
        let mut random = Rng::with_seed(seed);
        let scenario = Arc::new(Scenario::new(&mut random));
        let topologies =
            Vec::from_iter((0..RUNS).map(|run| topology(seed, run, &scenario, &mut random)));
        (seed, random, scenario, topologies)
    };
    let plans: Vec<_> = seeds().map(plan).collect();
    serve_if_worker(&Vec::from_iter(plans.iter().flat_map(|(.., topologies)| topologies)));

    for (seed, mut random, scenario, topologies) in plans {
        println!("seed {seed}");
        let directory = tempfile::tempdir().unwrap();
        let path = |name| directory.path().join(name).to_str().unwrap().to_owned();
        for (run, topology) in topologies.iter().enumerate() {
            let config = any_placement(&mut random)
                .set("topology.guarantee", "exactly-once")
                .set("topology.state.dir", path("state"))
                .set("topology.state.checkpoint.interval.ms", 20)
                .set(ROWS_KEY, path("rows"))
                .set(LIMIT_KEY, EVENTS * (run + 1) / RUNS);
            let running = testing::start_workers(topology, config).unwrap();
            let has_killed = kill_a_worker(&running, &mut random);
            if run + 1 == RUNS {
                assert_eq!(finish(running).unwrap().state, State::Finished);
                break;
            }
            assert!(has_killed, "only the last run can end before the kill");
            wait_for(&running, "it has recovered", |status| {
                status.state == State::Active
                    && status.checkpoints.as_ref().is_some_and(|it| it.recoveries > 0)
            });
            if random.bool() {
                running.stop().unwrap();
            } else {
                // Dropping the run aborts it, a little after this checkpoint.
                running.control().checkpoint().unwrap();
            }
        }

        let rows = published_rows(&directory.path().join("rows"));
        let expected = scenario.expected_rows();
        let difference = rows.iter().zip(&expected).find(|(row, expected)| row != expected);
        assert_eq!((difference, rows.len()), (None, expected.len()), "seed {seed}");
    }
}
