//! Compares two runs of the benchmark, to show how far its ratios can be trusted.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use clap::Parser;
use eyewall_peers::{Figure, Row};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Two ratios agree if the larger is at most this many times the smaller.
const TOLERANCE: f64 = 1.15;

/// Compares two outputs of eyewall-peers, row by row and at the same placement of the cores.
///
/// The exit status is 0 if at least nine rows in ten agree within 15%, and 1 if fewer do.
#[derive(Parser)]
struct Options {
    first: PathBuf,
    second: PathBuf,
}

fn main() -> ExitCode {
    match compare(&Options::parse()) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::from(2)
        }
    }
}

fn read(path: &Path) -> Result<Vec<Row>> {
    let rows = fs::read_to_string(path)
        .map_err(|error| error.to_string())
        .and_then(|output| Row::parse_all(&output));
    Ok(rows.map_err(|error| format!("{}: {error}", path.display()))?)
}

fn compare(options: &Options) -> Result<bool> {
    let first = read(&options.first)?;
    let second = read(&options.second)?;
    let mut out = io::stdout().lock();
    let mut compared = 0;
    let mut agreed = 0;
    writeln!(out, "row\tcores\tfirst\tsecond\tchange\tverdict")?;
    for row in &first {
        let is_counterpart = |other: &&Row| other.name() == row.name() && other.cores == row.cores;
        let Some(other) = second.iter().find(is_counterpart) else { continue };
        let factor = other.ratio / row.ratio;
        let agrees = (TOLERANCE.recip()..=TOLERANCE).contains(&factor);
        compared += 1;
        agreed += usize::from(agrees);
        writeln!(
            out,
            "{}\t{}\t{}\t{}\t{:+.0}%\t{}",
            row.name(),
            row.cores,
            Figure(row.ratio),
            Figure(other.ratio),
            (factor - 1.0) * 100.0,
            if agrees { "agrees" } else { "DIFFERS" },
        )?;
    }
    if compared == 0 {
        return Err("the runs have no row in common at the same placement of the cores".into());
    }
    eprintln!(
        "{agreed} of {compared} rows agree within 15%. {} rows of the first run and {} of the \
         second have no counterpart.",
        first.len() - compared,
        second.len().saturating_sub(compared),
    );
    Ok(agreed * 10 >= compared * 9)
}
