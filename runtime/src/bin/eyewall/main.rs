//! The `eyewall` command.

#![forbid(unsafe_code)]

mod activity;
mod graph;
mod keys;
mod report;
mod screen;
mod table;
mod text;
mod top;

use std::{
    io::{self, ErrorKind, Write},
    num::NonZeroU64,
    path::PathBuf,
    process::ExitCode,
    time::Duration,
};

use clap::{ArgGroup, Args, Parser};
use eyewall_runtime::{Control, ControlError, Rebalance, Result, RunError};

/// Shows and steers the Eyewall topologies that you run on this host.
#[derive(Parser)]
#[command(name = "eyewall", version)]
enum Command {
    /// Lists the running topologies
    List,
    /// Shows a topology's workers, executors, tasks and lanes
    Status {
        #[command(flatten)]
        topology: Topology,
        /// Print it all as JSON
        #[arg(long)]
        json: bool,
    },
    /// Shows live rates, queues and latencies, and names the bottleneck
    Top {
        #[command(flatten)]
        topology: Topology,
        /// The time between two frames
        #[arg(short = 'd', long, value_name = "SECS", default_value = "1", value_parser = delay)]
        delay: Duration,
        /// Print this many frames, one below the other, and exit
        #[arg(short = 'n', long, value_name = "N")]
        frames: Option<NonZeroU64>,
    },
    /// Prints a topology's graph, for Mermaid or for Graphviz
    Graph {
        #[command(flatten)]
        topology: Topology,
        /// Print Graphviz's DOT instead of Mermaid
        #[arg(long)]
        dot: bool,
    },
    /// Has the spouts asked for tuples again
    Activate(Topology),
    /// Has the spouts no longer asked for tuples
    Deactivate(Topology),
    /// Stops the spouts, drains the topology and waits for its end
    Kill {
        #[command(flatten)]
        topology: Topology,
        /// How long the drain may take; 0 skips it [default: topology.stop.timeout.secs]
        #[arg(short, long, value_name = "SECS", value_parser = seconds)]
        wait: Option<Duration>,
    },
    /// Changes the number of workers and executors
    #[command(group = ArgGroup::new("changes").required(true).multiple(true))]
    Rebalance {
        #[command(flatten)]
        topology: Topology,
        /// The number of workers
        #[arg(short = 'n', long = "num-workers", value_name = "WORKERS", group = "changes")]
        workers: Option<usize>,
        /// The number of a component's executors; may be repeated
        #[arg(short, long = "executor", value_name = "COMPONENT=N", group = "changes")]
        #[arg(value_parser = executors, allow_hyphen_values = true)]
        executors: Vec<(String, usize)>,
        /// How long the drain may take [default: topology.stop.timeout.secs]
        #[arg(short, long, value_name = "SECS", value_parser = seconds)]
        wait: Option<Duration>,
        /// Let tasks that cannot save their state change process, and start anew there
        #[arg(long)]
        force: bool,
    },
    /// Makes the TLS keys for a topology's hosts: ca.pem, cert.pem and key.pem
    Keys {
        /// The folder to make them in
        dir: PathBuf,
    },
}

#[derive(Args)]
struct Topology {
    /// The topology's name, or its id from `eyewall list`
    name: String,
}

impl Topology {
    fn connect(&self) -> Result<Control, ControlError> {
        Control::connect(&self.name)
    }
}

fn seconds(text: &str) -> Result<Duration> {
    let seconds = text.parse().ok().filter(|seconds| (0.0..=1e9).contains(seconds));
    Ok(Duration::from_secs_f64(seconds.ok_or("it must be a number of seconds up to 1000000000")?))
}

fn delay(text: &str) -> Result<Duration> {
    let delay = Some(seconds(text)?).filter(|delay| delay.as_millis() >= 100);
    Ok(delay.ok_or("it must be 0.1 or more")?)
}

fn executors(text: &str) -> Result<(String, usize)> {
    let (component, count) = text.rsplit_once('=').ok_or("it must be like count=4")?;
    Ok((component.to_owned(), count.parse()?))
}

fn main() -> ExitCode {
    let Err(error) = run(Command::parse()) else { return ExitCode::SUCCESS };
    if error.downcast_ref().is_some_and(|error: &io::Error| error.kind() == ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    let hint = match error.downcast_ref() {
        Some(ControlError::NotRunning { .. }) => "; `eyewall list` shows those that are",
        Some(ControlError::WouldDiscardState { .. }) => " (--force)",
        _ => "",
    };
    let _ = writeln!(io::stderr(), "eyewall: {}{hint}", text::plain(&error.to_string()));
    ExitCode::FAILURE
}

fn run(command: Command) -> Result {
    let output = match command {
        Command::List => report::list(&Control::list()?),
        Command::Status { topology, json: false } => report::status(&topology.connect()?.status()?),
        Command::Status { topology, json: true } => {
            text::plain_json(&serde_json::to_string_pretty(&topology.connect()?.status()?)?) + "\n"
        }
        Command::Top { topology, delay, frames } => {
            return top::run(topology.connect()?, delay, frames);
        }
        Command::Graph { topology, dot: false } => graph::mermaid(&topology.connect()?.status()?),
        Command::Graph { topology, dot: true } => graph::dot(&topology.connect()?.status()?),
        Command::Activate(topology) => return Ok(topology.connect()?.activate()?),
        Command::Deactivate(topology) => return Ok(topology.connect()?.deactivate()?),
        Command::Kill { topology, wait } => return Ok(kill(&topology.connect()?, wait)?),
        Command::Rebalance { topology, workers, executors, wait, force } => {
            let mut changes = Rebalance::new().force(force);
            changes = workers.into_iter().fold(changes, Rebalance::workers);
            changes = wait.into_iter().fold(changes, Rebalance::timeout);
            for (component, count) in executors {
                changes = changes.executors(&component, count);
            }
            return Ok(topology.connect()?.rebalance(changes)?);
        }
        Command::Keys { dir } => return keys::write(&dir),
    };
    Ok(io::stdout().write_all(output.as_bytes())?)
}

fn kill(control: &Control, wait: Option<Duration>) -> Result<(), ControlError> {
    if wait != Some(Duration::ZERO) {
        return control.stop_and_wait(wait).map(drop);
    }
    control.abort()?;
    match control.stop_and_wait(None) {
        Ok(_) | Err(ControlError::Ended | ControlError::Failed(RunError::Aborted)) => Ok(()),
        Err(error) => Err(error),
    }
}
