//! What a waiter waits for, and how closely it looks.

use std::ops::BitOr;

/// What a waiter waits for, so that it is not woken for anything else. Combine with `|`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Interest(pub(crate) u32);

impl Interest {
    /// Messages to read.
    pub const DATA: Self = Self(0b01);
    /// Room to write.
    pub const SPACE: Self = Self(0b10);

    /// The bits of a doorbell's word that ask for a wake-up when a batch is finished.
    pub(super) const fn batches(self) -> u32 {
        self.0
    }

    /// The bits that ask for a wake-up at each message.
    pub(super) const fn messages(self) -> u32 {
        self.0 << 2
    }

    /// The bits that a waiter sets if it looks as closely as `look`.
    pub(super) const fn bits(self, look: Look) -> u32 {
        match look {
            Look::Batches => self.batches(),
            Look::Everything => self.batches() | self.messages(),
        }
    }
}

impl BitOr for Interest {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// How closely one side of a lane follows the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Look {
    /// Only at finished batches. This leaves the other side's working cache lines alone.
    Batches,
    /// Also at the batch that the other side is still working on.
    Everything,
}
