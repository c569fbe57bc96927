//! Runs five of Nexmark's queries and a word count beside Apache Flink, from files to files and
//! exactly once. It checks that the rows are equal, and prints rows in the benchmark's format.
//!
//! It is a program of its own because a run of Flink takes seconds, and not milliseconds.

mod events;
mod queries;
mod records;
mod sides;
mod source;

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use clap::Parser;
use eyewall_peers::{Figure, HEADER, Row, Target};
use eyewall_runtime::Result;

use crate::{
    events::Sizes,
    sides::{Flink, Run},
};

const NEXMARK: [&str; 5] = ["q3", "q5", "q7", "q8", "q11"];
const WORDS: &str = "words";

/// Measures Eyewall against Apache Flink.
#[derive(Parser)]
struct Options {
    /// The directory that `build-flink` has filled. The events are kept there too
    build: PathBuf,
    /// How many of Nexmark's events the bids are taken from, in millions
    #[arg(long, default_value_t = 20.0)]
    millions: f64,
    /// How many runs warm Flink up, for each query
    #[arg(long, default_value_t = 2)]
    warm_ups: usize,
    /// How many pairs of runs are measured, for each query
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    pairs: u8,
    /// Run only this query; may be repeated
    #[arg(long, value_parser = ["q3", "q5", "q7", "q8", "q11", WORDS])]
    only: Vec<String>,
    /// An option for Java, or a key=value for Flink; may be repeated
    #[arg(long, value_name = "SETTING", allow_hyphen_values = true)]
    flink: Vec<String>,
    /// A key=value for our side; may be repeated
    #[arg(short = 'c', value_name = "key=value")]
    settings: Vec<String>,
    /// Exit with status 1 if a row misses its target
    #[arg(long)]
    check: bool,
}

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let result = match &arguments[..] {
        [role, query, events, directory, settings @ ..] if role == "child" => {
            sides::child(query, Path::new(events), Path::new(directory), settings)
                .map(|()| ExitCode::SUCCESS)
        }
        _ => compare(&Options::parse()),
    };
    result.unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::from(2)
    })
}

fn compare(options: &Options) -> Result<ExitCode> {
    if !options.build.join("classes/Runner.class").exists() {
        return Err(format!("run `build-flink {}` first", options.build.display()).into());
    }
    let directory =
        std::path::absolute(options.build.join(format!("events-{}", options.millions)))?;
    let sizes = events::prepare(&directory, Sizes::new(options.millions))?;
    println!("{HEADER}");
    let mut rows = Vec::new();
    let mut nexmark_rates = Vec::new();
    for query in NEXMARK.into_iter().chain([WORDS]) {
        if !options.only.is_empty() && !options.only.iter().any(|only| only == query) {
            continue;
        }
        let pairs = run_pairs(options, query, &directory)?;
        let (name, unit, count, targets) = match query {
            WORDS => ("word count".to_owned(), "M words/s", sizes.words, [Target::None; 2]),
            _ => {
                let is_on_bids = !["q3", "q8"].contains(&query);
                let count = if is_on_bids { sizes.bids } else { sizes.persons + sizes.auctions };
                let targets = [Target::AtLeast(5.0), Target::AtMost(0.25)];
                (format!("Nexmark {query}"), "M events/s", count, targets)
            }
        };
        let rate = |run: &Run| count as f64 / run.seconds / 1e6;
        let rates = Vec::from_iter(pairs.iter().map(|pair| pair.each_ref().map(rate)));
        let peaks = Vec::from_iter(pairs.iter().map(|pair| pair.each_ref().map(|it| it.mebibytes)));
        for row in [
            row(format!("{name}, exactly once"), unit, targets[0], &rates),
            row(format!("{name}, exactly once, memory"), "MiB", targets[1], &peaks),
        ] {
            println!("{row}");
            rows.push(row);
        }
        if query != WORDS {
            nexmark_rates.push(rates);
        }
    }
    if nexmark_rates.len() == NEXMARK.len() {
        let mean = |pair: usize, side: usize| {
            let product: f64 = nexmark_rates.iter().map(|rates| rates[pair][side]).product();
            product.powf(1.0 / NEXMARK.len() as f64)
        };
        let means = Vec::from_iter((0..options.pairs.into()).map(|it| [mean(it, 0), mean(it, 1)]));
        let row =
            row("Nexmark, geometric mean".into(), "M events/s", Target::AtLeast(10.0), &means);
        println!("{row}");
        rows.push(row);
    }
    let has_failed = options.check && rows.iter().any(|row| row.missed);
    Ok(if has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// Returns pairs of our run and Flink's. Their rows have been compared and dropped.
fn run_pairs(options: &Options, query: &str, events: &Path) -> Result<Vec<[Run; 2]>> {
    let mut flink = Flink::start(&options.build, query, events, &options.flink)?;
    for _ in 0..options.warm_ups {
        eprintln!("{query}: Flink warms up in {:.2} s", flink.run()?.seconds);
    }
    let mut pairs = Vec::new();
    for _ in 0..options.pairs {
        let mut pair = [sides::run_ours(query, events, &options.settings)?, flink.run()?];
        let [ours, theirs] = pair.each_mut().map(|run| std::mem::take(&mut run.rows));
        if ours != theirs || ours.is_empty() {
            let first = ours.iter().zip(&theirs).find(|(ours, theirs)| ours != theirs);
            let counts = format!("we wrote {} rows and Flink {}", ours.len(), theirs.len());
            return Err(format!("{query}: {counts}; the first that differ are {first:?}").into());
        }
        let [our_time, their_time] = pair.each_ref().map(|run| run.seconds);
        eprintln!("{query}: {} equal rows in {our_time:.2} s and {their_time:.2} s", ours.len());
        pairs.push(pair);
    }
    Ok(pairs)
}

/// Makes a row of pairs of our figure and Flink's.
fn row(workload: String, unit: &str, target: Target, pairs: &[[f64; 2]]) -> Row {
    let summary = |figure: fn(&[f64; 2]) -> f64| {
        let mut sorted = Vec::from_iter(pairs.iter().map(figure));
        sorted.sort_by(f64::total_cmp);
        let last = sorted.len() - 1;
        let median = sorted[last / 2].midpoint(sorted[last.div_ceil(2)]);
        (median, format!("{} to {}", Figure(sorted[0]), Figure(sorted[last])))
    };
    let (ours, our_range) = summary(|pair| pair[0]);
    let (theirs, their_range) = summary(|pair| pair[1]);
    let (ratio, _) = summary(|pair| pair[0] / pair[1]);
    Row {
        workload,
        ours: format!("{} {unit}", Figure(ours)),
        peer: "Flink 2.3".to_owned(),
        theirs: format!("{} {unit}", Figure(theirs)),
        ratio,
        target,
        missed: target.is_missed_by(ratio),
        our_range,
        their_range,
        interval: "-".to_owned(),
        pairs: format!("{0} of {0}", pairs.len()),
        cores: "any".to_owned(),
        distance: "-".to_owned(),
    }
}
