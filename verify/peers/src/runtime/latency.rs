//! Word count at a fixed rate: the time from when a line was due until each word is counted.

use std::{
    sync::{Arc, LazyLock, Mutex},
    thread,
    time::{Duration, Instant},
};

use eyewall_runtime::{Bolt, Config, Drain, Key, Next, Output, Spout, SpoutOutput, Topology};
use hdrhistogram::Histogram;

use super::{
    channels,
    text::{Counts, Text},
    trial::{CpuMeter, Trial},
};
use crate::Result;

/// Lines that are due sooner than this after the start are sent and not measured.
const WARM_UP: Duration = Duration::from_millis(30);
const LENGTH: Duration = Duration::from_millis(200);

/// Nanoseconds since the first line was due.
fn now() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_nanos() as u64
}

/// Each line, with the time at which it is due.
type Schedule = std::iter::Peekable<Box<dyn Iterator<Item = (u64, &'static str)> + Send>>;

fn schedule(text: &Text, rate: u64) -> Schedule {
    let times = (0..LENGTH.as_nanos() as u64).step_by((1_000_000_000 / rate) as usize);
    let lines: Box<dyn Iterator<Item = _> + Send> =
        Box::new(times.zip(text.lines.iter().copied().cycle()));
    lines.peekable()
}

/// Counts words and records their latencies.
struct Recorder {
    counts: Counts,
    latencies: Histogram<u64>,
}

impl Recorder {
    fn new() -> Self {
        let latencies = Histogram::new_with_max(60_000_000_000, 3).expect("the bounds are valid");
        Self { counts: Counts::default(), latencies }
    }

    fn add(&mut self, due: u64, word: &str) {
        self.counts.add(word);
        if due >= WARM_UP.as_nanos() as u64 {
            self.latencies.saturating_record(now() - due);
        }
    }
}

pub fn child(trial: &Trial) -> Result {
    let text = Text::of(trial)?;
    let rate = trial.number("rate")?;
    let expected: usize =
        schedule(&text, rate).map(|(_, line)| line.split_ascii_whitespace().count()).sum();
    let meter = CpuMeter::start([])?;
    let recorders =
        if trial.flag("crossbeam")? { crossbeam(&text, rate)? } else { ours(text, rate)? };
    meter.print()?;

    let counted: u64 = recorders.iter().map(|recorder| recorder.counts.total().words).sum();
    if counted != expected as u64 {
        return Err(format!("counted {counted} words, not {expected}").into());
    }
    let latencies: Histogram<u64> = recorders.into_iter().map(|recorder| recorder.latencies).sum();
    for percent in [50.0, 99.0, 99.9] {
        println!("p{percent} {}", latencies.value_at_percentile(percent) as f64 / 1e3);
    }
    Ok(())
}

fn crossbeam(text: &Text, rate: u64) -> Result<Vec<Recorder>> {
    let wait =
        |&(due, _): &(u64, _)| thread::sleep(Duration::from_nanos(due.saturating_sub(now())));
    channels::pipeline(schedule(text, rate).inspect(wait), |words| {
        let mut recorder = Recorder::new();
        words.iter().for_each(|(due, word)| recorder.add(due, &word));
        recorder
    })
}

/// The time at which a line was due, and that line or one of its words.
type Stamped = (u64, &'static str);

struct Paced(Schedule);

impl Spout for Paced {
    type Out = Stamped;
    type Id = ();

    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        let Some(&(due, line)) = self.0.peek() else { return Ok(Next::Finished) };
        if let Some(early) = due.checked_sub(now()) {
            return Ok(Next::IdleFor(Duration::from_nanos(early)));
        }
        out.emit((due, line));
        self.0.next();
        Ok(Next::Emitted)
    }
}

struct Split;

impl Bolt for Split {
    type In = Stamped;
    type Out = Stamped;

    fn execute(&mut self, (due, line): (u64, &str), out: &mut Output<Stamped>) -> Result {
        line.split_ascii_whitespace().for_each(|word| out.emit((due, word)));
        Ok(())
    }
}

struct Count {
    recorder: Recorder,
    finished: Arc<Mutex<Vec<Recorder>>>,
}

impl Bolt for Count {
    type In = Stamped;
    type Out = ();

    fn execute(&mut self, (due, word): (u64, &str), _: &mut Output<()>) -> Result {
        self.recorder.add(due, word);
        Ok(())
    }

    fn finish(&mut self, _: Drain, _: &mut Output<()>) -> Result {
        let recorder = std::mem::replace(&mut self.recorder, Recorder::new());
        self.finished.lock().map_err(|_| "a counter panicked")?.push(recorder);
        Ok(())
    }
}

fn ours(text: Text, rate: u64) -> Result<Vec<Recorder>> {
    let recorders = Arc::<Mutex<Vec<Recorder>>>::default();
    let finished = recorders.clone();
    let mut topology = Topology::builder("latency");
    let lines = topology.spout("lines", move |_| Paced(schedule(&text, rate))).stream();
    let words = topology.bolt("split", |_| Split).shuffle(&lines).stream();
    let new_count = move |_: &_| Count { recorder: Recorder::new(), finished: finished.clone() };
    let count = topology.bolt("count", new_count).executors(2);
    count.fields(&words, |(_, word)| Key::of(word));
    topology.build()?.run_local(Config::new())?;
    Ok(std::mem::take(&mut *recorders.lock().map_err(|_| "a counter panicked")?))
}
