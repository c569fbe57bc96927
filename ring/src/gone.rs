//! Why the other side of a ring or lane has left.

use std::fmt;

/// Why the other side has left.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Gone {
    /// It was closed, or dropped outside a panic. Most ends close by being dropped, so the two are
    /// not told apart. To tell a finished stream from an abandoned one, end it with a message of
    /// your own.
    Closed,
    /// Its thread panicked.
    Panicked,
    /// Its process ended, or its host was given up, without closing it.
    Died,
}

impl Gone {
    /// The reason to give for an end that is being dropped on this thread.
    pub(crate) fn on_drop() -> Self {
        if std::thread::panicking() { Self::Panicked } else { Self::Closed }
    }
}

impl fmt::Display for Gone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Closed => "the other side has closed",
            Self::Panicked => "the other side panicked",
            Self::Died => "the other side died",
        })
    }
}

impl std::error::Error for Gone {}
