//! What can go wrong with a ring.

use std::{error::Error, fmt};

use super::MAX_CAPACITY;
use crate::Gone;

/// A ring or a stage cannot be made as it was asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum BuildError {
    /// This capacity is not a power of two from 1 to [`MAX_CAPACITY`].
    Capacity(usize),
    /// The allocator refused this many slots.
    OutOfMemory(usize),
    /// The cap on a batch is zero, or larger than the ring.
    MaxBatch {
        /// The cap.
        len: usize,
        /// The ring's capacity.
        limit: usize,
    },
    /// The new stage would run beside another, and one of the two has `&mut` access.
    Unordered {
        /// The other stage, counted from 0 in the order in which they were added.
        other: usize,
    },
    /// The new stage is to follow one that is not part of this graph.
    ForeignStage,
    /// The graph has no stage.
    NoStage,
    /// The kernel has withdrawn `membarrier`, without which a reader cannot join.
    BarrierRefused,
}

/// Why no slot was reserved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ReserveError {
    /// There is no room now. Only the `try_` methods return this.
    Full,
    /// No room came in time.
    TimedOut,
    /// The batch is larger than the ring.
    TooLarge {
        /// Its length in slots.
        len: usize,
        /// The ring's capacity.
        limit: usize,
    },
    /// A stage has left, or another producer has closed the ring. If a handler failed,
    /// [`Ring::join`](super::Ring::join) returns its error.
    Gone(Gone),
}

/// Why no event was received.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RecvError {
    /// There is no event now. Only the `try_` methods return this.
    Empty,
    /// No event came in time.
    TimedOut,
    /// The producers have left, and all that they published has been received. The reason is a
    /// panic if any of them panicked.
    Gone(Gone),
    /// Another stage left too soon, and all that can still reach this one has been received.
    Broken(Gone),
}

/// What a handler fails with.
pub type HandlerError = Box<dyn Error + Send + Sync>;

/// Why a ring's threads did not all run to a clean end.
#[derive(Debug)]
#[non_exhaustive]
pub enum JoinError {
    /// A handler returned an error.
    #[non_exhaustive]
    Failed {
        /// The name of its thread.
        thread: String,
        /// The event that it failed on.
        sequence: u64,
        /// What it returned.
        cause: HandlerError,
    },
    /// A handler panicked.
    #[non_exhaustive]
    Panicked {
        /// The name of its thread.
        thread: String,
        /// The panic's message, or nothing if it was not text.
        message: String,
    },
    /// A producer panicked, or a stage that the caller polls left too soon.
    #[non_exhaustive]
    Stopped {
        /// The name of a thread that was stopped by it.
        thread: String,
        /// What that thread was told.
        cause: RecvError,
    },
}

impl fmt::Display for BuildError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Capacity(slots) => write!(
                f,
                "a ring's capacity must be a power of two from 1 to {MAX_CAPACITY}, not {slots}"
            ),
            Self::OutOfMemory(slots) => write!(f, "no memory for a ring of {slots} slots"),
            Self::MaxBatch { len, limit } => {
                write!(f, "the cap on a batch must be from 1 to {limit}, not {len}")
            }
            Self::Unordered { other } => write!(
                f,
                "the new stage must follow stage {other}, since one of the two has `&mut` access"
            ),
            Self::ForeignStage => f.write_str("a stage can follow only stages of the same graph"),
            Self::NoStage => f.write_str("a ring needs at least one stage"),
            Self::BarrierRefused => f.write_str("a reader cannot join: membarrier(2) was refused"),
        }
    }
}

impl fmt::Display for ReserveError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Full => f.write_str("the ring is full"),
            Self::TimedOut => f.write_str("timed out waiting for room in the ring"),
            Self::TooLarge { len, limit } => {
                write!(f, "a batch of {len} slots is larger than the ring of {limit}")
            }
            Self::Gone(Gone::Panicked) => f.write_str("a stage panicked"),
            Self::Gone(_) => f.write_str("a stage has failed or left, or the ring was closed"),
        }
    }
}

impl fmt::Display for RecvError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Empty => f.write_str("the ring is empty"),
            Self::TimedOut => f.write_str("timed out waiting for an event"),
            Self::Gone(gone) => gone.fmt(f),
            Self::Broken(Gone::Panicked) => f.write_str("another stage panicked"),
            Self::Broken(_) => f.write_str("another stage left before the end"),
        }
    }
}

impl fmt::Display for JoinError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Failed { thread, sequence, cause } => {
                write!(f, "stage {thread:?} failed at event {sequence}: {cause}")
            }
            Self::Panicked { thread, message } => write!(f, "stage {thread:?} panicked: {message}"),
            Self::Stopped { thread, cause } => write!(f, "stage {thread:?} stopped: {cause}"),
        }
    }
}

impl Error for BuildError {}
impl Error for ReserveError {}
impl Error for RecvError {}
impl Error for JoinError {}
