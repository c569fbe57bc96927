//! Why a receiver gives no message.

use eyewall_ring::{
    Gone,
    lane::{self, Corrupt},
};

use super::SenderId;
use crate::protocol::ExitReason;

/// Why no message was received.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RecvError {
    /// There is none now. Only the `try_` forms give this.
    #[error("the channel is empty")]
    Empty,
    /// None came in time.
    #[error("timed out waiting for a message")]
    TimedOut,
    /// A sender has left, and all that it committed has been received. This is said once: the next
    /// call goes on with other senders, or waits for a successor.
    #[error("sender {sender} {}", how(*.why))]
    Gone {
        /// Who has left.
        sender: SenderId,
        /// How.
        why: Gone,
    },
    /// This lossy receiver fell behind. The next call goes on after the gap.
    #[error("fell behind and missed {missed} messages")]
    Lagged {
        /// How many messages it was not sent.
        missed: u64,
    },
    /// The segment is damaged.
    #[error(transparent)]
    Corrupt(#[from] Corrupt),
}

fn how(why: Gone) -> &'static str {
    match why {
        Gone::Closed => "has closed",
        Gone::Panicked => "panicked",
        _ => "died",
    }
}

/// A channel's lanes never close and carry no fragments, so any failure of one is damage.
pub(super) fn damage_in_reading(error: lane::RecvError) -> Corrupt {
    match error {
        lane::RecvError::Corrupt(corrupt) => corrupt,
        lane::RecvError::Gone(_) => Corrupt::State,
        _ => Corrupt::Record,
    }
}

/// The same for writing, where the length has been checked already.
pub(super) fn damage_in_writing(error: lane::SendError) -> Corrupt {
    match error {
        lane::SendError::Corrupt(corrupt) => corrupt,
        _ => Corrupt::State,
    }
}

pub(super) fn why(fate: ExitReason) -> Gone {
    match fate {
        ExitReason::Closed => Gone::Closed,
        ExitReason::Panicked => Gone::Panicked,
        ExitReason::Died => Gone::Died,
    }
}
