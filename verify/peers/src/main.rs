//! Measures Eyewall against its peers, and prints one tab-separated row for each comparison.

#[cfg(feature = "net")]
mod net;
mod report;
#[cfg(feature = "ring")]
mod ring;
#[cfg(feature = "runtime")]
mod runtime;
#[cfg(feature = "shm")]
mod shm;

use std::{path::PathBuf, process::ExitCode};

use clap::Parser;

use crate::report::Report;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// A group of comparisons.
struct Suite {
    name: &'static str,
    run: fn(&Options, &mut Report) -> Result,
    /// Plays the other process of a comparison, when started as `child SUITE ARGUMENTS...`.
    child: Option<fn(&[String]) -> Result>,
}

const SUITES: &[Suite] = &[
    #[cfg(feature = "ring")]
    ring::SUITE,
    #[cfg(feature = "shm")]
    shm::SUITE,
    #[cfg(feature = "net")]
    net::SUITE,
    #[cfg(feature = "runtime")]
    runtime::SUITE,
];

/// Measures Eyewall against its peers.
#[derive(Parser)]
struct Options {
    /// ring, shm, net, runtime or all
    suite: String,
    /// The text to count words in [default: a generated one]
    #[arg(long, value_name = "FILE")]
    text: Option<PathBuf>,
    /// Run only the workloads whose name contains this
    #[arg(long, value_name = "TEXT")]
    only: Option<String>,
    /// How many times to run each side
    #[arg(long, default_value_t = 7, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Exit with status 1 if a row misses its target
    #[arg(long)]
    check: bool,
}

fn main() -> ExitCode {
    run().unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::from(2)
    })
}

fn run() -> Result<ExitCode> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    if let [role, name, rest @ ..] = &arguments[..]
        && role == "child"
    {
        let child = SUITES.iter().find(|suite| suite.name == name).and_then(|suite| suite.child);
        child.ok_or("no such child")?(rest)?;
        return Ok(ExitCode::SUCCESS);
    }

    let options = Options::parse();
    let chosen = |suite: &&Suite| options.suite == "all" || options.suite == suite.name;
    if !SUITES.iter().any(|suite| chosen(&suite)) {
        return Err(format!("this build has no suite named {:?}", options.suite).into());
    }
    let mut report = Report::new(options.rounds, options.only.clone());
    for suite in SUITES.iter().filter(chosen) {
        (suite.run)(&options, &mut report)?;
    }
    Ok(if options.check && report.missed() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
