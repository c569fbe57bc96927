//! The command line. The doc comments in this file are the help texts.

use std::{ffi::OsString, num::NonZeroU64, path::PathBuf, time::Duration};

use clap::{ArgAction, ArgGroup, Args, Parser, Subcommand, ValueHint};
use clap_complete::Shell;
use eyewall_runtime::{Rebalance, Result};

const MAX_SECONDS: f64 = 1e9;
const MIN_DELAY: Duration = Duration::from_millis(100);

/// Runs, shows and controls Eyewall topologies on this host.
#[derive(Parser)]
// A flag may be repeated, and the last one wins.
#[command(name = "eyewall", version, args_override_self = true)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a Flux topology of shell spouts and bolts, until its input ends or it is stopped
    Run(RunArguments),
    /// List the running topologies
    List,
    /// Show a topology's workers, executors, tasks and lanes
    Status {
        #[command(flatten)]
        topology: TopologyName,
        /// Print the status as JSON
        #[arg(long)]
        json: bool,
    },
    /// Show live rates, queues and latencies, and name the bottleneck
    Top {
        #[command(flatten)]
        topology: TopologyName,
        /// The time between two frames
        #[arg(short, long, value_name = "SECS", default_value = "1", value_parser = parse_delay)]
        delay: Duration,
        /// Print this many frames, one below the other, and exit
        #[arg(short = 'n', long, value_name = "N", value_parser = parse_frames)]
        frames: Option<NonZeroU64>,
    },
    /// Print a topology's graph for Mermaid or Graphviz
    Graph {
        #[command(flatten)]
        topology: TopologyName,
        /// Print Graphviz's DOT instead of Mermaid
        #[arg(long)]
        dot: bool,
    },
    /// Resume a topology's spouts
    Activate(TopologyName),
    /// Pause a topology's spouts, while its bolts keep running
    Deactivate(TopologyName),
    /// Stop the spouts, drain the topology and wait for it to end
    Kill {
        #[command(flatten)]
        topology: TopologyName,
        /// The time limit for the drain; 0 aborts without draining or saving state
        /// [default: topology.stop.timeout.secs]
        #[arg(short, long, value_name = "SECS", value_parser = parse_seconds)]
        #[arg(allow_negative_numbers = true)]
        wait: Option<Duration>,
    },
    /// Change the number of workers and executors
    Rebalance {
        #[command(flatten)]
        topology: TopologyName,
        #[command(flatten)]
        changes: Changes,
    },
    /// Take a checkpoint now, and wait until it is complete
    Checkpoint {
        #[command(flatten)]
        topology: TopologyName,
        /// Keep a copy here, for a run with this as its topology.state.dir
        #[arg(value_name = "DIR", value_hint = ValueHint::DirPath)]
        directory: Option<OsString>,
    },
    /// List and verify the checkpoints and the saved state in a directory
    State {
        /// A topology.state.dir, or one topology's directory in it
        #[arg(value_name = "DIR", value_hint = ValueHint::DirPath)]
        directory: OsString,
    },
    /// List the shared-memory channels that have names
    Channels,
    /// Show a shared-memory channel's parties and how far each receiver lags
    Channel {
        /// The channel's name, or the path of its file if it has a slash
        name: String,
        /// Print JSON; with --tail, one object on each line
        #[arg(long)]
        json: bool,
        /// Print a broadcast's messages, as a receiver that never holds the sender back
        #[arg(long)]
        tail: bool,
        /// The group that the broadcast is shared with
        #[arg(long, value_name = "GROUP", requires = "tail")]
        group: Option<String>,
    },
    /// Create the TLS keys for a topology's hosts: ca.pem, cert.pem and key.pem
    Keys {
        /// The directory to create them in
        #[arg(value_name = "DIR", value_hint = ValueHint::DirPath)]
        directory: OsString,
    },
    /// Print a completion script for a shell
    Completions {
        /// The shell that will load the script
        shell: Shell,
    },
}

#[derive(Args, Debug)]
pub struct RunArguments {
    /// The Flux file
    #[arg(value_name = "FILE.yaml", value_hint = ValueHint::FilePath)]
    pub file: PathBuf,
    /// Set a configuration key, over the file's value; may be repeated
    #[arg(short, long, value_name = "KEY=VALUE")]
    pub config: Vec<String>,
    /// Replace each ${key} with its value in this properties file
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub filter: Option<PathBuf>,
    /// Replace each ${ENV-NAME} with the environment variable NAME
    #[arg(short, long)]
    pub env_filter: bool,
    /// Check the file and print what it describes, without running it
    #[arg(short, long)]
    pub dry_run: bool,
    /// Also log debug messages; twice, also trace messages
    #[arg(short, long, action = ArgAction::Count)]
    pub verbose: u8,
}

#[derive(Args, Debug)]
pub struct TopologyName {
    /// The topology's name, or its id from `eyewall list`
    pub name: String,
}

#[derive(Args, Debug)]
#[command(group = ArgGroup::new("counts").required(true).multiple(true))]
pub struct Changes {
    /// The number of workers
    #[arg(short, long, value_name = "WORKERS", group = "counts")]
    num_workers: Option<usize>,
    /// The number of a component's executors; may be repeated
    #[arg(short, long, value_name = "COMPONENT=N", group = "counts", value_parser = parse_executors)]
    // A component's name can start with a hyphen.
    #[arg(allow_hyphen_values = true)]
    executor: Vec<(String, usize)>,
    /// The time limit for the drain [default: topology.stop.timeout.secs]
    #[arg(short, long, value_name = "SECS", value_parser = parse_seconds)]
    #[arg(allow_negative_numbers = true)]
    wait: Option<Duration>,
    /// Also move tasks that cannot save their state, which then start empty
    #[arg(long)]
    force: bool,
}

impl From<Changes> for Rebalance {
    fn from(changes: Changes) -> Self {
        let mut rebalance = Self::new().force(changes.force);
        if let Some(wait) = changes.wait {
            rebalance = rebalance.timeout(wait);
        }
        if let Some(workers) = changes.num_workers {
            rebalance = rebalance.workers(workers);
        }
        for (component, count) in changes.executor {
            rebalance = rebalance.executors(&component, count);
        }
        rebalance
    }
}

fn parse_seconds(text: &str) -> Result<Duration> {
    match text.parse() {
        Ok(seconds @ 0.0..=MAX_SECONDS) => Ok(Duration::from_secs_f64(seconds)),
        _ => Err(format!("it must be a number of seconds from 0 to {MAX_SECONDS}").into()),
    }
}

fn parse_delay(text: &str) -> Result<Duration> {
    let delay = parse_seconds(text)?;
    if delay < MIN_DELAY {
        return Err(format!("it must be {} or more", MIN_DELAY.as_secs_f64()).into());
    }
    Ok(delay)
}

fn parse_frames(text: &str) -> Result<NonZeroU64> {
    Ok(NonZeroU64::new(text.parse()?).ok_or("it must be 1 or more")?)
}

fn parse_executors(text: &str) -> Result<(String, usize)> {
    let (component, count) = text.rsplit_once('=').ok_or("it must be like count=4")?;
    Ok((component.to_owned(), count.parse()?))
}
