//! The `eyewall` command.

#![forbid(unsafe_code)]

mod arguments;
mod graph;
#[cfg(feature = "keys")]
mod keys;
mod status;
mod syntax;
mod table;
mod text;
mod top;

use std::{
    io::{self, ErrorKind, Write},
    process::ExitCode,
    time::Duration,
};

use arguments::{Action, Command};
use eyewall_runtime::{BoxError, Control, ControlError, Result, RunError};

fn main() -> ExitCode {
    match arguments::parse().map(run) {
        Ok(Ok(())) => ExitCode::SUCCESS,
        Ok(Err(error)) => fail(&error, 1),
        Err(error) => fail(&error, 2),
    }
}

fn fail(error: &BoxError, status: u8) -> ExitCode {
    if error.downcast_ref().is_some_and(|error: &io::Error| error.kind() == ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    let hint = match error.downcast_ref() {
        Some(ControlError::NotRunning { .. }) => "; `eyewall list` shows those that are",
        Some(ControlError::WouldDiscardState { .. }) => " (--force)",
        _ => "",
    };
    let _ = writeln!(io::stderr(), "eyewall: {}{hint}", text::plain(&error.to_string()));
    status.into()
}

fn run(command: Command) -> Result {
    match command {
        Command::Print(text) => print(&text),
        Command::List => print(&status::list(&Control::list()?)),
        #[cfg(feature = "keys")]
        Command::Keys(folder) => keys::write(&folder),
        #[cfg(not(feature = "keys"))]
        Command::Keys(folder) => {
            let advice = "install the command with `--features keys`";
            Err(format!("cannot make keys in {folder:?}: {advice}").into())
        }
        Command::On(name, action) => act(Control::connect(&name)?, action),
    }
}

fn act(control: Control, action: Action) -> Result {
    match action {
        Action::Status { json: false } => print(&status::status(&control.status()?)),
        Action::Status { json: true } => {
            print(&(text::plain_json(&serde_json::to_string_pretty(&control.status()?)?) + "\n"))
        }
        Action::Top { delay, frames } => top::run(control, delay, frames),
        Action::Graph { dot: false } => print(&graph::mermaid(&control.status()?)),
        Action::Graph { dot: true } => print(&graph::dot(&control.status()?)),
        Action::Activate => Ok(control.activate()?),
        Action::Deactivate => Ok(control.deactivate()?),
        Action::Kill { wait } => Ok(kill(&control, wait)?),
        Action::Rebalance(changes) => Ok(control.rebalance(changes)?),
    }
}

fn print(text: &str) -> Result {
    Ok(io::stdout().write_all(text.as_bytes())?)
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
