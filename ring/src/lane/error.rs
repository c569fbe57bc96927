//! What can go wrong with a lane.

use std::{error::Error, fmt};

use super::{MAX_CAPACITY, MIN_CAPACITY};
use crate::Gone;

/// A lane cannot have the capacity that was asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CapacityError {
    /// It is not a power of two from [`MIN_CAPACITY`] to [`MAX_CAPACITY`].
    Invalid(usize),
    /// The allocator refused it.
    OutOfMemory(usize),
}

/// The lane's memory holds what no writer or reader would have put there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Corrupt {
    /// A sequence is misaligned, has gone backwards or is more than a lap away.
    Sequence,
    /// A record's length or kind is impossible.
    Record,
    /// An end's state is unknown.
    State,
}

/// Why a message was not written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SendError {
    /// There is no room now. Only the `try_` forms return this.
    Full,
    /// The time was up before the receiving side had done its part.
    TimedOut,
    /// The message is too long for this call, however much room there is.
    TooLarge {
        /// Its length in bytes.
        len: usize,
        /// The most that is allowed.
        limit: usize,
    },
    /// The reader has left.
    Gone(Gone),
    /// The lane is damaged.
    Corrupt(Corrupt),
}

/// Why no message was read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RecvError {
    /// There is no message now. Only the `try_` forms return this.
    Empty,
    /// No message came in time.
    TimedOut,
    /// The next message is longer than this reader accepts. It is passed over.
    TooLarge {
        /// Its length in bytes.
        len: u64,
        /// The most that is allowed.
        limit: usize,
    },
    /// The writer has left, and all that it committed has been read.
    Gone(Gone),
    /// The lane is damaged.
    Corrupt(Corrupt),
}

impl fmt::Display for CapacityError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Invalid(bytes) => write!(
                f,
                "a lane's capacity must be a power of two from {MIN_CAPACITY} to {MAX_CAPACITY} \
                 bytes, not {bytes}"
            ),
            Self::OutOfMemory(bytes) => write!(f, "no memory for a lane of {bytes} bytes"),
        }
    }
}

impl fmt::Display for Corrupt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Sequence => "the lane is corrupt: a sequence is out of range",
            Self::Record => "the lane is corrupt: a record has an impossible length or kind",
            Self::State => "the lane is corrupt: an end is in an unknown state",
        })
    }
}

impl fmt::Display for SendError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Full => f.write_str("the lane is full"),
            Self::TimedOut => f.write_str("timed out waiting for the receiving side"),
            Self::TooLarge { len, limit } => {
                write!(f, "a message of {len} bytes is over the limit of {limit}")
            }
            Self::Gone(gone) => gone.fmt(f),
            Self::Corrupt(corrupt) => corrupt.fmt(f),
        }
    }
}

impl fmt::Display for RecvError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Empty => f.write_str("the lane is empty"),
            Self::TimedOut => f.write_str("timed out waiting for a message"),
            Self::TooLarge { len, limit } => {
                write!(f, "passed over a message of {len} bytes: the limit is {limit}")
            }
            Self::Gone(gone) => gone.fmt(f),
            Self::Corrupt(corrupt) => corrupt.fmt(f),
        }
    }
}

impl Error for CapacityError {}
impl Error for Corrupt {}
impl Error for SendError {}
impl Error for RecvError {}

impl From<Corrupt> for SendError {
    fn from(corrupt: Corrupt) -> Self {
        Self::Corrupt(corrupt)
    }
}

impl From<Corrupt> for RecvError {
    fn from(corrupt: Corrupt) -> Self {
        Self::Corrupt(corrupt)
    }
}
