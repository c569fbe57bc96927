//! Passes a definition from the supervisor to its workers.
//!
//! A worker is the same command started again, perhaps days later. By then the files may have been
//! edited, and one that was a pipe cannot be read twice. So workers inherit a file in memory instead.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::fd::RawFd,
};

use nix::sys::memfd::{MFdFlags, memfd_create};

use super::definition::Definition;

const NAME: &str = "eyewall-flux";

/// Workers inherit the definition for as long as the returned file is open.
pub(super) fn publish(definition: &Definition) -> io::Result<File> {
    let mut file = File::from(memfd_create(NAME, MFdFlags::empty())?);
    file.write_all(&serde_json::to_vec(definition)?)?;
    Ok(file)
}

pub(super) fn inherit() -> io::Result<Definition> {
    let link = format!("/memfd:{NAME} (deleted)");
    for entry in fs::read_dir("/proc/self/fd")? {
        let entry = entry?;
        if fs::read_link(entry.path()).is_ok_and(|target| target.as_os_str() == &*link) {
            // Opening it anew gives this process a position of its own.
            let json = fs::read(entry.path())?;
            // Nothing in this process owns the descriptor, and its children must not inherit it.
            let fd = entry.file_name().to_string_lossy().parse::<RawFd>();
            nix::unistd::close(fd.map_err(io::Error::other)?)?;
            return Ok(serde_json::from_slice(&json)?);
        }
    }
    Err(io::Error::other("it was not passed on"))
}
