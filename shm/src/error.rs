//! What can go wrong in making, finding or joining a segment.

use std::{io, path::PathBuf};

use eyewall_ring::lane::{CapacityError, Corrupt};

/// Why a channel could not be made, found or joined.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The name is empty or too long, or holds a slash or a control character.
    #[error(
        "{0:?} cannot name a channel: use 1 to 200 bytes with no slash or control character, or \
         open it by path"
    )]
    InvalidName(String),
    /// The path is a symbolic link.
    #[error("{0:?} is a symbolic link, which a channel never follows")]
    SymbolicLink(PathBuf),
    /// The file is another user's, and not of a group that was named.
    #[error("{path:?} belongs to user {owner}: to share a channel, name a group on both sides")]
    #[non_exhaustive]
    ForeignOwner {
        /// The file.
        path: PathBuf,
        /// Its owner's user id.
        owner: u32,
    },
    /// The file can be written by users whom this side has not agreed to trust.
    #[error("{path:?} has mode {mode:04o}, which lets users outside the named group write to it")]
    #[non_exhaustive]
    Exposed {
        /// The file.
        path: PathBuf,
        /// Its permission bits.
        mode: u32,
    },
    /// No group has this name.
    #[error("there is no group {0:?}")]
    UnknownGroup(String),
    /// The file does not start with a segment's magic number.
    #[error("the file is not an Eyewall segment: its magic number is wrong")]
    WrongMagic,
    /// The segment was made by a release with another layout.
    #[error("the segment has layout version {found}, and this program needs {expected}")]
    #[non_exhaustive]
    WrongVersion {
        /// The segment's version.
        found: u32,
        /// The version that this program would have created.
        expected: u32,
    },
    /// The segment carries another type of message, or one of another size or alignment.
    #[error("the channel carries {found}, not {expected}")]
    #[non_exhaustive]
    WrongType {
        /// What the segment carries.
        found: String,
        /// What was asked for.
        expected: String,
    },
    /// The segment has another shape or capacity.
    #[error("the segment is {found}, not {expected}")]
    #[non_exhaustive]
    WrongShape {
        /// What the segment is.
        found: String,
        /// What was asked for.
        expected: String,
    },
    /// Only an anonymous segment, which is sealed against shrinking, can travel as a descriptor.
    #[error("only an anonymous segment, sealed against shrinking, can travel as a descriptor")]
    Unsealed,
    /// The segment holds a value that no party would have written.
    #[error("the segment is corrupt: {0}")]
    Corrupt(&'static str),
    /// Living parties hold every end of the kind that was asked for.
    #[error("no {end} can join: the limit is {limit}, and living parties hold that many")]
    #[non_exhaustive]
    Taken {
        /// The kind of end.
        end: &'static str,
        /// How many of them there can be.
        limit: usize,
    },
    /// A process that is removing the file has stalled.
    #[error("{0:?} is locked by a process that is removing it: is that process stopped?")]
    Busy(PathBuf),
    /// The segment does not fit in its file system, in memory, or within a limit of this process
    /// or its cgroup.
    #[error("no space for a segment of {bytes} bytes: free some, or ask for less capacity")]
    #[non_exhaustive]
    NoSpace {
        /// The size of the segment.
        bytes: u64,
    },
    /// A lane cannot have that capacity.
    #[error(transparent)]
    Capacity(#[from] CapacityError),
    /// A count, a size or an index is outside its limits.
    #[error("{what} must be from {min} to {max}, not {value}")]
    #[non_exhaustive]
    OutOfRange {
        /// What it counts.
        what: &'static str,
        /// The value that was given.
        value: usize,
        /// The least that is allowed.
        min: usize,
        /// The most that is allowed.
        max: usize,
    },
    /// The system refused a call.
    #[error("cannot {action}: {cause}")]
    #[non_exhaustive]
    Io {
        /// What was being done, and to what.
        action: String,
        /// The system's answer.
        cause: io::Error,
    },
    /// There is no channel at this path, and the call does not create one.
    #[error("there is no channel at {0:?}")]
    NotFound(PathBuf),
    /// The file system drops a lock while its file is still mapped, so a living party would look
    /// dead.
    #[error("this file system cannot hold a channel, because it drops locks early: use a tmpfs")]
    UnsupportedFileSystem,
}

impl Error {
    pub(crate) fn check_range(
        what: &'static str,
        value: usize,
        range: std::ops::Range<usize>,
    ) -> Result<(), Self> {
        if range.contains(&value) {
            return Ok(());
        }
        Err(Self::OutOfRange { what, value, min: range.start, max: range.end.saturating_sub(1) })
    }
}

impl From<Corrupt> for Error {
    fn from(_: Corrupt) -> Self {
        Self::Corrupt("a lane's sequence is out of range")
    }
}

/// Turns a failed system call into an [`Error::Io`] that names the action it was part of.
pub(crate) trait During<T> {
    fn during(self, action: impl ToString) -> Result<T, Error>;
}

impl<T, E: Into<io::Error>> During<T> for Result<T, E> {
    fn during(self, action: impl ToString) -> Result<T, Error> {
        self.map_err(|cause| Error::Io { action: action.to_string(), cause: cause.into() })
    }
}
