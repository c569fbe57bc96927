//! What the command line asks for.

use std::{ffi::OsString, num::NonZeroU64, path::PathBuf, time::Duration};

use eyewall_runtime::{Rebalance, Result};
use lexopt::{
    Arg::{Long, Short, Value},
    Parser, ValueExt,
};

use crate::syntax::{OPERATIONS, Operation, overview};

pub enum Command {
    /// The help, or the version.
    Print(String),
    List,
    Keys(PathBuf),
    /// For the topology with this name or id.
    On(String, Action),
}

pub enum Action {
    Status { json: bool },
    Top { delay: Duration, frames: Option<NonZeroU64> },
    Graph { dot: bool },
    Activate,
    Deactivate,
    Kill { wait: Option<Duration> },
    Rebalance(Rebalance),
}

/// An error says what is wrong, and where the help is.
pub fn parse() -> Result<Command> {
    let mut parser = Parser::from_env();
    let name = match parser.next()? {
        Some(Short('V') | Long("version")) => {
            return Ok(Command::Print(format!("eyewall {}\n", env!("CARGO_PKG_VERSION"))));
        }
        Some(Short('h') | Long("help")) => return Ok(Command::Print(overview())),
        Some(Value(name)) if name == "help" => {
            let help = parser.value().ok().map(find).transpose()?.map(Operation::help);
            return Ok(Command::Print(help.unwrap_or_else(overview)));
        }
        Some(Value(name)) => name,
        Some(flag) => return Err(format!("{}; see `eyewall --help`", flag.unexpected()).into()),
        None => return Err("a command is required; see `eyewall --help`".into()),
    };
    let operation = find(name)?;
    let command = read(operation, parser);
    Ok(command.map_err(|error| format!("{error}; see `eyewall {} --help`", operation.name))?)
}

fn find(name: OsString) -> Result<&'static Operation> {
    let found = OPERATIONS.iter().find(|operation| name == operation.name);
    let names: Vec<_> = OPERATIONS.iter().map(|operation| operation.name).collect();
    Ok(found.ok_or_else(|| format!("there is no command {name:?}, only {}", names.join(", ")))?)
}

fn read(operation: &Operation, mut parser: Parser) -> Result<Command> {
    let (mut operand, mut flags) = (None, Flags(Vec::new()));
    while let Some(argument) = parser.next()? {
        let mut known = operation.flags.iter();
        let flag = known
            .find(|it| argument == Long(it.long) || it.short.map(Short) == Some(argument.clone()));
        match (flag, argument) {
            (Some(flag), _) => {
                let value = flag.value.map(|_| parser.value()?.string()).transpose()?;
                flags.0.push((flag.long, value.unwrap_or_default()));
            }
            (_, Short('h') | Long("help")) => return Ok(Command::Print(operation.help())),
            (_, Value(value)) if operation.operand.is_some() && operand.is_none() => {
                operand = Some(value);
            }
            (_, other) => return Err(other.unexpected().into()),
        }
    }
    let Some((what, _)) = operation.operand else { return Ok(Command::List) };
    let operand = operand.ok_or_else(|| format!("{what} is required"))?;
    let action = match operation.name {
        "keys" => return Ok(Command::Keys(operand.into())),
        "status" => Action::Status { json: flags.has("json") },
        "top" => Action::Top {
            delay: flags.last("delay", delay)?.unwrap_or(Duration::from_secs(1)),
            frames: flags.last("frames", |text| Ok(text.parse()?))?,
        },
        "graph" => Action::Graph { dot: flags.has("dot") },
        "activate" => Action::Activate,
        "deactivate" => Action::Deactivate,
        "kill" => Action::Kill { wait: flags.last("wait", seconds)? },
        "rebalance" => Action::Rebalance(rebalance(&flags)?),
        other => unreachable!("{other} is listed, but not read"),
    };
    Ok(Command::On(operand.string()?, action))
}

/// Each flag that was given, by its long name, with its value.
struct Flags(Vec<(&'static str, String)>);

impl Flags {
    fn has(&self, long: &str) -> bool {
        self.0.iter().any(|(given, _)| *given == long)
    }

    fn each<T>(&self, long: &str, parse: fn(&str) -> Result<T>) -> Result<Vec<T>> {
        let values = self.0.iter().filter(|(given, _)| *given == long).map(|(_, text)| {
            parse(text).map_err(|why| format!("--{long} cannot be {text:?}: {why}").into())
        });
        values.collect()
    }

    fn last<T>(&self, long: &str, parse: fn(&str) -> Result<T>) -> Result<Option<T>> {
        Ok(self.each(long, parse)?.pop())
    }
}

fn rebalance(flags: &Flags) -> Result<Rebalance> {
    let mut changes = Rebalance::new().force(flags.has("force"));
    if let Some(wait) = flags.last("wait", seconds)? {
        changes = changes.timeout(wait);
    }
    if let Some(workers) = flags.last("num-workers", |text| Ok(text.parse()?))? {
        changes = changes.workers(workers);
    } else if !flags.has("executor") {
        return Err("-n or -e is required".into());
    }
    for (component, count) in flags.each("executor", executors)? {
        changes = changes.executors(&component, count);
    }
    Ok(changes)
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
