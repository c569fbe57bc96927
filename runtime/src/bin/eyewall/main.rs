//! The `eyewall` command.

#![forbid(unsafe_code)]

mod arguments;
mod channels;
mod graph;
#[cfg(feature = "keys")]
mod keys;
mod run;
mod state;
mod status;
mod table;
mod text;
mod top;

use std::{
    io::{self, ErrorKind, Write},
    path::Path,
    process::ExitCode,
    time::Duration,
};

use arguments::{Arguments, Command};
use clap::{CommandFactory, Parser};
use clap_complete::Shell;
use eyewall_runtime::{BoxError, Control, ControlError, Result, RunError};

const USAGE_ERROR: u8 = 2;

fn main() -> ExitCode {
    let outcome = match Arguments::try_parse() {
        Ok(arguments) => run(arguments.command),
        Err(error) if error.use_stderr() => return report_usage_error(&error),
        // clap returns the help and the version as errors too.
        Err(help) => print(&help.to_string()),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if is_broken_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => report_failure(&error),
    }
}

fn run(command: Command) -> Result {
    match command {
        Command::Run(arguments) => print(&run::run(arguments)?),
        Command::List => print(&status::list(&Control::list()?)),
        Command::Status { topology, json } => {
            let status = Control::connect(&topology.name)?.status()?;
            print(&if json { text::pretty_json(&status)? } else { status::tables(&status) })
        }
        Command::Top { topology, delay, frames } => {
            top::run(Control::connect(&topology.name)?, delay, frames)
        }
        Command::Graph { topology, dot } => {
            let status = Control::connect(&topology.name)?.status()?;
            print(&if dot { graph::dot(&status) } else { graph::mermaid(&status) })
        }
        Command::Activate(topology) => Ok(Control::connect(&topology.name)?.activate()?),
        Command::Deactivate(topology) => Ok(Control::connect(&topology.name)?.deactivate()?),
        Command::Kill { topology, wait } => Ok(kill(&Control::connect(&topology.name)?, wait)?),
        Command::Rebalance { topology, changes } => {
            Ok(Control::connect(&topology.name)?.rebalance(changes.into())?)
        }
        Command::Checkpoint { topology, directory } => {
            let copy_to = directory.as_ref().map(Path::new);
            print(&state::checkpoint(&Control::connect(&topology.name)?, copy_to)?)
        }
        Command::State { directory } => {
            let states = state::list(Path::new(&directory))?;
            let printed = print(&state::describe(&states));
            state::verdict(Path::new(&directory), &states).and(printed)
        }
        Command::Channels => print(&channels::list(&eyewall_shm::list()?)),
        Command::Channel { name, json, tail, group } => {
            let status = channels::inspect(&name)?;
            if tail {
                channels::tail(&status, group.as_deref(), json)
            } else if json {
                print(&text::pretty_json(&channels::to_json(&status))?)
            } else {
                print(&channels::describe(&status))
            }
        }
        Command::Keys { directory } => create_keys(Path::new(&directory)),
        Command::Completions { shell } => print_completions(shell),
    }
}

fn print(text: &str) -> Result {
    Ok(io::stdout().write_all(text.as_bytes())?)
}

fn kill(control: &Control, wait: Option<Duration>) -> Result<(), ControlError> {
    if wait != Some(Duration::ZERO) {
        control.stop_and_wait(wait)?;
        return Ok(());
    }
    control.abort()?;
    match control.stop_and_wait(None) {
        Ok(_) | Err(ControlError::Ended | ControlError::Failed(RunError::Aborted)) => Ok(()),
        Err(error) => Err(error),
    }
}

#[cfg(feature = "keys")]
use keys::create as create_keys;

#[cfg(not(feature = "keys"))]
fn create_keys(directory: &Path) -> Result {
    let advice = "install the command with `--features keys`";
    Err(format!("cannot create keys in {directory:?}: {advice}").into())
}

fn print_completions(shell: Shell) -> Result {
    // The generator panics if a write fails, so it writes to memory first.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "eyewall", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

/// Whether the reader of the output has left, as `head` does once it has enough.
fn is_broken_pipe(error: &BoxError) -> bool {
    error.downcast_ref().is_some_and(|error: &io::Error| error.kind() == ErrorKind::BrokenPipe)
}

fn report_usage_error(error: &clap::Error) -> ExitCode {
    let mut message = error.to_string();
    if let Some(cause) = message.strip_prefix("error: ") {
        message = format!("eyewall: {cause}");
    }
    // The message quotes the arguments, which can hold control characters.
    for line in message.lines() {
        let _ = writeln!(io::stderr(), "{}", text::escape(line));
    }
    ExitCode::from(USAGE_ERROR)
}

fn report_failure(error: &BoxError) -> ExitCode {
    let hint = match error.downcast_ref() {
        Some(ControlError::NotRunning { .. }) => "; `eyewall list` shows the running topologies",
        Some(ControlError::WouldDiscardState { .. }) => " (--force)",
        _ if matches!(error.downcast_ref(), Some(eyewall_shm::Error::NotFound(_))) => {
            "; `eyewall channels` shows the channels"
        }
        _ => "",
    };
    let _ = writeln!(io::stderr(), "eyewall: {}{hint}", text::escape(&error.to_string()));
    ExitCode::FAILURE
}
