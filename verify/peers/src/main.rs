//! Measures Eyewall against its peers, and prints one tab-separated row for each comparison.

mod cores;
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

use crate::report::{Outcome, Report};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// A group of comparisons.
struct Suite {
    name: &'static str,
    /// Declares the comparisons. It is called once in each pass, so it leaves costly work to them.
    run: fn(&Options, &mut Report) -> Result,
    /// Runs the other process of a comparison, which is started as `child SUITE ARGUMENTS...`.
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
    /// Run only the rows whose name, "WORKLOAD / PEER", contains this; may be repeated
    #[arg(long, value_name = "TEXT")]
    only: Vec<String>,
    /// Print the names of the rows and measure nothing
    #[arg(long)]
    list: bool,
    /// How long the run may take [default: 4 for each row, and at most 330]
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..=86_400))]
    seconds: Option<u64>,
    /// Log every run, and the distance between the cores around it, on standard error
    #[arg(long)]
    verbose: bool,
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
    let pass = |report: &mut Report| {
        SUITES.iter().filter(chosen).try_for_each(|suite| (suite.run)(&options, report))
    };
    match report::measure(&options, pass)? {
        Outcome::Failed => Err("a side failed, so the rows of its comparison are missing".into()),
        Outcome::Missed if options.check => Ok(ExitCode::FAILURE),
        Outcome::Missed | Outcome::Met => Ok(ExitCode::SUCCESS),
    }
}
