//! Word count: ours, and one loop that sends no messages.

use std::{
    thread,
    time::{Duration, Instant},
};

use eyewall_runtime::{
    Bolt, Drain, Key, Next, Output, Rebalance, Running, Spout, SpoutOutput, Topology, spouts::Lines,
};
use nix::{
    sched::{CpuSet, sched_getcpu, sched_setaffinity},
    unistd::Pid,
};

use super::{
    text::{Counts, Text, Total},
    trial::{Figures, Trial, print_end, print_peak_memory, print_start},
};
use crate::Result;

pub fn one_loop(text: &Text, words: u64) -> Result<f64> {
    let start = Instant::now();
    let mut counts = Counts::default();
    for line in text.repeated(words) {
        line.split_ascii_whitespace().for_each(|word| counts.add(word));
    }
    text.rate(words, counts.total(), start.elapsed())
}

/// Returns a trial with two executors of each component.
pub fn trial(text: &Text, words: u64) -> Trial {
    Trial::new("words").with("text", text.path.display()).with("words", words).with("executors", 2)
}

/// Runs the trial and checks its count.
pub fn run(text: &Text, trial: &Trial) -> Result<Figures> {
    let figures = trial.run()?;
    text.check(trial.number("words")?, counted(&figures)?)?;
    Ok(figures)
}

pub fn rate(text: &Text, trial: &Trial) -> Result<f64> {
    let figures = trial.run()?;
    text.rate(trial.number("words")?, counted(&figures)?, figures.elapsed()?)
}

fn counted(figures: &Figures) -> Result<Total> {
    Ok(Total { words: figures.get("words")? as u64, bytes: figures.get("bytes")? as u64 })
}

/// Emits lines that are already in memory.
struct LinesInMemory<I> {
    lines: I,
    tracked: bool,
}

impl<I: Iterator<Item = &'static str> + Send + 'static> Spout for LinesInMemory<I> {
    type Out = str;
    type Id = ();

    fn activate(&mut self) -> Result {
        print_start();
        Ok(())
    }

    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        match self.lines.next() {
            Some(line) if self.tracked => out.emit_tracked((), line),
            Some(line) => out.emit(line),
            None => return Ok(Next::Finished),
        }
        Ok(Next::Emitted)
    }
}

pub struct Split;

impl Bolt for Split {
    type In = str;
    type Out = str;

    fn execute(&mut self, line: &str, out: &mut Output<str>) -> Result {
        line.split_ascii_whitespace().for_each(|word| out.emit(word));
        Ok(())
    }
}

#[derive(Default)]
struct Count(Counts);

impl Bolt for Count {
    type In = str;
    type Out = ();

    fn execute(&mut self, word: &str, _: &mut Output<()>) -> Result {
        self.0.add(word);
        Ok(())
    }

    fn finish(&mut self, _: Drain, _: &mut Output<()>) -> Result {
        print_counts(&self.0);
        Ok(())
    }
}

/// A word, and how many times it occurred.
type Tally = (&'static str, u64);

/// Takes the place of `Split` for combining, which needs a number to add up.
struct SplitIntoTallies;

impl Bolt for SplitIntoTallies {
    type In = str;
    type Out = Tally;

    fn execute(&mut self, line: &str, out: &mut Output<Tally>) -> Result {
        line.split_ascii_whitespace().for_each(|word| out.emit((word, 1)));
        Ok(())
    }
}

#[derive(Default)]
struct CountTallies(Counts);

impl Bolt for CountTallies {
    type In = Tally;
    type Out = ();

    fn execute(&mut self, (word, times): (&str, u64), _: &mut Output<()>) -> Result {
        self.0.add_times(word, times);
        Ok(())
    }

    fn finish(&mut self, _: Drain, _: &mut Output<()>) -> Result {
        print_counts(&self.0);
        Ok(())
    }
}

fn print_counts(counts: &Counts) {
    let Total { words, bytes } = counts.total();
    print_end();
    println!("words {words}");
    println!("bytes {bytes}");
}

fn topology(trial: &Trial) -> Result<Topology> {
    let text = Text::of(trial)?;
    let passes = text.passes(trial.number("words")?);
    let executors = trial.number("executors")? as usize;
    let tracked = trial.flag("acks")?;

    let mut topology = Topology::builder("word-count");
    let lines = if trial.flag("from-file")? {
        let open = move |task: &_| Lines::open([&text.path], task).map(|file| file.repeat(passes));
        topology.spout("lines", open).stream()
    } else {
        let spout = topology.spout("lines", move |task| {
            // Each task repeats its own part of the text.
            let share = text.lines.len().div_ceil(task.task_count());
            let part = text.lines.chunks(share).nth(task.task_index()).unwrap_or_default();
            let lines = part.iter().copied().cycle().take(part.len() * passes);
            LinesInMemory { lines, tracked }
        });
        spout.executors(executors).stream()
    };
    if trial.flag("combine")? {
        let split = topology.bolt("split", |_| SplitIntoTallies).executors(executors);
        let tallies = split.shuffle(&lines).stream();
        let count = topology.bolt("count", |_| CountTallies::default()).executors(executors);
        count.combining(&tallies, |total, more| *total += more);
    } else {
        let words = topology.bolt("split", |_| Split).executors(executors).shuffle(&lines).stream();
        let count = topology.bolt("count", |_| Count::default()).executors(executors);
        count.fields(&words, |word| Key::of(word));
    }
    Ok(topology.build()?)
}

pub fn child(trial: &Trial) -> Result {
    if trial.flag("one-core")? {
        let mut core = CpuSet::new();
        core.set(sched_getcpu()?)?;
        sched_setaffinity(Pid::from_raw(0), &core)?;
    }
    let running = topology(trial)?.start(trial.config()?)?;
    if trial.flag("rebalance")? {
        println!("pause {}", longest_pause(&running)?.as_secs_f64());
    }
    if trial.flag("watch")? {
        while running.control().status().is_ok() {
            thread::sleep(Duration::from_millis(10));
        }
    }
    running.wait()?;
    print_peak_memory()
}

/// Times four rebalances under load, each from the request until tuples flow again, and returns the
/// longest.
fn longest_pause(running: &Running) -> Result<Duration> {
    let mut longest = Duration::ZERO;
    for executors in [1, 2, 1, 2] {
        thread::sleep(Duration::from_millis(20));
        let start = Instant::now();
        running.control().rebalance(Rebalance::new().executors("count", executors))?;
        longest = longest.max(start.elapsed());
    }
    Ok(longest)
}
