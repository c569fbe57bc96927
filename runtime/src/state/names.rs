//! The names of state files: `DIR/TOPOLOGY/COMPONENT.INDEX.state`.

use std::path::{Path, PathBuf};

pub(super) const STATE: &str = ".state";

/// Escapes `name` for use as a file name. Different names give different results, and none has a dot.
fn file_name(name: &str) -> String {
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
