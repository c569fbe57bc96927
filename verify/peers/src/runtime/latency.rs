//! Word count at a fixed rate: the time from when a line was due until each word is counted.

use std::{
    path::PathBuf,
    sync::{Arc, LazyLock, Mutex},
    thread,
    time::{Duration, Instant},
};

use eyewall_runtime::{Bolt, Config, Drain, Key, Next, Output, Spout, SpoutOutput, Topology};
use hdrhistogram::Histogram;

use super::{
    channels,
    text::{Counts, Text},
    trial::{Trial, cpu_time},
};
use crate::Result;

/// Lines that are due sooner than this after the start are sent and not measured.
const WARM_UP: Duration = Duration::from_millis(100);
const LENGTH: Duration = Duration::from_millis(700);

/// Nanoseconds since the first line was due.
fn now() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_nanos() as u64
}

type Schedule = std::iter::Peekable<Box<dyn Iterator<Item = (u64, &'static str)> + Send>>;

fn schedule(text: &Text, rate: u64) -> Schedule {
    let times = (0..LENGTH.as_nanos() as u64).step_by((1_000_000_000 / rate) as usize);
    (Box::new(times.zip(text.lines.iter().copied().cycle())) as Box<dyn Iterator<Item = _> + Send>)
        .peekable()
}

struct Timer {
    counts: Counts,
    latencies: Histogram<u64>,
}

impl Timer {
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
    let text = Text::load(&trial.config()?.get::<PathBuf>("text")?.ok_or("which text?")?)?;
    let rate = trial.number("rate")?;
    let expected: usize =
        schedule(&text, rate).map(|(_, line)| line.split_ascii_whitespace().count()).sum();
    let before = cpu_time()?;
    let timers =
        if trial.number("channels")? == 1 { crossbeam(&text, rate)? } else { ours(text, rate)? };
    println!("CPU {}", (cpu_time()? - before).div_duration_f64(LENGTH) * 100.0);

    let counted: u64 = timers.iter().map(|timer| timer.counts.total().words).sum();
    if counted != expected as u64 {
        return Err(format!("counted {counted} words, not {expected}").into());
    }
    let latencies: Histogram<u64> = timers.into_iter().map(|timer| timer.latencies).sum();
    for percent in [50.0, 99.0, 99.9] {
        println!("p{percent} {}", latencies.value_at_percentile(percent) as f64 / 1e3);
    }
    Ok(())
}

fn crossbeam(text: &Text, rate: u64) -> Result<Vec<Timer>> {
    let wait =
        |&(due, _): &(u64, _)| thread::sleep(Duration::from_nanos(due.saturating_sub(now())));
    channels::pipeline(schedule(text, rate).inspect(wait), |words| {
        let mut timer = Timer::new();
        words.iter().for_each(|(due, word)| timer.add(due, &word));
        timer
    })
}

/// Text, and when its line was due.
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

struct Count(Timer, Arc<Mutex<Vec<Timer>>>);

impl Bolt for Count {
    type In = Stamped;
    type Out = ();

    fn execute(&mut self, (due, word): (u64, &str), _: &mut Output<()>) -> Result {
        self.0.add(due, word);
        Ok(())
    }

    fn finish(&mut self, _: Drain, _: &mut Output<()>) -> Result {
        self.1
            .lock()
            .map_err(|_| "a counter panicked")?
            .push(std::mem::replace(&mut self.0, Timer::new()));
        Ok(())
    }
}

fn ours(text: Text, rate: u64) -> Result<Vec<Timer>> {
    let timers = Arc::<Mutex<Vec<Timer>>>::default();
    let finished = timers.clone();
    let mut topology = Topology::builder("latency");
    let lines = topology.spout("lines", move |_| Paced(schedule(&text, rate))).stream();
    let words = topology.bolt("split", |_| Split).shuffle(&lines).stream();
    let count = topology.bolt("count", move |_| Count(Timer::new(), finished.clone())).executors(2);
    count.fields(&words, |(_, word)| Key::of(word));
    topology.build()?.run_local(Config::new())?;
    Ok(std::mem::take(&mut *timers.lock().map_err(|_| "a counter panicked")?))
}
