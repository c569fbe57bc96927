//! The names of what is stored. State files are `DIR/TOPOLOGY/COMPONENT.INDEX.state`, and snapshots
//! are `DIR/TOPOLOGY/checkpoint-NUMBER/COMPONENT.INDEX.snapshot`.

use std::path::{Path, PathBuf};

pub(super) const STATE: &str = ".state";
pub(super) const MANIFEST: &str = "manifest";

/// Escapes `name` for use as a file name. Different names give different results, and none has a dot.
pub(crate) fn file_name(name: &str) -> String {
    let mut escaped = String::new();
    for byte in name.bytes() {
        if byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_' {
            escaped.push(byte.into());
        } else {
            escaped.push_str(&format!("%{byte:02X}"));
        }
    }
    escaped
}

pub(super) fn topology_dir(state_dir: &Path, topology: &str) -> PathBuf {
    state_dir.join(file_name(topology))
}

/// Returns the path of a task's state file.
pub(crate) fn task_file(
    state_dir: &Path,
    topology: &str,
    component: &str,
    task_index: usize,
) -> PathBuf {
    topology_dir(state_dir, topology).join(task_stem(component, task_index) + STATE)
}

/// Returns the name of a task's state file without its extension.
pub(crate) fn task_stem(component: &str, task_index: usize) -> String {
    format!("{}.{task_index}", file_name(component))
}

/// Returns the component and the task index in a stem, if `task_stem` could have made it.
pub(crate) fn parse_stem(stem: &str) -> Option<(String, usize)> {
    let (escaped, index) = stem.split_once('.')?;
    let mut pieces = escaped.split('%');
    let mut bytes = Vec::from(pieces.next()?);
    for piece in pieces {
        let (hex, plain) = piece.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(hex, 16).ok()?);
        bytes.extend(plain.bytes());
    }
    let component = String::from_utf8(bytes).ok()?;
    let index = index.parse().ok()?;
    (task_stem(&component, index) == stem).then_some((component, index))
}

pub(super) fn snapshot_file(component: &str, task_index: u32) -> String {
    task_stem(component, task_index as usize) + ".snapshot"
}

pub(super) fn checkpoint_dir(number: u64) -> String {
    format!("checkpoint-{number}")
}

/// Returns the number in a name, if `checkpoint_dir` could have made it.
pub(super) fn parse_checkpoint_dir(name: &str) -> Option<u64> {
    let number = name.strip_prefix("checkpoint-")?.parse().ok()?;
    (checkpoint_dir(number) == name && number < u64::MAX / 2).then_some(number)
}

/// Returns the name of a checkpoint that is being written or removed.
pub(super) fn pending_dir(token: u64, number: u64) -> String {
    format!("pending-{number}-{token:016x}")
}

/// Returns the token and the number in a name, if `pending_dir` could have made it.
pub(super) fn parse_pending_dir(name: &str) -> Option<(u64, u64)> {
    let (number, token) = name.strip_prefix("pending-")?.split_once('-')?;
    let (token, number) = (u64::from_str_radix(token, 16).ok()?, number.parse().ok()?);
    (pending_dir(token, number) == name).then_some((token, number))
}
