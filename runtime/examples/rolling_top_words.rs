//! Storm's rolling top words: the commonest words of the last few seconds, again and again.
//!
//! `split` stamps each word with the time at which it came. `count` counts each word in sliding
//! windows, and `rank` gathers the counts of each window. The watermark tells `rank` when it has them
//! all, so unlike Storm's ticks it never mixes two windows.

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
    time::{Duration, Instant},
};

use clap::Parser;
use eyewall_runtime::{
    Bolt, Config, Output, Result, Timestamp, Topology,
    spouts::Lines,
    windows::{KeyedStream, Windows},
};

/// Prints the commonest words of a sliding window: its end in seconds since the start, then each word
/// with its count.
#[derive(Parser)]
#[command(name = "rolling_top_words")]
struct Options {
    /// How many words to print
    #[arg(long, value_name = "N", default_value_t = 5)]
    top: usize,
    /// The length of the window
    #[arg(long, value_name = "SECONDS", default_value_t = 9)]
    window: u64,
    /// How often it is printed
    #[arg(long, value_name = "SECONDS", default_value_t = 3)]
    every: u64,
    /// The files to read [default: standard input]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
}

/// A time and a word. An empty word only says that time has passed.
type Word = (Timestamp, &'static str);
/// The last moment of a window, a word, and how often it came in that window.
type Tally = (Timestamp, &'static str, u64);
/// Counts and their words, commonest first.
type Ranking = Vec<(u64, String)>;

struct Split {
    start: Instant,
}

impl Split {
    fn now(&self) -> Timestamp {
        self.start.elapsed().as_millis() as Timestamp
    }
}

impl Bolt for Split {
    type In = str;
    type Out = Word;

    fn execute(&mut self, line: &str, out: &mut Output<Word>) -> Result {
        let now = self.now();
        line.split_whitespace().for_each(|word| out.emit((now, word)));
        Ok(())
    }

    /// Event time moves only with tuples, so this closes the windows while nobody types.
    fn tick(&mut self, out: &mut Output<Word>) -> Result {
        out.emit((self.now(), ""));
        Ok(())
    }
}

/// Adds a word to a ranking, if it is among the `top`. Equal counts go by the alphabet.
fn rank(ranking: &mut Ranking, top: usize, word: &str, count: u64) {
    let place = ranking.partition_point(|(other_count, other)| {
        *other_count > count || (*other_count == count && other.as_str() < word)
    });
    if place < top {
        ranking.insert(place, (count, word.to_owned()));
        ranking.truncate(top);
    }
}

fn run(Options { top, window, every, files }: Options) -> Result {
    let every = Duration::from_secs(every);
    let mut topology = Topology::builder("rolling-top-words");
    let lines = topology.spout("lines", move |task| {
        if files.is_empty() { Lines::stdin(task) } else { Lines::open(&files, task) }
    });
    let words = topology
        .bolt("split", |_| Split { start: Instant::now() })
        .tick(Duration::from_millis(100))
        .shuffle(&lines.stream())
        .timestamps(Duration::ZERO, |&(time, _)| time);

    let words = KeyedStream::event_time(&words.stream(), |&(_, word)| word, |&(time, _)| time);
    let sliding = Windows::sliding(Duration::from_secs(window), every);
    let tallies = topology.window_count(
        "count",
        &words,
        sliding,
        |word, window, count, out: &mut Output<Tally>| {
            if !word.is_empty() {
                out.emit((window.end - 1, word, count));
            }
            Ok(())
        },
    );

    // No two sliding windows end within one slide of each other.
    let tallies = KeyedStream::event_time(&tallies.executors(2).stream(), |it| &it.0, |it| it.0);
    let ranks = topology.window_aggregate(
        "rank",
        &tallies,
        Windows::tumbling(every),
        move |ranking, &(_, word, count)| {
            rank(ranking, top, word, count);
            Ok(())
        },
        move |ranking, other: &Ranking| {
            other.iter().for_each(|(count, word)| rank(ranking, top, word, *count));
        },
        |last_moment, _, ranking, _: &mut Output<()>| {
            let mut line = format!("{}", (last_moment + 1) / 1000);
            for (count, word) in ranking {
                line += &format!("\t{word} {count}");
            }
            Ok(writeln!(io::stdout(), "{line}")?)
        },
    );
    ranks.own_threads();

    topology.build()?.run(Config::new())?;
    Ok(())
}

fn main() -> ExitCode {
    if let Err(error) = run(Options::parse()) {
        eprintln!("error: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
