//! `eyewall checkpoint` and `eyewall state`.

use std::path::Path;

use eyewall_runtime::{__private::StoredState, Control, Result, RunError};

use crate::{
    table::{
        Column::{Left, Right},
        Table,
    },
    text::{age, count, escape, or_dash, rounded_bytes},
};

/// Takes a checkpoint, and returns a line that says so.
pub fn checkpoint(control: &Control, copy_to: Option<&Path>) -> Result<String> {
    match copy_to {
        Some(directory) => {
            control.checkpoint_to(directory)?;
            let directory = escape(&directory.to_string_lossy());
            Ok(format!(
                "the checkpoint is complete; to start from its copy, set topology.state.dir to {directory}\n"
            ))
        }
        None => {
            control.checkpoint()?;
            Ok("the checkpoint is complete\n".to_owned())
        }
    }
}

/// Finds and verifies each set of state in a directory.
pub fn list(directory: &Path) -> Result<Vec<StoredState>> {
    StoredState::list(directory).map_err(|error| match error {
        RunError::State { path, cause } => format!("cannot list {path}: {cause}").into(),
        other => other.into(),
    })
}

/// Describes each set of state, with a table of its components.
pub fn describe(states: &[StoredState]) -> String {
    let sections: Vec<_> = states.iter().map(describe_one).collect();
    sections.join("\n")
}

fn describe_one(state: &StoredState) -> String {
    let kind = match state.checkpoint {
        Some(number) if state.input_has_ended => {
            format!("checkpoint {number}, at the end of the input")
        }
        Some(number) => format!("checkpoint {number}"),
        None => "saved at a stop".to_owned(),
    };
    let age = or_dash(state.saved_at.map(|time| age(time.elapsed().unwrap_or_default())));
    let verdict = if state.damage.is_some() { "DAMAGED" } else { "verified" };
    let path = escape(&state.path.to_string_lossy());
    let mut text = format!("{path}: {kind}, age {age}, {verdict}\n");
    if let Some(damage) = &state.damage {
        text += &format!("problem: {}\n", escape(&damage.to_string()));
    }
    let mut table = Table::new([Left("COMPONENT"), Right("TASKS"), Right("SIZE")]);
    for (name, component) in &state.components {
        table.row([name, &component.tasks, &rounded_bytes(component.bytes)]);
    }
    text + &table.unless_empty().unwrap_or_default()
}

/// Fails if nothing is stored, or if anything is damaged.
pub fn verdict(directory: &Path, states: &[StoredState]) -> Result {
    match states.iter().filter(|state| state.damage.is_some()).count() {
        _ if states.is_empty() => {
            Err(format!("no state is stored in {}", directory.display()).into())
        }
        0 => Ok(()),
        damaged => Err(format!("found damage in {} of state", count(damaged, "set")).into()),
    }
}
