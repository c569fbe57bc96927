//! Word count: ours, and one loop that sends no messages.

use std::{
    path::PathBuf,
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
    trial::{Figures, Trial, print_peak_memory},
};
use crate::Result;

pub fn one_loop(text: &Text, words: u64) -> Result<f64> {
    let (start, mut counts) = (Instant::now(), Counts::default());
    for line in text.repeated(words) {
        line.split_ascii_whitespace().for_each(|word| counts.add(word));
    }
    text.rate(words, counts.total(), start.elapsed())
}

pub fn trial(text: &Text, words: u64) -> Trial {
    Trial::new("words").with("text", text.path.display()).with("words", words)
}

/// Runs the trial and checks its count.
pub fn run(text: &Text, trial: &Trial) -> Result<Figures> {
    let figures = trial.run()?;
    checked_rate(text, trial, &figures).map(|_| figures)
}

pub fn rate(text: &Text, trial: &Trial) -> Result<f64> {
    checked_rate(text, trial, &trial.run()?)
}

fn checked_rate(text: &Text, trial: &Trial, figures: &Figures) -> Result<f64> {
    let counted =
        Total { words: figures.get("words")? as u64, bytes: figures.get("bytes")? as u64 };
    text.rate(trial.number("words")?, counted, Duration::from_secs_f64(figures.get("seconds")?))
}

struct Memory<I> {
    lines: I,
    tracked: bool,
}

impl<I: Iterator<Item = &'static str> + Send + 'static> Spout for Memory<I> {
    type Out = str;
    type Id = ();

    #[inline(always)]
    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        match self.lines.next() {
            Some(line) if self.tracked => out.emit_tracked((), line),
            Some(line) => out.emit(line),
            None => return Ok(Next::Finished),
        }
        Ok(Next::Emitted)
    }
}

struct Split;

impl Bolt for Split {
    type In = str;
    type Out = str;

    #[inline(always)]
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

    #[inline(always)]
    fn execute(&mut self, word: &str, _: &mut Output<()>) -> Result {
        self.0.add(word);
        Ok(())
    }

    fn finish(&mut self, _: Drain, _: &mut Output<()>) -> Result {
        let Total { words, bytes } = self.0.total();
        print!("words {words}\nbytes {bytes}\n");
        Ok(())
    }
}

pub fn child(trial: &Trial) -> Result {
    let config = trial.config()?;
    let text = Text::load(&config.get::<PathBuf>("text")?.ok_or("which text?")?)?;
    let (words, tracked) = (trial.number("words")?, trial.number("acks")? == 1);
    let scale = trial.number("scale")?.max(1) as usize;
    if trial.number("cores")? == 1 {
        let mut one = CpuSet::new();
        one.set(sched_getcpu()?)?;
        sched_setaffinity(Pid::from_raw(0), &one)?;
    }

    let mut topology = Topology::builder("word-count");
    let lines = if trial.number("from-file")? == 1 {
        let open =
            move |task: &_| Lines::open([&text.path], task).map(|l| l.repeat(text.passes(words)));
        topology.spout("lines", open).stream()
    } else {
        let spout = topology.spout("lines", move |task| {
            // Each task takes its own run of whole lines, so that none steps over the others'.
            let share = text.lines.len().div_ceil(task.task_count());
            let own = text.lines.chunks(share).nth(task.task_index()).unwrap_or_default();
            let lines = own.iter().copied().cycle().take(own.len() * text.passes(words));
            Memory { lines, tracked }
        });
        spout.executors(scale).stream()
    };
    let split = topology.bolt("split", |_| Split).executors(scale).shuffle(&lines);
    let count = topology.bolt("count", |_| Count::default()).executors(2 * scale);
    count.fields(&split.stream(), |word| Key::of(word));

    let running = topology.build()?.start(config)?;
    if trial.number("rebalance")? == 1 {
        println!("pause {}", longest_pause(&running)?.as_secs_f64());
    }
    while trial.number("watch")? == 1 && running.control().status().is_ok() {
        thread::sleep(Duration::from_millis(10));
    }
    println!("seconds {}", running.wait()?.uptime.as_secs_f64());
    print_peak_memory()
}

/// The longest of four rebalances under load, each from the request until tuples flow again.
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
